//! Taking events from the source: numbering, shards, replay, warm-up and back-pressure.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_queue::SegQueue;
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::blocks::Block;
use super::engine::{Engine, Task};
use super::stream::{Own, Stream};
use super::timing::Phase;
use super::workers::Runner;
use crate::backend::DeviceSettings;
use crate::config::Input;
use crate::error::{Error, Result};
use crate::id::{EventId, LumiId};
use crate::module::{Header, Instance, Item, Record, Rng};
use crate::plan::Plan;

/// With outputs, at most this many events per stream are read and not yet written.
const WINDOW_PER_STREAM: usize = 4;
const ENDLESS_REPLAY: u64 = 1000;
/// Tiny events are taken from the source several at a time: as many as run in this time.
const CHUNK_TIME: Duration = Duration::from_micros(100);
const LARGEST_CHUNK: u128 = 64;

pub(super) enum Payload {
    Read(Item),
    Replayed(usize),
}

pub(super) struct Ticket {
    pub payload: Payload,
    pub header: Header,
    pub sequence: u64,
    /// Set if it differs from that of the stream's last ticket.
    pub block: Option<Arc<Block>>,
}

struct Reader {
    source: Box<dyn Instance>,
    position: u64,
    issued: u64,
    block: Option<Arc<Block>>,
    blocks_opened: u64,
    measuring: bool,
    ended: bool,
}

/// The events that are read and not yet retired, counted only where something limits them.
struct Admission {
    in_flight: Vec<usize>,
    /// The most device memory that one event has held.
    largest: Option<u64>,
    stalled: VecDeque<u32>,
}

pub(super) struct Feed {
    reader: CachePadded<Mutex<Reader>>,
    /// The streams that found the reader busy.
    queued: SegQueue<u32>,
    admission: Mutex<Admission>,
    limited: bool,
    input: Input,
    replay: OnceLock<Vec<Item>>,
    cut_short: AtomicBool,
    pub read_nanos: AtomicU64,
}

pub(super) enum Refill {
    Done,
    /// The stream is in a queue, and may be running elsewhere already.
    Waiting,
    Ended,
}

impl Feed {
    pub fn new(
        source: Box<dyn Instance>,
        input: Input,
        plan: &Plan,
        settings: &DeviceSettings,
        devices: usize,
    ) -> Self {
        let reader = Reader {
            source,
            position: 0,
            issued: 0,
            block: None,
            blocks_opened: 0,
            measuring: false,
            ended: false,
        };
        Self {
            reader: Mutex::new(reader).into(),
            queued: SegQueue::new(),
            admission: Mutex::new(Admission {
                in_flight: vec![0; devices],
                largest: None,
                stalled: VecDeque::new(),
            }),
            limited: !plan.outputs.is_empty() || settings.memory_limit.is_some(),
            input,
            replay: OnceLock::new(),
            cut_short: false.into(),
            read_nanos: 0.into(),
        }
    }

    pub fn item<'a>(&'a self, payload: &'a Payload) -> &'a Item {
        match payload {
            Payload::Read(item) => item,
            Payload::Replayed(index) => &self.replay.get().expect("it was preloaded")[*index],
        }
    }

    pub fn with_reader(&self, work: impl FnOnce(&mut dyn Instance)) {
        work(&mut *self.reader.lock().source);
    }

    pub fn was_cut_short(&self) -> bool {
        self.cut_short.load(Relaxed)
    }

    fn identify(
        &self,
        position: u64,
        number: Option<u64>,
        own_block: Option<LumiId>,
    ) -> Result<EventId> {
        let Input { first_run, events_per_lumi, lumis_per_run, .. } = self.input;
        let event = number.unwrap_or(position + 1);
        if let (Some(LumiId { run, lumi }), None, None, None) =
            (own_block, first_run, events_per_lumi, lumis_per_run)
        {
            return Ok(EventId { run, lumi, event });
        }
        let block = events_per_lumi.map_or(0, |events| position / events);
        let (runs, lumi) = lumis_per_run
            .map_or((0, block), |lumis| (block / u64::from(lumis), block % u64::from(lumis)));
        match (u32::try_from(u64::from(first_run.unwrap_or(1)) + runs), u32::try_from(lumi + 1)) {
            (Ok(run), Ok(lumi)) => Ok(EventId { run, lumi, event }),
            _ => crate::bail!("run or block numbers have passed 2^32"),
        }
    }
}

impl Engine {
    /// The position in the input at which `events` ends the job.
    pub fn last_position(&self) -> Option<u64> {
        self.process.events.map(|events| events.saturating_add(self.process.warmup))
    }

