//! Searches of made-up landscapes, with noise and a made-up clock.

use super::*;
use crate::scan::analysis::Analysis;
use crate::scan::diagnosis::Limit;
use crate::scan::record::{Details, Failure, Measurement, Record};

const CORES: usize = 16;
const SEARCH: Search = Search { budget_seconds: 90.0, cores: CORES, batches: true };
const SEEDS: u64 = 10;

/// A pipeline, by the microseconds that an event needs of each resource.
#[derive(Clone, Copy)]
struct Landscape {
    host: f64,
    /// Under the driver's lock, once for a whole batch.
    launch: f64,
    device: f64,
    /// From an event's start to its end, when it has the machine to itself.
    latency: f64,
    /// What each thread beyond eight adds to the time of all.
    crowding: f64,
    /// The share of the memory that each stream takes.
    memory: f64,
    /// Whether a run says how much memory it took.
    tells_memory: bool,
    max_latency: f64,
}

const CPU_BOUND: Landscape = Landscape {
    host: 2000.0,
    launch: 0.0,
    device: 0.0,
    latency: 2000.0,
    crowding: 0.0,
    memory: 1e-5,
    tells_memory: true,
    max_latency: f64::MAX,
};
const CHAIN: Landscape =
    Landscape { host: 36.0, launch: 8.5, device: 1.0, latency: 110.0, ..CPU_BOUND };
const PIXEL: Landscape =
    Landscape { host: 70.0, launch: 19.0, device: 7.0, latency: 260.0, ..CPU_BOUND };
const CROWDED: Landscape = Landscape { host: 160.0, crowding: 0.17, ..PIXEL };
const GPU_BOUND: Landscape = Landscape { device: 1800.0, latency: 2500.0, ..CHAIN };
const WAITING: Landscape = Landscape { host: 100.0, latency: 5000.0, ..CPU_BOUND };
const LARGE: Landscape = Landscape { memory: 1.0 / 100.0, ..CHAIN };
const LONG: Landscape = Landscape { host: 4e6, latency: 4e6, ..CPU_BOUND };

impl Landscape {
    /// The rate without noise and its limit, or `None` if memory runs out.
    fn at(&self, size: Size) -> Option<(f64, Limit)> {
        let [threads, streams, batch] = [size.threads, size.streams, size.batch].map(|n| n as f64);
        let crowded = 1.0 + self.crowding * (threads - 8.0).max(0.0);
        // An event also waits for its batch to fill, and for the others in it.
        let latency = self.latency + 4.0 * (batch - 1.0) * (self.device + self.host / threads);
        let times = [
            (self.host * crowded / threads, Limit::Cpu),
            (self.launch / batch, Limit::Launches),
            (self.device, Limit::Gpu),
            (latency / streams, Limit::CriticalPath),
        ];
        let (longest, limit) = times.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        // On a device, a limit is felt before it is reached, and many streams spill from the caches.
        let felt = times.iter().map(|time| time.0.powi(3)).sum::<f64>().cbrt();
        let time = if self.launch > 0.0 { felt * (1.0 + streams / 6000.0) } else { longest };
        (self.memory * streams <= 1.0).then_some((1e6 / time, limit))
    }

    /// The most that a patient user finds, among the points that take up to 70% of the memory.
    fn best(&self) -> f64 {
        let mut best = 0.0_f64;
        for threads in [1, 2, 4, 8, 12, 16] {
            for streams in (0..13).map(|power| 1 << power) {
                for batch in (0..8).map(|power| 1 << power).filter(|batch| *batch <= streams) {
                    let fits = self.memory * streams as f64 <= 0.7;
                    let found = self.at(Size { threads, streams, batch }).filter(|_| fits);
                    best = best.max(found.map_or(0.0, |found| found.0));
                }
            }
        }
        best
    }

    /// Each run has 4% of noise, and takes half a second to a second to start. With no flags the
    /// job gets a stream for each thread, which is no help to the search.
    fn search(&self, search: Search, seed: u64) -> Vec<Trial> {
        let mut state = seed;
        let mut uniform = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 11) as f64 / (1_u64 << 53) as f64
        };
        let mut trials = Vec::new();
        while let Some(step) = search.next(&trials) {
            let (size, settling) = match step {
                Step::At(size) => (size, 0.15),
                Step::NoFlags => (Size::one_stream_each(search.cores), 1.25),
            };
            let normal = (0..12).map(|_| uniform()).sum::<f64>() - 6.0;
            let found = self.at(size).map(|(rate, limit)| Found {
                size,
                rate: rate * (1.0 + 0.04 * normal),
                limit,
                memory: if self.tells_memory { self.memory * size.streams as f64 } else { 0.0 },
                uses_device: self.launch > 0.0,
                is_late: 1e6 * size.streams as f64 / rate > self.max_latency,
            });
            let running = found.map_or(0.0, |found| {
                (settling + search.seconds_per_run()).max(size.streams as f64 / found.rate)
            });
            trials.push(Trial { step, seconds: 0.5 + 0.5 * uniform() + running, found });
        }
        trials
    }
}

/// What a scan would recommend after `trials`.
fn recommended(trials: &[Trial]) -> Size {
    let mut record = Record::default();
    record.header.method.search = Some(SEARCH);
    for trial in trials {
        let Step::At(size) = trial.step else { continue };
        let (setting, details) = (size.setting(), Details::default());
        match trial.found {
            Some(Found { rate, .. }) => {
                record.results.push(Measurement { setting, throughput: rate, details })
            }
            None => record.failures.push(Failure { setting, repeat: 1, error: String::new() }),
        }
    }
    let setting = Analysis::of(&record).recommended().unwrap().setting;
    sizes(trials).find(|size| size.setting() == *setting).unwrap()
}

