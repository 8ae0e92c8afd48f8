//! Every number that `beamfence schema` lists, set to values that no job means. Each must give a
//! result, or an error that names its key.

use std::collections::BTreeSet;

use rayon::prelude::*;
use serde_json::{Value, json};

use crate::capped::capped;
use crate::scratch::Scratch;

const INTEGERS: &[&str] = &["0", "-1", "nan", "2147483647", "4294967295", "9223372036854775807"];
const REALS: &[&str] = &["0", "-1", "nan", "inf", "-inf", "5e-324", "1e30", "1.7e308"];

/// Keys that can rightly ask for hours of work, which `process.timeout` ends.
const SLOW: &[&str] = &["rounds"];

/// Small jobs with every type that has a number, and every table of it that can hold one.
fn examples() -> Vec<Value> {
    let empty = |modules| json!({"source": {"type": "Empty"}, "modules": modules});
    let toy = json!({"type": "ToyHits", "showers": 2, "shower_hits": 5, "noise": 5});
    let hits = |modules| json!({"source": toy, "modules": modules});
    let hepmc = json!({"type": "HepMC", "files": ["in.hepmc"]});
    let bounds = json!({"column": "x", "min": -100.0, "max": 100.0});
    let axes = json!([
        {"column": "x", "bins": 2, "range": [-1.0, 1.0]},
        {"column": "y", "edges": [-1.0, 0.5, 1.0]},
    ]);
    let listed = json!({"axes": [{"value": "run", "categories": [1, 2]}]});
    vec![
        json!({"source": {"type": "Empty"}, "device": {"devices": [0], "sim": {"fail": "copy"}}}),
        empty(json!({
            "add": {"type": "Add"},
            "busy": {"type": "Busy", "micros": 1, "slow_events": 1},
            "sleep": {"type": "Sleep", "micros": 1, "slow_events": 1},
            "fail": {"type": "Fail", "event": 7},
            "prescale": {"type": "Prescale", "every": 2, "by_lumi": [{"run": 1, "lumi": 2, "every": 3}]},
            "spin": {"type": "Spin", "micros": 1},
            "crunch": {"type": "Crunch", "elements": 8, "words": 2, "rounds": 1},
            "transfer": {"type": "Transfer", "bytes": 8},
        })),
        empty(json!({
            "input": {"type": "ChainInput"},
            "steps": {"type": "ChainSteps", "src": "input", "kernels": 1},
            "check": {"type": "ChainCheck", "src": "steps", "kernels": 1},
        })),
        hits(json!({
            "cut": {"type": "Cut", "src": "source", "where": [bounds], "sum": bounds},
            "hits": {"type": "ZeroSuppress", "src": "source", "threshold": 0.1},
            "clue": {"type": "Clue", "src": "hits", "dc": 1.5, "rhoc": 1, "dm": 2},
            "sums": {"type": "ClusterSums", "src": "clue", "hits": "hits"},
        })),
        hits(json!({
            "clue": {"type": "Clue", "src": "source", "dc": 1.5, "rhoc": 1e9, "dm": 2},
            "seeds": {"type": "CountSeeds", "src": "clue", "expect": 0},
        })),
        json!({"source": toy, "device": {"backend": "cuda"}, "modules": {"kernel": {
            "type": "Kernel", "src": "source", "file": "k.cu", "kernel": "k",
            "args": [{"f32": 1}, {"f64": 1}, {"i32": 1}, {"u32": 1}, {"i64": 1}],
        }}}),
        hits(json!({"net": {
            "type": "Onnx", "src": "source", "inputs": ["x"], "outputs": ["score"], "pad": 0,
            "model": crate::support::root().join("configs/data/track-score.onnx"),
        }})),
        json!({"source": hepmc, "input": {"skip": 1}}),
        json!({"source": hepmc, "modules": {
            "jets": {"type": "Jets", "src": "source"},
            "cells": {"type": "Calorimeter", "src": "source", "max_eta": 3, "eta_cells": 4, "phi_cells": 4},
            "pixels": {"type": "PixelSimulation", "pileup": 0, "noise": 0},
        }}),
        json!({"source": hepmc, "modules": {
            "first": {"type": "Select", "src": "source", "first": 2},
            "pairs": {"type": "Combine", "src": {"a": "source", "b": "first"}},
            "match": {"type": "Match", "src": "source", "to": "first", "within": 1},
            "clean": {"type": "Clean", "src": "source", "against": ["first"], "within": 1},
        }}),
        json!({"source": toy, "outputs": {"plots": {
            "type": "Histogram", "file": "h.json", "weight": {"src": "source"},
            "histograms": {"h": {"src": "source", "axes": axes, "where": [bounds]}, "listed": listed},
        }}}),
        json!({
            "source": toy,
            "modules": {
                "even": {"type": "Tally", "per": "lumi", "src": "source", "axis": axes[0], "where": [bounds]},
                "edged": {"type": "Tally", "per": "run", "src": "source", "axis": axes[1], "weight": {"src": "source"}},
            },
            "conditions": {"earlier": {
                "type": "Lagged", "src": "even", "lag": 1, "columns": {"n": {"of": "rows", "initial": 0}},
            }},
            "outputs": {
                "tally": {"type": "Csv", "file": "tally.csv", "products": ["edged"]},
                "lagged": {"type": "Csv", "file": "lagged.csv", "products": ["earlier"]},
            },
        }),
        json!({
            "source": {"type": "PixelGun", "pileup": 0, "noise": 0},
            "conditions": {
                "calibration": {"type": "PixelCalibration", "dead_modules": [1]},
                "geometry": {"type": "PixelGeometry"},
            },
            "modules": {
                "clusters": {"type": "RawToCluster"},
                "hits": {"type": "PixelHits"},
                "doublets": {"type": "PixelDoublets"},
                "quadruplets": {"type": "CellularAutomaton"},
                "tracks": {"type": "HelixFit"},
                "vertices": {"type": "PixelVertices"},
                "validation": {"type": "PixelValidation"},
            },
        }),
    ]
}

