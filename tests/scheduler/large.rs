//! Ten thousand modules, wide or deep.

use crate::pipeline::{Log, Pipeline, tag};

const MODULES: u64 = 10_000;

/// Module `i` puts one more than the sum of `inputs(i)`. Returns what the last one puts.
fn last_value(inputs: fn(u64) -> std::ops::Range<u64>, path: Option<Vec<String>>) -> u64 {
    let (mut pipeline, values) = (Pipeline::new("cpu"), Log::new());
    for index in 0..MODULES {
        pipeline.producer(&format!("m{index}"), move |setup| {
            let tokens = Vec::from_iter(
                inputs(index).map(|it| setup.consumes::<u64>(&tag(&format!("m{it}")))),
            );
            let out = setup.produces();
            move |event| {
                let sum =
                    tokens.iter().map(|token| event.get(token)).sum::<beamfence::Result<u64>>()?;
                event.put(&out, sum + 1)
            }
        });
    }
    let log = values.clone();
    pipeline.filter("even", |_| |event| Ok(event.id().event.is_multiple_of(2))).analyzer(
        "read",
        move |setup| {
            let (src, log) =
                (setup.consumes::<u64>(&tag(&format!("m{}", MODULES - 1))), log.clone());
            move |event| log.note(*event.get(&src)?)
        },
    );
    let runs = if path.is_some() { 2 } else { 4 };
    if let Some(path) = path {
        pipeline
            .config
            .set("paths.all", [vec!["even".to_owned()], path, vec!["read".to_owned()]].concat())
            .unwrap();
    }
    let summary = pipeline.set("process.events=4 process.streams=2").run();
    assert!((0..MODULES).all(|index| summary.modules[&format!("m{index}")].runs == runs));
    let values = values.take();
    assert_eq!(values, vec![values[0]; runs as usize]);
    values[0]
}

fn chain(index: u64) -> std::ops::Range<u64> {
    index.saturating_sub(1)..index
}

#[test]
fn one_long_chain() {
    assert_eq!(last_value(chain, None), MODULES);
}

#[test]
fn one_long_chain_on_demand() {
    assert_eq!(last_value(chain, Some(Vec::new())), MODULES);
}

#[test]
fn one_long_path() {
    assert_eq!(
        last_value(chain, Some((0..MODULES).map(|index| format!("m{index}")).collect())),
        MODULES
    );
}

#[test]
fn all_side_by_side() {
    assert_eq!(last_value(|index| 0..if index == MODULES - 1 { index } else { 0 }, None), MODULES);
}
