use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use beamfence::prelude::*;

use super::Gains;
use crate::io::{Column, CsvTable};

/// A gain for each layer, which changes from run to run or from block to block.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// A CSV file with the columns `run`, `layer`, `gain` and, optionally, `lumi`. The rows with one
    /// run and block are valid from there until the next that the file names.
    file: PathBuf,
}

pub(super) struct GainTable {
    file: PathBuf,
    /// The gains by layer, by the start of their interval.
    intervals: BTreeMap<LumiId, BTreeMap<i32, f64>>,
}

fn describe(start: LumiId) -> String {
    if start.lumi == 0 { format!("run {}", start.run) } else { start.to_string() }
}

fn read(file: &Path) -> Result<BTreeMap<LumiId, BTreeMap<i32, f64>>> {
    let columns = [
        Column::required(&["run", "first_run"]),
        Column::optional(&["lumi", "first_lumi"]),
        Column::required(&["layer"]),
        Column::required(&["gain"]),
    ];
    let mut table = CsvTable::open(file, &columns)?;
    let mut intervals = BTreeMap::<_, BTreeMap<_, _>>::new();
    while let Some(row) = table.next_row()? {
        let start =
            LumiId { run: row.integer(0)?, lumi: if row.has(1) { row.integer(1)? } else { 0 } };
        let layer = row.integer(2)?;
        if intervals.entry(start).or_default().insert(layer, row.float(3)?).is_some() {
            return Err(
                row.error(format!("a second gain for layer {layer} in {}", describe(start)))
            );
        }
    }
    ensure!(!intervals.is_empty(), "{} has no gains", file.display());
    // A layer that only some intervals list would go uncalibrated in the others, unnoticed.
    let all: BTreeSet<i32> = intervals.values().flat_map(BTreeMap::keys).copied().collect();
    for (&start, gains) in &intervals {
        if let Some(layer) = all.iter().find(|layer| !gains.contains_key(layer)) {
            let (file, start) = (file.display(), describe(start));
            bail!(
                "{file} has no gain for layer {layer} in {start}; every interval needs every layer"
            );
        }
    }
    Ok(intervals)
}

impl GainTable {
    fn find(&self, at: LumiId) -> Result<(&LumiId, &BTreeMap<i32, f64>)> {
        self.intervals.range(..=at).next_back().ok_or_else(|| {
            let first = self.intervals.keys().next().copied().map(describe).unwrap_or_default();
            Error::new(format!(
                "{} has no gains for {at}; it begins at {first}",
                self.file.display()
            ))
        })
    }
}

impl Conditions for GainTable {
    type Params = Params;
    type Value = Gains;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let file = setup.path(&params.file);
        Ok(Self { intervals: read(&file)?, file })
    }

    fn interval(&self, at: LumiId) -> Result<RangeInclusive<LumiId>> {
        let (&first, _) = self.find(at)?;
        let last = match self.intervals.range(first..).nth(1) {
            Some((&LumiId { run, lumi: 0 }, _)) => LumiId { run: run - 1, lumi: u32::MAX },
            Some((&LumiId { run, lumi }, _)) => LumiId { run, lumi: lumi - 1 },
            None => LumiId { run: u32::MAX, lumi: u32::MAX },
        };
        Ok(first..=last)
    }

    fn produce(&self, at: LumiId) -> Result<Gains> {
        let (layer, gain) = self.find(at)?.1.iter().unzip();
        Ok(Gains { layer, gain })
    }
}
