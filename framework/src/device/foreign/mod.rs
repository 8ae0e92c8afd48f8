//! Recording the commands of code that knows memory only by its address, as a plug-in does.
//!
//! Such commands declare nothing, so none of the queue's checks applies to them. What keeps them
//! safe instead:
//!
//! 1. Whatever they may use stays until the event's last fence ([`ForeignQueue::expose`],
//!    [`Queue::keep`]).
//! 2. They may use memory of their own instance. So a stream that has recorded one starts no event
//!    before its last has ended on the device, and an event stays in a serial or limited module until they have run.

mod loans;

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;
use parking_lot::Mutex;

pub(crate) use self::loans::Loan;
use super::kernel_table::ForeignKernel;
use super::queue::check_grid;
use super::recording::Op;
use super::{Arena, Device, HostBuffer, Lifetime, Queue, View};
use crate::backend::{Grid, Move, Space};
use crate::error::{Error, Result};

/// How often modules have made calls that are not recorded, by what the summary says of each.
#[derive(Default)]
pub(crate) struct Unrecorded(Mutex<BTreeMap<String, u64>>);

impl Unrecorded {
    pub fn take(&self) -> Vec<(String, u64)> {
        std::mem::take(&mut *self.0.lock()).into_iter().collect()
    }
}

/// One end of a copy.
#[derive(Clone, Copy)]
pub(crate) struct End {
    pub address: u64,
    /// The caller says so. If not, it may be anywhere.
    pub is_on_device: bool,
}

/// A module's queue in an event.
pub(crate) struct ForeignQueue<'q, 'e>(pub &'q mut Queue<'e>);

