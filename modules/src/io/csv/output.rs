//! The `Csv` output.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use beamfence::prelude::*;
use beamfence::table::Schema;
use beamfence::{OutputFile, ParallelOutput, Part, TableToken};
use flate2::{Crc, CrcReader};

use super::merge::Trailer;
use super::numbers::{write_integer, write_value};
use crate::io::parts::POSITION;

/// Text is handed to the file in pieces of about this size.
const PIECE: usize = 64 << 10;
/// The text of any one number, with its comma, is no longer than this.
const LONGEST_NUMBER: usize = 25;

/// Writes one table as text: `run,lumi,event`, then its columns, with a line for each row. Or
/// writes one tally: `run`, `lumi` if it is of blocks, `row` if it has several, then its columns.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// The file to write.
    pub(super) file: PathBuf,
    /// The table or the tally, as a list of one tag.
    pub(super) products: Vec<Tag>,
}

pub(super) fn sole_product(products: &[Tag]) -> Result<&Tag> {
    let [tag] = products else {
        let problem = "must name one table or tally; use an output for each, or a `Parquet` output";
        return Err(Error::parameter("products", problem));
    };
    Ok(tag)
}

pub(crate) struct CsvOutput {
    table: Optional<TableToken>,
    target: OutputFile,
    part: Option<Part>,
    file: Option<File>,
    /// Of all that has been written, if the file is a part.
    crc: Crc,
    text: Vec<u8>,
}

impl Module for CsvOutput {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let tags = setup.tables_matching(&params.products)?;
        let tag = sole_product(&tags)?;
        let (table, part) = (setup.consumes_table(tag)?, setup.part());
        let taken = [POSITION, "run", "lumi", "event"];
        let ids = if part.is_some() { &taken[..] } else { &taken[1..] };
        let text = header(ids, &taken, tag.label(), table.schema())?;
        let target = setup.output_file(&params.file)?;
        setup.can_resume();
        Ok(Self { table: table.optional(), target, part, file: None, crc: Crc::new(), text })
    }

    fn begin_job(&mut self, _: &mut Hook) -> Result {
        self.file = Some(self.target.create()?);
        let Some(earlier) = self.target.earlier() else { return Ok(()) };
        self.copy(&earlier).context(|| format!("cannot carry {} on", earlier.display()))
    }

    fn end_job(&mut self, hook: &mut Hook) -> Result {
        self.flush(&[])?;
        if let Some(part) = self.part.take() {
            self.flush(Trailer::line(part.ended(hook), self.crc.sum())?.as_bytes())?;
        }
        Ok(())
    }
}

/// Turns events into their lines.
pub(crate) struct Formatter {
    table: Optional<TableToken>,
    has_positions: bool,
    /// What all lines of an event start with.
    start: Vec<u8>,
    /// In the last event, so that the text of the next seldom has to grow.
    line_length: usize,
}

impl ParallelOutput for CsvOutput {
    type Preparer = Formatter;
    type Prepared = Vec<u8>;

    fn preparer(&self) -> Formatter {
        let (table, has_positions) = (self.table.clone(), self.part.is_some());
        Formatter { table, has_positions, start: Vec::new(), line_length: 0 }
    }

    fn prepare(formatter: &mut Formatter, event: &Written) -> Result<Vec<u8>> {
        let Formatter { table, has_positions, start, line_length } = formatter;
        let table = event.get(table).map_err(Error::bad_event)?;
        let Some(table) = table.filter(|table| !table.is_empty()) else { return Ok(Vec::new()) };
        let (id, position) = (event.id(), has_positions.then(|| event.position()));
        start.clear();
        for number in position.into_iter().chain([id.run.into(), id.lumi.into(), id.event]) {
            write_integer(start, number);
            start.push(b',');
        }
        start.pop();
        // A list can make one line any length, so it says little about the next.
        let longest = start.len() + LONGEST_NUMBER * table.columns().len();
        let expected = table.len() * longest.min(*line_length);
        let mut text = Vec::with_capacity(expected + expected / 16 + LONGEST_NUMBER);
        for row in 0..table.len() {
            text.extend_from_slice(start);
            for column in table.columns() {
                text.push(b',');
                write_value(&mut text, column, row)?;
            }
            text.push(b'\n');
        }
        *line_length = text.len().div_ceil(table.len());
        Ok(text)
    }

    fn write(&mut self, lines: Vec<u8>) -> Result {
        if lines.len() >= PIECE {
            return self.flush(&lines);
        }
        self.text.extend_from_slice(&lines);
        if self.text.len() >= PIECE { self.flush(&[]) } else { Ok(()) }
    }
}

impl CsvOutput {
    /// Starts with the header and the rows of an interrupted attempt.
    fn copy(&mut self, earlier: &Path) -> Result {
        let (mut from, to) = (File::open(earlier)?, self.file.as_mut().expect("it was created"));
        self.text.clear();
        if self.part.is_none() {
            return Ok(io::copy(&mut from, to).map(drop)?);
        }
        let mut rows = CrcReader::new(from.take(Trailer::of(earlier)?.0));
        io::copy(&mut BufReader::with_capacity(PIECE, &mut rows), to)?;
        self.crc.combine(rows.crc());
        Ok(())
    }

    /// Writes the text that has been held back, and then `more`.
    fn flush(&mut self, more: &[u8]) -> Result {
        let file = self.file.as_mut().expect("begin_job has run");
        for text in [&self.text, more] {
            if self.part.is_some() {
                self.crc.update(text);
            }
            file.write_all(text)
                .context(|| format!("cannot write {}", self.target.path().display()))?;
        }
        self.text.clear();
        Ok(())
    }
}

/// The line with `ids` and the names of the columns. A name that is `taken` gets `label` before it.
pub(super) fn header(
    ids: &[&str],
    taken: &[&str],
    label: &str,
    schema: &Schema,
) -> Result<Vec<u8>> {
    let mut names: Vec<String> = ids.iter().map(|&id| id.to_owned()).collect();
    for (name, _) in schema.iter() {
        let name = if taken.contains(&name) { format!("{label}_{name}") } else { name.to_owned() };
        // A name can come from an input file, and must neither be a formula nor end the line.
        let guard = if name.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        names.push(format!("{guard}{}", name.replace(char::is_control, " ")));
    }
    let mut text = Vec::new();
    csv::Writer::from_writer(&mut text).write_record(names)?;
    Ok(text)
}
