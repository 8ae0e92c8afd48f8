//! Running many events at once gives what running them one by one does.

mod modules;

use std::sync::Arc;

use beamfence::Summary;
use beamfence::bulk::{Events, Gathering};
use beamfence::prelude::*;

use self::modules::{Mixer, Recipe, Seen, pipeline};
use crate::pipeline::{Dice, Log, Pipeline, assert_mentions};

const ONE_BY_ONE: &str = "process.max_latency=1h";

struct Case {
    pipeline: Pipeline,
    seen: Seen,
    /// By the ordered output.
    written: Log<(EventId, u64)>,
}

impl Case {
    fn new() -> Self {
        Self { pipeline: pipeline(), seen: Seen::default(), written: Log::new() }
    }

    fn recipe(&self, salt: u64, tables: &[&str]) -> Recipe {
        let tables = tables.iter().map(|&name| name.to_owned()).collect();
        Recipe { salt, tables, seen: self.seen.clone(), ..Recipe::default() }
    }

    fn add_ordered_output(&mut self, recipe: Recipe, select: &str) {
        let (recipe, written) = (Arc::new(recipe), self.written.clone());
        self.pipeline.output("ordered", move |setup| {
            let (mixer, written) = (Mixer::of(recipe.clone(), setup).unwrap(), written.clone());
            move |event| written.note((event.id(), mixer.digests(&Events::from(event))?[0]))
        });
        self.pipeline.set(&format!("outputs.ordered.select={select}"));
    }

    /// A filter on a path, an output of all events, and one in order of those that pass.
    fn skim(fails: Option<u64>) -> Self {
        let mut case = Self::new();
        let toss = Recipe { fails, ..case.recipe(1, &["source"]) };
        let digests = case.recipe(2, &["source"]);
        case.pipeline.add("modules.toss", "Toss", toss).add("outputs.all", "Digests", digests);
        case.pipeline.set("paths.p=['!toss']");
        case.add_ordered_output(case.recipe(3, &["source"]), "['p']");
        case
    }

    fn random(dice: &mut Dice) -> Self {
        let mut case = Self::new();
        let mut tables = vec!["source".to_owned()];
        let mut entries = Vec::new();
        let recipe = |case: &Self, tables: &[String], dice: &mut Dice| {
            let inputs =
                Vec::from_iter((0..dice.below(3)).map(|_| &*tables[dice.below(tables.len())]));
            Recipe { fails: dice.one_in(12).then_some(700), ..case.recipe(dice.roll(), &inputs) }
        };
        for number in 0..3 + dice.below(8) {
            let (label, produces) = (format!("m{number}"), dice.one_in(2));
            let recipe = Recipe { produces, ..recipe(&case, &tables, dice) };
            case.pipeline.add(
                &format!("modules.{label}"),
                if produces { "Mix" } else { "Toss" },
                recipe,
            );
            if !produces {
                entries.push(format!("'{}{label}'", dice.pick(&["", "", "!", "-"])));
            } else if dice.one_in(3) {
                entries.push(format!("'{label}'"));
            }
            tables.extend(produces.then_some(label));
        }
        for path in 0..3 {
            let mut chosen = Vec::from_iter(entries.iter().filter(|_| dice.one_in(2)).cloned());
            if dice.one_in(6) {
                chosen.reverse();
            }
            case.pipeline.set(&format!("paths.p{path}=[{}]", chosen.join(",")));
        }
        tables.push("paths".to_owned());
        let selects = ["['p0']", "['p1']", "['p1','p2']"];
        for output in ["outputs.a", "outputs.b"] {
            let paths = Vec::from_iter(dice.one_in(2).then(|| format!("p{}", dice.below(3))));
            let recipe = Recipe { paths, ..recipe(&case, &tables, dice) };
            case.pipeline.add(output, "Digests", recipe);
            if dice.one_in(2) {
                case.pipeline.set(&format!("{output}.select={}", dice.pick(&selects)));
            }
        }
        if dice.one_in(2) {
            case.add_ordered_output(recipe(&case, &tables, dice), dice.pick(&selects));
        }
        case
    }

    /// All that the job shows, and the most events that one call had.
    fn run(&self, settings: &str) -> (impl PartialEq + std::fmt::Debug + use<>, usize) {
        let Summary { events, paths, cut_flows, modules, .. } = self.pipeline.with(settings).run();
        let runs =
            Vec::from_iter(modules.into_iter().map(|(label, figures)| (label, figures.runs)));
        let counts = serde_json::json!([events, paths, cut_flows, runs]);
        let most = self.seen.calls.take().into_iter().max().unwrap_or(0);
        ((counts, self.seen.added.sorted(), self.written.take()), most)
    }
}

