//! What a stream does while it holds the reader: being admitted, reading, and ending the input.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::admission::Admission;
use super::backlog::put;
use super::event::InputEvent;
use super::hand::Hand;
use super::pipe::is_stop;
use super::read_ahead::{Backlogs, Pace};
use super::reader::Reader;
use super::request::{Next, Request, Wakeups};
use crate::config::Process;
use crate::error::Result;
use crate::id::EventId;
use crate::plan::Plan;
use crate::run::observe::{Call, Observer, Phase, TINY_EVENT, module_span};
use crate::run::status::Status;

/// What is behind the reader's lock.
pub(super) struct Reading {
    pub reader: Reader,
    pub pace: Pace,
}

/// What is not.
pub(super) struct Intake {
    pub backlogs: Backlogs,
    pub admission: Mutex<Admission>,
    pub has_limits: bool,
    /// After the warm-up, streams get hands. They never have backlogs.
    pub deals_hands: bool,
    pub process: Process,
    pub plan: Arc<Plan>,
    pub status: Arc<Status>,
    pub observer: Arc<Observer>,
}

enum Admitted {
    Yes,
    /// The stream is in the queue of stalled streams.
    Stalled,
    /// The job is stopping.
    Refused,
}

impl Intake {
    /// # Safety
    /// The caller has the stream.
    pub unsafe fn next_of_backlog(
        &self,
        request: &Request<'_>,
        into: &mut Option<InputEvent>,
        now: Option<Instant>,
    ) -> Option<Next> {
        let backlog = self.backlogs.of(request.stream);
        let lumi = backlog.lumi(|lumi| lumi.number != request.lumi);
        // SAFETY: whoever has the stream owns its backlog.
        let has_backlog = unsafe { backlog.pop(into) }?;
        Some(Next::Event { lumi, has_backlog, now })
    }

    /// Must come before the stream is put in a queue, since another thread can have it from then on.
    pub fn go_idle(&self, stream: u32) -> u32 {
        self.observer.statistics.set_busy(stream, false);
        stream
    }

    /// # Safety
    /// The caller has the stream.
    #[inline]
    pub unsafe fn read_next(
        &self,
        reading: &mut Reading,
        request: &Request<'_>,
        into: &mut Option<InputEvent>,
        wakeups: &mut Wakeups,
    ) -> Next {
        loop {
            let reader = &mut reading.reader;
            if reader.has_ended || reader.cursor.is_at_limit() || self.status.refuses_input() {
                let is_early = !reader.cursor.is_at_limit();
                self.end_input(reader, is_early, wakeups);
            }
            while let Some(taken) = self.backlogs.pop_reclaimed(request.lumi) {
                if !self.status.has_failed() {
                    return Next::taken(taken, into);
                }
            }
            if reader.has_ended {
                return Next::Ended;
            }
            let is_counted = self.is_counted(reader.sequence);
            match self.admit(reader, request.stream, is_counted, wakeups) {
                Admitted::Yes => {}
                Admitted::Stalled => return Next::Queued,
                Admitted::Refused => continue,
            }
            // Admission lets counted events in one by one. And streams in `wakeups` are posted only
            // after this call: should a second `read` block, they could not run the first event.
            let reads_one = is_counted || !wakeups.stalled.is_empty();
            let next = if self.deals_hands && reader.is_measuring {
                self.deal(reader, request, wakeups)
            } else {
                let count =
                    if reads_one { 1 } else { reading.pace.events_at_once(request.last_took) };
                // SAFETY: the caller has the stream, which has not been queued.
                unsafe { self.read(reading, count, request, into, wakeups) }
            };
            if let Some(next) = next {
                return next;
            }
            if is_counted {
                wakeups.stalled.extend(self.admission.lock().leave(request.stream, None));
            }
            // It has passed over many events, and may go on so for hours. Other tasks come first.
            if !reading.reader.has_ended && !self.backlogs.has_reclaimed() {
                wakeups.stalled.push(self.go_idle(request.stream));
                return Next::Queued;
            }
        }
    }

