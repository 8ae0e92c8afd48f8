//! Work of a module that belongs to no one event: a chunk of a file, or a batch.

use std::sync::Arc;

/// The threads of a job.
#[derive(Clone)]
pub(crate) struct Helpers {
    pub threads: usize,
    pub post: Arc<dyn Fn(ModuleTask) + Send + Sync>,
}

pub(super) trait Work: Send + Sync {
    /// Calls `progress` before each call of the module's code.
    fn work(self: Arc<Self>, progress: &dyn Fn());
}

/// A request to do one piece of such work.
pub struct ModuleTask {
    pub(crate) module: u32,
    pub(super) work: Arc<dyn Work>,
}

impl ModuleTask {
    pub(crate) fn perform(self, progress: &dyn Fn()) {
        self.work.work(progress);
    }
}
