//! The `Csv` output of a tally, and its parts.
//!
//! A part says in its first line that it is one. Then come the shard's own rounded values, a line
//! with the exact ones, which is all that `merge` uses, and the trailer of every CSV part.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use beamfence::prelude::*;
use beamfence::table::Table;
use beamfence::tally::{Ledger, Per, TallyToken};
use beamfence::{OutputFile, Part};
use flate2::{Crc, CrcWriter};
use serde::Serialize;

use super::merge::{Trailer, split_last_line};
use super::numbers::write_value;
use super::output::{Params, header, sole_product};
use crate::io::contents::TallyOutput;

pub(super) const FIRST_LINE: &str = "# beamfence: one shard's part of a tally; merge the parts\n";
const EXACT: &str = "# exact ";

pub(crate) struct CsvTally {
    label: String,
    tally: TallyToken,
    target: OutputFile,
    part: Option<Part>,
}

#[derive(Serialize, Deserialize)]
struct Exact {
    /// The tally's module.
    label: String,
    ledger: Ledger,
}

impl TallyOutput for CsvTally {
    type Params = Params;

    fn products(params: &Params) -> &[Tag] {
        &params.products
    }

    fn new(params: &Params, tallies: &[Tag], setup: &mut Setup) -> Result<Self> {
        let tag = sole_product(tallies)?;
        let (tally, target) = (setup.consumes_tally(tag)?, setup.output_file(&params.file)?);
        setup.can_resume();
        Ok(Self { label: tag.label().to_owned(), tally, target, part: setup.part() })
    }

    fn end_job(&mut self, hook: &mut Hook) -> Result {
        let exact = Exact { label: self.label.clone(), ledger: hook.tally(&self.tally)? };
        let file = self.target.create()?;
        let written = match self.part.take() {
            Some(part) => write_part(file, &exact, part.ended(hook)),
            None => write_whole(file, &exact),
        };
        written.context(|| format!("cannot write {}", self.target.path().display()))
    }
}

fn write_whole(file: File, exact: &Exact) -> Result {
    let mut out = BufWriter::new(file);
    write_rows(&mut out, exact)?;
    Ok(out.flush()?)
}

fn write_part(file: File, exact: &Exact, part: Part) -> Result {
    let mut out = BufWriter::new(CrcWriter::new(file));
    out.write_all(FIRST_LINE.as_bytes())?;
    write_rows(&mut out, exact)?;
    out.write_all(EXACT.as_bytes())?;
    serde_json::to_writer(&mut out, exact)?;
    out.write_all(b"\n")?;
    out.flush()?;
    out.write_all(Trailer::line(part, out.get_ref().crc().sum())?.as_bytes())?;
    Ok(out.flush()?)
}

fn write_rows(out: &mut dyn Write, Exact { label, ledger }: &Exact) -> Result {
    let tally = ledger.tally();
    let (schema, has_rows) = (tally.schema(), tally.rows() > 1);
    let ids = [("run", true), ("lumi", tally.per() == Per::Lumi), ("row", has_rows)];
    let ids: Vec<&str> = ids.into_iter().filter_map(|(name, has)| has.then_some(name)).collect();
    out.write_all(&header(&ids, &ids, label, &schema)?)?;
    let mut line = Vec::new();
    for tallied in ledger.iter() {
        let tallied = tallied?;
        for row in 0..tally.rows() {
            line.clear();
            write!(line, "{}", tallied.run())?;
            if let Some(lumi) = tallied.lumi() {
                write!(line, ",{lumi}")?;
            }
            if has_rows {
                write!(line, ",{row}")?;
            }
            for column in (0..).map_while(|index| tallied.table().column(index)) {
                line.push(b',');
                write_value(&mut line, &column, row)?;
            }
            line.push(b'\n');
            out.write_all(&line)?;
        }
    }
    Ok(())
}

pub(super) fn merge(parts: &[PathBuf], out: File) -> Result {
    let mut total = read_part(&parts[0]).context(|| parts[0].display())?;
    for path in &parts[1..] {
        let added = read_part(path).and_then(|part| total.ledger.merge(&part.ledger));
        added.context(|| path.display())?;
    }
    write_whole(out, &total)
}

fn read_part(path: &Path) -> Result<Exact> {
    let text = std::fs::read(path)?;
    let (before, trailer) = split_last_line(&text);
    let mut crc = Crc::new();
    crc.update(before);
    let intact = Trailer::parse(trailer)?.crc32 == crc.sum();
    ensure!(intact, "its lines fail their checksum; the part was changed");
    let Some(json) = split_last_line(before).1.strip_prefix(EXACT.as_bytes()) else {
        bail!("the part lacks its exact sums")
    };
    serde_json::from_slice(json).context(|| "the part's exact sums cannot be read")
}
