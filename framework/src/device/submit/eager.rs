//! Issuing commands one by one, with forks joined through fences.

use std::ops::Range;

use super::super::recording::{Op, Recording};
use super::{Lane, Submitter};
use crate::backend::{Fence, FenceUse, SIDE_STREAMS, StreamHandle};
use crate::error::{Context, Result};

/// A timing fence, and whose commands lie between it and the next.
pub(super) struct Mark {
    pub fence: Fence,
    pub module: u32,
    pub is_copy: bool,
}

impl Submitter {
    /// `marks` gets a timing fence wherever the module or the kind of command changes.
    ///
    /// # Safety
    /// The recording's memory stays, and is left alone, until its commands have run.
    pub(super) unsafe fn issue(
        &self,
        lane: &mut Lane,
        recording: &mut Recording,
        commands: Range<usize>,
        mut marks: Option<&mut Vec<Mark>>,
    ) -> Result {
        let driver = &*self.device.driver;
        let main = lane.stream(driver)?;
        let (mut stream, mut forked) = (main, [false; SIDE_STREAMS]);
        for command in &recording.commands[commands] {
            let (module, is_copy) = (command.module, matches!(command.op, Op::Move(_)));
            if let Some(marks) = marks.as_deref_mut()
                && !forked.contains(&true)
                && marks.last().is_none_or(|last| (last.module, last.is_copy) != (module, is_copy))
            {
                marks.push(Mark { fence: self.timing_fence(main)?, module, is_copy });
            }
            if self.device.can.checks_accesses {
                driver.announce(
                    stream,
                    self.label(module),
                    &recording.accesses[command.accesses.clone()],
                )?;
            }
            match &command.op {
                Op::Launch { grid, .. } if grid.block_count() == 0 => continue,
                Op::Move(what) if what.is_empty() => continue,
                // SAFETY: the caller vouches for the memory, and the queue packed the arguments.
                Op::Launch { kernel, grid, args } => unsafe {
                    let launched =
                        driver.launch(stream, *kernel, grid, &recording.args[args.clone()]);
                    let name = &self.device.kernels[*kernel as usize].0.name;
                    self.settle(lane, stream, launched, || {
                        format!("kernel `{name}` of module `{}`", self.label(module))
                    })?;
                },
                Op::Move(what) => {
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
                Op::Branch(side) => {
                    if !forked.contains(&true) {
                        driver.record(lane.scratch_fence(driver)?, main)?;
                    }
                    stream = lane.side(driver, usize::from(*side))?;
                    if !std::mem::replace(&mut forked[usize::from(*side)], true) {
                        driver.wait(stream, lane.scratch_fence(driver)?)?;
                    }
                }
                Op::Join => {
                    // A wait takes the record that is current at the call, so one fence serves all.
                    let fence = lane.scratch_fence(driver)?;
                    for side in (0..SIDE_STREAMS).filter(|&side| forked[side]) {
                        driver.record(fence, lane.side(driver, side)?)?;
                        driver.wait(main, fence)?;
                    }
                    (stream, forked) = (main, [false; SIDE_STREAMS]);
                }
            }
        }
        Ok(())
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
        let driver = &*self.device.driver;
        let wait = |()| {
            let fence = match lane.debug_fence {
                Some(fence) => fence,
                None => *lane.debug_fence.insert(driver.fence(FenceUse::Query)?),
            };
            driver.record(fence, stream)?;
            self.synchronize(fence)
        };
        issued.and_then(wait).context(|| format!("in {}", what()))
    }

    pub(super) fn timing_fence(&self, stream: StreamHandle) -> Result<Fence> {
        let spare = self.timing_fences.lock().pop();
        let fence = spare.map_or_else(|| self.device.driver.fence(FenceUse::Timing), Ok)?;
        self.device.driver.record(fence, stream).map(|()| fence)
    }
}
