//! Which launches get time stamps, and what those have shown of each module.
//!
//! Stamps slow a short launch down, so most launches have none. One that has them stands for those
//! of its modules since the last, and the last one also for those that follow it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use smallvec::SmallVec;

use super::Work;
use super::stamps::{DeviceSpan, Doing};

/// A module's first launches all have stamps, and after that one in so many.
struct Rate {
    first: u64,
    one_in: u64,
}

/// Under `--timing`.
const FOR_TOTALS: Rate = Rate { first: 64, one_in: 32 };
/// Otherwise, only to learn whether independent modules are worth overlapping.
const FOR_BRANCHES: Rate = Rate { first: 8, one_in: 256 };
/// Beside a module that takes this long, stamps cost next to nothing.
const LONG: Duration = Duration::from_micros(250);
/// With more launches in flight than this, a long time may be that of waiting for the others.
const FEW_IN_FLIGHT: u32 = 4;

/// Times are nanoseconds for a whole launch.
#[derive(Default)]
struct ModuleTimes {
    stamped: AtomicU64,
    /// The launches since the last that had stamps.
    unstamped: AtomicU64,
    /// What its kernels and its copies took in that one.
    last: [AtomicU64; 2],
    /// About what it takes when it waits for nothing. Zero until that is known.
    pace: AtomicU64,
}

/// The modules of a launch that has stamps, each with the number of launches that it stands for.
pub(super) type Weights = SmallVec<[(u32, u64); 8]>;

pub(crate) struct DeviceTimes {
    modules: Box<[ModuleTimes]>,
    keeps_totals: bool,
    is_tracing: AtomicBool,
}

impl DeviceTimes {
    pub(super) fn new(modules: usize, keeps_totals: bool) -> Self {
        let modules = (0..modules).map(|_| ModuleTimes::default()).collect();
        Self { modules, keeps_totals, is_tracing: false.into() }
    }

    /// While a trace is made, every launch has stamps.
    pub fn set_tracing(&self, is_tracing: bool) {
        self.is_tracing.store(is_tracing, Relaxed);
    }

    pub(super) fn is_tracing(&self) -> bool {
        self.is_tracing.load(Relaxed)
    }

    /// Starts the totals anew. No launch may be in flight.
    pub fn reset(&self) {
        for times in self.modules.iter().filter(|_| self.keeps_totals) {
            times.stamped.store(0, Relaxed);
            times.unstamped.store(0, Relaxed);
        }
    }

    pub(super) fn pace(&self, module: u32) -> Duration {
        Duration::from_nanos(self.modules[module as usize].pace.load(Relaxed))
    }

    /// The nanoseconds of a module's kernels and copies that no span stands for yet.
    pub fn unreported(&self, module: u32) -> [u64; 2] {
        let times = &self.modules[module as usize];
        times.last.each_ref().map(|last| last.load(Relaxed) * times.unstamped.load(Relaxed))
    }

    /// Counts a launch, and says whether it gets stamps. `number` differs from launch to launch.
    pub(super) fn sample(&self, members: &[&mut Work], number: u64) -> Option<Weights> {
        if !members[0].for_event {
            return self.keeps_totals.then(Weights::new);
        }
        let rate = match self.keeps_totals {
            true => FOR_TOTALS,
            false if members[0].recording.has_independent_calls => FOR_BRANCHES,
            false => return None,
        };
        let mut modules = members[0].steps.modules.clone();
        for other in members.iter().map(|work| &work.steps.modules) {
            if *other != members[0].steps.modules {
                modules.extend_from_slice(other);
            }
        }
        modules.sort_unstable();
        modules.dedup();
        let of = |module: u32| &self.modules[module as usize];
        // By a hash, so that the sample does not beat against a prescale.
        let is_drawn = number.wrapping_mul(0x9e37_79b9_7f4a_7c15) < u64::MAX / rate.one_in;
        let insists = |&module: &u32| {
            of(module).stamped.load(Relaxed) < rate.first
                || self.keeps_totals && self.pace(module) > LONG
        };
        if is_drawn || self.is_tracing() || modules.iter().any(insists) {
            let weigh = |module| {
                of(module).stamped.fetch_add(1, Relaxed);
                (module, of(module).unstamped.swap(0, Relaxed) + 1)
            };
            return Some(modules.into_iter().map(weigh).collect());
        }
        for module in modules.into_iter().filter(|_| self.keeps_totals) {
            of(module).unstamped.fetch_add(1, Relaxed);
        }
        None
    }

    /// Learns from the spans of a launch, and gives them their weights.
    pub(super) fn learn(&self, weights: &Weights, spans: &mut [DeviceSpan], in_flight: u32) {
        let mut taken: SmallVec<[[u64; 2]; 8]> = smallvec::smallvec![[0; 2]; weights.len()];
        for span in spans {
            let (module, kind) = match span.doing {
                Doing::Kernels(module) => (module, 0),
                Doing::Copies(module) => (module, 1),
                Doing::Graph => continue,
            };
            if let Ok(index) = weights.binary_search_by_key(&module, |it| it.0) {
                span.weight = weights[index].1;
                taken[index][kind] += span.duration.as_nanos() as u64;
            }
        }
        for (&(module, _), [kernels, copies]) in weights.iter().zip(taken) {
            let times = &self.modules[module as usize];
            times.last[0].store(kernels, Relaxed);
            times.last[1].store(copies, Relaxed);
            // Only a clear change counts, so that noise does not change the graphs.
            let (pace, now) = (times.pace.load(Relaxed), (kernels + copies).max(1));
            let is_slower = now > pace + pace / 2 && in_flight <= FEW_IN_FLIGHT;
            if pace == 0 || is_slower || now + now / 2 < pace {
                times.pace.store(now, Relaxed);
            }
        }
    }
}