    /// Under replay: reads the events to keep, and lets the streams' instances prepare them.
    ///
    /// # Safety
    /// No task is running or waiting.
    pub unsafe fn preload(&self) -> Result {
        let feed = &self.feed;
        if !feed.input.replay {
            return Ok(());
        }
        let most = [
            feed.input.replay_events.or(self.plan.endless_source.then_some(ENDLESS_REPLAY)),
            self.last_position(),
        ];
        let (mut items, source) = (Vec::new(), &mut feed.reader.lock().source);
        for position in (0..most.into_iter().flatten().min().unwrap_or(u64::MAX))
            .take_while(|_| !self.signals.is_stopping())
        {
            let Some(Record { item, number, lumi }) = Error::catch(|| source.read())? else {
                break;
            };
            items.push((item, feed.identify(position, number, lumi)?));
        }
        let share = items.len().div_ceil(self.streams.len()).max(1);
        let prepare = |(items, stream): (&mut [(Item, EventId)], &CachePadded<Stream>)| {
            // SAFETY: each stream's instance goes to one share.
            let source = unsafe { &mut *stream.nodes[0].instance.get() }
                .as_deref_mut()
                .expect("a source instance");
            items.iter_mut().take_while(|_| !self.signals.is_stopping()).try_for_each(
                |(item, id)| {
                    let rng = Rng::for_event(self.process.seed, *id, &stream.nodes[0].who.label);
                    Error::catch(|| source.preload(item, *id, rng))
                        .map_err(|error| error.context(*id))
                },
            )
        };
        let results: Vec<Result> = self
            .workers
            .pool
            .install(|| items.par_chunks_mut(share).zip(&self.streams).map(prepare).collect());
        results.into_iter().collect::<Result>()?;
        feed.replay.get_or_init(|| items.into_iter().map(|(item, _)| item).collect());
        Ok(())
    }

    /// Gives the stream its next events, if it may have any.
    ///
    /// The reader's lock is only tried. A stream that does not get it joins a queue and then looks
    /// at the lock again; its holder unlocks and then looks at the queue. One sees the other.
    ///
    /// # Safety
    /// The caller has the stream, and it is between events.
    pub unsafe fn refill(&self, stream: &Stream, runner: &Runner<'_>) -> Refill {
        let feed = &self.feed;
        let mut tries = (0..40).filter_map(|_| {
            let reader = feed.reader.try_lock();
            if reader.is_none() {
                (0..8).for_each(|_| std::hint::spin_loop());
            }
            reader
        });
        // SAFETY: the caller's promise is the same.
        let refilled =
            tries.next().map(|mut reader| unsafe { self.take_events(&mut reader, stream, runner) });
        if refilled.is_none() {
            // SAFETY: the stream is not in the queue yet.
            self.set_busy(unsafe { &mut *stream.own.get() }, false);
            feed.queued.push(stream.index);
        }
        fence(SeqCst);
        if !feed.queued.is_empty() && !feed.reader.is_locked() {
            self.post_all(feed.queued.pop().map(Task::Start));
        }
        refilled.unwrap_or(Refill::Waiting)
    }

    /// # Safety
    /// As for `refill`.
    unsafe fn take_events(
        &self,
        reader: &mut Reader,
        stream: &Stream,
        runner: &Runner<'_>,
    ) -> Refill {
        // SAFETY: the caller's promise is the same; this is not used after the stream has stalled.
        let own = unsafe { &mut *stream.own.get() };
        let at_limit = self.last_position().is_some_and(|last| reader.position >= last);
        if reader.ended || at_limit || self.is_halted() || self.signals.is_stopping() {
            self.end_input(reader, !at_limit);
            return Refill::Ended;
        }
        let warm = reader.issued >= self.process.own_warmup;
        let counted = self.feed.limited || !warm;
        if counted || !reader.measuring || !reader.source.is_ready() {
            let mut admission = self.feed.admission.lock();
            // The measurement begins with the pipeline empty, so that warm-up is in no figure.
            let draining =
                warm && !reader.measuring && admission.in_flight.iter().any(|&count| count > 0);
            let stopping = self.is_halted() || self.signals.is_stopping();
            if draining
                || !self.has_room(&admission, stream.device)
                || !stopping && !reader.source.is_ready()
            {
                self.set_busy(own, false);
                admission.stalled.push_back(stream.index);
                return Refill::Waiting;
            }
            if stopping {
                drop(admission);
                self.end_input(reader, true);
                return Refill::Ended;
            }
            admission.in_flight[stream.device] += usize::from(counted);
            // There may be room for another too. If not, it stalls again.
            self.post_idle(admission.stalled.pop_front());
        }
        if warm && !std::mem::replace(&mut reader.measuring, true) {
            self.begin_measuring();
            // Streams that waited for the drain are no longer counted, so none would wake the next.
            self.wake_stalled();
        }

        let chunk = if counted {
            1
        } else {
            (CHUNK_TIME.as_nanos() / own.last_took.as_nanos().max(1)).clamp(1, LARGEST_CHUNK)
        };
        let started = Instant::now();
        runner.beat.tick();
        runner.beat.enter(None, 0);
        for taken in 0..chunk {
            if taken > 0 && !reader.source.is_ready() {
                break;
            }
            match self.read(reader, own) {
                Ok(Some(ticket)) => own.backlog.push_back(ticket),
                ended => {
                    if let Err(error) = ended {
                        self.fail(self.blame(
                            0,
                            format_args!("after {} events", reader.position),
                            error,
                        ));
                    } else {
                        self.warn_if_unmeasured(reader.position);
                    }
                    self.end_input(reader, false);
                    break;
                }
            }
        }
        let took = started.elapsed();
        self.feed
            .read_nanos
            .store(self.feed.read_nanos.load(Relaxed) + took.as_nanos() as u64, Relaxed);
        let Some(first) = own.backlog.front() else {
            if counted {
                self.readmit(stream.device, None);
            }
            return Refill::Ended;
        };
        self.trace(
            Phase::Read,
            0,
            (stream.index, first.header.id),
            Some(runner.thread),
            started,
            took,
        );
        // The ramp-up is over when a stream that has carried a measured event comes back.
        if warm && own.carried > 0 && own.sequence >= self.process.own_warmup && !reader.ended {
            self.clock.consider_steady(started, self.process.settle);
        }
        Refill::Done
    }

