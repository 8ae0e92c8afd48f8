//! Bulk modules whose every result is a hash of all that they get of an event.

use std::sync::Arc;

use beamfence::bulk::{BulkFilter, BulkOutput, BulkProducer, BulkSource, Events, Gathering};
use beamfence::prelude::*;
use beamfence::table::{ColumnType, DynTable, Schema, SharedTable};
use beamfence::{TableToken, UnorderedOutput};

use crate::pipeline::{Dice, Log, Pipeline, given, tag};

/// The events that the source decodes together.
const CHUNK: u64 = 300;

pub fn pipeline() -> Pipeline {
    let mut pipeline = Pipeline::new("cpu");
    let registry =
        pipeline.registry.bulk_source::<Chunked>("Chunked").bulk_output::<Mixer>("Digests");
    registry.bulk_producer::<Mixer>("Mix").bulk_filter::<Mixer>("Toss");
    pipeline.set("source.type=Chunked");
    pipeline
}

fn schema() -> Schema {
    Schema::from_iter([("value", ColumnType::U64)])
}

fn mix(ours: u64, other: u64) -> u64 {
    Dice(ours.rotate_left(17) ^ other).roll()
}

/// An event has from none to two rows.
pub struct Chunked {
    read: u64,
    chunk: Option<Arc<SharedTable>>,
    out: PutToken<DynTable>,
}

type Item = (Arc<SharedTable>, usize);

fn rows_of(item: &Item) -> std::ops::Range<usize> {
    2 * item.1..2 * item.1 + item.1 % 3
}

impl Module for Chunked {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
        Ok(Self { read: 0, chunk: None, out: setup.produces_table("", &schema()) })
    }
}

impl Source for Chunked {
    type Item = Item;
    const ENDLESS: bool = true;

    fn read(&mut self) -> Result<Option<Record<Item>>> {
        if self.read.is_multiple_of(CHUNK) {
            let values = Vec::from_iter(2 * self.read..2 * (self.read + CHUNK));
            let column = (Arc::new(values.into()), 0..2 * CHUNK as usize);
            self.chunk = Some(Arc::new(SharedTable::new(&schema(), vec![column])?));
        }
        self.read += 1;
        Ok(Some(Record::new((self.chunk.clone().unwrap(), ((self.read - 1) % CHUNK) as usize))))
    }

    fn produce(&mut self, item: &Item, event: &mut Event) -> Result {
        event.put_rows(&self.out, &item.0, rows_of(item))
    }
}

impl BulkSource for Chunked {
    fn read_more(&mut self, most: usize, records: &mut Vec<Record<()>>) {
        let count = (self.read.next_multiple_of(CHUNK) - self.read).min(most as u64);
        records.extend((0..count).map(|_| Record::new(())));
        self.read += count;
    }

    fn item_after(first: &Item, later: u32) -> Item {
        (first.0.clone(), first.1 + later as usize)
    }

    fn distance(first: &Item, other: &Item) -> Option<u32> {
        Arc::ptr_eq(&first.0, &other.0).then(|| (other.1 - first.1) as u32)
    }

    fn produce_many(&mut self, first: &Item, later: &[u32], events: &mut Events) -> Result {
        let rows = later.iter().map(|&later| rows_of(&Self::item_after(first, later)));
        events.put_rows(&self.out, &first.0, rows)
    }
}

#[derive(Clone, Default)]
pub struct Recipe {
    pub salt: u64,
    pub tables: Vec<String>,
    pub paths: Vec<String>,
    /// It fails one event in so many, and panics in half of those.
    pub fails: Option<u64>,
    pub produces: bool,
    pub gathers: Option<Gathering>,
    pub seen: Seen,
}

#[derive(Clone)]
pub struct Seen {
    /// How many events each call had.
    pub calls: Log<usize>,
    /// What outputs have added: their salt, the event and its digest.
    pub added: Log<(u64, EventId, u64)>,
}

impl Default for Seen {
    fn default() -> Self {
        Self { calls: Log::new(), added: Log::new() }
    }
}

#[derive(Clone)]
pub struct Mixer {
    recipe: Arc<Recipe>,
    tables: Vec<TableToken>,
    paths: Vec<Token<bool>>,
    out: Option<PutToken<DynTable>>,
    lumi: Option<LumiId>,
}

