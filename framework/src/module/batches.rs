//! Bringing the requests of several events together for one call.
//!
//! The first request posts a task behind the streams that are ready to begin an event. When its turn
//! comes it takes the requests that are there by then. So a batch is as large as the job is busy, and
//! there is no timer, and nothing to wait for.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};

use super::task::{Helpers, ModuleTask, Work};
use super::{Acquire, Promise, Setup};
use crate::device::Pending;
use crate::error::{Error, Result};

/// How large a module's batches can be, and how many can be under way.
#[derive(Clone, Copy, Debug)]
pub struct BatchLimits {
    events: usize,
    calls: Option<usize>,
}

/// Up to 256 events in a batch, and as many batches under way as the job has threads.
impl Default for BatchLimits {
    fn default() -> Self {
        Self { events: 256, calls: None }
    }
}

impl BatchLimits {
    /// At most this many requests in a batch.
    #[must_use]
    pub fn events(self, events: usize) -> Self {
        Self { events: events.max(1), ..self }
    }

    /// At most this many batches that are begun and not answered. The fewer, the larger they get.
    #[must_use]
    pub fn calls(self, calls: usize) -> Self {
        Self { calls: Some(calls.max(1)), ..self }
    }
}

/// Where a module's events leave requests `Q`, to get answers `A`. It comes from [`Setup::batches`].
pub struct Batches<Q: Send + 'static, A: Send + 'static>(Arc<Gathering<Q, A>>);

struct Gathering<Q: Send + 'static, A: Send + 'static> {
    module: u32,
    limits: BatchLimits,
    /// Set before the first event.
    helpers: Arc<OnceLock<Helpers>>,
    call: Box<dyn Fn(Batch<Q, A>) + Send + Sync>,
    state: Mutex<State<Q, A>>,
}

struct State<Q, A> {
    waiting: VecDeque<(Q, Promise<A>)>,
    /// So many at the front of `waiting` were in a batch that failed, and now go one by one.
    suspects: usize,
    /// The batches under way, and the requests in them.
    calls: usize,
    in_calls: usize,
    has_task: bool,
}

/// The requests of one or more events, which can be of any runs and blocks.
///
/// It may be sent to another thread, and answered later. Dropping it is like answering with an error.
pub struct Batch<Q: Send + 'static, A: Send + 'static> {
    requests: Vec<Q>,
    call: Arc<Mutex<Call<Q, A>>>,
}

/// A batch under way. It ends when the batch is gone and the module's function has returned, since a
/// panic in that function is known only after it has dropped the batch.
struct Call<Q: Send + 'static, A: Send + 'static> {
    gathering: Arc<Gathering<Q, A>>,
    promises: Vec<Promise<A>>,
    /// The batch hands them back when it goes.
    requests: Vec<Q>,
    outcome: Option<Result<Vec<A>>>,
}

impl<Q: Send + 'static, A: Send + 'static> Batch<Q, A> {
    /// There is at least one.
    pub fn requests(&self) -> &[Q] {
        &self.requests
    }

    /// Gives an answer for each request, in their order.
    ///
    /// After an error each request comes again in a batch of its own, and only an error for that batch
    /// fails its event. To spare the repeats, let the answers be `Result`s.
    pub fn answer(self, answers: Result<Vec<A>>) {
        let (wanted, given) = (self.requests.len(), answers.as_ref().map(Vec::len));
        let miscount = given.ok().filter(|&given| given != wanted).map(|given| {
            Err(Error::new(format_args!("a batch of {wanted} requests got {given} answers")))
        });
        self.call.lock().outcome = Some(miscount.unwrap_or(answers));
    }
}

impl<Q: Send + 'static, A: Send + 'static> Drop for Batch<Q, A> {
    fn drop(&mut self) {
        self.call.lock().requests = std::mem::take(&mut self.requests);
    }
}

