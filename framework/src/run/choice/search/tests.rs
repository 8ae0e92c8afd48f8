//! The search on models of jobs, with the noise of real readings.

use super::*;

const SPACE: Space = Space {
    first: Setting { streams: 16, batch: 1 },
    chooses_streams: true,
    largest_batch: Some(64),
    batches: 16,
    devices: 1,
};

/// The times of one event, in microseconds.
#[derive(Clone, Copy)]
struct Work {
    cpu: f64,
    /// Of the driver, which all threads share, for one launch.
    launch: f64,
    device: f64,
    /// What an event waits for, however many others do.
    wait: f64,
    can_batch: bool,
    max_latency: f64,
}

const LAUNCHES: Work =
    Work { cpu: 20.0, launch: 12.0, device: 2.0, wait: 150.0, can_batch: true, max_latency: 1e9 };

impl Work {
    fn read(&self, Setting { streams, batch }: Setting) -> Reading {
        let (streams, batch) = (streams as f64, if self.can_batch { batch as f64 } else { 1.0 });
        // Events that do not fit the device's cache slow it down.
        let device = self.device * (1.0 + streams / 2000.0);
        let alone = self.cpu + self.wait + 4.0 * batch * self.device;
        let each = [self.cpu / 16.0, self.launch / batch, device, alone / streams];
        let each = each.into_iter().fold(0.0, f64::max);
        let is_late = each * streams > self.max_latency;
        Reading {
            rate: 1e6 / each,
            cpu_work: self.cpu / 16.0 / each,
            can_batch: self.can_batch,
            is_late,
            events: 0,
            late_events: 0,
        }
    }

    fn best_rate(&self) -> f64 {
        let settings = (0..11).flat_map(|s| (0..s.max(1)).map(move |b| (1 << s, 1 << b)));
        let readings = settings.map(|(streams, batch)| self.read(Setting { streams, batch }));
        readings.filter(|it| !it.is_late).map(|it| it.rate).fold(0.0, f64::max)
    }
}

struct Job {
    search: Search,
    step: Step,
    random: u64,
    most_streams: usize,
    /// The bound on the streams is up to this share lower, at random.
    wavering: f64,
    visited: Vec<Setting>,
    /// All so far, and the late ones.
    events: (u64, u64),
}

impl Job {
    fn new(space: Space, seed: u64) -> Self {
        let (search, step) = Search::new(space);
        let (wavering, visited, events) = Default::default();
        Self { search, step, random: seed, most_streams: 1024, wavering, visited, events }
    }

    /// Returns the mean rate as a share of the best.
    fn run(&mut self, work: Work, seconds: f64) -> f64 {
        let (mut time, mut events) = (0.0, 0.0);
        while time < seconds {
            let mut reading = work.read(self.step.setting);
            let took = self.step.span.as_secs_f64() + 0.01;
            (time, events) = (time + took, events + took * reading.rate);
            self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            reading.events = (took * reading.rate) as u64;
            reading.late_events = reading.events * u64::from(reading.is_late);
            self.events = (self.events.0 + reading.events, self.events.1 + reading.late_events);
            let chance = (self.random >> 40) as f64 / f64::from(1 << 24);
            reading.rate *= 0.97 + 0.06 * chance;
            self.visited.push(self.step.setting);
            let most_streams = self.most_streams as f64 * (1.0 - self.wavering * chance);
            self.step = self.search.next(reading, most_streams as usize);
        }
        events / time / work.best_rate()
    }
}

#[test]
fn it_is_near_the_best_within_a_second_and_stays_there() {
    let waits = Work { wait: 2000.0, launch: 0.0, can_batch: false, ..LAUNCHES };
    let full_device = Work { device: 500.0, ..LAUNCHES };
    for (work, seed) in [LAUNCHES, waits, full_device]
        .into_iter()
        .flat_map(|it| (0..50).map(move |seed| (it, seed)))
    {
        let mut job = Job::new(SPACE, seed);
        job.run(work, 1.0);
        assert!(work.read(job.search.best).rate > 0.9 * work.best_rate(), "{:?}", job.visited);
        assert!(job.run(work, 300.0) > 0.92, "{:?}", job.search.best);
    }
}

#[test]
fn it_leaves_a_job_alone_that_its_cpu_work_bounds() {
    let mut job = Job::new(SPACE, 1);
    job.run(Work { cpu: 20_000.0, ..LAUNCHES }, 100.0);
    assert!(job.visited.iter().all(|&setting| setting == SPACE.first));
    assert!(job.search.is_bound_by_cpu());
}

#[test]
fn it_follows_the_work_both_ways() {
    let (slow, mut shrunk) = (Work { cpu: 20_000.0, ..LAUNCHES }, 0);
    for seed in 0..50 {
        let mut job = Job::new(SPACE, seed);
        job.run(slow, 100.0);
        job.run(LAUNCHES, 1.0);
        assert!(job.run(LAUNCHES, 1.0) > 0.85, "{:?}", job.search.best);
        job.run(slow, 60.0);
        shrunk += usize::from(job.search.best.streams <= 32);
    }
    assert!(shrunk >= 45, "{shrunk}");
}

