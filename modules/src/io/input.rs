//! Opens a text file, whatever its compression and encoding, and hands it out in pieces.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use beamfence::{Context, Error, Result, bail};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::compressed::{self, CHUNK, MAX_HISTORY, Stream, peek};

/// The first bytes of files that users may mistake for text, and what to do with each.
const NOT_TEXT: [(&[u8], &str); 4] = [
    (b"PK\x03\x04", "is a zip archive or a spreadsheet; unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "is a spreadsheet; save it as CSV"),
    (b"PAR1\x15", "is a Parquet file; read it with the `Parquet` source"),
    (b"root\0", "is a ROOT file; read it with the `Root` source"),
];

/// A window that slides over a stream of text, and knows its line number.
pub(crate) struct Text {
    name: String,
    stream: Stream,
    is_compressed: bool,
    is_utf16: bool,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// The line that `start` is on.
    line: u64,
}

impl Text {
    /// For a look at the file's start. It never seeks, so the file may be a pipe.
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(path.display().to_string(), Box::new(open(path)?))
    }

    /// For reading the whole file, which the job's idle threads decompress ahead unless it is a pipe.
    pub fn open_whole(path: &Path) -> Result<Self> {
        Self::decompressed(path.display().to_string(), compressed::ahead(open(path)?))
    }

    pub fn new(name: String, stream: Stream) -> Result<Self> {
        Self::decompressed(name, compressed::on_demand(stream))
    }

    fn decompressed(name: String, opened: io::Result<(Stream, bool)>) -> Result<Self> {
        let at_start = |error| Error::new(format_args!("{name}:1: {}", unreadable(&error)));
        let (stream, is_compressed) = opened.map_err(at_start)?;
        let (head, stream) = peek(stream).map_err(at_start)?;
        if let Some((_, what)) = NOT_TEXT.iter().find(|(magic, _)| head.starts_with(magic)) {
            bail!("{name} {what}");
        }
        // Excel's "Unicode text" and PowerShell's `>` write UTF-16, with a byte-order mark.
        let stream = Box::new(
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream),
        );
        let is_utf16 = Encoding::for_bom(&head).is_some_and(|(encoding, _)| encoding != UTF_8);
        Ok(Self {
            name,
            stream,
            is_compressed,
            is_utf16,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            line: 1,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// If so, the end of the text is known to be the end of the file as it was compressed.
    pub fn is_compressed(&self) -> bool {
        self.is_compressed
    }

    /// The number of the window's first line.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// What has been read and not yet consumed.
    pub fn window(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Widens the window. False at the end of the file.
    pub fn read_more(&mut self) -> Result<bool> {
        // A small file should not pay for a large buffer.
        let chunk = self.buffer.len().clamp(CHUNK / 64, CHUNK);
        if self.buffer.len() - self.end < chunk {
            if self.start > 0 {
                self.buffer.copy_within(self.start..self.end, 0);
                (self.start, self.end) = (0, self.end - self.start);
            }
            let length = self.buffer.len().max(self.end + 2 * chunk);
            if length > self.buffer.capacity() {
                // Doubling would take twice the limit that a reader sets on its window.
                self.buffer.reserve_exact(length + length / 8 - self.buffer.len());
            }
            self.buffer.resize(length, 0);
        }
        loop {
            match self.stream.read(&mut self.buffer[self.end..][..chunk]) {
                // The decoder's mark for half a character. Unseen, it could hide the loss of rows.
                Ok(0) if self.is_utf16 && self.window().ends_with("\u{fffd}".as_bytes()) => {
                    let problem = "the file is truncated: it ends in half a UTF-16 character";
                    return Err(self.error(self.last_line(), problem));
                }
                Ok(count) => {
                    self.end += count;
                    return Ok(count > 0);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.error(self.last_line(), unreadable(&error))),
            }
        }
    }

    /// The number of the window's last line.
    pub fn last_line(&self) -> u64 {
        self.line_at(self.window().len())
    }

    /// The number of the line that has this byte of the window.
    pub fn line_at(&self, byte: usize) -> u64 {
        self.line + count_lines(&self.window()[..byte])
    }

    /// Drops the window's first `bytes`.
    pub fn consume(&mut self, bytes: usize) {
        self.line = self.line_at(bytes);
        self.start += bytes;
    }

    /// The window's first line, which ends in LF, CRLF, CR or the end of the file.
    pub fn peek_line(&mut self, limit: usize) -> Result<Option<&[u8]>> {
        let mut searched = 0;
        loop {
            let found = memchr::memchr2(b'\n', b'\r', &self.window()[searched..]);
            let length = found.map_or(self.window().len(), |at| searched + at);
            if length > limit {
                let problem = format!("the line is longer than the limit of {} MiB", limit >> 20);
                return Err(self.error(self.line, problem));
            }
            searched = length;
            // Only the byte after a CR tells it from CRLF. A pipe's next byte may be long in coming.
            let has_ended = matches!(self.window()[length..], [b'\n', ..] | [_, _, ..]);
            if has_ended || !self.read_more()? {
                let window = self.window();
                return Ok((!window.is_empty()).then(|| &window[..length]));
            }
        }
    }

    /// Drops the line of `length` bytes that [`peek_line`](Self::peek_line) returned.
    pub fn consume_line(&mut self, length: usize) {
        let rest = &self.window()[length..];
        self.start += length + if rest.starts_with(b"\r\n") { 2 } else { rest.len().min(1) };
        self.line += 1;
    }

    pub fn error(&self, line: u64, problem: impl Display) -> Error {
        Error::new(format_args!("{}:{line}: {problem}", self.name))
    }
}

fn open(path: &Path) -> Result<File> {
    File::open(path).context(|| format!("cannot open {}", path.display()))
}

fn count_lines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

/// A piece of a file, made fit for a message.
pub(crate) fn excerpt(text: &[u8]) -> String {
    const MOST: usize = 60;
    let shown = String::from_utf8_lossy(&text[..text.len().min(MOST)]);
    let shown = shown.replace('\t', " ").replace(char::is_control, "\u{fffd}");
    format!("`{shown}{}`", if text.len() > MOST { "..." } else { "" })
}

/// What to tell the user of an error from the stream.
fn unreadable(error: &io::Error) -> String {
    // The errors of zstd and xz differ only in their text.
    let text = error.to_string();
    if text.contains("too much memory") || text.contains("memory limit") {
        return format!(
            "the file's compression window is over the limit of {} MiB; unpack the file, or \
             compress it again with a smaller window",
            MAX_HISTORY >> 20
        );
    }
    if error.raw_os_error().is_some() {
        return format!("cannot read: {error}");
    }
    format!("the file is truncated or corrupt here: {error}")
}