impl<Q: Send + 'static, A: Send + 'static> Drop for Call<Q, A> {
    fn drop(&mut self) {
        let (mut state, count) = (self.gathering.state.lock(), self.promises.len());
        (state.calls, state.in_calls) = (state.calls - 1, state.in_calls - count);
        if count > 1 && !matches!(self.outcome, Some(Ok(_))) {
            let members = self.requests.drain(..).zip(self.promises.drain(..));
            members.rev().for_each(|member| state.waiting.push_front(member));
            state.suspects += count;
        }
        self.gathering.post_if_due(state);
        let unanswered = || Err(Error::new("its batch was dropped without an answer"));
        match self.outcome.take().unwrap_or_else(unanswered) {
            Ok(answers) => {
                self.promises.drain(..).zip(answers).for_each(|(it, answer)| it.fulfil(answer))
            }
            Err(error) => self.promises.drain(..).for_each(|it| it.fail(error.clone())),
        }
    }
}

impl<Q: Send + 'static, A: Send + 'static> Gathering<Q, A> {
    fn helpers(&self) -> &Helpers {
        self.helpers.get().expect("only the events of a job make requests")
    }

    fn most_calls(&self) -> usize {
        self.limits.calls.unwrap_or(self.helpers().threads)
    }

    fn post_if_due(self: &Arc<Self>, mut state: MutexGuard<'_, State<Q, A>>) {
        if !state.has_task && !state.waiting.is_empty() && state.calls < self.most_calls() {
            state.has_task = true;
            drop(state);
            (self.helpers().post)(ModuleTask { module: self.module, work: self.clone() });
        }
    }
}

impl<Q: Send + 'static, A: Send + 'static> Work for Gathering<Q, A> {
    fn work(self: Arc<Self>, progress: &dyn Fn()) {
        let mut state = self.state.lock();
        // One batch of everything would leave the other threads without work.
        let share = (state.waiting.len() + state.in_calls).div_ceil(self.most_calls());
        let count = if state.suspects > 0 {
            1
        } else {
            share.min(self.limits.events).min(state.waiting.len())
        };
        let (requests, promises) = state.waiting.drain(..count).unzip();
        state.suspects = state.suspects.saturating_sub(1);
        (state.calls, state.in_calls, state.has_task) =
            (state.calls + 1, state.in_calls + count, false);
        self.post_if_due(state);

        let call = Call { gathering: self.clone(), promises, requests: Vec::new(), outcome: None };
        let call = Arc::new(Mutex::new(call));
        progress();
        if let Err(panic) =
            Error::catch_panic(|| (self.call)(Batch { requests, call: call.clone() }))
        {
            call.lock().outcome = Some(Err(panic));
        }
    }
}

impl<Q: Send + 'static, A: Send + 'static> Clone for Batches<Q, A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl Setup<'_> {
    /// Has the job's threads give `call` the [requests](Acquire::request) of several events at once.
    /// All instances share the batches, and the first one's `call` is used.
    ///
    /// Which events share a batch depends on timing, so an answer must depend on its own request alone.
    pub fn batches<Q: Send + 'static, A: Send + 'static>(
        &mut self,
        limits: BatchLimits,
        call: impl Fn(Batch<Q, A>) + Send + Sync + 'static,
    ) -> Result<Batches<Q, A>> {
        let (module, helpers) =
            (self.who.module, self.common.batch_helpers.get_or_insert_default().clone());
        let state =
            State { waiting: VecDeque::new(), suspects: 0, calls: 0, in_calls: 0, has_task: false };
        self.shared(|| {
            Ok(Gathering { module, limits, helpers, call: Box::new(call), state: state.into() })
        })
        .map(Batches)
    }
}

impl Acquire<'_> {
    /// Adds a request to a batch. The module goes on once that has been answered.
    pub fn request<Q: Send + 'static, A: Send + 'static>(
        &mut self,
        batches: &Batches<Q, A>,
        request: Q,
    ) -> Pending<A> {
        let (promise, answer) = self.promise();
        let mut state = batches.0.state.lock();
        state.waiting.push_back((request, promise));
        batches.0.post_if_due(state);
        answer
    }
}
