//! The parts of a `Csv` output. A part has `position` as its first column, and a comment as its
//! last line, so that one that was cut in a transfer is not taken for whole.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use beamfence::{Context, Origin, Part, PartFormat, Result, bail, ensure};
use flate2::Crc;
use serde::{Deserialize, Serialize};

use super::{CsvOutput, add, tallies};
use crate::io::parts::{Cursor, POSITION, interleave};

const FORMAT: u32 = 1;
const MARK: &str = "# beamfence ";
/// No trailer is longer.
const TAIL: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Trailer {
    format: u32,
    part: Part,
    /// Of everything before this line.
    pub crc32: u32,
}

impl Trailer {
    pub fn line(part: Part, crc32: u32) -> Result<String> {
        Ok(format!("{MARK}{}\n", serde_json::to_string(&Self { format: FORMAT, part, crc32 })?))
    }

    /// A part's last line, and where it starts.
    pub fn of(path: &Path) -> Result<(u64, Self)> {
        let (mut file, mut text) = (File::open(path)?, Vec::new());
        let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
        file.read_to_end(&mut text)?;
        let (before, last) = split_last_line(&text);
        Ok((start + before.len() as u64, Self::parse(last)?))
    }

    pub fn parse(line: &[u8]) -> Result<Self> {
        let Some(json) = line.strip_prefix(MARK.as_bytes()) else {
            bail!("the part lacks its last line; it is truncated")
        };
        let trailer: Self = serde_json::from_slice(json)
            .context(|| "the part's last line is truncated or corrupt")?;
        ensure!(
            trailer.format == FORMAT,
            "the part has format {}; update beamfence",
            trailer.format
        );
        Ok(trailer)
    }
}

impl PartFormat for CsvOutput {
    fn part(path: &Path) -> Result<Option<Part>> {
        let of_events = format!("{POSITION},run,lumi,event");
        if !starts_with(path, &of_events)? && !starts_with(path, tallies::FIRST_LINE.trim_end())? {
            return Ok(None);
        }
        Ok(Some(Trailer::of(path)?.1.part))
    }

    fn merge(parts: &[PathBuf], out: File) -> Result {
        if starts_with(&parts[0], tallies::FIRST_LINE.trim_end())? {
            return tallies::merge(parts, out);
        }
        let open = |path: &PathBuf| Lines::open(path).context(|| path.display());
        let mut cursors: Vec<Lines> = parts.iter().map(open).collect::<Result<_>>()?;
        if let Some(other) = cursors.iter().position(|other| other.line != cursors[0].line) {
            bail!("{} and {} have different columns", parts[0].display(), parts[other].display());
        }
        let mut out = BufWriter::new(out);
        out.write_all(cursors[0].split().1)?;
        interleave(parts, &mut cursors, |cursor| Ok(out.write_all(cursor.split().1)?))?;
        Ok(out.flush()?)
    }

    fn origin(path: &Path) -> Result<Option<Origin>> {
        Ok(add::is_output(path)?.then(Origin::default))
    }

    fn add(files: &[PathBuf], out: File) -> Result {
        add::add(files, out)
    }
}

pub(super) fn split_last_line(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(memchr::memrchr(b'\n', text.trim_ascii_end()).map_or(0, |end| end + 1))
}

fn starts_with(path: &Path, start: &str) -> Result<bool> {
    let mut text = Vec::new();
    File::open(path)?.take(start.len() as u64).read_to_end(&mut text)?;
    Ok(text == start.as_bytes())
}

struct Lines {
    file: BufReader<File>,
    line: Vec<u8>,
    number: u64,
    crc: Crc,
}

impl Lines {
    /// Starts at the header.
    fn open(path: &Path) -> Result<Self> {
        let (mut file, mut line) = (BufReader::new(File::open(path)?), Vec::new());
        file.read_until(b'\n', &mut line)?;
        Ok(Self { file, line, number: 1, crc: Crc::new() })
    }

    /// The first field, and the rest of the line.
    fn split(&self) -> (&[u8], &[u8]) {
        let comma = memchr::memchr(b',', &self.line);
        comma.map_or((&[], &[]), |at| (&self.line[..at], &self.line[at + 1..]))
    }
}

impl Cursor for Lines {
    fn advance(&mut self) -> Result<Option<u64>> {
        self.crc.update(&self.line);
        self.line.clear();
        self.number += 1;
        self.file.read_until(b'\n', &mut self.line)?;
        if let Some(position) = str::from_utf8(self.split().0).ok().and_then(|it| it.parse().ok()) {
            return Ok(Some(position));
        }
        ensure!(self.line.starts_with(MARK.as_bytes()), "line {} is corrupt", self.number);
        let intact = Trailer::parse(&self.line)?.crc32 == self.crc.sum();
        ensure!(intact, "lines 1 to {} fail their checksum; the part was changed", self.number - 1);
        ensure!(self.file.fill_buf()?.is_empty(), "the part goes on after line {}", self.number);
        Ok(None)
    }
}
