//! The `cuda` back end, on the raw driver API: the only user of cudarc.
//!
//! cudarc's safe layer would add event tracking to every launch, and blocks in destructors.
//! Handles are kept as integers; the driver lets any thread use them once the context is current.

mod cooperative;
mod driver;
mod gpus;
mod graph;
mod interop;
mod kernels;
pub(crate) mod nvrtc;
mod status;

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUevent, CUevent_flags, CUresult, CUstream};
use parking_lot::Mutex;
use smallvec::SmallVec;

use self::driver::call;
#[cfg(feature = "cli")]
pub(crate) use self::gpus::inventory;
pub(crate) use self::gpus::{Gpu, usable_gpus};
pub(crate) use self::interop::{LEGACY_STREAM, PER_THREAD_STREAM, synchronize_stream};
pub(crate) use self::kernels::{CompiledKernel, compile, compile_moves};
use self::kernels::{Entry, Function, Modules};
use self::status::{check, cu};
use super::*;

const MOVE_THREADS: u32 = 256;

pub(crate) struct Cuda {
    gpu: Gpu,
    debug: bool,
    /// Made at first use, so that a job without device work does not pay for a context.
    context: OnceLock<Result<Context>>,
    kernels: boxcar::Vec<Entry>,
    made: Mutex<Made>,
}

struct Context {
    handle: usize,
    one_move: Function,
    moves: Function,
}

/// What has to be destroyed with the driver.
#[derive(Default)]
struct Made {
    modules: Modules,
    streams: Vec<StreamHandle>,
    fences: Vec<Fence>,
}

impl StreamHandle {
    fn raw(self) -> CUstream {
        self.0 as CUstream
    }
}

impl Fence {
    fn raw(self) -> CUevent {
        self.0 as CUevent
    }
}

impl Cuda {
    pub fn new(gpu: Gpu, debug: bool) -> Self {
        let (context, kernels, made) = Default::default();
        Self { gpu, debug, context, kernels, made }
    }

    /// Makes the context current on this thread.
    #[inline]
    fn enter(&self) -> Result<&Context> {
        let context = self.context.get_or_init(|| self.open()).as_ref().map_err(Clone::clone)?;
        let mut current = null_mut();
        // Asking takes no lock. A module's library may have changed it, so it is not remembered.
        // SAFETY: the first call writes one handle, and the context is retained for the life of the process.
        unsafe {
            cu!(cuCtxGetCurrent(&mut current))?;
            if current as usize != context.handle {
                cu!(cuCtxSetCurrent(context.handle as sys::CUcontext))?;
            }
        }
        Ok(context)
    }

    /// The primary context is never released: making it again would cost the next job half a second.
    fn open(&self) -> Result<Context> {
        let image = compile_moves(self.gpu.arch, self.debug)?;
        let (modules, mut handle) = (&mut self.made.lock().modules, null_mut());
        // SAFETY: the device is from the inventory, and the image from the compiler.
        let module = unsafe {
            cu!(cuDevicePrimaryCtxRetain(&mut handle, self.gpu.device))?;
            cu!(cuCtxSetCurrent(handle))?;
            modules.load(&image.plain)?
        };
        let find = |name| modules.function(module, name, &self.gpu).map(|(function, _)| function);
        Ok(Context {
            handle: handle as usize,
            one_move: find("beamfence_move")?,
            moves: find("beamfence_moves")?,
        })
    }

    /// # Safety
    /// The context is current, and `args` point to the function's arguments.
    unsafe fn start(
        stream: StreamHandle,
        function: Function,
        grid: &Grid,
        args: &mut [*mut c_void],
    ) -> Result {
        let Grid { blocks: [x, y, z], threads: [tx, ty, tz], shared_bytes } = *grid;
        let (function, args) = (function.raw(), args.as_mut_ptr());
        // SAFETY: the context is current, and `args` has a pointer for each of the function's
        // parameters, whose values the driver copies during the call.
        unsafe {
            cu!(cuLaunchKernel(
                function,
                x,
                y,
                z,
                tx,
                ty,
                tz,
                shared_bytes,
                stream.raw(),
                args,
                null_mut()
            ))
        }
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        if self.context.get().is_none() || self.enter().is_err() {
            return;
        }
        let made = self.made.get_mut();
        // SAFETY: all work has ended, and no handle outlives the driver. After a fault the calls
        // fail, and there is nothing left to free.
        unsafe {
            made.fences.iter().for_each(|fence| drop(cu!(cuEventDestroy_v2(fence.raw()))));
            made.streams.iter().for_each(|stream| drop(cu!(cuStreamDestroy_v2(stream.raw()))));
            made.modules.unload();
        }
    }
}

