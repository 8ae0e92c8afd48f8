//! What a buffer holds of its allocation, and the other allocations that it points to.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::allocation::Allocation;
use crate::error::Result;

#[derive(Clone)]
pub(super) struct Handle {
    pub allocation: Arc<Allocation>,
    /// `None` for an allocation's first handle, whose targets are the allocation's. A handle from
    /// `share` can be in any module's hands, so what it retains must not show in the others.
    own_targets: Option<Vec<Target>>,
}

/// Memory that kernels reach through pointers stored in a buffer.
#[derive(Clone)]
pub(super) struct Target {
    pub handle: Handle,
    pub writable: bool,
}

impl Handle {
    pub fn first(allocation: Allocation) -> Self {
        Self { allocation: Arc::new(allocation), own_targets: None }
    }

    /// Another handle. The memory is read-only from now on.
    pub fn share(&self) -> Self {
        self.allocation.make_read_only();
        let own_targets = Some(self.own_targets.clone().unwrap_or_default());
        Self { allocation: self.allocation.clone(), own_targets }
    }

    pub fn retain(&mut self, other: &Self, writable: bool) -> Result {
        /// Two threads could otherwise each add half of a cycle, and neither see it.
        static LINKING: Mutex<()> = Mutex::new(());
        let _alone = LINKING.lock();
        crate::ensure!(
            !other.reaches(&self.allocation),
            "buffers cannot retain each other in a cycle"
        );
        let target = Target { handle: other.clone(), writable };
        match &mut self.own_targets {
            Some(targets) => targets.push(target),
            None => {
                self.allocation.links.lock().targets.push(target);
                self.allocation.has_targets.store(true, Relaxed);
            }
        }
        Ok(())
    }

    #[inline]
    pub fn has_targets(&self) -> bool {
        self.allocation.has_targets.load(Relaxed)
            || self.own_targets.as_ref().is_some_and(|targets| !targets.is_empty())
    }

    pub fn targets(&self) -> Vec<Target> {
        let mut targets = self.allocation.links.lock().targets.clone();
        targets.extend(self.own_targets.iter().flatten().cloned());
        targets
    }

    fn reaches(&self, other: &Arc<Allocation>) -> bool {
        Arc::ptr_eq(&self.allocation, other)
            || self.targets().iter().any(|target| target.handle.reaches(other))
    }
}
