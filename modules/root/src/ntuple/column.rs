//! Cuts a column into units of about one page, and puts a unit together from its pages.

use std::ops::Range;
use std::sync::Arc;

use super::clusters::Clusters;
use super::decode::{self, Encoded};
use super::pages::{Pages, Stretch};
use crate::error::{Place, Result, bail, ensure, quoted};
use crate::{Chunk, Column, Kind, StoredColumn, Unit, Values};

/// The most bytes of a unit's values.
const MAX_BYTES: u64 = 1 << 30;
/// The zeros before a late field's first value are cut into units of this many.
const ZEROS_IN_UNIT: u64 = 1 << 18;
/// The most of those zeros in one cluster.
const MAX_ZEROS: u64 = 1 << 30;

/// It has `ends`, `values` or both. With `ends` alone, its values are the lists' lengths.
pub(super) struct Reader {
    pub column: Column,
    pub clusters: Arc<Clusters>,
    pub ends: Option<Arc<Pages<Vec<u32>>>>,
    pub values: Option<Arc<Pages<Encoded>>>,
}

impl StoredColumn for Reader {
    fn units(&self, entries: Range<u64>) -> Result<Vec<Unit>> {
        let clusters = self.clusters.entries();
        let first = clusters.partition_point(|cluster| cluster.end <= entries.start);
        let mut units = Vec::new();
        for (index, cluster) in clusters.iter().enumerate().skip(first) {
            if entries.is_empty() || cluster.start >= entries.end {
                break;
            }
            let mut all = self.units_of(index).place(|| self.place(cluster))?;
            all.retain(|it| it.entries.start < entries.end && entries.start < it.entries.end);
            units.try_reserve(all.len())?;
            units.extend(all);
        }
        Ok(units)
    }

    fn decode(&self, unit: &Unit) -> Result<Chunk> {
        self.chunk(unit).place(|| self.place(&unit.entries))
    }
}

impl Reader {
    fn place(&self, entries: &Range<u64>) -> String {
        let name = quoted(&self.column.name);
        format!("field {name}, entries {} to {}", entries.start, entries.end - 1)
    }

    fn width(&self) -> u64 {
        self.column.shape.width() as u64
    }

    fn values_in(&self, cluster: usize, values: &Pages<Encoded>) -> Result<Stretch> {
        values.stretch(cluster, self.ends.is_none().then(|| self.width()))
    }

    fn units_of(&self, cluster: usize) -> Result<Vec<Unit>> {
        let entries = &self.clusters.entries()[cluster];
        let count = entries.end - entries.start;
        let ends = self.ends.as_ref().map(|ends| ends.stretch(cluster, Some(1))).transpose()?;
        let values = self.values.as_ref().map(|it| self.values_in(cluster, it)).transpose()?;
        let stretches = || ends.iter().chain(&values);
        let zeros = stretches().map(|it| it.zeros).sum::<u64>();
        ensure!(zeros <= MAX_ZEROS, "it claims {zeros} values from before the field was added");

        let bounds: Vec<u64> = match (&ends, &values) {
            (None, Some(values)) if zeros == 0 => {
                values.pages().iter().map(|page| page.end() / self.width()).collect()
            }
            // Only decoding tells where a list's pages begin, so its entries are cut evenly. There
            // are no more units than pages of values, or most would wait for a neighbour's page.
            _ => {
                let pages = stretches().last().map_or(0, |it| it.pages().len() as u64);
                let pieces = (pages + zeros.div_ceil(ZEROS_IN_UNIT)).max(1);
                let bound =
                    |piece| (u128::from(count) * u128::from(piece) / u128::from(pieces)) as u64;
                (1..=pieces).map(bound).collect()
            }
        };
        let numbers = values.as_ref().map_or(count, Stretch::elements) as f64;
        let offsets = if self.column.shape.is_list { size_of::<u32>() as f64 } else { 0.0 };
        let entry_bytes = numbers / count as f64 * self.column.kind.size() as f64 + offsets;
        let (mut units, mut start) = (Vec::new(), entries.start);
        for end in bounds.into_iter().map(|bound| entries.start + bound) {
            if end > start {
                let bytes = ((end - start) as f64 * entry_bytes) as u64;
                units.push(Unit { entries: start..end, bytes, index: cluster });
                start = end;
            }
        }
        Ok(units)
    }

    fn chunk(&self, unit: &Unit) -> Result<Chunk> {
        let (cluster, kind) = (unit.index, self.column.kind);
        let all = &self.clusters.entries()[cluster];
        let entries = unit.entries.start - all.start..unit.entries.end - all.start;
        let (items, offsets) = match &self.ends {
            Some(ends) => lists(ends, cluster, entries).map(|(items, it)| (items, Some(it)))?,
            None => (entries, None),
        };
        let Some(values) = &self.values else {
            return Ok(Chunk {
                values: lengths(&offsets.unwrap_or_default(), kind)?,
                offsets: None,
            });
        };
        let stretch = self.values_in(cluster, values)?;
        let (numbers, stored) =
            (items.start * self.width()..items.end * self.width(), stretch.elements());
        if numbers.end > stored || (unit.entries.end == all.end && numbers.end < stored) {
            bail!(
                "its lists take {} of their cluster's numbers, but its pages hold {stored}",
                numbers.end
            );
        }
        ensure_fits(numbers.end - numbers.start, kind.size())?;
        let parts = values.read(&stretch, numbers, 0)?;
        Ok(Chunk { values: decode::values(kind, parts.zeros, &parts.pages)?, offsets })
    }
}

fn ensure_fits(count: u64, size: usize) -> Result<()> {
    ensure!(
        count <= MAX_BYTES / size as u64,
        "it claims {count} numbers, which is over the limit of {} GiB at once",
        MAX_BYTES >> 30
    );
    Ok(())
}

/// The items that these entries of a cluster have, and a [`Chunk`]'s offsets into them.
fn lists(
    ends: &Arc<Pages<Vec<u32>>>,
    cluster: usize,
    entries: Range<u64>,
) -> Result<(Range<u64>, Vec<u32>)> {
    let count = entries.end - entries.start;
    ensure_fits(count, size_of::<u32>())?;
    // A list starts where the one before it ends, and a cluster's first at zero.
    let lead = entries.start.min(1);
    let parts =
        ends.read(&ends.stretch(cluster, Some(1))?, entries.start - lead..entries.end, lead)?;
    let mut offsets = Vec::new();
    offsets.try_reserve_exact(count as usize + 1)?;
    offsets.resize(parts.zeros + usize::from(lead == 0), 0);
    for (page, range) in parts.pages {
        offsets.extend_from_slice(&page[range]);
    }
    let falls = offsets.iter().zip(&offsets[1..]).fold(false, |falls, (a, b)| falls | (a > b));
    ensure!(!falls, "one of its lists ends before it starts");
    let (first, last) = (offsets[0], offsets[count as usize]);
    offsets.iter_mut().for_each(|offset| *offset -= first);
    Ok((first.into()..last.into(), offsets))
}

fn lengths(offsets: &[u32], kind: Kind) -> Result<Values> {
    fn of<T: From<u32>>(offsets: &[u32]) -> Result<Vec<T>> {
        let mut lengths = Vec::new();
        lengths.try_reserve_exact(offsets.len())?;
        lengths.extend(offsets.windows(2).map(|ends| T::from(ends[1] - ends[0])));
        Ok(lengths)
    }
    if kind == Kind::U64 {
        of::<u64>(offsets).map(Values::from)
    } else {
        of::<u32>(offsets).map(Values::from)
    }
}
