//! Learning that a launch has ended, in each of the ways that `device.completion` names.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::JoinHandle;

use crossbeam_channel::Sender;
use crossbeam_queue::SegQueue;
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::devices::Devices;
use super::submission::{Completion, Launch, StillRunning};
use crate::backend::Completion as Mode;
use crate::run::pool::{Monitor, Post};

/// More pollers only contend for the driver with the threads that launch.
pub(super) const MOST_POLLERS: usize = 2;

/// A thread that sleeps in the driver until each of one CUDA stream's launches has ended.
struct Sleeper<W> {
    launches: Sender<Box<Launch<W>>>,
    thread: JoinHandle<()>,
}

pub(super) struct Completions<W> {
    pub mode: Mode,
    pub still_running: StillRunning,
    /// The launches whose fences are polled.
    polled: SegQueue<Box<Launch<W>>>,
    /// How many those are, counting the ones that a poller has in hand.
    unfinished: CachePadded<AtomicUsize>,
    pollers: CachePadded<AtomicUsize>,
    /// By device and lane.
    sleepers: Mutex<HashMap<(usize, usize), Sleeper<W>>>,
    devices: Arc<Devices>,
    monitor: Arc<Monitor>,
    post: Post<Completion<W>>,
}

impl<W: Send + 'static> Completions<W> {
    pub fn new(
        mode: Mode,
        devices: Arc<Devices>,
        monitor: Arc<Monitor>,
        post: Post<Completion<W>>,
    ) -> Self {
        let (polled, unfinished, pollers, sleepers) = Default::default();
        let still_running = StillRunning::new(devices.streams());
        Self { mode, still_running, polled, unfinished, pollers, sleepers, devices, monitor, post }
    }

    /// Sees to it that the launch becomes a task once its fence has passed or failed.
    pub fn watch(&self, launch: Box<Launch<W>>) {
        match self.mode {
            Mode::Auto | Mode::Poll => {
                self.unfinished.fetch_add(1, SeqCst);
                self.polled.push(launch);
                self.monitor.keep_ticking();
            }
            Mode::Callback => {
                let driver = &self.devices.submitter(launch.device).device.driver;
                let (stream, post) = (launch.submitted.stream, self.post.clone());
                // Dropping a launch calls the driver, which a callback must not. The job outlives
                // every callback, so the launch only ever moves to a queue.
                let still_running = self.still_running.clone();
                let ended = move |result| post(still_running.end(launch, result));
                driver.callback(stream, Box::new(ended));
            }
            Mode::Block => {
                let mut sleepers = self.sleepers.lock();
                let sleeper = sleepers.entry((launch.device, launch.submitted.lane));
                let sleeper = sleeper.or_insert_with(|| self.start_sleeper());
                sleeper.launches.send(launch).expect("a sleeper runs until it is joined");
            }
        }
    }

    fn start_sleeper(&self) -> Sleeper<W> {
        let (launches, received) = crossbeam_channel::unbounded::<Box<Launch<W>>>();
        let (devices, post) = (self.devices.clone(), self.post.clone());
        let still_running = self.still_running.clone();
        let wait = move || {
            for launch in received {
                let driver = &devices.submitter(launch.device).device.driver;
                let result = driver.synchronize(launch.submitted.fence);
                post(still_running.end(launch, result));
            }
        };
        Sleeper { launches, thread: std::thread::spawn(wait) }
    }

    /// All device work must have ended.
    pub fn join_sleepers(&self) {
        let sleepers = std::mem::take(&mut *self.sleepers.lock());
        for Sleeper { launches, thread } in sleepers.into_values() {
            drop(launches);
            let _ = thread.join();
        }
    }

    /// How many launches end only if someone polls.
    pub fn unfinished(&self) -> usize {
        self.unfinished.load(Relaxed)
    }

    /// Asks about up to `most` fences, and returns the first launch that has ended.
    pub fn poll(&self, most: usize) -> Option<Completion<W>> {
        if self.unfinished() == 0 || self.pollers.load(Relaxed) >= MOST_POLLERS {
            return None;
        }
        self.pollers.fetch_add(1, Relaxed);
        let mut found = None;
        for _ in 0..most {
            let Some(launch) = self.polled.pop() else { break };
            let driver = &self.devices.submitter(launch.device).device.driver;
            match driver.query(launch.submitted.fence) {
                Ok(false) => self.polled.push(launch),
                ended => {
                    self.unfinished.fetch_sub(1, Relaxed);
                    found = Some(self.still_running.end(launch, ended.map(drop)));
                    break;
                }
            }
        }
        self.pollers.fetch_sub(1, Relaxed);
        found
    }
}