    /// This shard's next event.
    fn read(&self, reader: &mut Reader, own: &mut Own) -> Result<Option<Ticket>> {
        let (payload, header) = loop {
            let position = reader.position;
            if self.last_position().is_some_and(|last| position >= last) {
                return Ok(None);
            }
            let (payload, number, block) = match self.feed.replay.get().map(Vec::len) {
                Some(0) => return Ok(None),
                Some(kept) => (Payload::Replayed((position % kept as u64) as usize), None, None),
                None => match Error::catch(|| reader.source.read())? {
                    Some(Record { item, number, lumi }) => (Payload::Read(item), number, lumi),
                    None => return Ok(None),
                },
            };
            reader.position += 1;
            if self
                .process
                .shard
                .is_none_or(|(index, count)| position % u64::from(count) == u64::from(index))
            {
                break (
                    payload,
                    Header { id: self.feed.identify(position, number, block)?, position },
                );
            }
        };
        let at = header.id.lumi_id();
        if reader.block.as_ref().is_none_or(|block| block.period.at != at) {
            reader.block = Some(self.open_block(at, reader.block.as_ref()));
            reader.blocks_opened += 1;
        }
        let changed =
            std::mem::replace(&mut own.last_block, reader.blocks_opened) != reader.blocks_opened;
        reader.issued += 1;
        Ok(Some(Ticket {
            payload,
            header,
            sequence: reader.issued - 1,
            block: changed.then(|| reader.block.clone()).flatten(),
        }))
    }

    fn warn_if_unmeasured(&self, length: u64) {
        let warmup = self.process.warmup;
        if warmup > 0 && length <= warmup && self.last_position() != Some(length) {
            tracing::warn!(
                "the input ended after {length} events, within the warm-up of {warmup}, so nothing was measured"
            );
        }
    }

    fn end_input(&self, reader: &mut Reader, early: bool) {
        if !std::mem::replace(&mut reader.ended, true) {
            self.feed.cut_short.store(early && self.signals.is_stopping(), Relaxed);
            self.clock.end_steady();
            self.flights.hurry();
            reader.block = None;
            self.wake_stalled();
        }
    }

    fn has_room(&self, admission: &Admission, device: usize) -> bool {
        let window = WINDOW_PER_STREAM * self.streams.len();
        let in_window =
            self.plan.outputs.is_empty() || admission.in_flight.iter().sum::<usize>() < window;
        let others = admission.in_flight[device] as u64;
        let fits = |limit: u64| {
            let free =
                limit.saturating_sub(self.devices[device].device.memory.lasting.load(Relaxed));
            others == 0
                || admission
                    .largest
                    .is_some_and(|largest| (others + 1).saturating_mul(largest) <= free)
        };
        in_window && self.settings.memory_limit.is_none_or(fits)
    }

    /// Whether the event with this sequence number has to be given back through `readmit`.
    pub fn is_counted(&self, sequence: u64) -> bool {
        self.feed.limited || sequence < self.process.own_warmup
    }

    /// Gives back a retired event's place, and says how much device memory it held.
    pub fn readmit(&self, device: usize, bytes: Option<u64>) {
        let mut admission = self.feed.admission.lock();
        admission.in_flight[device] -= 1;
        admission.largest = admission.largest.max(bytes);
        let neighbour = admission
            .stalled
            .iter()
            .position(|&stream| self.streams[stream as usize].device == device);
        let next = admission.stalled.remove(neighbour.unwrap_or(0));
        drop(admission);
        self.post_idle(next);
    }

    pub fn wake_stalled(&self) {
        let stalled = std::mem::take(&mut self.feed.admission.lock().stalled);
        self.post_idle(stalled);
    }
}
