//! Finds a slow start in a job's timeline.

/// A start that was slower than the rest of the job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SlowStart {
    /// When it ended.
    pub seconds: f64,
    /// The events that had ended by then.
    pub events: u64,
    /// The share of the job's time that it cost.
    pub loss: f64,
}

/// Fits two straight lines to `timeline`, and reports the first if it is clearly the shallower.
///
/// Up to `in_flight` events are missing from the count at any time, and may all end at once, so
/// a shortfall of that order is the ordinary filling of the pipeline.
pub(crate) fn slow_start(timeline: &[(f64, u64)], in_flight: usize) -> Option<SlowStart> {
    let &(end, total) = timeline.last()?;
    let total = total as f64;
    let behind = |&(seconds, events): &(f64, u64)| total * seconds / end - events as f64;
    let &(seconds, events) = timeline.iter().max_by(|a, b| behind(a).total_cmp(&behind(b)))?;
    let before = events as f64 / seconds;
    let after = (total - events as f64) / (end - seconds);
    let shortfall = (after - before) * seconds;
    // Events that end together make a last, short stretch look fast, so it must hold several lots.
    let lots = 2.0 * in_flight as f64 + 2.0;
    if !(before < 0.95 * after && shortfall > lots && total - events as f64 > lots) {
        return None;
    }
    let off_line = timeline.iter().filter(|sample| sample.0 > seconds);
    let off_line = off_line.map(|&(at, count)| (total - after * (end - at) - count as f64).abs());
    let scatter = off_line.fold(0.0, f64::max);
    // Other programs on the machine bend the timeline too, but rarely only once, or by half.
    let clear = before < 0.5 * after || behind(&(seconds, events)) > 3.0 * scatter;
    clear.then_some(SlowStart { seconds, events, loss: shortfall / (after * end) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timeline(ended: impl Fn(f64) -> f64) -> Vec<(f64, u64)> {
        (1..=100).map(|step| f64::from(step) / 50.0).map(|at| (at, ended(at) as u64)).collect()
    }

    #[test]
    fn a_slow_start_is_found_wherever_it_ends() {
        for knee in [0.2, 1.0, 1.9] {
            for slow in [10.0, 900.0] {
                let ended = |at: f64| slow * at.min(knee) + 1000.0 * (at - knee).max(0.0);
                let found = slow_start(&timeline(ended), 4).unwrap();
                assert!((found.seconds - knee).abs() < 0.05, "{knee}: {found:?}");
                let loss = knee / 2.0 * (1.0 - slow / 1000.0);
                assert!((found.loss - loss).abs() < 0.02, "{knee}: {found:?}");
            }
        }
    }

    #[test]
    fn filling_bunching_and_noise_are_no_slow_start() {
        let filling = timeline(|at| (at - 0.064).max(0.0) * 1000.0);
        let bunches = timeline(|at| (at * 4.0).floor() * 64.0);
        let noise = timeline(|at| 1e5 * (at - 0.01 * (at * 20.0).sin()));
        let slowing = timeline(|at| 1000.0 * at.sqrt());
        assert_eq!(slow_start(&filling, 64), None);
        assert_eq!(slow_start(&bunches, 64), None);
        assert_eq!(slow_start(&noise, 4), None);
        assert_eq!(slow_start(&slowing, 4), None);
        assert_eq!(slow_start(&[], 4), None);
        assert_eq!(slow_start(&[(0.0, 0)], 4), None);
    }
}