    #[inline]
    fn admit(
        &self,
        reader: &mut Reader,
        stream: u32,
        is_counted: bool,
        wakeups: &mut Wakeups,
    ) -> Admitted {
        if !is_counted && reader.is_measuring && reader.source.is_ready() {
            return Admitted::Yes;
        }
        let begins_measuring = reader.sequence >= self.process.own_warmup && !reader.is_measuring;
        let mut admission = self.admission.lock();
        // Asked under the lock, so that the wake-up which follows a stop finds this stream stalled.
        if self.status.refuses_input() {
            return Admitted::Refused;
        }
        // The measurement begins with the pipeline empty, so that warm-up is in no figure.
        let is_draining = begins_measuring && !admission.is_empty();
        if is_draining || !admission.has_room(stream) || !reader.source.is_ready() {
            admission.stalled.push_back(self.go_idle(stream));
            return Admitted::Stalled;
        }
        if is_counted {
            admission.enter(stream);
        }
        if begins_measuring {
            // A stalled stream is usually woken by one that passes through here. After the warm-up,
            // streams may pass admission by altogether, so all are woken now.
            wakeups.stalled.extend(admission.stalled.drain(..));
            drop(admission);
            reader.is_measuring = true;
            self.observer.begin_measuring();
        } else {
            // There may be room for another too. If not, it stalls again.
            wakeups.stalled.extend(admission.stalled.pop_front());
        }
        Admitted::Yes
    }

    /// Reads up to `count` events. Puts the first in `into`, unless there is none or it has been reclaimed.
    ///
    /// # Safety
    /// The caller has the stream.
    #[inline]
    unsafe fn read(
        &self,
        Reading { reader, pace }: &mut Reading,
        count: u64,
        request: &Request<'_>,
        into: &mut Option<InputEvent>,
        wakeups: &mut Wakeups,
    ) -> Option<Next> {
        request.heartbeat.begin(None);
        request.heartbeat.enter(0);
        let _span = module_span(&self.plan.modules[0]).entered();
        // Where streams compete for the reader, the time since then may be another stream's reading.
        let is_close = !pace.is_shared && request.last_took < TINY_EVENT;
        let started = request.just_ended.filter(|_| is_close).unwrap_or_else(Instant::now);
        let (sequence, last_lumi) = (reader.sequence, reader.lumi_number());
        self.read_one(reader, into, wakeups);
        let Some(first) = into else {
            self.note_reading(reader, request, None, started);
            return None;
        };
        let id = Some(first.header.id);
        if reader.lumi_number() != last_lumi && self.reclaim_older() {
            self.backlogs.push_reclaimed(into.take(), reader.open_lumi());
            self.note_reading(reader, request, id, started);
            return None;
        }
        if count <= 1 {
            let lumi = Some(reader.open_lumi()).filter(|lumi| lumi.number != request.lumi).cloned();
            let now = Some(self.note_reading(reader, request, id, started));
            return Some(Next::Event { lumi, has_backlog: false, now });
        }
        // SAFETY: the caller has the stream.
        unsafe { self.read_ahead(reader, (into.take(), count), request.stream, wakeups) };
        let now = self.note_reading(reader, request, id, started);
        pace.note_reading_ahead(reader.sequence - sequence, now - started);
        // SAFETY: the caller has the stream.
        unsafe { self.next_of_backlog(request, into, Some(now)) }
    }

    /// Reads a hand, unless no event comes soon.
    #[inline(never)]
    fn deal(
        &self,
        reader: &mut Reader,
        request: &Request<'_>,
        wakeups: &mut Wakeups,
    ) -> Option<Next> {
        request.heartbeat.begin(None);
        request.heartbeat.enter(0);
        let _span = module_span(&self.plan.modules[0]).entered();
        let started = Instant::now();
        let mut hand = Box::new(Hand::new(request.hand_size, reader.sequence, started));
        match reader.deal(&mut hand) {
            Ok(true) => {}
            outcome => self.stop_reading(reader, outcome.map(drop), wakeups),
        }
        let first = hand.first_event();
        self.note_reading(reader, request, first, started);
        first.map(|_| Next::Hand(hand))
    }

