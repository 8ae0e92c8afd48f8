//! Joining the `Csv` files of unrelated jobs.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use beamfence::{Context, Result, ensure};

use super::add_tallies::Totals;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const EVENT_ID: [&str; 3] = ["run", "lumi", "event"];

/// Files of events and of tallies begin alike.
pub(super) fn is_output(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(8).read_to_end(&mut start)?;
    Ok(start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&start).starts_with(b"run,"))
}

pub(super) fn add(files: &[PathBuf], out: File) -> Result {
    let first = Rows::open(&files[0]).context(|| files[0].display())?;
    let are_events = first.names.iter().take(3).eq(&EVENT_ID);
    let mut totals = (!are_events).then(|| Totals::new(&first.names));
    let mut out = BufWriter::new(out);
    out.write_all(&first.line)?;
    for path in files {
        let mut rows = Rows::open(path).context(|| path.display())?;
        ensure!(
            rows.names == first.names,
            "{} and {} have different columns: {:?} and {:?}",
            files[0].display(),
            path.display(),
            first.names.join(","),
            rows.names.join(",")
        );
        match &mut totals {
            Some(totals) => totals.add(|take| rows.for_each(take)),
            None => rows.for_each(&mut |line| Ok(out.write_all(line)?)),
        }
        .context(|| path.display())?;
    }
    if let Some(totals) = totals {
        totals.write(&mut out)?;
    }
    Ok(out.flush()?)
}

struct Rows {
    file: BufReader<File>,
    names: Vec<String>,
    /// The last that was read, which ends in a line feed alone.
    line: Vec<u8>,
}

impl Rows {
    /// Reads the header.
    fn open(path: &Path) -> Result<Self> {
        let file = BufReader::new(File::open(path)?);
        let mut rows = Self { file, names: Vec::new(), line: Vec::new() };
        rows.advance()?;
        if rows.line.starts_with(BYTE_ORDER_MARK) {
            rows.line.drain(..BYTE_ORDER_MARK.len());
        }
        let mut header = csv::Reader::from_reader(&rows.line[..]);
        rows.names = header.headers()?.iter().map(str::to_owned).collect();
        Ok(rows)
    }

    /// Returns whether there was another line.
    fn advance(&mut self) -> Result<bool> {
        self.line.clear();
        if self.file.read_until(b'\n', &mut self.line)? == 0 {
            return Ok(false);
        }
        ensure!(self.line.ends_with(b"\n"), "its last line has no end; the file is truncated");
        if self.line.ends_with(b"\r\n") {
            self.line.remove(self.line.len() - 2);
        }
        Ok(true)
    }

    fn for_each(&mut self, take: &mut dyn FnMut(&[u8]) -> Result) -> Result {
        let (columns, mut number) = (self.names.len(), 1);
        while self.advance()? {
            number += 1;
            if self.line == b"\n" {
                continue;
            }
            // Rows hold only numbers, so no comma is within quotes.
            let fields = 1 + memchr::memchr_iter(b',', &self.line).count();
            ensure!(fields == columns, "line {number} has {fields} fields, not {columns}");
            ensure!(self.line[0].is_ascii_digit(), "line {number} does not start with a run");
            take(&self.line).context(|| format!("line {number}"))?;
        }
        Ok(())
    }
}
