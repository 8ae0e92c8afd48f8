//! The functions of include/beamfence_cuda.h, which says what each does.
//!
//! All are `unsafe` in the same way: the plug-in gives them what it would have to give the CUDA runtime.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use super::call::{Call, Mode};
use super::handle;
use crate::backend::cuda::synchronize_stream;
use crate::backend::{Grid, Space};
use crate::device::{End, ForeignKernel, Loan};
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
#[repr(C)]
enum Outcome {
    Done,
    GoOn,
    Failed,
}

#[repr(C)]
pub(super) struct Table {
    size: usize,
    first_stream: usize,
    end_of_streams: usize,
    begin_use: extern "C" fn(),
    launch: unsafe extern "C" fn(&Launch, usize) -> Outcome,
    copy: unsafe extern "C" fn(usize, usize, usize, c_int, usize) -> Outcome,
    fill: unsafe extern "C" fn(usize, c_int, usize, usize) -> Outcome,
    allocate: unsafe extern "C" fn(*mut usize, usize, c_int, usize) -> Outcome,
    defer: unsafe extern "C" fn(Run, Destroy, usize) -> Outcome,
    release: unsafe extern "C" fn(*const c_char, usize, usize) -> Outcome,
    issue: unsafe extern "C" fn(*const c_char, &mut usize) -> Outcome,
    wait: unsafe extern "C" fn(*const c_char, usize) -> Outcome,
    fail: unsafe extern "C" fn(*const c_char, *const c_char) -> Outcome,
}

pub(super) static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let Range { start: first_stream, end: end_of_streams } = handle::all();
    Table {
        size: size_of::<Table>(),
        first_stream,
        end_of_streams,
        begin_use,
        launch,
        copy,
        fill,
        allocate,
        defer,
        release,
        issue,
        wait,
        fail,
    }
});

#[repr(C)]
struct Launch {
    _size: usize,
    kernel: usize,
    find: unsafe extern "C" fn(usize) -> usize,
    demangle: unsafe extern "C" fn(*const c_char) -> *mut c_char,
    blocks: [u32; 3],
    threads: [u32; 3],
    shared_bytes: usize,
    arguments: *const *const c_void,
}

impl ForeignKernel for Launch {
    fn key(&self) -> usize {
        self.kernel
    }

    fn handle(&self) -> Result<usize> {
        // SAFETY: the function is the plug-in's own for this kernel, and libraries are never unloaded.
        let handle = unsafe { (self.find)(self.kernel) };
        crate::ensure!(handle != 0, "the CUDA runtime does not know it");
        Ok(handle)
    }

    fn name(&self, symbol: &str) -> String {
        let text = std::ffi::CString::new(symbol).unwrap_or_default();
        // SAFETY: the function takes a C string, and returns null or another that is ours to free.
        unsafe {
            let demangled = (self.demangle)(text.as_ptr());
            let name = (!demangled.is_null()).then(|| short_name(&text_of(demangled)));
            libc::free(demangled.cast());
            name.unwrap_or_else(|| symbol.to_owned())
        }
    }
}

/// Without template arguments and parameters, which run to pages in cub.
fn short_name(declaration: &str) -> String {
    let name = declaration.trim_start_matches("void ").replace("(anonymous namespace)::", "");
    name.split(['<', '(']).next().unwrap_or_default().to_owned()
}

/// # Safety
/// It is a C string, which outlives the result.
unsafe fn text_of<'a>(text: *const c_char) -> std::borrow::Cow<'a, str> {
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(text) }.to_string_lossy()
}

/// Does `work` in the call in progress. With none, only the handle concerns beamfence.
#[inline]
fn in_call(stream: usize, work: impl FnOnce(&mut Call) -> Result<Outcome>) -> Outcome {
    match Call::with(work) {
        Some(outcome) => outcome.unwrap_or(Outcome::Failed),
        None if handle::is_one(stream) => {
            handle::note_use_outside_call();
            Outcome::Failed
        }
        None => Outcome::GoOn,
    }
}

/// Does `work` if the command is to be recorded.
#[inline]
fn recorded(stream: usize, work: impl FnOnce(&mut Call) -> Result<Outcome>) -> Outcome {
    in_call(stream, |call| match handle::is_one(stream) && call.queue().is_some() {
        true => call.check().and_then(|()| work(call)),
        false => Ok(Outcome::GoOn),
    })
}

extern "C" fn begin_use() {
    super::IS_USED.store(true, Relaxed);
}

unsafe extern "C" fn launch(launch: &Launch, stream: usize) -> Outcome {
    recorded(stream, |call| {
        let mut queue = call.queue().expect("it records");
        let shared_bytes = launch.shared_bytes.try_into().unwrap_or(u32::MAX);
        let grid = Grid::new_3d(launch.blocks, launch.threads).shared_bytes(shared_bytes);
        // SAFETY: see the top of the file.
        let Some(why) = unsafe { queue.launch(launch, grid, launch.arguments) }? else {
            return Ok(Outcome::Done);
        };
        queue.count_unrecorded(format_args!("launches a kernel that cannot be recorded: {why}"));
        Ok(Outcome::GoOn)
    })
}

