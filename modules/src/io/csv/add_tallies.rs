//! Combining the `Csv` files of a tally, which do not say whether a column is a sum or an extreme.
//!
//! A count can be told by its text, and the columns of bundled tallies by their names. Any
//! other column can be kept only as long as no two files have the same run or block.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::Write;

use beamfence::table::Column;
use beamfence::tally::ExactSum;
use beamfence::{Error, Result, bail, ensure};

use super::numbers::{write_integer, write_value};

/// No job reaches this sum, and no number of files below it overflows.
const LARGEST_SUM: f64 = 1e250;
/// The bundled `Tally` has the first of these columns, and may have the others.
const BUNDLED_SUMS: [&str; 5] = ["events", "weights", "squared_weights", "rows", "row_weights"];
/// The sums that the `Root` source takes from NanoAOD's `Runs` tree begin like one of these.
const SUMS_OF_RUNS: [&str; 5] =
    ["genEventCount", "genEventSumw", "LHEScaleSumw", "LHEPdfSumw", "PSSumw"];

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    Sum,
    Min,
    Max,
    Unknown,
}

impl Rule {
    /// One name could be a user's by chance, so all must be those of one bundled type.
    fn of_columns(names: &[String]) -> Vec<Self> {
        if names.iter().all(|name| SUMS_OF_RUNS.iter().any(|start| name.starts_with(start))) {
            return vec![Self::Sum; names.len()];
        }
        let rules: Option<Vec<Self>> = names.iter().map(|name| Self::of_bundled(name)).collect();
        let rules = rules.filter(|_| names.first().is_some_and(|name| name == BUNDLED_SUMS[0]));
        rules.unwrap_or_else(|| vec![Self::Unknown; names.len()])
    }

    fn of_bundled(name: &str) -> Option<Self> {
        match name.split_once('_') {
            Some(("sum" | "squares", _)) => Some(Self::Sum),
            Some(("min", _)) => Some(Self::Min),
            Some(("max", _)) => Some(Self::Max),
            _ => BUNDLED_SUMS.contains(&name).then_some(Self::Sum),
        }
    }
}

enum Cell {
    Count(u64),
    Sum(ExactSum),
    /// An extreme, or a value whose rule is unknown.
    Value(f64),
}

impl Cell {
    fn parse(text: &str, rule: Rule) -> Option<Self> {
        if let (Ok(count), Rule::Sum | Rule::Unknown) = (text.parse(), rule) {
            return Some(Self::Count(count));
        }
        let value = text.parse().ok().filter(|value: &f64| !value.is_nan())?;
        match rule {
            Rule::Sum => (value.abs() < LARGEST_SUM).then(|| Self::sum_of(value)),
            _ => Some(Self::Value(value)),
        }
    }

    fn sum_of(value: f64) -> Self {
        let mut sum = ExactSum::default();
        sum.add(value);
        Self::Sum(sum)
    }

    fn value(&self) -> f64 {
        match self {
            Self::Count(count) => *count as f64,
            Self::Sum(sum) => sum.value(),
            Self::Value(value) => *value,
        }
    }

    fn add(&mut self, other: &Self, rule: Rule) -> Result {
        let (ours, theirs) = (self.value(), other.value());
        match (&mut *self, other, rule) {
            (Self::Count(total), Self::Count(count), _) => {
                *total = total.checked_add(*count).ok_or_else(|| Error::new("overflows"))?;
            }
            (Self::Sum(total), ..) => total.add(theirs),
            // A spreadsheet saves a whole sum as it does a count.
            (_, _, Rule::Sum) => {
                *self = Self::sum_of(ours);
                self.add(other, rule)?;
            }
            (_, _, Rule::Min) => {
                *self = Self::Value(std::cmp::min_by(ours, theirs, f64::total_cmp))
            }
            (_, _, Rule::Max) => {
                *self = Self::Value(std::cmp::max_by(ours, theirs, f64::total_cmp))
            }
            (_, _, Rule::Unknown) => bail!(
                "may be a sum, a minimum or a maximum, which CSV does not tell; write the tally to a \
                 `Parquet` output"
            ),
        }
        Ok(())
    }
}

pub(super) struct Totals {
    /// `run`, and `lumi` and `row` if the tally has them.
    keys: Vec<String>,
    columns: Vec<(String, Rule)>,
    rows: BTreeMap<Vec<u64>, Vec<Cell>>,
    /// The highest `row` in the files so far.
    last_row: Option<u64>,
}

impl Totals {
    pub fn new(header: &[String]) -> Self {
        let mut names = header.iter().cloned().peekable();
        let keys =
            ["run", "lumi", "row"].into_iter().filter_map(|key| names.next_if(|it| it == key));
        let (keys, names): (Vec<_>, Vec<_>) = (keys.collect(), names.collect());
        let rules = Rule::of_columns(&names);
        let columns = names.into_iter().zip(rules).collect();
        Self { keys, columns, rows: BTreeMap::new(), last_row: None }
    }

    /// Adds one file, whose lines `for_each` hands out.
    pub fn add(
        &mut self,
        for_each: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result) -> Result,
    ) -> Result {
        let earlier = self.last_row.take();
        for_each(&mut |line| self.add_line(&String::from_utf8_lossy(line)))?;
        if let Some((ours, theirs)) = self.last_row.zip(earlier) {
            ensure!(ours == theirs, "its rows go up to {ours}, and the earlier files' to {theirs}");
        }
        self.last_row = self.last_row.or(earlier);
        Ok(())
    }

    fn add_line(&mut self, line: &str) -> Result {
        let bad = |name: &str| Error::new(format_args!("{name:?} is not a number that it can be"));
        let mut fields = line.trim_end().split(',');
        let key = self.keys.iter().zip(&mut fields);
        let key = key.map(|(name, text)| text.parse().map_err(|_| bad(name)));
        let key: Vec<u64> = key.collect::<Result<_>>()?;
        let cells = self.columns.iter().zip(fields);
        let cells = cells.map(|((name, rule), it)| Cell::parse(it, *rule).ok_or_else(|| bad(name)));
        let cells: Vec<Cell> = cells.collect::<Result<_>>()?;
        if self.keys.last().is_some_and(|name| name == "row") {
            self.last_row = self.last_row.max(key.last().copied());
        }
        let run = key[0];
        let totals = match self.rows.entry(key) {
            Entry::Occupied(totals) => totals.into_mut(),
            Entry::Vacant(free) => {
                free.insert(cells);
                return Ok(());
            }
        };
        for ((total, cell), (name, rule)) in totals.iter_mut().zip(&cells).zip(&self.columns) {
            if let Err(problem) = total.add(cell, *rule) {
                bail!("an earlier file has this row of run {run} too, and {name:?} {problem}");
            }
        }
        Ok(())
    }

    /// By rising run, block and row.
    pub fn write(&self, out: &mut impl Write) -> Result {
        let mut line = Vec::new();
        for (key, cells) in &self.rows {
            line.clear();
            for &number in key {
                write_integer(&mut line, number);
                line.push(b',');
            }
            for cell in cells {
                match cell {
                    Cell::Count(count) => write_integer(&mut line, *count),
                    _ => write_value(&mut line, &Column::F64(&[cell.value()]), 0)?,
                }
                line.push(b',');
            }
            line.pop();
            line.push(b'\n');
            out.write_all(&line)?;
        }
        Ok(())
    }
}
