//! Conditions on the host: made once for an interval, and only if needed.

use std::ops::RangeInclusive;
use std::sync::Arc;

use beamfence::prelude::*;

use crate::pipeline::{Log, Pipeline, assert_mentions, given, tag};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Made,
    Used,
    Dropped,
}

type Steps = Log<(u32, Step)>;

/// Valid for two blocks. It has no interval for block 21, and no value for blocks 23 and 24.
struct Pairs(Arc<Steps>);

struct Pair(u32, Arc<Steps>);

impl Product for Pair {}

impl Drop for Pair {
    fn drop(&mut self) {
        self.1.push((self.0, Step::Dropped));
    }
}

impl Conditions for Pairs {
    type Params = NoParams;
    type Value = Pair;

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        Ok(Self(given(setup)))
    }

    fn interval(&self, at: LumiId) -> Result<RangeInclusive<LumiId>> {
        ensure!(at.lumi != 21, "no interval");
        let last = at.lumi.next_multiple_of(2);
        Ok(LumiId { lumi: last - 1, ..at }..=LumiId { lumi: last, ..at })
    }

    fn produce(&self, at: LumiId) -> Result<Pair> {
        let pair = at.lumi.div_ceil(2);
        assert!(pair != 12, "no value");
        self.0.push((pair, Step::Made));
        std::thread::yield_now();
        Ok(Pair(pair, self.0.clone()))
    }
}

fn used(pair: &Pair, id: EventId) -> Result {
    ensure!(pair.0 == id.lumi.div_ceil(2), "the value of another interval");
    pair.1.note((pair.0, Step::Used))
}

fn with_pairs(steps: &Steps) -> Pipeline {
    let mut pipeline = Pipeline::new("cpu");
    pipeline.registry.conditions::<Pairs>("Pairs");
    pipeline.set("process.events=100 source.events_per_lumi=5");
    pipeline.add("conditions.pairs", "Pairs", steps.clone()).analyzer("read", |setup| {
        let pair = setup.consumes(&tag("pairs"));
        move |event| used(event.get(&pair)?, event.id())
    });
    pipeline
}

fn life(steps: &[(u32, Step)], pair: u32) -> Vec<Step> {
    steps.iter().filter(|(other, _)| *other == pair).map(|(_, step)| *step).collect()
}

#[test]
fn a_value_is_made_before_its_first_use_and_dropped_after_its_last() {
    let steps = Log::new();
    let mut pipeline = with_pairs(&steps);
    pipeline.output("write", |setup| {
        let pair = setup.consumes(&tag("pairs"));
        move |event| used(event.get(&pair)?, event.id())
    });
    for (threads, streams) in [(1, 1), (1, 3), (4, 3), (8, 32)] {
        pipeline.with(&format!("process.threads={threads} process.streams={streams}")).run();
        let steps = steps.take();
        let expected = [&[Step::Made][..], &[Step::Used; 20], &[Step::Dropped]].concat();
        (1..=10).for_each(|pair| assert_eq!(life(&steps, pair), expected));
        if threads == 1 {
            let place = |step| steps.iter().position(|other| *other == step);
            assert!(place((1, Step::Dropped)) < place((5, Step::Made)));
        }
    }
}

#[test]
fn an_interval_that_no_event_needs_is_not_made() {
    let steps = Log::new();
    let mut pipeline = with_pairs(&steps);
    pipeline
        .filter("late", |_| |event| Ok(event.id().lumi > 15))
        .set("paths.late=['late','read']")
        .run();
    let made = steps.sorted().into_iter().filter(|(_, step)| *step == Step::Made);
    assert_eq!(Vec::from_iter(made.map(|(pair, _)| pair)), [8, 9, 10]);
}

#[test]
fn a_missing_interval_or_value_fails_only_the_events_that_need_it() {
    let pipeline = with_pairs(&Log::new()).with("process.events=150");
    assert_mentions(
        &pipeline.with("process.streams=1").fail().1,
        &["`pairs`", "lumi 21", "no interval"],
    );
    let events = pipeline.with("process.on_error=skip").run().events;
    assert_eq!((events.completed, events.failed), (135, 15));
}
