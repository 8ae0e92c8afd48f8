use std::time::{Duration, Instant};

use beamfence::prelude::*;

use super::Inputs;
use super::delay::{Delay, Timing};

/// Spends a given CPU time, and puts the event number as a `u64`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params(Timing);

pub(super) struct Busy {
    inputs: Inputs,
    delay: Delay,
    out: PutToken<u64>,
}

impl Module for Busy {
    type Params = Params;

    fn new(Params(params): &Params, setup: &mut Setup) -> Result<Self> {
        let (inputs, delay) = (Inputs::new(&params.inputs, setup), Delay::new(params, setup)?);
        Ok(Self { inputs, delay, out: setup.produces() })
    }
}

impl Producer for Busy {
    fn produce(&mut self, event: &mut Event) -> Result {
        self.inputs.require(|token| event.get(token))?;
        spend(self.delay.of(event.id()));
        event.put(&self.out, event.id().event)
    }
}

/// Uses this much CPU time, however long the thread is kept off its core.
fn spend(time: Duration) {
    // The thread's clock costs a system call, so it only checks on spins by the wall clock, and
    // not at all on those too short to lose much.
    const SHORT: Duration = Duration::from_micros(20);
    if time.is_zero() {
        return;
    }
    let mut deadline = Instant::now() + time;
    let target = (time > SHORT).then(|| thread_time() + time);
    loop {
        while Instant::now() < deadline {}
        match target.map(|target| target.saturating_sub(thread_time())) {
            Some(owed) if owed > Duration::from_micros(2) => deadline = Instant::now() + owed,
            _ => return,
        }
    }
}

fn thread_time() -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a live `timespec`.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
    assert_eq!(status, 0, "this system has no clock for a thread's CPU time");
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_share_cores_each_get_their_cpu_time() {
        let threads = 4 * std::thread::available_parallelism().unwrap().get();
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    spend(Duration::from_millis(20));
                    assert!(thread_time() >= Duration::from_micros(19_998));
                });
            }
        });
    }
}
