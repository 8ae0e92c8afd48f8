//! Times the expressions of the ADL queries on made-up events:
//! `cargo run --release -p beamfence-expression --example speed [PART OF A TEXT]`.

use std::ops::Range;
use std::time::{Duration, Instant};

use beamfence_expression::*;

const COLUMNS: [&str; 6] = ["pt", "eta", "phi", "mass", "btag", "charge"];

/// The tables `jets` and `leptons`, which are ranges of the same columns.
struct Sample {
    rows: [Vec<Range<u32>>; 2],
    columns: [Vec<f32>; 5],
    charges: Vec<i32>,
}

impl Scope for Sample {
    fn table(&mut self, name: &str) -> Result<Option<usize>, String> {
        Ok(self.table_names().iter().position(|known| known == name))
    }

    fn table_names(&self) -> Vec<String> {
        vec!["jets".into(), "leptons".into()]
    }

    fn length(&self, _: usize) -> Length {
        Length::List
    }

    fn column_names(&self, _: usize) -> Vec<String> {
        COLUMNS.map(String::from).into()
    }

    fn use_table(&mut self, _: usize) -> Result<(), String> {
        Ok(())
    }

    fn use_column(&mut self, _: usize, name: &str) -> Result<(usize, Type), String> {
        let column = COLUMNS.iter().position(|known| *known == name).unwrap();
        Ok((column, if name == "charge" { Type::I32 } else { Type::F32 }))
    }
}

impl Input for Sample {
    fn rows(&self, table: usize) -> &[Range<u32>] {
        &self.rows[table]
    }

    fn column(&self, _: usize, column: usize) -> Column<'_> {
        self.columns.get(column).map_or(Column::I32(&self.charges), |floats| Column::F32(floats))
    }

    fn id(&self, event: usize, _: Id) -> u64 {
        event as u64
    }
}

/// Lengths and values are random, so that branches are as hard to predict as on real events.
fn sample(events: usize, mean_jets: f32, state: &mut u64) -> Sample {
    let mut uniform = |low: f32, high: f32| {
        *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        low + (high - low) * (*state >> 40) as f32 / (1 << 24) as f32
    };
    let mut end = 0;
    let rows = [mean_jets, 1.5].map(|mean| {
        Vec::from_iter((0..events).map(|_| {
            let start = end;
            end += uniform(0.0, 2.0 * mean + 1.0) as u32;
            start..end
        }))
    });
    let ranges = [(15.0, 60.0), (-4.0, 4.0), (-3.1, 3.1), (2.0, 12.0), (0.0, 1.0)];
    Sample {
        rows,
        charges: (0..end).map(|_| uniform(-1.0, 1.0).signum() as i32).collect(),
        columns: ranges.map(|(low, high)| (0..end).map(|_| uniform(low, high)).collect()),
    }
}

/// The events, and then the rows, of every combination of `size` jets.
fn combinations(sample: &Sample, size: usize) -> Vec<Vec<u32>> {
    let mut all = Vec::from_iter((0..sample.rows[0].len() as u32).map(|event| vec![event]));
    for taken in 0..size {
        let longer = |entry: Vec<u32>| {
            let Range { start, end } = sample.rows[0][entry[0] as usize];
            (if taken == 0 { start } else { entry[taken] + 1 }..end)
                .map(move |row| [&entry[..], &[row]].concat())
        };
        all = all.into_iter().flat_map(longer).collect();
    }
    (0..=size).map(|part| all.iter().map(|entry| entry[part]).collect()).collect()
}

fn nanoseconds_per_entry(text: &str, size: usize, mean_jets: f32, events: usize) -> f64 {
    let mut state = 1;
    let mut samples =
        Vec::from_iter((0..8192 / events).map(|_| sample(events, mean_jets, &mut state)));
    let bare = if size == 1 { Bare::Row(0) } else { Bare::None };
    let context = Context { rows: &[("a", 0), ("b", 0), ("c", 0)][..size], bare };
    let expression = Expression::compile(text, context, &mut samples[0]).unwrap();
    let (mut evaluator, mut numbers, mut conditions) =
        (Evaluator::default(), Vec::new(), Vec::new());
    let lists = Vec::from_iter(samples.iter().map(|sample| combinations(sample, size)));
    let rows = Vec::from_iter(
        lists.iter().map(|list| Vec::from_iter(list[1..].iter().map(|rows| &rows[..]))),
    );
    let mut best = Duration::MAX;
    for _ in 0..30 {
        let start = Instant::now();
        for ((sample, list), rows) in samples.iter().zip(&lists).zip(&rows) {
            let (mut batch, entries) =
                (evaluator.begin(sample), Entries { events: &list[0], rows });
            match expression.is_condition() {
                true => batch.conditions(&expression, entries, &mut conditions).unwrap(),
                false => batch.numbers(&expression, entries, &mut numbers).unwrap(),
            }
        }
        best = best.min(start.elapsed());
    }
    best.as_nanos() as f64 / lists.iter().map(|list| list[0].len()).sum::<usize>() as f64
}

fn main() {
    let wanted = std::env::args().nth(1).unwrap_or_default();
    println!("ns for each entry, with 256 events in a call and with 1");
    for (text, size, mean_jets) in [
        ("count(jets.pt > 40) >= 2", 0, 4.0),
        ("sum(jets.pt)", 0, 4.0),
        ("max(jets.btag)", 0, 4.0),
        ("event % 10 == 3", 0, 4.0),
        ("mt(jets[0], leptons[0])", 0, 4.0),
        ("pt", 1, 4.0),
        ("pt > 30 && abs(eta) < 2.4", 1, 4.0),
        ("test_bit(charge, 1)", 1, 4.0),
        ("energy", 1, 4.0),
        ("pt > 30 && !any(deltaR(a, leptons) < 0.4)", 1, 4.0),
        ("a.charge * b.charge < 0", 2, 2.0),
        ("a.charge != b.charge && 60 < mass(a, b) < 120", 2, 2.0),
        ("abs(mass(a, b, c) - 172.5)", 3, 4.0),
        ("abs(mass(a, b, c) - 172.5)", 3, 10.0),
    ] {
        if !text.contains(&wanted) {
            continue;
        }
        let [many, one] =
            [256, 1].map(|events| nanoseconds_per_entry(text, size, mean_jets, events));
        let entry = ["event", "jet", "pair", "triple"][size];
        println!("{many:7.1} {one:7.1}  {entry:6} {mean_jets:2} jets  {text}");
    }
}
