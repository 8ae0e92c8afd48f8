//! ROOT's compressed data: a chain of blocks, each with a header that names its codec and sizes.

use std::cell::RefCell;

use flate2::{FlushDecompress, Status};
use liblzma::stream::{Action, Stream};

use crate::cursor::Cursor;
use crate::error::{Error, Place, Result, bail, ensure};

/// No record, basket or page that ROOT writes is larger.
const MAX_SIZE: usize = 1 << 30;

/// The `size` bytes that `stored` holds. They are compressed unless there are as many.
pub(crate) fn decompress(stored: Vec<u8>, size: usize) -> Result<Vec<u8>> {
    if stored.len() == size {
        return Ok(stored);
    }
    let mut plain = Vec::new();
    append_blocks(&stored, size, &mut plain)?;
    Ok(plain)
}

pub(crate) fn append_blocks(stored: &[u8], size: usize, plain: &mut Vec<u8>) -> Result<()> {
    ensure!(size <= MAX_SIZE, "it claims to hold {size} bytes, which is more than ROOT writes");
    let blocks = blocks(stored)?;
    let held: usize = blocks.iter().map(|block| block.size).sum();
    ensure!(held == size, "it claims to hold {size} bytes, but its compressed blocks hold {held}");

    // Memory is taken for one block at a time, so a false claim costs 16 MiB at most.
    for block in blocks {
        plain.try_reserve(block.size)?;
        block.append_to(plain).place(|| format!("its {} data is damaged", block.codec.name()))?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Codec {
    Zlib,
    Lzma,
    Lz4,
    Zstd,
}

impl Codec {
    fn name(self) -> &'static str {
        match self {
            Self::Zlib => "zlib",
            Self::Lzma => "LZMA",
            Self::Lz4 => "LZ4",
            Self::Zstd => "zstd",
        }
    }
}

struct Block<'b> {
    codec: Codec,
    stored: &'b [u8],
    size: usize,
}

fn blocks(stored: &[u8]) -> Result<Vec<Block<'_>>> {
    let three_bytes = |bytes: &[u8]| u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]) as usize;
    let cut_short = || "a compressed block is cut short";
    let mut cursor = Cursor::new(stored);
    let mut blocks = Vec::new();
    while !cursor.rest().is_empty() {
        let header = cursor.take(9).place(cut_short)?;
        let codec = match &header[..2] {
            b"ZL" => Codec::Zlib,
            b"XZ" => Codec::Lzma,
            b"L4" => Codec::Lz4,
            b"ZS" => Codec::Zstd,
            b"CS" => bail!(
                "it has the compression of ROOT 3, which is not supported: copy the file with `hadd -f505`"
            ),
            other => bail!(
                "a compressed block starts with `{}`, which is no codec",
                other.escape_ascii()
            ),
        };
        let stored = cursor.take(three_bytes(&header[3..])).place(cut_short)?;
        blocks.push(Block { codec, stored, size: three_bytes(&header[6..]) });
    }
    Ok(blocks)
}

/// Twice what the dictionary of the highest level takes. Only as much as a block holds is touched.
const MOST_LZMA_MEMORY: u64 = 128 << 20;

thread_local! {
    // Making one of these takes longer than decompressing a small basket.
    static ZLIB: RefCell<flate2::Decompress> = RefCell::new(flate2::Decompress::new(true));
    static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

impl Block<'_> {
    /// `plain` has room for it.
    fn append_to(&self, plain: &mut Vec<u8>) -> Result<()> {
        let start = plain.len();
        let mut fill = |decompress: fn(&[u8], &mut [u8]) -> Result<usize>| {
            plain.resize(start + self.size, 0);
            decompress(self.stored, &mut plain[start..])
        };
        let written = match self.codec {
            Codec::Zlib => fill(zlib)?,
            Codec::Lzma => fill(lzma)?,
            Codec::Lz4 => fill(lz4)?,
            // It is quick enough for clearing the room first to matter.
            Codec::Zstd => {
                let mut room = std::io::Cursor::new(plain);
                room.set_position(start as u64);
                ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(self.stored, &mut room))?
            }
        };
        ensure!(written == self.size, "a block holds {written} bytes and not {}", self.size);
        Ok(())
    }
}

fn zlib(stored: &[u8], plain: &mut [u8]) -> Result<usize> {
    ZLIB.with_borrow_mut(|zlib| {
        zlib.reset(true);
        let status = zlib.decompress(stored, plain, FlushDecompress::Finish).map_err(Error::new)?;
        ensure!(status == Status::StreamEnd, "a block does not end where it should");
        Ok(zlib.total_out() as usize)
    })
}

fn lzma(stored: &[u8], plain: &mut [u8]) -> Result<usize> {
    let mut xz = Stream::new_stream_decoder(MOST_LZMA_MEMORY, 0).map_err(Error::new)?;
    let status = xz.process(stored, plain, Action::Finish).map_err(Error::new)?;
    ensure!(status == liblzma::stream::Status::StreamEnd, "a block does not end where it should");
    Ok(xz.total_out() as usize)
}

fn lz4(stored: &[u8], plain: &mut [u8]) -> Result<usize> {
    let mut cursor = Cursor::new(stored);
    let checksum: u64 = cursor.big()?;
    ensure!(
        twox_hash::XxHash64::oneshot(0, cursor.rest()) == checksum,
        "a block's checksum is wrong"
    );
    lz4_flex::block::decompress_into(cursor.rest(), plain).map_err(Error::new)
}