/// # Safety
/// `data` is a boxed [`Callback`], and this is its only call.
unsafe extern "C" fn call_back(_: CUstream, status: CUresult, data: *mut c_void) {
    // SAFETY: `Cuda::callback` made `data` from such a box, and the driver calls back once.
    let callback = unsafe { Box::from_raw(data.cast::<Callback>()) };
    // Not `check`: a callback must not call the driver, even for an error's text.
    let failed = || crate::Error::device(format_args!("{status:?} on a stream"));
    callback(if status == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(failed()) });
}

impl Driver for Cuda {
    fn name(&self) -> String {
        self.gpu.name.clone()
    }

    fn capabilities(&self) -> Capabilities {
        Backend::Cuda.capabilities()
    }

    fn load(&mut self, kernels: &[Arc<KernelCode>]) -> Result<Vec<Loaded>> {
        if kernels.is_empty() {
            return Ok(Vec::new());
        }
        let compiled = compile(kernels, self.gpu.arch, self.debug)?;
        self.enter()?;
        let (entries, loaded): (Vec<_>, _) =
            self.made.get_mut().modules.load_all(&compiled, &self.gpu)?.into_iter().unzip();
        self.kernels = entries.into_iter().collect();
        Ok(loaded)
    }

    fn allocate(&self, space: Space, bytes: u64) -> Result<Option<u64>> {
        self.enter()?;
        let mut address = 0u64;
        // SAFETY: either call writes one 64-bit address. With unified addressing, which every
        // supported GPU has, kernels reach pinned memory at its host address.
        let status = unsafe {
            match space {
                Space::Device => call!(cuMemAlloc_v2(&mut address, bytes as usize)),
                Space::Pinned => call!(cuMemHostAlloc(
                    (&raw mut address).cast(),
                    bytes as usize,
                    sys::CU_MEMHOSTALLOC_DEVICEMAP,
                )),
            }
        };
        if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            return Ok(None);
        }
        check(status, "an allocation").map(|()| Some(address))
    }

    unsafe fn free(&self, space: Space, address: u64, _: u64) {
        // SAFETY: `allocate` returned this address for this space, and nothing uses it any more.
        let _ = self.enter().and_then(|_| unsafe {
            match space {
                Space::Device => cu!(cuMemFree_v2(address)),
                Space::Pinned => cu!(cuMemFreeHost(address as *mut c_void)),
            }
        });
    }

    fn free_bytes(&self) -> Option<u64> {
        // Opening the GPU takes half a second, and this job may never use it.
        self.context.get().and_then(|_| self.enter().ok())?;
        let (mut free, mut total) = (0usize, 0usize);
        // SAFETY: the call writes these two numbers.
        unsafe { cu!(cuMemGetInfo_v2(&mut free, &mut total)).ok()? };
        Some(free as u64)
    }

    fn interop(&self) -> Option<&dyn Interop> {
        Some(self)
    }

    fn stream(&self) -> Result<StreamHandle> {
        self.enter()?;
        let mut stream = null_mut();
        // SAFETY: the call writes one handle.
        unsafe {
            cu!(cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?
        };
        self.made.lock().streams.push(StreamHandle(stream as usize));
        Ok(StreamHandle(stream as usize))
    }

    fn fence(&self, usage: FenceUse) -> Result<Fence> {
        self.enter()?;
        let untimed = CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        let flags = match usage {
            FenceUse::Query => untimed,
            FenceUse::Sleep => untimed | CUevent_flags::CU_EVENT_BLOCKING_SYNC as u32,
            FenceUse::Timing => 0,
        };
        let mut event = null_mut();
        // SAFETY: the call writes one handle.
        unsafe { cu!(cuEventCreate(&mut event, flags))? };
        self.made.lock().fences.push(Fence(event as usize));
        Ok(Fence(event as usize))
    }

    fn record(&self, fence: Fence, stream: StreamHandle) -> Result {
        self.enter()?;
        // SAFETY: handles live as long as the driver.
        unsafe { cu!(cuEventRecord(fence.raw(), stream.raw())) }
    }

    fn wait(&self, stream: StreamHandle, fence: Fence) -> Result {
        self.enter()?;
        // SAFETY: handles live as long as the driver.
        unsafe { cu!(cuStreamWaitEvent(stream.raw(), fence.raw(), 0)) }
    }

    fn query(&self, fence: Fence) -> Result<bool> {
        self.enter()?;
        // SAFETY: handles live as long as the driver.
        match unsafe { call!(cuEventQuery(fence.raw())) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => check(status, "cuEventQuery").map(|()| true),
        }
    }

    fn synchronize(&self, fence: Fence) -> Result {
        self.enter()?;
        // SAFETY: handles live as long as the driver.
        unsafe { cu!(cuEventSynchronize(fence.raw())) }
    }

    fn elapsed(&self, from: Fence, to: Fence) -> Result<Duration> {
        self.enter()?;
        let mut millis = 0f32;
        // cudarc binds only the form of this call that drivers before 12.8 lack.
        // SAFETY: both forms have the same parameters, and the events are live.
        let status = unsafe {
            call!(cuEventElapsedTime as cuEventElapsedTime_v2(&mut millis, from.raw(), to.raw()))
        };
        check(status, "cuEventElapsedTime")?;
        Ok(Duration::from_secs_f64(f64::from(millis.max(0.0)) / 1e3))
    }

    fn callback(&self, stream: StreamHandle, callback: Callback) {
        let data = Box::into_raw(Box::new(callback));
        // Unlike a host function, a stream callback also comes after a fault.
        // SAFETY: the driver calls back once if it accepts the box. If not, the box is still ours.
        unsafe {
            let add = |_| cu!(cuStreamAddCallback(stream.raw(), Some(call_back), data.cast(), 0));
            if let Err(error) = self.enter().and_then(add) {
                Box::from_raw(data)(Err(error));
            }
        }
    }

    unsafe fn launch(&self, stream: StreamHandle, kernel: u32, grid: &Grid, args: &Args) -> Result {
        self.enter()?;
        let entry = &self.kernels[kernel as usize];
        let mut args: SmallVec<[*mut c_void; 16]> =
            entry.offsets.iter().map(|&offset| args[offset..].as_ptr().cast_mut().cast()).collect();
        // SAFETY: the declaration that packed the arguments was checked against the kernel.
        unsafe {
            if entry.cooperative {
                return cooperative::launch(stream, entry, grid, &mut args, &self.gpu);
            }
            Self::start(stream, entry.plain, grid, &mut args)
        }
    }

    unsafe fn transfer(&self, stream: StreamHandle, what: &Move) -> Result {
        let context = self.enter()?;
        // SAFETY: the caller vouches for the memory, and the kernel takes one `Move`.
        unsafe {
            if what.kind != Move::FILL && what.count == 0 {
                return cu!(cuMemcpyAsync(what.to, what.from, what.bytes as usize, stream.raw()));
            }
            let grid = Grid::new(what.blocks(), MOVE_THREADS);
            Self::start(
                stream,
                context.one_move,
                &grid,
                &mut [std::ptr::from_ref(what).cast_mut().cast()],
            )
        }
    }

    fn lend(&self, stream: StreamHandle, work: RawWork) -> Result {
        self.enter()?;
        host::run_raw(work, RawStream::new(Some(stream.raw().cast())))
    }

    fn build_graph(&self, nodes: &[GraphNode]) -> Result<GraphHandle> {
        graph::build(nodes, &self.kernels, self.enter()?.moves)
            .map(|graph| GraphHandle(graph as usize))
    }

    unsafe fn launch_graph(&self, stream: StreamHandle, graph: GraphHandle) -> Result {
        self.enter()?;
        // SAFETY: the graph is live, and the caller keeps its tables and all that their rows point
        // to until it has run.
        unsafe { cu!(cuGraphLaunch(graph.0 as sys::CUgraphExec, stream.raw())) }
    }

    unsafe fn destroy_graph(&self, graph: GraphHandle) {
        // SAFETY: the graph is not running, and its handle is not used again.
        let _ = self
            .enter()
            .and_then(|_| unsafe { cu!(cuGraphExecDestroy(graph.0 as sys::CUgraphExec)) });
    }
}