unsafe extern "C" fn copy(
    to: usize,
    from: usize,
    bytes: usize,
    kind: c_int,
    stream: usize,
) -> Outcome {
    recorded(stream, |call| {
        // `cudaMemcpyKind`: host to host, host to device, device to host, device to device, default.
        let ends = [(false, false), (false, true), (true, false), (true, true), (false, false)];
        let Some(&(from_device, to_device)) = ends.get(kind as usize) else {
            crate::bail!("cudaMemcpyAsync was given {kind}, which is no kind of copy")
        };
        crate::ensure!(
            bytes == 0 || to != 0 && from != 0,
            "cudaMemcpyAsync was given a null pointer"
        );
        let to = End { address: to as u64, is_on_device: to_device };
        let from = End { address: from as u64, is_on_device: from_device };
        // SAFETY: see the top of the file.
        unsafe { call.copy(to, from, bytes) }.map(|()| Outcome::Done)
    })
}

unsafe extern "C" fn fill(to: usize, value: c_int, bytes: usize, stream: usize) -> Outcome {
    recorded(stream, |call| {
        let mut queue = call.queue().expect("it records");
        if bytes > 0 {
            crate::ensure!(to != 0, "cudaMemsetAsync was given a null pointer");
            queue.locate(End { address: to as u64, is_on_device: true })?;
        }
        // SAFETY: see the top of the file.
        unsafe { queue.fill(to as u64, value as u8, bytes) };
        Ok(Outcome::Done)
    })
}

unsafe extern "C" fn allocate(
    address: *mut usize,
    bytes: usize,
    kind: c_int,
    stream: usize,
) -> Outcome {
    recorded(stream, |call| {
        let mut queue = call.queue().expect("it records");
        let allocated = match kind {
            0 => queue.allocate(Space::Device, bytes)?,
            1 => queue.allocate(Space::Pinned, bytes)?,
            _ if bytes == 0 => 0,
            _ => queue.lend(bytes)?,
        };
        // SAFETY: see the top of the file.
        unsafe { address.write(allocated as usize) };
        Ok(Outcome::Done)
    })
}

type Run = unsafe extern "C" fn(usize, usize);
type Destroy = unsafe extern "C" fn(usize);

/// What a plug-in's deferred function holds.
struct Captured(Destroy, usize);

impl Drop for Captured {
    fn drop(&mut self) {
        let _ = super::direct(None, || {
            // SAFETY: it is the plug-in's own function for this data, and this is its only call.
            unsafe { (self.0)(self.1) };
            Ok(())
        });
    }
}

unsafe extern "C" fn defer(run: Run, destroy: Destroy, data: usize) -> Outcome {
    let captured = Captured(destroy, data);
    in_call(handle::all().start, |call| {
        call.check()?;
        let mut queue =
            call.queue().ok_or_else(|| Error::new("`with_real_stream` is for events"))?;
        queue.0.keep(captured);
        // SAFETY: this mode has no queue. The event keeps the data until its commands have run.
        let work = move |stream| unsafe {
            Call::run(Mode::Lent(stream), None, || {
                run(data, stream);
                Ok(())
            })
        };
        // SAFETY: see the top of the file.
        unsafe { queue.defer(work) }.map(|()| Outcome::Done)
    })
}

unsafe extern "C" fn release(name: *const c_char, address: usize, stream: usize) -> Outcome {
    if address == 0 {
        return Outcome::Done;
    }
    let (mut loan, stream) = (Loan::close(address as u64), (stream != 0).then_some(stream));
    let outcome = Call::with(|call| {
        if let Some(loan) = loan.take() {
            return call.take_back(loan, stream).map(|()| Outcome::Done);
        }
        // SAFETY: see the top of the file.
        let name = unsafe { text_of(name) };
        call.refuse_pool_memory(&name, address as u64)?;
        stream.map_or_else(|| call.wait_in(&name), |_| Ok(())).map(|()| Outcome::GoOn)
    });
    // What is left is freed by a static destructor, or on a thread of the plug-in's own.
    let Some(loan) = loan else {
        return outcome.map_or(Outcome::GoOn, |it| it.unwrap_or(Outcome::Failed));
    };
    match stream {
        // An event may have recorded commands on it, and there is no telling which: it stays allocated.
        Some(stream) if handle::is_one(stream) => {}
        // SAFETY: the stream is the plug-in's, which says that nothing else uses the memory.
        _ => unsafe {
            if stream.is_none_or(|stream| synchronize_stream(stream).is_ok()) {
                loan.give_back();
            }
        },
    }
    Outcome::Done
}

unsafe extern "C" fn issue(name: *const c_char, stream: &mut usize) -> Outcome {
    in_call(*stream, |call| {
        // SAFETY: see the top of the file.
        *stream = call.issue(&unsafe { text_of(name) }, *stream)?;
        Ok(Outcome::GoOn)
    })
}

unsafe extern "C" fn wait(name: *const c_char, stream: usize) -> Outcome {
    in_call(stream, |call| {
        // SAFETY: see the top of the file.
        call.wait_in(&unsafe { text_of(name) })?;
        call.check().map(|()| if call.may_have_gpu() { Outcome::GoOn } else { Outcome::Done })
    })
}

unsafe extern "C" fn fail(name: *const c_char, problem: *const c_char) -> Outcome {
    // SAFETY: see the top of the file.
    let (name, problem) = unsafe { (text_of(name), text_of(problem)) };
    in_call(0, |_| crate::bail!("{name} {problem}"))
}

#[cfg(test)]
mod tests {
    use super::short_name;

    #[test]
    fn a_kernel_is_named_without_its_arguments() {
        assert_eq!(short_name("void cub::Scan<int, (Op)1>(int*)"), "cub::Scan");
        assert_eq!(short_name("a::(anonymous namespace)::step(float*)"), "a::step");
    }
}
