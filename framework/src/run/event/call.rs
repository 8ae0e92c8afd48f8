//! One module's part in one event: from its gate, through its calls and waits, to its decision.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::handle::EventHandle;
use super::progress::Ancestry;
use super::stream::{Returned, StreamNode, Suspended, Suspension};
use super::task::{Step, Task, Waiter};
use crate::device::{Done, Recorder, Recording, Turn};
use crate::error::{Error, Result};
use crate::module::{
    Acquire, Acquired, AsyncCall, Event, EventData, Instance, Latch, LentModule, Pause, State,
};
use crate::plan::Action;
use crate::product::Binding;
use crate::run::device::{AtOnce, Committed};
use crate::run::observe::{Activity, Phase, WaitId, Waiting};

/// `None` while the node waits for something, which will post it. Otherwise whether the event passes.
pub(super) type Verdict = Option<Result<bool>>;

/// A plain call that has failed, or has recorded commands.
pub(super) struct Unfinished {
    called: Result,
    passed: bool,
    recording: Option<Box<Recording>>,
}

/// What has become of the commands of a call that has succeeded.
enum Commands {
    /// There were none, or they have run.
    Done,
    /// They are in the outbox. `are_exclusive`: the module's next event must not overtake them.
    Committed { are_exclusive: bool },
    /// They have to wait for other users of a lasting buffer.
    OutOfTurn(Box<Recording>),
}

/// An async module's call. It is suspended as the state of ExternalWork, once for each of its waits.
struct Trips {
    call: AsyncCall,
    /// Each trip is progress to the watchdog, so without this an endless loop of them would go unseen.
    whole_call: WaitId,
    activity: Arc<Activity>,
    stream: u32,
}

impl Drop for Trips {
    fn drop(&mut self) {
        self.activity.streams[self.stream as usize].end_wait(self.whole_call);
    }
}

/// A node's task. Having one is what entitles a worker to the node's instance and products.
pub(super) struct ModuleCall<'h, 'a> {
    handle: &'h EventHandle<'a>,
    node: u32,
}

impl<'h, 'a> ModuleCall<'h, 'a> {
    /// # Safety
    /// The caller has the task of this node, which is ready to run, and does not finish the node
    /// unless a method here has returned a decision.
    #[inline(always)]
    pub unsafe fn new(handle: &'h EventHandle<'a>, node: u32) -> Self {
        Self { handle, node }
    }

    fn module(&self) -> u32 {
        self.handle.node(self.node).module
    }

    /// The short cut for a plain node in an event that is not watched. The caller has counted the
    /// run, told the watchdog, and looked up these parts of the event, the stream and the plan.
    /// Returns the decision, unless there is more to do.
    #[inline(always)]
    pub fn run_plain(
        &self,
        data: &'a EventData<'a>,
        own: &'a StreamNode,
        binding: &'a Binding,
    ) -> Result<bool, Unfinished> {
        // SAFETY: by the stream's rule 3, the instance belongs to whoever has the node's task.
        let instance = unsafe { &mut *own.instance.get() }.as_deref_mut().expect("it has no gate");
        // SAFETY: this is the node's task, so its inputs are complete, and they and its products stay
        // until it finishes. The view is dropped before that.
        let (mut event, mut passed) = (unsafe { Event::new(data, binding, &own.who, false) }, true);
        let called = Error::catch(|| instance.call(&mut event, &mut passed));
        if called.is_ok() && !event.queue.has_recording() {
            return Ok(passed);
        }
        Err(Unfinished { called, passed, recording: event.queue.take_recording() })
    }

    #[inline(never)]
    pub fn finish_plain(self, Unfinished { called, passed, recording }: Unfinished) -> Verdict {
        let returned = called.map(|()| Returned::Decision { passed, was_resumed: false });
        let called = self.keep_commands(returned, recording);
        self.go_on(called)
    }

    /// Takes a place in the module, or queues for one.
    pub fn start(self) -> Verdict {
        let (stream, node) = (self.handle.stream, self.node);
        let waiter = || {
            stream.holders.add(1);
            Task::Node { stream: stream.index, node, step: Step::Admitted }
        };
        match self.handle.shared.gate(self.module()) {
            Some(gate) if !gate.enter(waiter) => None,
            _ => self.run_admitted(),
        }
    }