#[test]
fn random_jobs_give_the_same_rows_and_counts_either_way() {
    let mut in_bulk = 0;
    for seed in 0..40 {
        let dice = &mut Dice(seed);
        let mut case = Case::random(dice);
        case.pipeline.set("process.events=1000 process.on_error=skip");
        case.pipeline.set(dice.pick(&[
            "",
            "source.events_per_lumi=170 source.lumis_per_run=3",
            "source.events_per_lumi=2",
            "process.warmup=70",
            "process.shard=1/3",
            "source.replay=true source.replay_events=500",
            "source.replay=true source.replay_events=90 process.shard=1/2 input.skip=250",
        ]));
        // Its larger calls must still keep to one block, since the modules have hooks for those.
        if let Some(gathering) = [Gathering::Many(5000), Gathering::Few].get(seed as usize % 5) {
            let recipe = Recipe { gathers: Some(*gathering), ..case.recipe(seed, &["source"]) };
            case.pipeline.add("modules.gathers", "Toss", recipe).set("paths.g=['gathers']");
        }
        // Some orders of paths are a deadlock.
        if case.pipeline.job().is_err() {
            continue;
        }
        let (expected, most) = case.run(ONE_BY_ONE);
        assert!(most <= 1);
        let (threads, streams) = (1 + dice.below(3), 1 + dice.below(5));
        let (found, most) =
            case.run(&format!("process.threads={threads} process.streams={streams}"));
        assert!(found == expected, "seed {seed}:\n{found:?}\n{expected:?}");
        in_bulk += usize::from(most > 50);
    }
    assert!(in_bulk > 15, "only {in_bulk} jobs ran many events at once");
}

#[test]
fn an_error_names_its_own_event_and_ends_the_job() {
    let case = Case::skim(Some(3000));
    let one_stream = "process.events=100000 process.threads=1 process.streams=1";
    let (_, expected) = case.pipeline.with(one_stream).with(ONE_BY_ONE).fail();
    assert_mentions(&expected, &["module `toss`", "as planned"]);
    assert_eq!(case.pipeline.with(one_stream).fail().1.to_string(), expected.to_string());
    assert!(case.seen.calls.take().into_iter().any(|events| events > 50));
    for blocks in ["source.events_per_lumi=7", "source.events_per_lumi=5000"] {
        let (summary, _) = case.pipeline.with("process.events=10000000").with(blocks).fail();
        assert!(summary.events.read < 100_000);
    }
}

#[test]
fn a_module_that_gathers_gets_several_stretches_and_a_bad_event_is_found_by_halving() {
    let mut case = Case::new();
    let gathers = Some(Gathering::Many(4000));
    let toss = Recipe { gathers, fails: Some(3000), ..case.recipe(1, &["source"]) };
    case.pipeline.add("modules.toss", "Toss", toss);
    case.pipeline
        .set("paths.p=['toss'] process.events=12000 process.on_error=skip process.streams=1");
    let (expected, _) = case.run(ONE_BY_ONE);
    let (found, most) = case.run("");
    assert!(found == expected && (500..=4000).contains(&most), "{most} in a call");
    assert_eq!(case.run("source.events_per_lumi=50").1, 50, "it has a hook for blocks");
    let failed = case.pipeline.run().events.failed;
    assert!(failed > 0 && case.seen.calls.take().len() < 60 * failed as usize);
}

#[test]
fn a_job_that_is_stopped_finishes_the_events_that_it_has_read() {
    let case = Case::skim(None);
    let completed = case.pipeline.with("process.duration=50ms").run().events.completed;
    let (added, written) = (case.seen.added.sorted(), case.written.take());
    assert!(added.iter().map(|(_, id, _)| id.event).eq(1..=completed));
    case.pipeline.with(&format!("process.events={completed} {ONE_BY_ONE}")).run();
    assert_eq!(written, case.written.take());
}

#[test]
fn one_module_that_takes_single_events_has_all_others_get_them_so() {
    let mut case = Case::skim(None);
    case.pipeline.set("process.events=500");
    assert!(case.run("").1 > 50);
    assert_eq!(case.run("modules.toss.concurrency=1").1, 1);
    case.pipeline.analyzer("plain", |_| |_| Ok(()));
    assert_eq!(case.run("").1, 1);
}
