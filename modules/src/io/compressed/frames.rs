//! Finds the parts of a compressed file that can be decoded alone, without decoding them: the frames
//! of zstd, and the members of BGZF, which is the gzip that `bgzip` writes.
//!
//! Nothing is refused here. Whatever is odd is left to the ordinary decoder, to read or to report.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use super::codec::{Codec, MAX_HISTORY};
use crate::io::at::At;

/// The most bytes of a frame's text. It is what `pzstd -19` writes.
const MAX_FRAME: usize = 32 << 20;
/// Small frames are joined until they have this many bytes, packed or not.
const LEAST_RUN: usize = 1 << 20;
const MAX_ZSTD_BLOCK: usize = 128 << 10;
const MAX_BGZF_MEMBER: usize = 64 << 10;

/// Frames that follow each other in a file.
pub(super) struct Run {
    pub start: At,
    /// Zero if no frame can be made out at `start`. Such a run is the last.
    pub length: usize,
    /// Their text has at most this many bytes.
    pub most_text: usize,
}

pub(super) struct Frames {
    codec: Codec,
    bytes: BufReader<At>,
    has_ended: bool,
}

pub(super) fn has_several(file: &Arc<File>, codec: Codec) -> bool {
    let mut frames = Frames::new(file, codec);
    // The text of a single frame comes sooner, and in less memory, from a stream.
    frames.next().is_some_and(|run| run.length > 0) && !frames.is_at_end()
}

impl Frames {
    pub fn new(file: &Arc<File>, codec: Codec) -> Self {
        Self { codec, bytes: BufReader::with_capacity(512, At::new(file, 0)), has_ended: false }
    }

    fn is_at_end(&mut self) -> bool {
        self.bytes.fill_buf().is_ok_and(<[u8]>::is_empty)
    }

    fn offset(&self) -> u64 {
        self.bytes.get_ref().position - self.bytes.buffer().len() as u64
    }

    fn go_to(&mut self, position: u64) {
        let buffered = self.bytes.buffer().len();
        match position.checked_sub(self.offset()).filter(|&gap| gap <= buffered as u64) {
            Some(gap) => self.bytes.consume(gap as usize),
            None => {
                self.bytes.consume(buffered);
                self.bytes.get_mut().position = position;
            }
        }
    }

    fn pass(&mut self, bytes: u64) {
        self.go_to(self.offset() + bytes);
    }

    /// A little-endian number.
    fn number(&mut self, bytes: usize) -> Option<u64> {
        let mut number = [0; 8];
        self.bytes.read_exact(&mut number[..bytes]).ok()?;
        Some(u64::from_le_bytes(number))
    }

    /// Passes over a frame, and returns the most bytes that its text can have.
    fn frame(&mut self) -> Option<usize> {
        match self.codec {
            Codec::Gzip => self.bgzf_member(),
            Codec::Zstd => self.zstd_frame(),
            Codec::Xz | Codec::Bzip2 => None,
        }
    }

    /// Its header has one extra field, `BC`, which holds its length less one.
    fn bgzf_member(&mut self) -> Option<usize> {
        let (start, mut header) = (self.offset(), [0; 18]);
        self.bytes.read_exact(&mut header).ok()?;
        let [0x1f, 0x8b, 8, 4, .., 6, 0, b'B', b'C', 2, 0, low, high] = header else { return None };
        let length = u64::from(u16::from_le_bytes([low, high])) + 1;
        self.go_to(start + length);
        (length > header.len() as u64).then_some(MAX_BGZF_MEMBER)
    }

    /// As RFC 8878 lays it out.
    fn zstd_frame(&mut self) -> Option<usize> {
        let start = self.offset();
        match self.number(4)? {
            0xfd2f_b528 => {}
            0x184d_2a50..=0x184d_2a5f => {
                let length = self.number(4).filter(|&length| length <= MAX_FRAME as u64)?;
                self.pass(length);
                return Some(0);
            }
            _ => return None,
        }
        let flags = self.number(1)? as usize;
        let (has_window, has_checksum) = (flags & 0x20 == 0, flags & 4 != 0);
        if has_window {
            let window = self.number(1)?;
            let bytes = (8 + (window & 7)) << (7 + (window >> 3));
            (bytes <= MAX_HISTORY.into()).then_some(())?;
        }
        let dictionary = [0, 1, 2, 4][flags & 3];
        self.pass(dictionary);
        let stated = match flags >> 6 {
            0 if has_window => None,
            1 => Some(self.number(2)? + 256),
            code => Some(self.number(1 << code)?),
        };
        let mut most = 0;
        loop {
            let block = self.number(3)?;
            let (is_last, kind, size) = (block & 1 == 1, block >> 1 & 3, block >> 3);
            // A block is stored as it is, or is one byte repeated, or is compressed.
            self.pass(if kind == 1 { 1 } else { size });
            most += if kind < 2 { size } else { MAX_ZSTD_BLOCK as u64 };
            let text = stated.unwrap_or(most);
            if text > MAX_FRAME as u64 || self.offset() - start > 2 * MAX_FRAME as u64 {
                return None;
            }
            if is_last {
                self.pass(if has_checksum { 4 } else { 0 });
                return Some(text as usize);
            }
        }
    }
}

impl Iterator for Frames {
    type Item = Run;

    fn next(&mut self) -> Option<Run> {
        if self.has_ended || self.is_at_end() {
            return None;
        }
        let start = At::new(&self.bytes.get_ref().file, self.offset());
        let (mut length, mut most_text) = (0, 0);
        while length.max(most_text) < LEAST_RUN {
            let Some(text) = self.frame() else {
                self.go_to(start.position + length as u64);
                break;
            };
            (length, most_text) = ((self.offset() - start.position) as usize, most_text + text);
        }
        self.has_ended = length == 0;
        Some(Run { start, length, most_text })
    }
}
