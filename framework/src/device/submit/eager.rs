//! Issuing commands one by one.

use std::ops::Range;
use std::time::Duration;

use super::super::recording::{Op, Recording};
use super::Submitter;
use super::lane::{Course, Lane};
use super::tracks::Flow;
use crate::backend::{Fence, StreamHandle};
use crate::error::{Context, Error, ErrorKind, Result};

/// A submission that has caused a fault ends at once. One that takes longer has not caused it.
const NAMING_TIME: Duration = Duration::from_secs(5);

impl Submitter {
    /// Returns how many of the commands do any work. `stamps` has the fences to record before some
    /// of them, or after the last, each with its place among them.
    ///
    /// # Safety
    /// The recording's memory stays, and is left alone, until its commands have run.
    pub(super) unsafe fn issue(
        &self,
        (lane, course): (&mut Lane, &mut Course),
        recording: &mut Recording,
        commands: Range<usize>,
        stamps: impl Iterator<Item = (usize, Fence)>,
    ) -> Result<u64> {
        let (driver, mut stamps, mut count) = (&*self.device.driver, stamps.peekable(), 0);
        for (place, command) in recording.commands[commands].iter().enumerate() {
            let (module, stream) = (command.module, course.stream);
            if let Some((_, fence)) = stamps.next_if(|stamp| stamp.0 == place) {
                driver.record(fence, stream)?;
            }
            if self.device.can.checks_accesses && !command.accesses.is_empty() {
                let accesses = &recording.accesses[command.accesses.clone()];
                driver.announce(stream, self.label(module), accesses)?;
            }
            if let Some(flow) = Flow::of(&command.op) {
                lane.follow(driver, course, flow)?;
                continue;
            }
            count += u64::from(!command.op.is_between_calls());
            match &command.op {
                // SAFETY: the caller vouches for the memory, and the queue packed the arguments.
                Op::Launch { kernel, grid, args } if grid.block_count() > 0 => unsafe {
                    let launched =
                        driver.launch(stream, *kernel, grid, &recording.args[args.clone()]);
                    let name = self.device.kernels.name(*kernel);
                    self.settle(lane, stream, launched, || {
                        format!("kernel `{name}` of module `{}`", self.label(module))
                    })?;
                },
                Op::Move(what) if !what.is_empty() => {
                    // SAFETY: the caller vouches for the memory.
                    let moved = unsafe { driver.transfer(stream, what) };
                    self.settle(lane, stream, moved, || {
                        format!("a copy of module `{}`", self.label(module))
                    })?;
                }
                Op::Raw(index) => {
                    let lent = driver
                        .lend(stream, recording.closures[*index].take().expect("it runs once"));
                    self.settle(lane, stream, lent, || {
                        format!("a raw command of module `{}`", self.label(module))
                    })?;
                }
                _ => {}
            }
        }
        stamps.try_for_each(|(_, fence)| driver.record(fence, course.stream)).map(|()| count)
    }

    /// In debug mode, waits for the command and names it if it fails. Otherwise an error may stem
    /// from any earlier command, and is passed on as it is.
    #[inline]
    fn settle(
        &self,
        lane: &mut Lane,
        stream: StreamHandle,
        issued: Result,
        what: impl FnOnce() -> String,
    ) -> Result {
        if !self.settings.debug {
            return issued;
        }
        let wait = |()| self.synchronize(lane.fence_behind(&*self.device.driver, stream)?);
        let outcome = issued.and_then(wait).context(|| format!("in {}", what()));
        if let Some(fault) = outcome.as_ref().err().filter(|it| it.kind() == ErrorKind::Device) {
            self.named_fault.get_or_init(|| fault.clone());
        }
        outcome
    }

    /// In debug mode, the first fault as `settle` has named it. Another thread can meet the fault before
    /// that has returned, so this waits for the submission that is running.
    pub fn named_fault(&self) -> Option<&Error> {
        drop(self.debugging.try_lock_for(NAMING_TIME));
        self.named_fault.get()
    }
}
