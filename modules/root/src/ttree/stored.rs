//! A column's baskets: where they are, and decoding one.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::basket::Basket;
use super::layout::Layout;
use super::objects::{Integers, Object, Objects};
use crate::error::{Place, Result, bail, ensure, quoted};
use crate::{Chunk, File, StoredColumn, Unit, Values};

/// What a branch says of its baskets. Few branches are read, so the lists stay in the tree's record.
pub(super) struct Branch {
    name: String,
    entries: u64,
    /// The baskets that have records of their own come first, and there are so many.
    pub written: usize,
    first_entries: Integers,
    seeks: Integers,
    sizes: Integers,
    /// The baskets in the tree's record, in order: their numbers, and where they are there.
    embedded: Vec<(usize, Range<usize>)>,
    compression_ratio: f64,
}

impl Branch {
    pub fn new(branch: &Object, objects: &Objects) -> Result<Self> {
        let mut embedded = Vec::new();
        for (number, id) in branch.pointers("fBaskets")?.iter().enumerate() {
            if let Some(id) = id {
                embedded.push((number, objects.get(*id)?.bytes.clone()));
            }
        }
        ensure!(
            embedded.is_sorted_by(|(_, one), (_, next)| one.end < next.start),
            "it has a basket twice"
        );
        let ratio =
            branch.integer("fTotBytes")? as f64 / branch.integer("fZipBytes")?.max(1) as f64;
        Ok(Self {
            name: branch.text("fName").into_owned(),
            entries: branch.count("fEntries")?,
            written: branch.count("fWriteBasket")? as usize,
            first_entries: branch.integers("fBasketEntry"),
            seeks: branch.integers("fBasketSeek"),
            sizes: branch.integers("fBasketBytes"),
            embedded,
            compression_ratio: ratio.clamp(1.0, 1e5),
        })
    }

    /// The first entry of each basket. The last basket may be empty.
    pub fn starts(&self, record: &[u8]) -> impl Iterator<Item = u64> {
        self.first_entries.iter(record).take(self.written + 1).map(|start| start as u64)
    }

    /// The baskets that have entries.
    fn baskets(&self, record: &[u8]) -> Result<Vec<(Range<u64>, Home)>> {
        let mut bounds: Vec<u64> = self.starts(record).collect();
        bounds.push(self.entries);
        ensure!(
            bounds[0] == 0 && bounds.is_sorted(),
            "its baskets do not hold its {} entries in order",
            self.entries
        );
        let mut records = self.seeks.iter(record).zip(self.sizes.iter(record)).take(self.written);
        let mut baskets = Vec::new();
        for (number, pair) in bounds.windows(2).enumerate() {
            let embedded = self.embedded.binary_search_by_key(&number, |(number, _)| *number);
            let home = match (records.next(), embedded) {
                _ if pair[0] == pair[1] => continue,
                (Some((seek @ 1.., size @ 1..)), _) => {
                    Home::Record { seek: seek as u64, size: size as u64 }
                }
                (_, Ok(index)) => Home::Tree(record[self.embedded[index].1.clone()].into()),
                _ => bail!("no basket holds its entries {} to {}", pair[0], pair[1] - 1),
            };
            baskets.push((pair[0]..pair[1], home));
        }
        Ok(baskets)
    }
}

/// Where a basket is.
enum Home {
    Record { seek: u64, size: u64 },
    Tree(Box<[u8]>),
}

pub(super) struct Baskets {
    file: File,
    branch: String,
    layout: Layout,
    baskets: Vec<(Range<u64>, Home)>,
    compression_ratio: f64,
    counter: Option<Box<Counter>>,
}

impl Baskets {
    pub fn new(
        file: &File,
        record: &[u8],
        branch: &Branch,
        layout: &Layout,
        counter: Option<Self>,
    ) -> Result<Self> {
        let name = quoted(&branch.name);
        Ok(Self {
            file: file.clone(),
            layout: layout.clone(),
            baskets: branch.baskets(record).place(|| format!("branch {name}"))?,
            branch: name,
            compression_ratio: branch.compression_ratio,
            counter: counter.map(|column| Box::new(Counter { column, latest: Mutex::default() })),
        })
    }