impl<'e> ForeignQueue<'_, 'e> {
    pub fn device(&self) -> &'e Device {
        self.0.scope.device
    }

    fn push(&mut self, op: Op) {
        self.0.recording().is_foreign = true;
        self.0.push(op);
    }

    /// Whether it has commands that have not run.
    pub fn has_commands(&mut self) -> bool {
        self.0.has_recording() && !self.0.recording().is_empty()
    }

    /// Makes an `acquire` with no commands wait for those of the modules before it, whose results may
    /// be in pinned memory that an input points to.
    pub fn wait_in_any_case(&mut self) {
        if self.0.is_awaited() && !self.has_commands() {
            self.push(Op::Move(Move::default()));
        }
    }

    /// The address of a view, whose memory then stays as it is until the event's last fence.
    ///
    /// Most need no handle for that. One would be dropped on another thread, which is slow.
    #[inline]
    pub fn expose<T: Pod>(&mut self, view: View<'_, T>) -> Result<*mut T> {
        self.0.touch(view, false)?;
        match view.handle {
            Some(handle) if handle.allocation.lasting().is_some() || handle.has_targets() => {
                self.0.keep(handle.share());
            }
            Some(handle) => handle.allocation.is_exposed.store(true, Relaxed),
            None => {}
        }
        Ok(view.device_ptr().as_ptr())
    }

    /// The event's arena, and whether a module's commands so far run before this one's next.
    fn arena(&mut self) -> Result<(&'e Arena, impl Fn(u32) -> bool + use<'e>)> {
        let Lifetime::Event(arena, lineage) = self.0.scope.lifetime else { return Err(no_event()) };
        // The arena is emptied only after events that have recorded.
        self.0.recording();
        let me = self.0.who.module;
        Ok((arena, move |user| user == me || lineage.precedes(user, me)))
    }

    /// Memory that stays until the event's last fence.
    pub fn allocate(&mut self, space: Space, bytes: usize) -> Result<u64> {
        let ((arena, settled), bytes) = (self.arena()?, bytes as u64);
        if space == Space::Pinned {
            return Ok(arena.take_pinned(bytes)?.address);
        }
        let address = arena.take(self.0.scope.stamp, bytes, settled)?.address;
        if self.device().can.checks_accesses {
            self.push(Op::Move(Move::poison(address, bytes)));
        }
        Ok(address)
    }

    /// Device memory that stays until it is given back, in this event or after it.
    pub fn lend(&mut self, bytes: usize) -> Result<u64> {
        let (arena, settled) = self.arena()?;
        let region = arena.lend(self.0.scope.stamp, bytes as u64, settled)?;
        Loan { region, pool: arena.pool.clone() }.open();
        Ok(region.address)
    }

    /// Takes back memory that only the commands so far use.
    pub fn take_back(&mut self, loan: Loan) {
        match self.0.scope.lifetime {
            Lifetime::Event(arena, _) if loan.is_from(&arena.pool.memory) => {
                self.0.recording();
                arena.take_back(self.0.scope.stamp, loan.region, self.0.who.module);
            }
            _ => self.0.keep(loan.into_owned()),
        }
    }

    /// Records a launch, or returns why the kernel cannot be recorded at all.
    ///
    /// # Safety
    /// `args` points to a pointer to each of the kernel's arguments, and the kernel keeps to memory
    /// that stays and that no unordered command uses.
    #[inline]
    pub unsafe fn launch(
        &mut self,
        kernel: &impl ForeignKernel,
        grid: Grid,
        args: *const *const c_void,
    ) -> Result<Option<Error>> {
        let device = self.device();
        let (index, kernel) = match device.kernels.find(device.interop("a kernel")?, kernel) {
            Ok(found) => found,
            Err(why) => return Ok(Some(why)),
        };
        check_grid(&kernel.name, &grid, &kernel.loaded.plain)?;
        let packed = &mut self.0.recording().args;
        let start = packed.len();
        packed.resize(start + kernel.params.last().map_or(0, |it| it.end), MaybeUninit::uninit());
        for (position, param) in kernel.params.iter().enumerate() {
            let to = packed[start..][param.clone()].as_mut_ptr();
            // SAFETY: the caller vouches for the pointers, and the driver has given each one's size.
            // A length that the compiler knows spares the usual arguments a call.
            unsafe {
                let from = args.add(position).read().cast();
                match param.len() {
                    4 => to.copy_from_nonoverlapping(from, 4),
                    8 => to.copy_from_nonoverlapping(from, 8),
                    bytes => to.copy_from_nonoverlapping(from, bytes),
                }
            }
        }
        let args = start..packed.len();
        self.push(Op::Launch { kernel: index, grid, args });
        Ok(None)
    }

    /// Where the memory is, and its address for the device. `None` if it is pageable.
    pub fn locate(&self, end: End) -> Result<Option<(Space, u64)>> {
        let Device { driver, memory, .. } = self.device();
        match driver.interop() {
            Some(_) if end.is_on_device => Ok(Some((Space::Device, end.address))),
            Some(driver) => driver.locate(end.address),
            None => {
                let space = memory.space_of(end.address);
                if space.is_none() && end.is_on_device {
                    return Err(self.device().needs_gpu("device memory of its own"));
                }
                Ok(space.map(|space| (space, end.address)))
            }
        }
    }

    /// Pinned memory that stays until the commands so far, and those up to the next wait, have run.
    /// `fill` writes it first, since a buffer that the device may read is copied when it is written.
    pub fn stage(&mut self, bytes: usize, fill: impl FnOnce(&mut [u8])) -> Result<HostBuffer<u8>> {
        let mut buffer = self.0.host_alloc(bytes)?;
        fill(&mut buffer);
        self.0.recording().pinned.extend(buffer.pinned().map(|(region, _)| region.clone()));
        Ok(buffer)
    }

    /// # Safety
    /// Both ends are from [`locate`](Self::locate), and their memory stays.
    pub unsafe fn copy(&mut self, to: (Space, u64), from: (Space, u64), bytes: usize) {
        let kind = match (from.0, to.0) {
            (Space::Pinned, Space::Device) => Move::UPLOAD,
            (Space::Device, Space::Pinned) => Move::DOWNLOAD,
            _ => Move::COPY,
        };
        self.push(Op::Move(Move::new(kind, to.1, from.1, bytes as u64)));
    }

    /// # Safety
    /// The address is from [`locate`](Self::locate), and its memory stays.
    pub unsafe fn fill(&mut self, to: u64, value: u8, bytes: usize) {
        self.push(Op::Move(Move::new(
            Move::FILL,
            to,
            u64::from_ne_bytes([value; 8]),
            bytes as u64,
        )));
    }

    /// Records a raw command, which gets a `CUstream`.
    ///
    /// # Safety
    /// `work` puts all its device work on that stream, and keeps to memory that stays.
    pub unsafe fn defer(&mut self, work: impl FnOnce(usize) -> Result + Send + 'static) -> Result {
        self.device().interop("a real stream")?;
        self.0.recording().is_foreign = true;
        // SAFETY: the caller vouches for the work, and the rules at the top stand in for declarations.
        unsafe { self.0.raw(|stream| work(stream.cuda().expect("it is a GPU") as usize)) };
        Ok(())
    }

    /// Runs the commands so far, and those of the modules before this one. It holds the thread.
    pub fn run_recorded(&mut self) -> Result {
        let Lifetime::Event(_, lineage) = self.0.scope.lifetime else { return Err(no_event()) };
        // What was declared may be for a later command.
        let lasting = self.0.recording().lasting.clone();
        let recording = self.0.take_recording().expect("it was just made");
        self.0.recording().lasting = lasting;
        lineage.run_now(self.0.who.module, recording)
    }

    /// Has the summary say that the module `does` something which is not recorded.
    pub fn count_unrecorded(&self, does: std::fmt::Arguments<'_>) {
        let reason = format!("module `{}` {does}", self.0.who.label);
        *self.device().unrecorded.0.lock().entry(reason).or_default() += 1;
    }
}

fn no_event() -> Error {
    Error::new("that is possible only in an event")
}