impl Mixer {
    pub fn of(recipe: Arc<Recipe>, setup: &mut Setup) -> Result<Self> {
        let tables = recipe.tables.iter().map(|name| setup.consumes_table(&tag(name)));
        let tables = tables.collect::<Result<_>>()?;
        let paths = recipe.paths.iter().map(|name| setup.consumes(&tag(&format!("paths:{name}"))));
        let paths = paths.collect();
        let out = recipe.produces.then(|| setup.produces_table("", &schema()));
        recipe.gathers.into_iter().for_each(|gathering| setup.gathers(gathering));
        Ok(Self { recipe, tables, paths, out, lumi: None })
    }

    pub fn digests(&self, events: &Events) -> Result<Vec<u64>> {
        self.recipe.seen.calls.push(events.len());
        let key = |event| events.rng(event).map_or(events.id(event).event, |rng| rng.key());
        let start = |event| mix(self.recipe.salt, key(event));
        let mut digests = Vec::from_iter((0..events.len()).map(start));
        for token in &self.tables {
            let tables = events.get_optional(token)?;
            for (event, digest) in digests.iter_mut().enumerate() {
                *digest = mix(*digest, tables.is_missing(event).into());
                for row in tables.rows()[event].clone() {
                    let values = tables.columns().iter().map(|it| it.get_f64(row as usize));
                    *digest = values.fold(*digest, |all, it| mix(all, it.unwrap().to_bits()));
                }
            }
        }
        for token in &self.paths {
            for (digest, passed) in digests.iter_mut().zip(events.decisions(token)?.into_owned()) {
                *digest = mix(*digest, passed.into());
            }
        }
        let is_doomed = |digest: &&u64| {
            self.recipe.fails.is_some_and(|odds| (*digest >> 8).is_multiple_of(odds))
        };
        match digests.iter().find(is_doomed) {
            Some(digest) if digest % 2 == 0 && self.lumi.is_some() => panic!("as planned"),
            Some(_) => Err(Error::bad_event("as planned")),
            None => Ok(digests),
        }
    }

    fn assert_in_block(&self, events: &Events) {
        assert!((0..events.len()).all(|event| Some(events.id(event).lumi_id()) == self.lumi));
    }
}

impl Module for Mixer {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
        Self::of(given(setup), setup)
    }

    fn begin_lumi(&mut self, lumi: LumiId, _: &mut Hook) -> Result {
        assert!(self.lumi.replace(lumi) < Some(lumi), "it has gone back to an earlier block");
        Ok(())
    }
}

impl BulkProducer for Mixer {
    fn produce(&mut self, events: &mut Events) -> Result {
        self.assert_in_block(events);
        let digests = self.digests(events)?;
        let counts = Vec::from_iter(digests.iter().map(|digest| (digest % 3) as u32));
        let rows =
            |digest: &u64| (0..digest % 3).map(|row| (digest >> 20) + row).collect::<Vec<_>>();
        let values = Vec::from_iter(digests.iter().flat_map(rows));
        let table = DynTable::new(&schema(), vec![values.into()])?;
        events.put(self.out.as_ref().unwrap(), table, &counts)
    }
}

impl BulkFilter for Mixer {
    fn filter(&mut self, events: &Events, passed: &mut [bool]) -> Result {
        passed.iter_mut().zip(self.digests(events)?).for_each(|(it, digest)| *it = digest % 3 > 0);
        // After the call has been noted, since a panic only has its events run again.
        self.assert_in_block(events);
        Ok(())
    }
}

impl UnorderedOutput for Mixer {
    type Partial = (Self, Vec<(EventId, u64)>);

    fn partial(&self) -> Self::Partial {
        (self.clone(), Vec::new())
    }

    fn add(partial: &mut Self::Partial, event: &Written) -> Result {
        Self::stage(partial, &Events::from(event)).map(|()| Self::commit(partial))
    }

    fn merge(&mut self, _: Self::Partial) -> Result {
        Ok(())
    }
}

impl BulkOutput for Mixer {
    fn stage((mixer, staged): &mut Self::Partial, events: &Events) -> Result {
        *staged = (0..events.len()).map(|it| events.id(it)).zip(mixer.digests(events)?).collect();
        Ok(())
    }

    fn commit((mixer, staged): &mut Self::Partial) {
        let Recipe { salt, seen, .. } = &*mixer.recipe;
        staged.drain(..).for_each(|(id, digest)| seen.added.push((*salt, id, digest)));
    }
}