    fn decode_basket(&self, entries: &Range<u64>, home: &Home) -> Result<Chunk> {
        let count = entries.end - entries.start;
        let mut basket = match home {
            Home::Record { seek, size } => Basket::read(&self.file, *seek, *size, count)?,
            Home::Tree(bytes) => Basket::embedded(bytes, count)?,
        };
        if let (None, Some(counter)) = (&basket.bounds, &self.counter) {
            basket.bounds = Some(counter.bounds(entries, &self.layout, basket.data.len())?);
        }
        self.layout.decode(basket)
    }
}

impl StoredColumn for Baskets {
    fn units(&self, wanted: Range<u64>) -> Result<Vec<Unit>> {
        let first = self.baskets.partition_point(|(entries, _)| entries.end <= wanted.start);
        let end = self.baskets.partition_point(|(entries, _)| entries.start < wanted.end);
        let unit = |index: usize| {
            let (entries, home) = &self.baskets[index];
            let bytes = match home {
                Home::Record { size, .. } => {
                    (*size.min(&self.file.size()) as f64 * self.compression_ratio) as u64
                }
                Home::Tree(bytes) => bytes.len() as u64,
            };
            Unit { entries: entries.clone(), bytes, index }
        };
        Ok(if wanted.is_empty() { Vec::new() } else { (first..end).map(unit).collect() })
    }

    fn decode(&self, unit: &Unit) -> Result<Chunk> {
        let (entries, home) = &self.baskets[unit.index];
        self.decode_basket(entries, home).place(|| {
            let place = match home {
                Home::Record { seek, .. } => format!("at byte {seek}"),
                Home::Tree(_) => "in the tree's record".into(),
            };
            format!(
                "branch {}, basket {} {place} (entries {} to {})",
                self.branch,
                unit.index,
                entries.start,
                entries.end - 1
            )
        })
    }
}

/// The column with the lengths of another's lists. It is read only for baskets without a table.
struct Counter {
    column: Baskets,
    /// One of its baskets often spans several of the other's.
    latest: Mutex<Option<(Unit, Arc<[u32]>)>>,
}

impl Counter {
    /// Where each of `entries` starts in a basket that has `size` bytes of them.
    fn bounds(&self, entries: &Range<u64>, layout: &Layout, size: usize) -> Result<Vec<u32>> {
        let mut bounds = vec![0];
        let mut end = 0_usize;
        for unit in self.column.units(entries.clone())? {
            let lengths = self.lengths(&unit)?;
            let within = |entry: u64| {
                (entry.clamp(unit.entries.start, unit.entries.end) - unit.entries.start) as usize
            };
            for &length in &lengths[within(entries.start)..within(entries.end)] {
                end = end
                    .saturating_add(layout.entry.per_item.saturating_mul(length as usize))
                    .saturating_add(layout.entry.fixed);
                bounds.push(end as u32);
            }
        }
        ensure!(
            end == size,
            "it has {size} bytes, but the lengths in {} need {end}",
            self.column.branch
        );
        Ok(bounds)
    }

    fn lengths(&self, unit: &Unit) -> Result<Arc<[u32]>> {
        let latest = || self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, lengths)) = latest().as_ref().filter(|(other, _)| other == unit) {
            return Ok(lengths.clone());
        }
        fn convert<T: TryInto<u32>>(values: Vec<T>) -> Option<Arc<[u32]>> {
            values.into_iter().map(|value| value.try_into().ok()).collect()
        }
        let lengths = match self.column.decode(unit)?.values {
            Values::U8(values) => convert(values),
            Values::U16(values) => convert(values),
            Values::U32(values) => convert(values),
            Values::U64(values) => convert(values),
            Values::I8(values) => convert(values),
            Values::I16(values) => convert(values),
            Values::I32(values) => convert(values),
            Values::I64(values) => convert(values),
            Values::Bool(_) | Values::F32(_) | Values::F64(_) => None,
        };
        let Some(lengths) = lengths else {
            bail!("{} has a value that is no length", self.column.branch)
        };
        *latest() = Some((unit.clone(), lengths.clone()));
        Ok(lengths)
    }
}
