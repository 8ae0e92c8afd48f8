//! Making the pieces of a file side by side, and appending them in order.
//!
//! Whoever has made a chunk then appends those whose turn has come, unless another thread is at that
//! already. So a chunk that has been begun needs no further task, and waiting for it cannot deadlock.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Hook;
use super::task::{Helpers, ModuleTask, Work};
use crate::error::{Error, Result};

/// So many chunks for each thread can be under way, and no more than [`MOST_CHUNKS`] in all.
const CHUNKS_PER_THREAD: usize = 2;
const MOST_CHUNKS: usize = 64;

/// Has the job's threads make chunks, such as the compressed pages of many events, and appends them
/// to a sink `S` in the order in which they were pushed. It comes from [`Hook::chunks`].
///
/// Dropping it abandons the chunks that have not been appended.
pub struct Chunks<S> {
    shared: Arc<Shared<S>>,
    helpers: Option<(Helpers, u32)>,
}

type Make<S> = Box<dyn FnOnce() -> Result<Append<S>> + Send>;
type Append<S> = Box<dyn FnOnce(&mut S) -> Result + Send>;

struct Shared<S> {
    state: Mutex<State<S>>,
    /// Notified after each append.
    has_moved: Condvar,
}

struct State<S> {
    /// The chunks that nobody has begun. They come after those of `begun`.
    waiting: VecDeque<Make<S>>,
    /// `None` while a chunk is being made.
    begun: VecDeque<Option<Result<Append<S>>>>,
    /// The number of the first of `begun`.
    first: usize,
    /// `None` while a thread appends.
    sink: Option<S>,
    /// Nothing is made or appended after it.
    failure: Option<Error>,
}

impl<S> State<S> {
    fn under_way(&self) -> usize {
        self.waiting.len() + self.begun.len() + usize::from(self.sink.is_none())
    }
}

impl<S: Send> Work for Shared<S> {
    fn work(self: Arc<Self>, progress: &dyn Fn()) {
        self.make_one(&mut self.state.lock(), progress);
    }
}

impl<S> Shared<S> {
    /// Returns whether there was one to make.
    fn make_one(&self, state: &mut MutexGuard<'_, State<S>>, progress: &dyn Fn()) -> bool {
        if state.failure.is_some() {
            return false;
        }
        let Some(make) = state.waiting.pop_front() else { return false };
        let number = state.first + state.begun.len();
        state.begun.push_back(None);
        progress();
        let made = MutexGuard::unlocked(state, || Error::catch(make));
        let place = number - state.first;
        state.begun[place] = Some(made);
        self.append_due(state, progress);
        true
    }

    fn append_due(&self, state: &mut MutexGuard<'_, State<S>>, progress: &dyn Fn()) {
        while state.failure.is_none() && matches!(state.begun.front(), Some(Some(_))) {
            let Some(mut sink) = state.sink.take() else { return };
            let made = state.begun.pop_front().flatten().expect("it has been made");
            state.first += 1;
            progress();
            let appended = MutexGuard::unlocked(state, || Error::catch(|| made?(&mut sink)));
            state.sink = Some(sink);
            if let Err(error) = appended {
                // A new error, which is no bad event: skipping one event would not bring a chunk back.
                state.failure = Some(Error::new(error));
            }
            self.has_moved.notify_all();
        }
    }

    /// Helps until no more than `most` chunks are under way.
    fn reduce_to(&self, most: usize) -> Result<MutexGuard<'_, State<S>>> {
        let mut state = self.state.lock();
        loop {
            if let Some(error) = &state.failure {
                return Err(error.clone());
            }
            if state.under_way() <= most {
                return Ok(state);
            }
            if !self.make_one(&mut state, &|| ()) {
                self.has_moved.wait(&mut state);
            }
        }
    }
}

impl<S: Send + 'static> Chunks<S> {
    fn new(sink: S, helpers: Option<(Helpers, u32)>) -> Self {
        let (waiting, begun) = Default::default();
        let state = State { waiting, begun, first: 0, sink: Some(sink), failure: None };
        let shared = Shared { state: Mutex::new(state), has_moved: Condvar::new() };
        Self { shared: Arc::new(shared), helpers }
    }

    /// For use outside a job, as in [`PartFormat::merge`](crate::PartFormat::merge). Each chunk is
    /// made and appended as it is pushed.
    pub fn on_this_thread(sink: S) -> Self {
        Self::new(sink, None)
    }

    /// Has any thread call `make`, and `append` called with the result once all earlier chunks are in
    /// the sink. Neither may wait for the job's events.
    ///
    /// If two chunks for each thread, or 64 in all, are under way already, this helps with them or
    /// waits for one. The first error of any chunk is returned by later calls, and by `finish`.
    pub fn push<T: Send + 'static>(
        &mut self,
        make: impl FnOnce() -> Result<T> + Send + 'static,
        append: impl FnOnce(&mut S, T) -> Result + Send + 'static,
    ) -> Result {
        let make: Make<S> = Box::new(move || {
            let chunk = make()?;
            Ok(Box::new(move |sink| append(sink, chunk)))
        });
        let Some((Helpers { threads, post }, module)) = &self.helpers else {
            self.shared.state.lock().waiting.push_back(make);
            return self.shared.reduce_to(0).map(drop);
        };
        let most = (CHUNKS_PER_THREAD * threads).min(MOST_CHUNKS);
        self.shared.reduce_to(most - 1)?.waiting.push_back(make);
        post(ModuleTask { module: *module, work: self.shared.clone() });
        Ok(())
    }

    /// Gives the sink back, once all chunks are in it.
    pub fn finish(self) -> Result<S> {
        let sink = self.shared.reduce_to(0)?.sink.take();
        Ok(sink.expect("nothing is being appended"))
    }
}

impl<S> Drop for Chunks<S> {
    fn drop(&mut self) {
        self.shared.state.lock().failure.get_or_insert_with(|| Error::new("abandoned"));
    }
}

impl Hook<'_> {
    /// A way to fill `sink` on the job's threads. An output asks for it in `begin_job`.
    pub fn chunks<S: Send + 'static>(&self, sink: S) -> Chunks<S> {
        Chunks::new(sink, Some((self.chunk_helpers.clone(), self.queue.who().module)))
    }
}