#[test]
fn it_tries_nothing_new_while_the_work_stays_the_same() {
    for seed in 0..50 {
        let mut job = Job::new(SPACE, seed);
        job.run(LAUNCHES, 20.0);
        let earlier = std::mem::take(&mut job.visited);
        job.run(LAUNCHES, 300.0);
        job.visited.retain(|&setting| setting != job.search.best);
        assert!(job.visited.len() <= 20, "{:?}", job.visited);
        assert!(job.visited.iter().all(|setting| earlier.contains(setting)), "{:?}", job.visited);
    }
}

#[test]
fn after_that_it_still_takes_what_opens_up_at_the_same_rate() {
    let unbatched = Work { can_batch: false, ..LAUNCHES };
    for (before, most_streams) in [(unbatched, 1024), (LAUNCHES, 32)] {
        let mut job = Job { most_streams, ..Job::new(SPACE, 1) };
        job.run(before, 60.0);
        job.most_streams = 1024;
        job.run(LAUNCHES, 1.0);
        assert!(job.run(LAUNCHES, 1.0) > 0.9, "{:?}", job.search.best);
    }
}

#[test]
fn it_finds_that_a_wait_has_replaced_a_limit_of_the_same_rate() {
    let limited = Work { cpu: 0.0, launch: 100.0, device: 0.0, can_batch: false, ..LAUNCHES };
    let mut job = Job::new(SPACE, 1);
    job.run(limited, 60.0);
    let waits = Work { launch: 0.0, wait: 100.0 * job.search.best.streams as f64, ..limited };
    job.run(waits, 40.0);
    assert!(job.run(waits, 10.0) > 0.9, "{:?}", job.search.best);
}

#[test]
fn streams_that_a_late_spell_has_cost_come_back() {
    let work = Work { wait: 2000.0, launch: 0.0, can_batch: false, max_latency: 1e4, ..LAUNCHES };
    let mut job = Job::new(SPACE, 1);
    job.run(work, 60.0);
    let before = job.search.best;
    job.run(Work { max_latency: 1.0, ..work }, 0.14);
    assert!(job.search.best.streams < before.streams);
    job.run(work, 5.0);
    assert!(job.run(work, 1.0) > 0.85, "{:?}", job.search.best);
}

#[test]
fn it_keeps_to_the_latency_and_the_streams_that_it_is_allowed() {
    for max_latency in [30.0, 175.0, 250.0, 600.0] {
        let (work, mut job) = (Work { max_latency, ..LAUNCHES }, Job::new(SPACE, 1));
        job.run(work, 2.0);
        let best = job.search.best;
        assert!(!work.read(best).is_late || best == Setting { streams: 1, batch: 1 }, "{best:?}");
        assert_eq!(job.search.is_late(), max_latency < 178.0);
    }
    let mut job = Job { most_streams: 40, ..Job::new(SPACE, 1) };
    job.run(LAUNCHES, 20.0);
    assert_eq!(job.visited.iter().map(|it| it.streams).max(), Some(40));
    assert!(job.search.best.batch > 1);
    assert_eq!(job.search.fall_back().setting, SPACE.first);
}

/// With batches, 64 streams keep its bound. Twice as many are quicker, but late.
const TIGHT: Work = Work { max_latency: 250.0, launch: 9.0, ..LAUNCHES };

#[test]
fn late_trials_soon_come_to_under_a_hundredth_of_the_events() {
    for seed in 0..20 {
        let mut job = Job::new(SPACE, seed);
        job.run(TIGHT, 1.0);
        let (first_search, is_held) = (job.events.1, job.search.is_held_by_latency());
        assert!(first_search > 0 && is_held, "{:?}", job.visited);
        while job.events.0 < 100 * first_search {
            job.run(TIGHT, 1.0);
        }
        for _ in 0..300 {
            job.run(TIGHT, 1.0);
            assert!(100 * job.events.1 <= job.events.0, "{:?}", job.events);
        }
        assert!(job.events.1 > first_search, "it never looked again");
    }
}

#[test]
fn late_trials_do_not_hold_back_the_search_when_the_work_changes() {
    let mut job = Job::new(SPACE, 1);
    job.run(TIGHT, 1.0);
    let waits = Work { wait: 2000.0, launch: 0.0, can_batch: false, ..LAUNCHES };
    job.run(waits, 1.5);
    assert!(job.run(waits, 1.0) > 0.85, "{:?}", job.search.best);
}

#[test]
fn a_wavering_bound_brings_no_more_trials() {
    for seed in 0..20 {
        let mut job = Job { most_streams: 40, wavering: 0.3, ..Job::new(SPACE, seed) };
        job.run(Work { max_latency: 190.0, ..LAUNCHES }, 1.5);
        let with_batch_8 = job.visited.iter().filter(|it| it.batch == 8);
        assert_eq!(with_batch_8.count(), 1, "{:?}", job.visited);
    }
}

#[test]
fn a_number_is_obeyed() {
    let first = Setting { streams: 64, batch: 1 };
    let mut job = Job::new(Space { first, chooses_streams: false, ..SPACE }, 1);
    job.run(LAUNCHES, 20.0);
    assert!(job.visited.iter().all(|it| it.streams == 64) && job.search.best.batch > 1);

    let first = Setting { streams: 16, batch: 3 };
    let mut job = Job::new(Space { first, largest_batch: None, ..SPACE }, 1);
    job.run(LAUNCHES, 20.0);
    assert!(job.visited.iter().all(|it| it.batch == 3) && job.search.best.streams > 16);
}