const HEPMC: &str = "HepMC::Version 3.02.06
HepMC::Asciiv3-START_EVENT_LISTING
E 1 0 2
U GEV MM
P 1 0 211 30 0 40 50 0.14 1
P 2 0 22 0 3 4 5 0 1
HepMC::Asciiv3-END_EVENT_LISTING
";

/// A step from a table or a list to what it holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Key(String),
    /// Any element of a list, or any entry of a table whose keys the user chooses.
    Any,
    /// No step: the table must have this `type`.
    OfType(String),
}

/// Adds the way to each number below `schema`, with the values to try there.
fn find_numbers(
    root: &Value,
    schema: &Value,
    way: &[Step],
    found: &mut BTreeSet<(Vec<Step>, &[&str])>,
) {
    let is = |name: &str| schema["type"] == name || list(&schema["type"]).contains(&name.into());
    if is("number") || is("integer") {
        found.insert((way.to_vec(), if is("number") { REALS } else { INTEGERS }));
    }
    let mut below = |step: Option<Step>, inner: &Value| {
        if inner.is_object() {
            find_numbers(root, inner, &[way, step.as_slice()].concat(), found);
        }
    };
    if let Some(target) = schema["$ref"].as_str() {
        below(None, root.pointer(&target[1..]).unwrap());
    }
    for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
        below(Some(Step::Key(key.clone())), inner);
    }
    below(Some(Step::Any), &schema["items"]);
    below(Some(Step::Any), &schema["additionalProperties"]);
    for inner in ["oneOf", "anyOf", "allOf"].iter().flat_map(|key| list(&schema[key])) {
        match inner["if"]["properties"]["type"]["const"].as_str() {
            Some(name) => below(Some(Step::OfType(name.into())), &inner["then"]),
            None => below(None, inner),
        }
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// JSON pointers to where `way` leads in `value`. Its last key need not be there.
fn places(value: &Value, way: &[Step]) -> Vec<String> {
    let under = |key: &str, inner: &Value| -> Vec<String> {
        places(inner, &way[1..]).iter().map(|rest| format!("/{key}{rest}")).collect()
    };
    match (way, value) {
        ([], _) => vec![String::new()],
        ([Step::OfType(name), rest @ ..], _) if value["type"] == **name => places(value, rest),
        ([Step::Key(key), ..], Value::Object(_)) => under(key, &value[key]),
        ([Step::Any, ..], Value::Object(table)) => {
            table.iter().flat_map(|(key, inner)| under(key, inner)).collect()
        }
        ([Step::Any, ..], Value::Array(items)) => {
            items.iter().zip(0..).flat_map(|(inner, at)| under(&at.to_string(), inner)).collect()
        }
        _ => Vec::new(),
    }
}

fn toml(value: &Value) -> String {
    match value {
        Value::Object(table) => format!("{{{}}}", entries(table).join(", ")),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(toml)).join(", ")),
        other => other.to_string(),
    }
}