    /// Puts `first` in the stream's backlog, and more of its block, up to `count` in all.
    ///
    /// # Safety
    /// The caller has the stream.
    #[inline(never)]
    unsafe fn read_ahead(
        &self,
        reader: &mut Reader,
        (first, count): (Option<InputEvent>, u64),
        stream: u32,
        wakeups: &mut Wakeups,
    ) {
        let (backlog, lumi) = (self.backlogs.to_fill(stream), reader.lumi_number());
        // SAFETY: whoever has the stream owns its backlog.
        unsafe {
            backlog.begin_filling(reader.open_lumi().clone(), count as usize);
            backlog.push(|slot| put(slot, first));
        }
        let mut of_next_lumi = None;
        for _ in 1..count {
            if !reader.source.is_ready() {
                break;
            }
            let read = |slot: &mut _| {
                self.read_one(reader, slot, wakeups);
                if reader.lumi_number() != lumi {
                    of_next_lumi = Option::take(slot);
                }
            };
            // Each at once, since the next `read` may not return until this event has been run. If the
            // others have been reclaimed, this `read` did wait for them, and the next would too.
            // SAFETY: whoever has the stream owns its backlog.
            if !unsafe { backlog.push(read) } {
                break;
            }
        }
        if of_next_lumi.is_some() {
            self.backlogs.reclaim_all();
            self.backlogs.push_reclaimed(of_next_lumi, reader.open_lumi());
        }
        backlog.end_filling();
    }

    /// When the input has entered another block: whether events of older ones have to come first.
    #[cold]
    fn reclaim_older(&self) -> bool {
        if self.has_limits {
            return false;
        }
        self.backlogs.reclaim_all();
        self.backlogs.has_reclaimed()
    }

    /// Ends the input if there are no more events, and the job if there is an error.
    #[inline(always)]
    fn read_one(&self, reader: &mut Reader, into: &mut Option<InputEvent>, wakeups: &mut Wakeups) {
        match reader.read(into) {
            Ok(true) => {}
            outcome => self.stop_reading(reader, outcome.map(drop), wakeups),
        }
    }

    #[cold]
    fn stop_reading(&self, reader: &mut Reader, outcome: Result, wakeups: &mut Wakeups) {
        let mut is_early = false;
        match outcome {
            Ok(()) => {
                reader.cursor.warn_of_misses();
                self.warn_if_unmeasured(reader);
            }
            Err(error) if is_stop(&error, &self.status) => is_early = true,
            Err(error) => {
                let when = format_args!("after {} events", reader.cursor.events_seen());
                self.status.fail(self.plan.modules[0].blame(when, error));
            }
        }
        self.end_input(reader, is_early, wakeups);
    }

    /// Returns the time.
    #[inline]
    fn note_reading(
        &self,
        reader: &Reader,
        request: &Request<'_>,
        first: Option<EventId>,
        started: Instant,
    ) -> Instant {
        let now = Instant::now();
        let (observer, took) = (&self.observer, now - started);
        observer.statistics.read_nanos.add_time(took);
        let Some(event) = first else { return now };
        let (stream, thread) = (request.stream, Some(request.heartbeat.thread));
        observer.trace(
            Call { phase: Phase::Read, module: 0, stream, event, thread },
            started,
            took,
        );
        // The ramp-up is over when a stream that has carried a measured event comes back.
        let is_back = request.last_sequence.is_some_and(|last| last >= self.process.own_warmup);
        if is_back && !reader.has_ended {
            observer.clock.consider_steady(started, self.process.settle);
        }
        now
    }

    fn warn_if_unmeasured(&self, reader: &Reader) {
        let (length, warmup) = (reader.sequence, self.process.own_warmup);
        if warmup > 0 && length <= warmup && !reader.cursor.is_at_limit() {
            tracing::warn!(
                "the input ended after {length} events, within the warm-up of {warmup}, so nothing \
                 was measured"
            );
        }
    }

    /// `is_early`: the source may have had more.
    #[cold]
    fn end_input(&self, reader: &mut Reader, is_early: bool, wakeups: &mut Wakeups) {
        if std::mem::replace(&mut reader.has_ended, true) {
            return;
        }
        let is_cut_short = is_early && self.status.is_stopping();
        if is_cut_short {
            reader.cursor.warn_of_early_end();
        }
        self.status.end_input(is_cut_short);
        self.observer.clock.end_steady();
        self.backlogs.reclaim_all();
        reader.lumi = None;
        wakeups.stalled.extend(self.take_stalled());
    }

    #[inline]
    pub fn is_counted(&self, sequence: u64) -> bool {
        self.has_limits || sequence < self.process.own_warmup
    }

    pub fn take_stalled(&self) -> SmallVec<[u32; 4]> {
        self.admission.lock().stalled.drain(..).collect()
    }
}
