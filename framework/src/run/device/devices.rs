//! The job's devices, which of them each stream uses, and what a fault does.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::backend::Fence;
use crate::device::submit::Submitter;
use crate::device::{Arena, Device, Memory, Recording};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::Plan;
use crate::run::observe::{Observer, work_in_flight};
use crate::run::status::Status;

/// A small command is over sooner than the shortest sleep.
const SPIN: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// What an EDM stream has on its device.
pub struct Placement {
    pub device: usize,
    /// Its CUDA stream, among those of that device.
    pub lane: usize,
    pub arena: Arc<Arena>,
}

/// What [`Devices::try_at_once`] has done with some commands.
pub enum AtOnce {
    /// They have run, or there were none.
    Done(Result),
    /// They have to be submitted.
    Left(Box<Recording>),
}

pub struct Devices {
    submitters: Arc<[Submitter]>,
    /// By stream.
    placements: Box<[Placement]>,
    fault: OnceLock<Error>,
    pub(super) plan: Arc<Plan>,
    status: Arc<Status>,
    observer: Arc<Observer>,
}

impl Devices {
    /// Deals the streams to the devices in turn.
    pub fn new(
        submitters: Arc<[Submitter]>,
        streams: usize,
        plan: Arc<Plan>,
        status: Arc<Status>,
        observer: Arc<Observer>,
    ) -> Self {
        let place = |stream: usize| {
            let (device, lane) = (stream % submitters.len(), stream / submitters.len());
            let arena = Arc::new(Arena::new(&submitters[device].device, stream as u32));
            Placement { device, lane, arena }
        };
        let placements = (0..streams).map(place).collect();
        Self { submitters, placements, fault: OnceLock::new(), plan, status, observer }
    }

    pub fn count(&self) -> usize {
        self.submitters.len()
    }

    pub fn streams(&self) -> usize {
        self.placements.len()
    }

    pub fn memories(&self) -> impl Iterator<Item = &Memory> {
        self.submitters.iter().map(|submitter| &*submitter.device.memory)
    }

    #[inline]
    pub fn submitter(&self, device: usize) -> &Submitter {
        &self.submitters[device]
    }

    #[inline]
    pub fn placement(&self, stream: u32) -> &Placement {
        &self.placements[stream as usize]
    }

    #[inline]
    pub fn of_stream(&self, stream: u32) -> &Device {
        &self.submitter(self.placement(stream).device).device
    }

    /// Ends the job. A fault shows at whichever call comes next, so all work in flight is suspect.
    pub fn fail(&self, device: usize, error: &Error) {
        let submitter = self.submitter(device);
        // The thread that has named the fault may know more, such as the hook that it was in.
        let is_news = |named: &&Error| !error.to_string().contains(&named.to_string());
        let error = submitter.named_fault().filter(is_news).unwrap_or(error);
        let describe = || {
            let mut message =
                format!("device fault on {}: {error}", submitter.device.driver.name());
            let streams = (0..self.streams()).filter(|&it| self.placements[it].device == device);
            let suspects = work_in_flight(&self.observer.activity, &self.plan, streams);
            if !suspects.is_empty() {
                message += &format!("\nThe cause is among this work in flight:{suspects}");
                if !submitter.settings.debug {
                    message += "\nWith `device.debug = true` the failing kernel is named.";
                }
            }
            Error::device(message)
        };
        self.status.fail(self.fault.get_or_init(describe).clone());
    }

    /// After a fault nothing more is submitted, to any device.
    pub(super) fn check(&self) -> Result {
        self.fault.get().map_or(Ok(()), |fault| Err(fault.clone()))
    }

    /// Runs commands on this thread, if the device of `stream` is one that does so. `for_event`: the
    /// recording is from the stream's arena, and goes back there.
    ///
    /// # Safety
    /// Their memory stays during the call, and their earlier turns have ended.
    #[inline]
    pub unsafe fn try_at_once(
        &self,
        stream: u32,
        mut recording: Box<Recording>,
        for_event: bool,
    ) -> AtOnce {
        let Placement { device, lane, arena } = self.placement(stream);
        let (submitter, mut outcome) = (self.submitter(*device), Ok(()));
        if recording.is_empty() {
            recording.note_run();
        } else if submitter.device.can.runs_at_once {
            let mut work = submitter.plan(recording, for_event);
            // SAFETY: the caller keeps the memory, and on such a device all earlier commands have run.
            outcome = unsafe { submitter.run_now(*lane, &mut work) };
            recording = work.recording;
        } else {
            return AtOnce::Left(recording);
        }
        if for_event {
            arena.recycle(recording);
        }
        AtOnce::Done(outcome)
    }

    /// Runs a hook's commands on the CUDA stream of `stream`, and returns when they have ended. Hooks
    /// are rare, so theirs is the one wait for a device that holds a thread.
    pub fn run_and_wait(
        &self,
        stream: u32,
        recording: Box<Recording>,
        timeout: Duration,
    ) -> Result {
        let &Placement { device, lane, .. } = self.placement(stream);
        let submitter = self.submitter(device);
        wait_for_other_hooks(&recording, timeout)?;
        // SAFETY: a hook's work holds all of its memory, and its earlier turns have ended.
        let mut work = match unsafe { self.try_at_once(stream, recording, false) } {
            AtOnce::Done(outcome) => return outcome,
            AtOnce::Left(recording) => submitter.plan(recording, false),
        };
        // SAFETY: a hook's work holds all of its memory, and is kept below until it has ended. Turns
        // and the fences of lasting buffers order it after their other users.
        let submitted = unsafe { submitter.submit(lane, &mut [&mut work])? };
        let Some(ended) = wait_for_fence(submitter, submitted.fence, timeout) else {
            // The device may still be using their memory.
            std::mem::forget((work, submitted));
            return Err(timed_out("its device work ran past `process.timeout`"));
        };
        submitter.complete(submitted);
        ended.inspect(|()| work.recording.note_run())
    }
}

fn timed_out(message: &str) -> Error {
    Error::new(message).with_kind(ErrorKind::Timeout)
}

/// Calls `ask` at growing intervals until it has an answer, or gives up. Only the naps that were
/// asked for count towards the time-out, so the time that the process is suspended does not.
fn ask_until<T>(timeout: Duration, mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let (since, mut waited) = (Instant::now(), Duration::ZERO);
    while waited <= timeout {
        if let Some(answer) = ask() {
            return Some(answer);
        }
        if since.elapsed() < SPIN {
            continue;
        }
        let nap = (since.elapsed() / 8).min(LONGEST_NAP);
        std::thread::sleep(nap);
        waited += nap;
    }
    None
}

fn wait_for_fence(submitter: &Submitter, fence: Fence, timeout: Duration) -> Option<Result> {
    ask_until(timeout, || match submitter.device.driver.query(fence) {
        Ok(false) => None,
        ended => Some(ended.map(drop)),
    })
}

fn wait_for_other_hooks(recording: &Recording, timeout: Duration) -> Result {
    for earlier in recording.earlier_turns() {
        let (sender, ended) = std::sync::mpsc::channel();
        earlier.when_ended(move |outcome| drop(sender.send(outcome)));
        ask_until(timeout, || ended.try_recv().ok()).ok_or_else(|| {
            timed_out("it waited past `process.timeout` for another hook that uses the same buffer")
        })??;
    }
    Ok(())
}
