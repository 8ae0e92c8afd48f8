//! One call of a plug-in, and the order between what it records and what it issues on real streams.
//!
//! Before anything is issued, all that has been recorded is run. Before that is, and when the call
//! ends, all that has been issued is waited for. Both hold the thread, and neither costs anything in
//! a call that only records.

use std::cell::Cell;
use std::ptr::null_mut;

use smallvec::SmallVec;

use super::handle;
use crate::backend::Space;
use crate::backend::cuda::{LEGACY_STREAM, PER_THREAD_STREAM, synchronize_stream};
use crate::device::{Device, End, ForeignQueue, Loan, Queue};
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub(super) enum Mode {
    /// In an event. The queue's true lifetime is that of the call.
    Recording(*mut Queue<'static>),
    /// In a constructor, a hook or a destructor. The handle stands for the thread's default stream.
    Direct,
    /// In a raw command. The handle stands for this stream, which the event's fence is behind.
    Lent(usize),
}

pub(super) struct Call {
    mode: Mode,
    device: Option<*const Device>,
    /// The real streams that it has put work on since it last waited.
    busy: SmallVec<[usize; 2]>,
    /// The commands of the modules before it have run.
    has_caught_up: bool,
    /// The first. The plug-in may have ignored the status.
    error: Option<Error>,
}

thread_local! {
    static CURRENT: Cell<*mut Call> = const { Cell::new(null_mut()) };
}

impl Call {
    /// # Safety
    /// The mode's queue is live until this returns, and is used only through that pointer.
    #[inline]
    pub unsafe fn run<R>(
        mode: Mode,
        device: Option<&Device>,
        body: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let device = device.map(std::ptr::from_ref);
        let mut call =
            Self { mode, device, busy: SmallVec::new(), has_caught_up: false, error: None };
        // Calls nest: a destructor or a raw command can run while another call waits.
        let outer = CURRENT.replace(&raw mut call);
        let result = Error::catch(body);
        CURRENT.set(outer);
        let result = call.error.take().map_or(result, Err);
        // A plug-in counts on what it has issued having run, as in CUDA, also if it throws afterwards.
        let has_commands = result.is_err() && call.queue().is_some_and(|mut it| it.has_commands());
        let ended = if has_commands { call.wait() } else { call.wait_for_streams() };
        result.and_then(|value| ended.map(|()| value))
    }

    /// Does `work` in the call that is in progress on this thread. An error fails that call.
    #[inline]
    pub fn with<T>(work: impl FnOnce(&mut Self) -> Result<T>) -> Option<Result<T, ()>> {
        // Taken out meanwhile, so that nothing which `work` sets off can reach the call.
        let current = CURRENT.replace(null_mut());
        // SAFETY: `run` keeps the call for as long as the pointer is there, and does not touch it.
        let call = unsafe { current.as_mut() }?;
        let result = Error::catch(|| work(call)).map_err(|error| {
            call.error.get_or_insert(error);
        });
        CURRENT.set(current);
        Some(result)
    }

    /// What comes after a command that was refused must not run without it.
    #[inline]
    pub fn check(&self) -> Result {
        self.error.clone().map_or(Ok(()), Err)
    }

    #[inline]
    pub fn queue(&mut self) -> Option<ForeignQueue<'_, 'static>> {
        let Mode::Recording(queue) = self.mode else { return None };
        // SAFETY: by `run`'s contract it is live, and the plug-in makes one call to the host at a time.
        Some(ForeignQueue(unsafe { &mut *queue }))
    }

    fn device(&self) -> Option<&Device> {
        // SAFETY: it is borrowed for the whole of `run`.
        self.device.map(|device| unsafe { &*device })
    }

    /// A constructor or a destructor does not know, and finds out from the CUDA runtime.
    pub fn may_have_gpu(&self) -> bool {
        self.device().is_none_or(|device| device.driver.interop().is_some())
    }

    fn wait_for_streams(&mut self) -> Result {
        // SAFETY: the plug-in has used each as a stream, and waits before it destroys one.
        let waited = self
            .busy
            .drain(..)
            .map(|stream| unsafe { synchronize_stream(stream) })
            .fold(Ok(()), Result::and);
        // With no device there may be no driver. A real fault stays, and the next call to meet it says so.
        if self.device.is_some() { waited } else { Ok(()) }
    }

    fn is_behind(&mut self) -> bool {
        let has_caught_up = self.has_caught_up;
        self.queue().is_some_and(|mut queue| !has_caught_up || queue.has_commands())
    }

    /// Returns when all that has been recorded or issued so far has run.
    fn wait(&mut self) -> Result {
        if let Mode::Lent(stream) = self.mode {
            self.note_busy(stream);
        }
        self.wait_for_streams()?;
        if self.is_behind() {
            self.queue().expect("it records").run_recorded()?;
            self.has_caught_up = true;
        }
        Ok(())
    }

    /// The same, for the runtime's function of this name.
    pub fn wait_in(&mut self, name: &str) -> Result {
        if let Some(queue) = self.queue() {
            queue.count_unrecorded(format_args!("holds its thread in {name}"));
        }
        self.wait()
    }

    fn note_busy(&mut self, stream: usize) {
        if !self.busy.contains(&stream) {
            self.busy.push(stream);
        }
    }

    /// Makes ready for work that is not recorded, and returns the real stream to put it on.
    pub fn issue(&mut self, name: &str, stream: usize) -> Result<usize> {
        self.check()?;
        if let Some(device) = self.device() {
            device.interop(name)?;
        }
        let (real, place) = match self.mode {
            Mode::Lent(lent) if stream == lent || handle::is_one(stream) => return Ok(lent),
            _ if handle::is_one(stream) => (PER_THREAD_STREAM, ""),
            _ if [LEGACY_STREAM, PER_THREAD_STREAM].contains(&stream) => {
                (stream, " on the default stream")
            }
            _ => (stream, " on a stream of its own"),
        };
        if let Some(queue) = self.queue() {
            queue.count_unrecorded(format_args!(
                "holds its thread for {name}{place}, which is not recorded"
            ));
        }
        if self.is_behind() {
            self.wait()?;
        }
        self.note_busy(real);
        Ok(real)
    }

    /// Records a copy. When CUDA returns it has finished with pageable memory, and with a copy within
    /// the host. So has this.
    ///
    /// # Safety
    /// The call records, and each end has `bytes` that stay for as long as CUDA would need them.
    pub unsafe fn copy(&mut self, to: End, from: End, bytes: usize) -> Result {
        // An empty copy keeps its place in the graph, and its pointers may be null.
        let locate = |queue: &ForeignQueue<'_, '_>, end| match bytes {
            0 => Ok(Some((Space::Device, 0))),
            _ => queue.locate(end),
        };
        let queue = self.queue().expect("it records");
        let (target, source) = (locate(&queue, to)?, locate(&queue, from)?);
        let source = match source {
            Some(source) => source,
            None => {
                // A host function may be writing it.
                self.wait_for_streams()?;
                // SAFETY: the caller vouches for the source, and the other is fresh.
                let fill = |staged: &mut [u8]| unsafe {
                    staged.as_mut_ptr().copy_from_nonoverlapping(from.address as *const u8, bytes)
                };
                let staged = self.queue().expect("it records").stage(bytes, fill)?;
                (Space::Pinned, staged.as_ptr() as u64)
            }
        };
        let mut queue = self.queue().expect("it records");
        if let Some(target) = target {
            // SAFETY: the caller vouches for its memory, and the recording holds what is staged.
            unsafe { queue.copy(target, source, bytes) };
            let is_within_host = [target.0, source.0] == [Space::Pinned; 2]
                && !to.is_on_device
                && !from.is_on_device;
            return if is_within_host { self.wait_in("a copy from host to host") } else { Ok(()) };
        }
        let staged = queue.stage(bytes, |_| {})?;
        // SAFETY: as above.
        unsafe { queue.copy((Space::Pinned, staged.as_ptr() as u64), source, bytes) };
        self.wait_in("a copy to pageable memory")?;
        // SAFETY: the copy has ended, and the caller vouches for the target.
        unsafe { (to.address as *mut u8).copy_from_nonoverlapping(staged.as_ptr(), bytes) };
        Ok(())
    }

    /// Takes back memory that was lent. `stream` is the one that the plug-in frees it on, if any.
    pub fn take_back(&mut self, loan: Loan, stream: Option<usize>) -> Result {
        if let Some(own) = stream.filter(|&stream| !handle::is_one(stream)) {
            self.note_busy(own);
        }
        if let Mode::Recording(_) = self.mode {
            self.wait_for_streams()?;
            self.queue().expect("it records").take_back(loan);
        } else {
            self.wait()?;
            // SAFETY: this call has nothing in flight, and the plug-in says that no other uses it.
            unsafe { loan.give_back() };
        }
        Ok(())
    }

    /// The runtime would free a whole slab if it were given a pool's first address.
    pub fn refuse_pool_memory(&self, name: &str, address: u64) -> Result {
        crate::ensure!(
            self.device().and_then(|device| device.memory.space_of(address)).is_none(),
            "{name} was given memory that is the event's, or that has been freed already"
        );
        Ok(())
    }
}
