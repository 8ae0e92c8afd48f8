//! Work outside the framework, and the hand-off that resumes a module exactly once.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::sync::Mutex;

type Resume = Box<dyn FnOnce(Result) + Send>;

/// Counts what an `acquire` has started. The resumption is set only after `acquire` has returned,
/// so work that ends before that cannot resume the module early, and whichever of the two comes
/// last finds the other's mark under the same lock.
pub(crate) struct Latch(Mutex<LatchState>);

struct LatchState {
    open: u32,
    outcome: Result,
    resume: Option<Resume>,
}

impl Latch {
    pub fn new() -> Self {
        Self(Mutex::new(LatchState { open: 0, outcome: Ok(()), resume: None }))
    }

    pub fn expect(&self) {
        self.0.lock().open += 1;
    }

    /// Ends one piece of work. The first error is kept.
    pub fn arrive(&self, result: Result) {
        self.update(|state| {
            state.open -= 1;
            if state.outcome.is_ok() {
                state.outcome = result;
            }
        });
    }

    /// Calls `resume` once nothing is open, which may be now.
    pub fn then(&self, resume: Resume) {
        self.update(|state| state.resume = Some(resume));
    }

    fn update(&self, change: impl FnOnce(&mut LatchState)) {
        let mut state = self.0.lock();
        change(&mut state);
        if state.open == 0
            && let Some(resume) = state.resume.take()
        {
            let outcome = std::mem::replace(&mut state.outcome, Ok(()));
            drop(state);
            resume(outcome);
        }
    }
}

/// The duty to deliver a value to a waiting module, from any thread.
///
/// Dropping it unfulfilled fails the module.
#[must_use = "the module fails if its promise is dropped"]
pub struct Promise<T> {
    latch: Option<Arc<Latch>>,
    value: Arc<parking_lot::Mutex<Option<T>>>,
}

impl<T> Promise<T> {
    pub(super) fn new(latch: Arc<Latch>, value: Arc<parking_lot::Mutex<Option<T>>>) -> Self {
        latch.expect();
        Self { latch: Some(latch), value }
    }

    /// Delivers the value.
    pub fn fulfil(mut self, value: T) {
        *self.value.lock() = Some(value);
        self.settle(|| Ok(()));
    }

    /// Fails the module with this error.
    pub fn fail(mut self, error: impl Into<Error>) {
        self.settle(|| Err(error.into()));
    }

    fn settle(&mut self, result: impl FnOnce() -> Result) {
        if let Some(latch) = self.latch.take() {
            latch.arrive(result());
        }
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        self.settle(|| Err(Error::new("its promise was dropped without being fulfilled")));
    }
}
