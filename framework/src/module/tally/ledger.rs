//! A tally's values for all the runs or blocks of a job.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cells::Cells;
use super::declare::{Per, Tally};
use crate::error::{Context, Result};
use crate::id::LumiId;
use crate::product::table::DynTable;

/// The most cells of all periods together, which take 4 GiB.
const MOST_CELLS: usize = 1 << 28;

/// A tally for every run or block that the job has read, with its sums still exact. It comes from
/// [`Hook::tally`](crate::Hook::tally).
///
/// A shard's output stores it in its part with serde. Its
/// [`PartFormat`](crate::PartFormat) then joins the ledgers with [`merge`](Self::merge).
#[derive(Clone, Debug)]
pub struct Ledger {
    pub(super) tally: Tally,
    /// `None` until an event has put a share. Cells are copied only if they change while shared.
    pub(super) periods: BTreeMap<LumiId, Option<Arc<Cells>>>,
    /// How many periods have cells.
    filled: usize,
}

impl Ledger {
    pub(super) fn new(tally: Tally) -> Self {
        Self { tally, periods: BTreeMap::new(), filled: 0 }
    }

    /// Its declaration.
    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    /// Each run or block once, by rising number. It is an error if a count has passed 2^64.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Result<Tallied>> {
        self.periods.iter().map(|(&at, cells)| match cells {
            Some(cells) => Tallied::new(&self.tally, at, cells),
            None => Tallied::new(&self.tally, at, &Cells::new(&self.tally)),
        })
    }

    /// Adds the events of another job, exactly. The two must be of equal declarations.
    pub fn merge(&mut self, other: &Self) -> Result {
        crate::ensure!(self.tally == other.tally, "the tallies differ in period, rows or columns");
        for (&at, cells) in &other.periods {
            self.periods.entry(at).or_default();
            if let Some(cells) = cells {
                self.cells_mut(at)?.merge(&other.tally, cells);
            }
        }
        Ok(())
    }

    /// Adds the runs or blocks that only `other` has, with no events, so that the two can be written
    /// side by side. A source's tally can have runs of which the job has read no event.
    pub fn pad_to(&mut self, other: &Self) {
        for &at in other.periods.keys() {
            self.periods.entry(self.tally.per.period_of(at)).or_default();
        }
    }

    pub(super) fn cells_mut(&mut self, period: LumiId) -> Result<&mut Cells> {
        let cells = self.periods.entry(period).or_default();
        if cells.is_none() {
            crate::ensure!(
                (self.filled + 1) * self.tally.cells() <= MOST_CELLS,
                "at {} the tally passes the limit of {MOST_CELLS} numbers in all; give it fewer \
                 rows or columns, or the job less input",
                self.tally.per.describe(period)
            );
            self.filled += 1;
        }
        Ok(Arc::make_mut(cells.get_or_insert_with(|| Arc::new(Cells::new(&self.tally)))))
    }
}

/// A tally's values for one run or block.
#[derive(Clone, Debug, PartialEq)]
pub struct Tallied {
    run: u32,
    lumi: Option<u32>,
    table: DynTable,
}

impl Tallied {
    pub(super) fn new(tally: &Tally, at: LumiId, cells: &Cells) -> Result<Self> {
        let table = cells.table(tally).context(|| tally.per.describe(at))?;
        Ok(Self { run: at.run, lumi: (tally.per == Per::Lumi).then_some(at.lumi), table })
    }

    /// The run.
    pub fn run(&self) -> u32 {
        self.run
    }

    /// The block's number. `None` for a tally of runs.
    pub fn lumi(&self) -> Option<u32> {
        self.lumi
    }

    /// The values, in the tally's rows and columns.
    pub fn table(&self) -> &DynTable {
        &self.table
    }

    /// The value in a column of a tally that has one row.
    pub fn value(&self, column: &str) -> Result<f64> {
        match self.table.values(column)?[..] {
            [value] => Ok(value),
            _ => crate::bail!("`{column}` has {} rows; read them from `table()`", self.table.len()),
        }
    }
}
