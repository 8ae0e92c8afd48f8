//! The rules of which module may read and write which buffer, checked as a command is recorded.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;

use super::allocation::{Allocation, Home};
use super::handle::{Handle, Target};
use super::lasting::Lasting;
use super::recording::LastingUse;
use super::turn::Recorder;
use super::{Lifetime, Queue, View};
use crate::backend::Access;
use crate::error::{Error, Result};

impl Queue<'_> {
    /// Checks that the next command may use `view`, and notes that it does.
    #[inline]
    pub(super) fn touch<T: Pod>(&mut self, view: View<'_, T>, write: bool) -> Result {
        let Some(handle) = view.handle else { return Ok(()) };
        if self.needs_no_notes(handle) {
            return Ok(());
        }
        self.admit(handle, Access { address: view.address, bytes: view.bytes(), write }, false)
    }

    /// The usual case: a module's own plain buffer, in the event that made it.
    #[inline(always)]
    fn needs_no_notes(&self, handle: &Handle) -> bool {
        let allocation = &*handle.allocation;
        matches!(allocation.home, Home::Event { .. })
            && allocation.stamp == self.scope.stamp
            && self.owns(allocation)
            && !allocation.shared.load(Relaxed)
            && !handle.has_targets()
            && !self.keeps_accesses()
    }

    /// `retained`: the command reaches the memory through a pointer in another buffer.
    fn admit(&mut self, handle: &Handle, access: Access, retained: bool) -> Result {
        let allocation = &handle.allocation;
        self.check_read(allocation, retained)?;
        if access.write {
            self.check_write(allocation)?;
        }
        match &allocation.home {
            Home::Event { .. } if self.owns(allocation) => {}
            Home::Event { .. } => {
                let readers = &mut allocation.links.lock().readers;
                if !readers.contains(&self.who.module) {
                    readers.push(self.who.module);
                }
            }
            Home::Lasting(lasting) => self.use_lasting(allocation, lasting, access.write)?,
        }
        if self.keeps_accesses() {
            self.recording().accesses.push(access);
        }
        if handle.has_targets() {
            for Target { handle, writable } in handle.targets() {
                let target = &handle.allocation;
                let write = writable && self.owns(target) && !self.is_read_only(target);
                let access = Access { address: target.address, bytes: target.bytes, write };
                self.admit(&handle, access, true)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn owns(&self, allocation: &Allocation) -> bool {
        allocation.owner.uid == self.who.uid
    }

    /// Only the upload that made a condition may write it, and only until someone else has read it.
    fn is_read_only(&self, allocation: &Allocation) -> bool {
        allocation.shared.load(Relaxed)
            || allocation.lasting().is_some_and(|lasting| {
                lasting.constant && (allocation.stamp != self.scope.stamp || lasting.is_final())
            })
    }

    #[inline]
    fn check_read(&self, allocation: &Allocation, retained: bool) -> Result {
        let passed_on = retained || allocation.shared.load(Relaxed);
        let (owner, me) = (allocation.owner.module, self.who.module);
        let readable = match (&allocation.home, self.scope.lifetime) {
            (Home::Event { .. }, Lifetime::Event(_, lineage)) => {
                allocation.stamp == self.scope.stamp
                    && (self.owns(allocation)
                        || lineage.feeds(owner, me)
                        || passed_on && lineage.precedes(owner, me))
            }
            (Home::Event { .. }, _) => false,
            (Home::Lasting(lasting), _) => {
                crate::ensure!(
                    Arc::ptr_eq(lasting.owned.memory(), &self.scope.device.memory),
                    "a buffer of module `{}` is on another device than this stream; keep device \
                     memory in per-stream instances",
                    allocation.owner.label
                );
                self.owns(allocation) || passed_on || lasting.constant
            }
        };
        if readable { Ok(()) } else { Err(self.out_of_place(allocation)) }
    }

    #[inline]
    fn check_write(&self, allocation: &Allocation) -> Result {
        crate::ensure!(
            self.owns(allocation) && !self.is_read_only(allocation),
            "module `{}` cannot write a {}buffer of module `{}`",
            self.who.label,
            if allocation.shared.load(Relaxed) { "shared " } else { "" },
            allocation.owner.label
        );
        Ok(())
    }

    /// Keeps the memory alive for the recording, and orders that after the memory's earlier users.
    fn use_lasting(
        &mut self,
        allocation: &Arc<Allocation>,
        lasting: &Lasting,
        write: bool,
    ) -> Result {
        if write || !lasting.is_final() {
            self.take_turn(allocation, lasting, write)?;
        }
        let needs_fence = lasting.needs_fence(!write && allocation.shared.load(Relaxed));
        let held = &mut self.recording().lasting;
        if !held.iter().any(|used| Arc::ptr_eq(&used.allocation, allocation)) {
            held.push(LastingUse { allocation: allocation.clone(), needs_fence });
        }
        Ok(())
    }

    fn take_turn(&mut self, allocation: &Allocation, lasting: &Lasting, write: bool) -> Result {
        let (scope, me) = (self.scope, self.who.module);
        let recorder = match scope.lifetime {
            Lifetime::Event(arena, _) => {
                Recorder::Event { stream: arena.stream, stamp: scope.stamp, module: me }
            }
            Lifetime::Hook(_) => Recorder::Hook,
            Lifetime::Condition => Recorder::Condition,
        };
        // Within one event, the plan orders a module's commands after those of its ancestors.
        let is_ordered = |other| match (other, scope.lifetime) {
            (Recorder::Event { stamp, module, .. }, Lifetime::Event(_, lineage)) => {
                stamp == scope.stamp && lineage.precedes(module, me)
            }
            _ => false,
        };
        let is_read_only = !write && self.is_read_only(allocation);
        let turn = self.recording().turn(recorder);
        if is_read_only {
            return lasting.read_after_last_writes(turn, is_ordered);
        }
        lasting.take_turn(turn, write, is_ordered)
    }

    #[cold]
    fn out_of_place(&self, allocation: &Allocation) -> Error {
        let made = match &allocation.home {
            Home::Event { event, .. } => event.to_string(),
            Home::Lasting(_) => "a hook".to_owned(),
        };
        let used = match self.scope.lifetime {
            Lifetime::Event(..) => self.scope.event.to_string(),
            Lifetime::Hook(_) | Lifetime::Condition => "a hook".to_owned(),
        };
        Error::new(format_args!(
            "a buffer of module `{}` from {made} was used by module `{}` in {used}; buffers travel \
             in products within one event, and `share` passes an input's buffer on",
            allocation.owner.label, self.who.label
        ))
    }
}