    pub fn run_admitted(self) -> Verdict {
        let EventHandle { shared, services, heartbeat, stream, .. } = self.handle;
        if let Some(mut instance) = shared.instance(self.module()) {
            services.hooks.call_due(self.module(), &mut **instance, heartbeat);
            heartbeat.begin(Some(stream.index));
        }
        self.handle.count_run(self.node);
        match self.handle.node(self.node).action {
            Action::Acquire => self.acquire(),
            _ => self.decide(Phase::Produce, |instance, event| {
                let mut passed = true;
                instance.call(event, &mut passed).map(|()| passed)
            }),
        }
    }

    /// Has the source turn what it has read into products.
    pub fn unpack(self) -> Verdict {
        // SAFETY: by the stream's rule 3, the payload belongs to the source's task.
        let payload = unsafe { &mut *self.handle.stream.payload.get() }.take();
        let (payload, input) = (payload.expect("the event was read"), &self.handle.services.input);
        self.handle.count_run(self.node);
        // The payload moves in, so that a panic in its destructor is the source's failure.
        self.decide(Phase::Produce, move |source, event| {
            source.unpack(input.item(&payload), event).map(|()| true)
        })
    }

    /// Makes the module's last call.
    fn decide(
        self,
        phase: Phase,
        call: impl FnOnce(&mut dyn Instance, &mut Event<'a>) -> Result<bool>,
    ) -> Verdict {
        let called = self.handle.watched(self.node, phase, || {
            // SAFETY: this is the node's task, and the view is dropped before a decision is returned.
            let mut event = unsafe { self.handle.view(self.node, false) };
            // SAFETY: this is the node's task.
            let decision =
                unsafe { self.handle.with_instance(self.node, |it| call(it, &mut event)) };
            let was_resumed = phase == Phase::Resume;
            let returned = decision.map(|passed| Returned::Decision { passed, was_resumed });
            self.keep_commands(returned, event.queue.take_recording())
        });
        self.go_on(called)
    }

    fn acquire(mut self) -> Verdict {
        if let Some(prepared) = self.suspended().take() {
            return self.go_on_from_sibling(prepared.suspension);
        }
        let mut called = self.call_acquire();
        if let Ok((_, commands @ (Commands::Done | Commands::Committed { .. }))) = &mut called
            && self.acquire_for_siblings()
        {
            *commands = Commands::Committed { are_exclusive: false };
        }
        self.go_on(called)
    }

    /// The calls of the later downloads that share this one's submission, and will run.
    fn siblings(&self) -> impl Iterator<Item = Self> + use<'h, 'a> {
        let handle @ &EventHandle { plan, stream, .. } = self.handle;
        let runs = move |&node: &u32| !stream.progress.has_failed_input(plan, handle.node(node));
        // SAFETY: by the stream's rule 3, this task includes theirs, and it has waited for their
        // inputs. Their own tasks finish them.
        plan.later_siblings(self.node)
            .filter(runs)
            .map(move |node| unsafe { Self::new(handle, node) })
    }

    /// Calls each sibling's `acquire`, and leaves the outcome for its own task. Returns whether any
    /// has put commands in the outbox.
    fn acquire_for_siblings(&self) -> bool {
        let mut has_committed = false;
        for mut sibling in self.siblings() {
            let suspension = match sibling.call_acquire() {
                Ok((returned, Commands::OutOfTurn(recording))) => {
                    Suspension::Turn(recording, returned)
                }
                Ok((Returned::Acquired(state, None), commands)) => {
                    has_committed |= matches!(commands, Commands::Committed { .. });
                    Suspension::ExternalWork(state)
                }
                Ok(_) => unreachable!("a download waits for its commands alone"),
                Err(error) => Suspension::Failed(error),
            };
            *sibling.suspended() = Some(Box::new(Suspended { suspension, since: None }));
        }
        has_committed
    }

    /// Takes up a download whose `acquire` an earlier sibling has called, and has waited for.
    fn go_on_from_sibling(self, prepared: Suspension) -> Verdict {
        match prepared {
            Suspension::Turn(recording, returned) => {
                self.go_on(Ok((returned, Commands::OutOfTurn(recording))))
            }
            ended => self.go_on_after(Ok(()), ended),
        }
    }

    /// The submission that they share has failed, so their copies must not be opened.
    #[cold]
    fn fail_siblings(&self, error: &Error) {
        for mut sibling in self.siblings() {
            if let Some(prepared) = sibling.suspended() {
                let failed = Suspension::Failed(error.clone());
                let left_over = std::mem::replace(&mut prepared.suspension, failed);
                let _ = Error::catch_panic(|| drop(left_over));
            }
        }
    }

    fn suspended(&mut self) -> &mut Option<Box<Suspended>> {
        // SAFETY: by the stream's rule 3, this belongs to whoever has the node's task.
        unsafe { &mut *self.handle.stream.suspended[self.node as usize].get() }
    }

    /// After an error nobody waits for the latch, so the module's promises come to nothing.
    fn call_acquire(&self) -> Result<(Returned, Commands)> {
        self.handle.watched(self.node, Phase::Acquire, || {
            // SAFETY: this is the node's task, and the view is dropped before a decision is returned.
            let event = unsafe { self.handle.view(self.node, true) };
            let mut event = Acquire { event, latch: None };
            // SAFETY: this is the node's task.
            let acquired =
                unsafe { self.handle.with_instance(self.node, |it| it.acquire(&mut event)) };
            let returned = match acquired {
                Ok(Acquired::State(state)) => Ok(Returned::Acquired(state, event.latch.take())),
                Ok(Acquired::Lent(module)) => return self.advance(self.begin_trips(module)),
                Err(error) => Err(error),
            };
            self.keep_commands(returned, event.event.queue.take_recording())
        })
    }

    /// Goes on with a module whose work has ended well.
    fn produce(self, state: State) -> Verdict {
        let state = match state.downcast::<Trips>() {
            Ok(trips) => return self.continue_trips(trips),
            Err(state) => state,
        };
        let EventHandle { stream, event, .. } = *self.handle;
        let done = Done::new(&stream.nodes[self.node as usize].who, event.stamp, event.header.id);
        self.decide(Phase::Resume, |instance, event| instance.resume(event, state, &done))
    }

    fn begin_trips(&self, module: Box<dyn LentModule>) -> Box<Trips> {
        let EventHandle { plan, services, stream, data, .. } = *self.handle;
        // A call that fails drops its queue unseen, and the event's memory must be collected even so.
        stream.has_recorded.store(true, Relaxed);
        let binding = &plan.modules[self.module() as usize].binding;
        let who = &stream.nodes[self.node as usize].who;
        let ancestry = Ancestry::new(plan, &stream.progress);
        // SAFETY: this is the node's task, and every way to a decision drops the call first. Until then
        // the node holds its inputs, its products and the event. All that is borrowed here is the
        // job's, and a job with an unfinished event is never taken down.
        let call = unsafe { AsyncCall::new(module, data, ancestry, binding, who) };
        let activity = services.observer.activity.clone();
        let whole_call = activity.streams[stream.index as usize]
            .begin_wait(self.handle.id(), Waiting::AsyncCall(self.module()));
        Box::new(Trips { call, whole_call, activity, stream: stream.index })
    }

    /// Where commands run at once, one trip follows another here, and not through `go_on`, which would
    /// take more stack for each.
    fn continue_trips(self, mut trips: Box<Trips>) -> Verdict {
        loop {
            match self.handle.watched(self.node, Phase::Resume, || self.advance(trips)) {
                Ok((Returned::Acquired(state, None), Commands::Done)) => {
                    trips = state.downcast().expect("the same call");
                }
                called => return self.go_on(called),
            }
        }
    }

    /// Runs an async module, which is new or whose last wait has ended well, up to its next.
    fn advance(&self, mut trips: Box<Trips>) -> Result<(Returned, Commands)> {
        self.handle.heartbeat.enter(self.module());
        let mut recording = None;
        // The call moves in, so that a panic in one of its destructors is the module's failure.
        let returned = Error::catch(|| {
            // SAFETY: a call that has stopped for a trip is resumed only once its commands have run.
            Ok(match unsafe { trips.call.advance() }? {
                Pause::Trip(commands) => {
                    recording = Some(commands);
                    Returned::Acquired(trips, None)
                }
                Pause::Asleep(latch) => Returned::Acquired(trips, Some(latch)),
                Pause::Ended { passed, commands } => {
                    recording = commands;
                    Returned::Decision { passed, was_resumed: true }
                }
            })
        });
        self.keep_commands(returned, recording)
    }

    /// Goes on after the wait that `suspend` began.
    pub fn resume(mut self, outcome: Result) -> Verdict {
        let Suspended { suspension, since } =
            *self.suspended().take().expect("a node is resumed once");
        if let Some(since) = since {
            self.handle.note_wait(self.node, since);
        }
        if let (Err(error), Suspension::ExternalWork(_)) = (&outcome, &suspension) {
            self.fail_siblings(error);
        }
        self.go_on_after(outcome, suspension)
    }

    fn go_on_after(self, outcome: Result, suspension: Suspension) -> Verdict {
        match (outcome, suspension) {
            (Err(error), suspension) => self.fail(error, suspension),
            (Ok(()), Suspension::Failed(error)) => self.leave(Err(error)),
            (Ok(()), Suspension::ExternalWork(state)) => self.produce(state),
            (Ok(()), Suspension::Commands(passed)) => self.leave(Ok(passed)),
            (Ok(()), Suspension::Turn(recording, returned)) => {
                match self.commit(recording, &returned) {
                    Ok(commands) => self.go_on(Ok((returned, commands))),
                    Err(error) => self.fail(error, returned),
                }
            }
        }
    }

    /// `left_over` can hold the module's state, whose destructor is the module's code.
    fn fail<T>(self, error: Error, left_over: T) -> Verdict {
        let _ = Error::catch_panic(|| drop(left_over));
        self.leave(Err(error))
    }

    /// Commits what a call has recorded if it has succeeded, and drops that if not.
    fn keep_commands(
        &self,
        returned: Result<Returned>,
        recording: Option<Box<Recording>>,
    ) -> Result<(Returned, Commands)> {
        let Some(recording) = recording else { return Ok((returned?, Commands::Done)) };
        let EventHandle { stream, services, .. } = self.handle;
        stream.has_recorded.store(true, Relaxed);
        let returned = match returned {
            Ok(returned) => returned,
            Err(error) => {
                services.devices.placement(stream.index).arena.recycle(recording);
                return Err(error);
            }
        };
        if !recording.earlier_turns().is_empty() {
            return Ok((returned, Commands::OutOfTurn(recording)));
        }
        match self.commit(recording, &returned) {
            Ok(commands) => Ok((returned, commands)),
            Err(error) => Error::catch_panic(|| drop(returned)).and(Err(error)),
        }
    }

    /// Runs the commands, or leaves them in the outbox. Their earlier turns have ended.
    fn commit(&self, recording: Box<Recording>, returned: &Returned) -> Result<Commands> {
        let EventHandle { plan, services, stream, .. } = *self.handle;
        // SAFETY: the event is held, and the earlier turns have ended.
        let recording = match unsafe { services.devices.try_at_once(stream.index, recording, true) }
        {
            AtOnce::Done(outcome) => return outcome.map(|()| Commands::Done),
            AtOnce::Left(recording) => recording,
        };
        if recording.is_foreign() {
            stream.has_foreign_commands.store(true, Relaxed);
        }
        // Events reach the device in any order. So one that has used a serial instance's buffer, or a
        // library or a plug-in behind a gate, keeps its place in the module until its commands have run.
        let module = &plan.modules[self.module() as usize];
        let are_exclusive = module.serial && recording.needs_ordering()
            || module.gate_places().is_some()
                && (recording.has_raw_commands() || recording.is_foreign());
        let was_resumed = matches!(returned, Returned::Decision { was_resumed: true, .. });
        let segment = plan.segment(self.node, was_resumed);
        let commands = Committed { node: self.node, segment, recording };
        if let Some(turn) = services.dispatcher.commit(stream.index, self.handle.id(), commands) {
            self.submit_early(&turn);
        }
        Ok(Commands::Committed { are_exclusive })
    }

    /// Has an event's commands submitted now. Left until their own event needs them, they could
    /// wait for ever: that event may be queued for a place that this one holds.
    fn submit_early(&self, turn: &Arc<Turn>) {
        let Recorder::Event { stream, .. } = turn.recorder else { return };
        let ancestry =
            Ancestry::new(self.handle.plan, &self.handle.streams[stream as usize].progress);
        let is_due = |other, node| ancestry.is_due(other, node);
        // SAFETY: a node's commands depend only on those of the nodes that it has waited for. These
        // are asked about only while the commands are in the outbox, so their event is still there.
        unsafe { self.handle.services.dispatcher.submit_early(stream, turn, is_due) };
    }

    fn go_on(self, called: Result<(Returned, Commands)>) -> Verdict {
        let (returned, commands) = match called {
            Ok(called) => called,
            Err(error) => return self.leave(Err(error)),
        };
        match (returned, commands) {
            (returned, Commands::OutOfTurn(recording)) => self.wait_for_turn(recording, returned),
            (Returned::Decision { passed, .. }, Commands::Committed { are_exclusive: true }) => {
                self.suspend(Suspension::Commands(passed));
                self.submit(Waiter::Node(self.node));
            }
            (Returned::Decision { passed, .. }, _) => return self.leave(Ok(passed)),
            (Returned::Acquired(state, None), Commands::Done) => return self.produce(state),
            (Returned::Acquired(state, None), Commands::Committed { .. }) => {
                self.suspend(Suspension::ExternalWork(state));
                self.submit(Waiter::Node(self.node));
            }
            (Returned::Acquired(state, Some(latch)), commands) => {
                self.suspend(Suspension::ExternalWork(state));
                if matches!(commands, Commands::Committed { .. }) {
                    latch.expect();
                    self.submit(Waiter::Latch(latch.clone()));
                }
                self.resume_after(&latch, Waiting::Promise(self.module()));
            }
        }
        None
    }

    fn wait_for_turn(&self, recording: Box<Recording>, returned: Returned) {
        let (earlier_turns, latch) = (recording.earlier_turns(), Arc::new(Latch::new()));
        self.suspend(Suspension::Turn(recording, returned));
        for earlier in earlier_turns {
            let latch = latch.clone();
            latch.expect();
            earlier.when_ended(move |outcome| latch.arrive(outcome));
            self.submit_early(&earlier.turn);
        }
        self.resume_after(&latch, Waiting::Turn(self.module()));
    }

    /// The caller then sees to it that the node is resumed, once. The task that does so is a holder.
    fn suspend(&self, suspension: Suspension) {
        let EventHandle { stream, event, .. } = self.handle;
        let since = event.watch.is_timed().then(Instant::now);
        // SAFETY: by the stream's rule 3, this belongs to the node's task, which is not handed on yet.
        unsafe {
            *stream.suspended[self.node as usize].get() =
                Some(Box::new(Suspended { suspension, since }))
        };
        stream.holders.add(1);
    }

    /// Submits the commands of this node, which is suspended, and of its ancestors and siblings.
    fn submit(&self, waiter: Waiter) {
        let EventHandle { plan, services, stream, ancestry, .. } = self.handle;
        let last = plan.later_siblings(self.node).last().unwrap_or(self.node);
        let is_due = |other| ancestry.is_due(other, last);
        // SAFETY: the suspended node holds the event until the waiter resumes it. Its commands and
        // its siblings' depend only on those of the nodes that the last of them waits for.
        unsafe { services.dispatcher.submit(stream.index, is_due, waiter) };
    }

    fn resume_after(&self, latch: &Latch, what: Waiting) {
        let (services, stream, node) = (self.handle.services, self.handle.stream.index, self.node);
        let (activity, post) = (services.observer.activity.clone(), services.post_later.clone());
        let wait = activity.streams[stream as usize].begin_wait(self.handle.id(), what);
        latch.then(Box::new(move |outcome| {
            activity.streams[stream as usize].end_wait(wait);
            post(Task::Node { stream, node, step: Step::Resumed(outcome) });
        }));
    }

    /// Gives up the node's place in its module.
    fn leave(self, decision: Result<bool>) -> Verdict {
        if let Some(next) = self.handle.shared.gate(self.module()).and_then(|gate| gate.leave()) {
            self.handle.services.pool.post(next);
        }
        Some(decision)
    }
}