fn sizes(trials: &[Trial]) -> impl Iterator<Item = Size> {
    trials.iter().filter_map(|trial| trial.step.size())
}

#[test]
fn the_recommendation_is_confirmed_within_a_tenth_of_the_best_and_on_time() {
    for (name, landscape) in [
        ("chain", CHAIN),
        ("pixel", PIXEL),
        ("crowded", CROWDED),
        ("CPU", CPU_BOUND),
        ("GPU", GPU_BOUND),
        ("waiting", WAITING),
        ("large", LARGE),
        ("large, untold", Landscape { tells_memory: false, ..LARGE }),
    ] {
        let (best, mut shares) = (landscape.best(), Vec::new());
        for seed in 0..SEEDS {
            let trials = landscape.search(SEARCH, seed);
            let (known, size) = (Known(&trials), recommended(&trials));
            shares.push(landscape.at(size).unwrap().0 / best);
            assert!(known.runs(Step::At(size)) >= REPEATS, "{name} {seed}: {size:?}");
            assert!(known.runs(Step::NoFlags) >= REPEATS, "{name} {seed}");
            assert!(known.seconds() < 92.0, "{name} {seed}: {}", known.seconds());
            for threads in [1, 2, 4, 8, 16] {
                let runs = known.runs(Step::At(Size::one_stream_each(threads)));
                assert!(runs >= 2, "{name} {seed}: {runs} at {threads} threads");
            }
        }
        let worst = shares.iter().copied().fold(f64::MAX, f64::min);
        let mean = shares.iter().sum::<f64>() / shares.len() as f64;
        println!("{name}: {mean:.3} of the best {best:.0} on average, and {worst:.3} at worst");
        assert!(worst > 0.9, "{name}: {shares:.2?}");
    }
}

#[test]
fn the_diagnosis_decides_where_to_look_first() {
    let from = Size::one_stream_each(8);
    let first =
        |limit, batches| moves(from, limit, Space { cores: CORES, on_device: true, batches })[0];
    assert_eq!(first(Limit::Launches, true), Size { threads: 8, streams: 128, batch: 8 });
    assert_eq!(first(Limit::CriticalPath, true), Size { streams: 32, ..from });
    assert_eq!(first(Limit::Cpu, true), Size::one_stream_each(16));
    assert_eq!(first(Limit::Launches, false).batch, 1);
}

#[test]
fn batches_are_tried_only_on_a_device_and_if_the_user_left_them_open() {
    for (landscape, batches) in [(CPU_BOUND, true), (CHAIN, false)] {
        let trials = landscape.search(Search { batches, ..SEARCH }, 1);
        assert!(sizes(&trials).all(|size| size.batch == 1));
    }
}

#[test]
fn a_bound_on_latency_keeps_the_search_among_small_jobs() {
    let bounded = Landscape { max_latency: 260.0, ..CHAIN };
    for seed in 0..SEEDS {
        let leader = Known(&bounded.search(SEARCH, seed)).leader().unwrap();
        assert!(leader.size.batch > 1 && leader.size.streams <= 64, "{seed}: {:?}", leader.size);
        assert!(leader.runs >= REPEATS);
    }
}

#[test]
fn noise_does_not_lead_to_a_large_job_that_gains_nothing() {
    for seed in 0..SEEDS {
        let size = recommended(&CPU_BOUND.search(SEARCH, seed));
        assert!(size.streams <= 4 * CORES, "{seed}: {size:?}");
    }
}

#[test]
fn what_the_framework_chose_is_tried_as_a_setting() {
    let chosen = Size { threads: CORES, streams: 192, batch: 24 };
    let mut trials = CHAIN.search(SEARCH, 1);
    trials.truncate(6);
    trials[1].found.as_mut().unwrap().size = chosen;
    assert_eq!((trials[1].step, SEARCH.next(&trials)), (Step::NoFlags, Some(Step::At(chosen))));
}

#[test]
fn memory_that_runs_out_is_foreseen_or_else_costs_few_runs() {
    let failures = |landscape: Landscape| {
        landscape.search(SEARCH, 1).iter().filter(|trial| trial.found.is_none()).count()
    };
    assert_eq!(failures(LARGE), 0);
    assert!((1..=4).contains(&failures(Landscape { tells_memory: false, ..LARGE })));

    let only_five_fit = Landscape { memory: 0.2, ..CHAIN };
    assert_eq!(recommended(&only_five_fit.search(SEARCH, 1)).streams, 4);
    let none_fits = Landscape { memory: 2.0, ..CHAIN }.search(SEARCH, 1);
    assert_eq!(sizes(&none_fits).map(|size| size.threads).collect::<Vec<_>>(), [16, 8, 4, 2, 1]);
}

#[test]
fn long_events_get_fewer_runs_and_not_more_time() {
    for seed in 0..SEEDS {
        let trials = LONG.search(SEARCH, seed);
        assert!(Known(&trials).seconds() < 95.0, "{seed}");
        assert_eq!(recommended(&trials).threads, CORES, "{seed}");
        assert!(sizes(&trials).any(|size| size.threads == 1), "{seed}");
    }
    let longer_than_the_budget = Landscape { host: 2e8, latency: 2e8, ..LONG };
    assert_eq!(longer_than_the_budget.search(SEARCH, 1).len(), 1);
}

#[test]
fn any_number_of_cores_is_searched_with_jobs_that_can_run() {
    for cores in [1, 2, 6, 384] {
        let trials = CHAIN.search(Search { cores, ..SEARCH }, 1);
        let can_run =
            |size: Size| (1..=cores).contains(&size.threads) && size.streams >= size.batch;
        assert!(sizes(&trials).all(can_run) && Known(&trials).seconds() < 92.0, "{cores}");
    }
}