fn entries(table: &serde_json::Map<String, Value>) -> Vec<String> {
    table.iter().map(|(key, value)| format!("{key} = {}", toml(value))).collect()
}

/// The text of `job` with `number` at `place`.
fn with_number(job: &Value, place: &str, number: &str) -> String {
    let mut job = job.clone();
    let slot = place.split('/').skip(1).fold(&mut job, |value, key| match key.parse::<usize>() {
        Ok(index) => &mut value[index],
        Err(_) => &mut value[key],
    });
    *slot = "NUMBER".into();
    entries(job.as_object().unwrap()).join("\n").replace("\"NUMBER\"", number)
}

/// The exit status and the message. A job that needs a GPU is only checked.
fn try_job(text: &str) -> (Option<i32>, String) {
    let job = Scratch::new(text);
    job.write("in.hepmc", HEPMC);
    job.write("k.cu", "");
    let command = if text.contains("\"cuda\"") { "check job.toml" } else { "run job.toml" };
    let output = capped(&mut job.command(command));
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
fn no_number_panics_aborts_or_is_refused_without_its_key() {
    let schema = Scratch::new("").command("schema").output().unwrap().stdout;
    let schema: Value = serde_json::from_slice(&schema).unwrap();
    let mut numbers = BTreeSet::new();
    find_numbers(&schema, &schema, &[], &mut numbers);
    assert!(numbers.len() > 80, "only {} numbers were found", numbers.len());

    let mut jobs = examples();
    for job in &mut jobs {
        job["process"] = json!({"threads": 1, "events": 1});
        let (status, message) = try_job(&with_number(job, "/process/seed", "1"));
        assert_eq!(status, Some(0), "{job}: {message}");
    }
    let mut trials = Vec::new();
    for (way, values) in &numbers {
        let spots =
            jobs.iter().flat_map(|job| places(job, way).into_iter().map(move |at| (job, at)));
        let (job, place) = (spots.min_by_key(|(job, place)| job.pointer(place).is_none()))
            .unwrap_or_else(|| panic!("add a job with {way:?} to `examples`"));
        let mut job = job.clone();
        if place == "/process/events" || place == "/process/warmup" {
            job["source"] = json!({"type": "HepMC", "files": ["in.hepmc"]});
        } else if SLOW.iter().any(|key| place.ends_with(key)) {
            job["process"]["timeout"] = "200ms".into();
        }
        trials.extend(
            values.iter().map(|value| (place.clone(), with_number(&job, &place, value), value)),
        );
    }

    let judge = |(place, text, value): &(String, String, &&str)| {
        let (status, message) = try_job(text);
        let is_fine = match status {
            Some(0) => true,
            Some(1 | 2) => is_explained(place, &message),
            _ => false,
        };
        (!is_fine || message.contains("panicked"))
            .then(|| format!("{place} = {value}: status {status:?}: {message}"))
    };
    let faults: Vec<String> = trials.par_iter().filter_map(judge).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// Whether the first line of the error names the key at `place`, or the list or table that holds it.
fn is_explained(place: &str, message: &str) -> bool {
    let error = message.lines().find(|line| line.starts_with("error: ")).unwrap_or_default();
    let parts: Vec<&str> = place.split('/').skip(1).collect();
    let above_parameters =
        if ["process", "device", "source", "input"].contains(&parts[0]) { 1 } else { 2 };
    let key = parts[above_parameters];
    let is_named = error.split('`').skip(1).step_by(2).any(|it| it.split('.').any(|it| it == key));
    // These hold what an event must give, so a wrong number fails that event, in their own module.
    let is_expectation =
        ["expect", "check/kernels", "weight/row"].iter().any(|it| place.ends_with(it));
    is_named
        || is_expectation && error.contains(&format!("`{}`", parts[1]))
        || SLOW.contains(&key) && error.contains("process.timeout")
}
