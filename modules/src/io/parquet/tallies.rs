//! The `Parquet` output of tallies, and its parts. A part has the shard's own rounded values in its
//! rows, and the exact ones, which are all that `merge` uses, in its metadata.

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;

use beamfence::prelude::*;
use beamfence::table::{Column, ColumnType, Table};
use beamfence::tally::{Ledger, Per, Tallied, Tally, TallyToken};
use beamfence::{OutputFile, Part};
use parquet::schema::types::TypePtr;

use super::fields::{field, list_field};
use super::file::ParquetFile;
use super::groups::Groups;
use super::output::{Metadata, Params, add_ending, provenance};
use super::row::Row;
use super::writer::Writer;
use super::{MAX_PIECE, column_name, key};
use crate::io::contents::TallyOutput;

/// The rest of a footer has room beside this.
const MOST_EXACT_BYTES: usize = MAX_PIECE - (128 << 20);

type Ledgers = Vec<(Tag, Ledger)>;

pub(crate) struct ParquetTallies {
    tallies: Vec<(Tag, TallyToken)>,
    target: OutputFile,
    metadata: Metadata,
    part: Option<Part>,
}

impl TallyOutput for ParquetTallies {
    type Params = Params;

    fn products(params: &Params) -> &[Tag] {
        &params.products
    }

    fn new(params: &Params, tallies: &[Tag], setup: &mut Setup) -> Result<Self> {
        let consume = |tag: &Tag| match setup.consumes_tally(tag) {
            Ok(token) => Ok((tag.clone(), token)),
            Err(error) => Err(error.context("a file of tallies can hold nothing else")),
        };
        let tallies: Vec<_> = tallies.iter().map(consume).collect::<Result<_>>()?;
        fields(&Vec::from_iter(tallies.iter().map(|(tag, token)| (tag, token.tally()))))?;
        let mut listed = serde_json::Map::new();
        for (tag, token) in &tallies {
            let columns = token.tally().schema();
            listed.insert(tag.to_string(), columns.iter().map(|(name, _)| name).collect());
        }
        let mut metadata = provenance(setup);
        metadata.push((key::TALLIES, serde_json::to_string(&listed)?));
        Ok(Self { tallies, target: setup.output_file(&params.file)?, metadata, part: setup.part() })
    }

    fn end_job(&mut self, hook: &mut Hook) -> Result {
        let read = |(tag, token): &(Tag, TallyToken)| Ok((tag.clone(), hook.tally(token)?));
        let ledgers: Ledgers = self.tallies.iter().map(read).collect::<Result<_>>()?;
        let mut metadata = std::mem::take(&mut self.metadata);
        if self.part.is_some() {
            let exact = serde_json::to_string(&ledgers)?;
            ensure!(
                exact.len() <= MOST_EXACT_BYTES,
                "the exact sums are over the {} MiB that a Parquet part can hold; write each tally \
                 to a `Csv` output",
                MOST_EXACT_BYTES >> 20
            );
            metadata.push((key::EXACT, exact));
        }
        add_ending(&mut metadata, self.part.take(), hook)?;
        let written = write(self.target.create()?, &ledgers, metadata);
        written.context(|| format!("cannot write {}", self.target.path().display()))
    }
}

fn fields(tallies: &[(&Tag, &Tally)]) -> Result<Vec<TypePtr>> {
    let Some(&(first, like)) = tallies.first() else { bail!("it has no tally") };
    let mut fields = vec![field("run", ColumnType::U32)?];
    if like.per() == Per::Lumi {
        fields.push(field("lumi", ColumnType::U32)?);
    }
    let mut names = HashSet::new();
    for (tag, tally) in tallies {
        if tally.per() != like.per() {
            let problem = format_args!(
                "has `{first}` and `{tag}`, one of runs and one of blocks; use an output for each"
            );
            return Err(Error::parameter("products", problem));
        }
        for (column, kind) in tally.schema().iter() {
            let name = column_name(tag.as_str(), column);
            if !names.insert(name.clone()) {
                let problem = format_args!("would give two columns the name `{name}`");
                return Err(Error::parameter("products", problem));
            }
            let make = if tally.rows() > 1 { list_field } else { field };
            fields.push(make(&name, kind)?);
        }
    }
    Ok(fields)
}

fn write(file: File, ledgers: &Ledgers, metadata: Metadata) -> Result {
    let tallies = Vec::from_iter(ledgers.iter().map(|(tag, ledger)| (tag, ledger.tally())));
    let mut writer =
        Writer::new(Groups::new(file, fields(&tallies)?)?, beamfence::Chunks::on_this_thread);
    let mut periods = Vec::from_iter(ledgers.iter().map(|(_, ledger)| ledger.iter()));
    loop {
        let row: Vec<Tallied> =
            periods.iter_mut().filter_map(Iterator::next).collect::<Result<_>>()?;
        let Some(first) = row.first() else { return writer.finish(metadata) };
        let is_aligned = row.iter().all(|it| (it.run(), it.lumi()) == (first.run(), first.lumi()));
        ensure!(is_aligned && row.len() == ledgers.len(), "the tallies are of different blocks");
        writer.add_row(to_row(&row))?;
    }
}

fn to_row(tallies: &[Tallied]) -> Row {
    let mut row = Row::default();
    for id in [tallies[0].run()].into_iter().chain(tallies[0].lumi()) {
        row.push_value(Column::U32(&[id]));
    }
    for values in tallies.iter().flat_map(|it| (0..).map_while(|index| it.table().column(index))) {
        match values.len() {
            1 => row.push_value(values),
            _ => row.push_list(values),
        }
    }
    row
}

/// `metadata` is that of the whole file.
pub(super) fn merge(parts: &[PathBuf], out: File, metadata: Metadata) -> Result {
    let read = |path: &PathBuf| -> Result<Ledgers> {
        let ledgers = ParquetFile::open(path)?.json(key::EXACT)?;
        ledgers.ok_or_else(|| Error::new("the part lacks its exact sums"))
    };
    let mut totals = read(&parts[0]).context(|| parts[0].display())?;
    for path in &parts[1..] {
        read(path).and_then(|part| add(&mut totals, &part)).context(|| path.display())?;
    }
    write(out, &totals, metadata)
}

fn add(totals: &mut Ledgers, part: &Ledgers) -> Result {
    let has_same_tags = totals.iter().map(|(tag, _)| tag).eq(part.iter().map(|(tag, _)| tag));
    ensure!(has_same_tags, "it has other tallies than the first part");
    totals.iter_mut().zip(part).try_for_each(|((_, total), (_, ledger))| total.merge(ledger))
}
