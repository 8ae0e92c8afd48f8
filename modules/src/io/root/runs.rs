//! The sums of weights in NanoAOD's `Runs` tree, as tallies.

use std::collections::HashSet;
use std::ops::Range;

use beamfence::table::Element;
use beamfence::tally::{Per, Tally};
use beamfence::{Context, Result, bail, ensure};
use beamfence_root::{Tree, TreeKey};

use super::part::Branch;
use crate::io::columnar::in_column;
use crate::io::input::excerpt;
use crate::io::nano_sums::{COUNT, SUM, UNDIVIDED, divisor_of};

pub(super) const RUNS: &str = "Runs";
/// The most numbers that are read of one column.
const MOST_VALUES: usize = 1 << 22;
/// The most that a tally takes.
const LARGEST_SUM: f64 = 1e200;
const LARGEST_COUNT: u64 = 1 << 53;

/// One tally.
#[derive(Clone)]
pub(super) enum Sums {
    /// The names of all single counts and sums.
    Single(Vec<String>),
    Array {
        name: String,
        length: usize,
    },
}

/// What one entry of a file adds to one tally.
pub(super) struct RunShare {
    /// Its position among the source's tallies.
    pub tally: usize,
    pub run: u32,
    pub rows: Vec<Vec<f64>>,
}

impl Sums {
    /// Those that a tree has. An array that is empty in every entry gives none.
    pub fn find(key: &TreeKey) -> Result<Vec<Self>> {
        let runs = Runs(key.open()?);
        let (mut single, mut found, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for column in &runs.0.schema().columns {
            let name = column.name.trim_end_matches(UNDIVIDED).trim_end_matches('_');
            let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "_-.".contains(it));
            if !is_plain || !seen.insert(name) {
                continue;
            }
            if name.starts_with(COUNT) || name.starts_with(SUM) {
                single.push(name.to_owned());
            } else if divisor_of(name).is_some() {
                let lists = runs.lists::<f64>(&column.name)?;
                let length = lists.iter().map(Vec::len).find(|length| *length > 0);
                found.extend(length.map(|length| Self::Array { name: name.to_owned(), length }));
            }
        }
        found.extend((!single.is_empty()).then_some(Self::Single(single)));
        Ok(found)
    }

    /// The product is `source:instance`.
    pub fn instance(&self) -> &str {
        match self {
            Self::Single(_) => RUNS,
            Self::Array { name, .. } => name,
        }
    }

    pub fn tally(&self) -> Tally {
        let tally = Tally::new(Per::Run);
        match self {
            Self::Single(names) => names.iter().fold(tally, |tally, name| {
                if name.starts_with(COUNT) { tally.count(name) } else { tally.sum(name) }
            }),
            Self::Array { name, length } => {
                tally.with_rows(*length).sum(&format!("{name}{UNDIVIDED}"))
            }
        }
    }

    /// A share for each entry of a file's `Runs`. `tally` is their position among the source's.
    pub fn read(&self, key: Option<&TreeKey>, tally: usize) -> Result<Vec<RunShare>> {
        let Some(key) = key else { bail!("{}", self.lacks_tree()) };
        let runs = Runs(key.open()?);
        let read = || -> Result<Vec<RunShare>> {
            let numbers = runs.single::<u32>("run")?;
            let entries = match self {
                Self::Single(names) => runs.sums(names, numbers.len())?,
                Self::Array { name, length } => runs.undivided(name, *length)?,
            };
            let is_sound = entries.iter().flatten().flatten().all(|it| it.abs() <= LARGEST_SUM);
            ensure!(is_sound, "a sum of `{}` is not a number within ±1e200", self.instance());
            Ok(numbers
                .into_iter()
                .zip(entries)
                .map(|(run, rows)| RunShare { tally, run, rows })
                .collect())
        };
        read().context(|| format!("tree `{RUNS}`"))
    }

    pub fn lacks_tree(&self) -> String {
        format!("`source:{}` is consumed, but this file has no tree `{RUNS}`", self.instance())
    }
}

struct Runs(Box<dyn Tree>);

impl Runs {
    /// For each entry, one row with a value for each name.
    fn sums(&self, names: &[String], entries: usize) -> Result<Vec<Vec<Vec<f64>>>> {
        let mut all = vec![vec![Vec::new()]; entries];
        for name in names {
            if name.starts_with(COUNT) {
                let counts = self.single::<u64>(name)?;
                ensure!(counts.iter().all(|it| *it <= LARGEST_COUNT), "`{name}` is beyond 2^53");
            }
            all.iter_mut().zip(self.single(name)?).for_each(|(rows, value)| rows[0].push(value));
        }
        Ok(all)
    }

    /// For each entry, a row for each number of the array.
    fn undivided(&self, name: &str, length: usize) -> Result<Vec<Vec<Vec<f64>>>> {
        let undivided = format!("{name}{UNDIVIDED}");
        let (lists, factors) = if self.position(&undivided).is_some() {
            let lists = self.lists::<f64>(&undivided)?;
            let ones = vec![1.0; lists.len()];
            (lists, ones)
        } else {
            (self.lists(name)?, self.single::<f64>(&divisor_of(name).unwrap_or_default())?)
        };
        let rows = |(entry, (list, factor)): (usize, (Vec<f64>, f64))| {
            // A job that ran no events stores no array, or one of 0 / 0.
            if factor == 0.0 && list.iter().all(|it| *it == 0.0 || it.is_nan()) {
                return Ok(Vec::new());
            }
            ensure!(
                list.len() == length,
                "entry {entry}: `{name}` has {} numbers, and {length} elsewhere, so they cannot be added",
                list.len()
            );
            Ok(list.into_iter().map(|quotient| vec![quotient * factor]).collect())
        };
        lists.into_iter().zip(factors).enumerate().map(rows).collect()
    }

    fn single<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        let one = |list: Vec<T>| match list[..] {
            [value] => Ok(value),
            _ => bail!("`{name}` must hold one number for each run"),
        };
        self.lists(name)?.into_iter().map(one).collect()
    }

    /// The numbers of each entry.
    fn lists<T: Element>(&self, name: &str) -> Result<Vec<Vec<T>>> {
        let Some(index) = self.position(name) else {
            bail!("it has no column {}", excerpt(name.as_bytes()))
        };
        let shape = self.0.schema().columns[index].shape.clone();
        ensure!(!shape.is_list || shape.width() == 1, "`{name}` is a list of arrays");
        let branch = Branch { stored: self.0.column(index)?, shape, members: vec![0] };
        let (mut lists, mut size) = (Vec::new(), 0);
        for unit in branch.stored.units(0..self.0.entries())? {
            let decoded = branch.decode(&unit).decoded?;
            let values = decoded.columns[0].as_column();
            size += values.len() + count(&unit.entries);
            ensure!(size <= MOST_VALUES, "`{name}` is over the limit of {MOST_VALUES} numbers");
            let values = values.convert::<T>().map_err(|error| in_column(error, name))?;
            let of = |entry| values[decoded.rows.of(entry..entry + 1)].to_vec();
            lists.extend((0..count(&unit.entries)).map(of));
        }
        Ok(lists)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0
            .schema()
            .columns
            .iter()
            .position(|it| it.name.trim_end_matches('_') == name.trim_end_matches('_'))
    }
}

fn count(entries: &Range<u64>) -> usize {
    (entries.end - entries.start) as usize
}
