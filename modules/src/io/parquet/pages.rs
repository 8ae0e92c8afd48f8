//! The pages of one column in one row group, decompressed.
//!
//! The parquet crate would reserve whatever a page's header claims, and let gzip and Brotli go on past
//! that. So it is told that the pages are not compressed, and only checks their checksums.

use std::fs::File;
use std::io::{Cursor, Read};
use std::sync::Arc;

use beamfence::ahead::Ahead;
use beamfence::{Context, Result, bail, ensure, spare};
use parquet::basic::{Compression, PageType};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::MAX_PIECE;
use super::panics::quietly;
use super::stored::{Stored, recycled};

/// No encoding takes more for a number with its levels, and for the start of a page.
const BYTES_PER_VALUE: usize = 32;
const BYTES_PER_PAGE: usize = 64 << 10;
/// The most memory that a page gets on the footer's word.
const MOST_EXPECTED: usize = 16 << 20;

/// Nothing that comes after an error is of use.
pub(super) type Pages = Box<dyn Iterator<Item = Result<Page>> + Send>;

/// Other threads decompress up to `bytes_ahead` before they are asked for.
pub(super) fn pages(
    file: &Arc<File>,
    chunk: &ColumnChunkMetaData,
    bytes_ahead: usize,
) -> Result<Pages> {
    let raw = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
    let mut raw = SerializedPageReader::new(Arc::new(Stored(file.clone())), &raw, 0, None)?;
    let mut has_failed = false;
    let raw = std::iter::from_fn(move || {
        let page = if has_failed { None } else { quietly(|| raw.get_next_page()).transpose() }?;
        has_failed = page.is_err();
        Some(page)
    });
    let codec = chunk.compression();
    let ratio = chunk.uncompressed_size() as f64 / chunk.compressed_size() as f64;
    let unpack =
        move |page: parquet::errors::Result<Page>| quietly(|| unpacked(page?, codec, ratio));
    if bytes_ahead == 0 {
        return Ok(Box::new(raw.map(unpack)));
    }
    let sized = raw.map(|page| {
        // By the limit, since the footer's sizes could be false.
        let bytes = page.as_ref().map_or(0, |page| page.buffer().len().max(limit(page)));
        (page, bytes)
    });
    Ok(Box::new(Ahead::new(bytes_ahead, sized, unpack)))
}

/// The most bytes that a page may have once it is decompressed.
fn limit(page: &Page) -> usize {
    (page.num_values() as usize * BYTES_PER_VALUE + BYTES_PER_PAGE).min(MAX_PIECE)
}

/// `ratio` is how much the footer says that the column's pages grow.
fn unpacked(mut page: Page, codec: Compression, ratio: f64) -> Result<Page> {
    let (values, limit) = (page.num_values() as usize, limit(&page));
    let (bytes, levels) = match &mut page {
        Page::DataPageV2 { is_compressed: false, .. } => return Ok(page),
        // Here the levels come first, and are never compressed.
        Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
            (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
        }
        Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
    };
    if codec != Compression::UNCOMPRESSED && levels < bytes.len() {
        let expected = (1.125 * ratio * bytes.len() as f64) as usize;
        let mut whole = spare::take(expected.min(limit).min(MOST_EXPECTED));
        whole.extend_from_slice(&bytes[..levels]);
        let done = decompress(codec, &bytes[levels..], limit, &mut whole);
        done.context(|| "a page cannot be decompressed")?;
        *bytes = recycled(whole);
    }
    // The parquet crate makes room for a dictionary's values before it looks at them.
    let overstates = page.page_type() == PageType::DICTIONARY_PAGE && values > page.buffer().len();
    ensure!(!overstates, "a dictionary claims more values than it has bytes");
    Ok(page)
}

/// Appends at most `limit` bytes to `out`.
fn decompress(codec: Compression, packed: &[u8], limit: usize, out: &mut Vec<u8>) -> Result {
    let stream: Box<dyn Read> = match codec {
        Compression::GZIP(_) => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
        Compression::ZSTD(_) if zstd_at_once(packed, limit, out) => return Ok(()),
        Compression::ZSTD(_) => Box::new(zstd::Decoder::with_buffer(packed)?),
        Compression::BROTLI(_) => Box::new(brotli_decompressor::Decompressor::new(packed, 1 << 16)),
        Compression::SNAPPY => {
            let length = snap::raw::decompress_len(packed)?;
            let decode = |room: &mut [u8]| Ok(snap::raw::Decoder::new().decompress(packed, room)?);
            return append(out, within(length, limit)?, decode);
        }
        Compression::LZ4_RAW => return lz4_block(packed, limit, out),
        Compression::LZ4 if packed.starts_with(b"\x04\x22\x4d\x18") => {
            Box::new(lz4_flex::frame::FrameDecoder::new(packed))
        }
        Compression::LZ4 => {
            let blocks = hadoop_blocks(packed).unwrap_or_else(|| vec![(limit, packed)]);
            within(blocks.iter().map(|(length, _)| length).sum(), limit)?;
            return blocks
                .into_iter()
                .try_for_each(|(length, block)| lz4_block(block, length, out));
        }
        other => bail!("compression with {other} is not supported"),
    };
    within(stream.take(limit as u64 + 1).read_to_end(out)?, limit).map(drop)
}

/// Decodes into the room that `out` has, which spares a stream's window and the copy from it.
/// If that fails for any reason, `out` is as it was.
fn zstd_at_once(packed: &[u8], limit: usize, out: &mut Vec<u8>) -> bool {
    let start = out.len();
    let mut room = Cursor::new(&mut *out);
    room.set_position(start as u64);
    let decoder = zstd::bulk::Decompressor::new();
    let length = decoder.and_then(|mut decoder| decoder.decompress_to_buffer(packed, &mut room));
    let is_done = length.is_ok_and(|length| length <= limit);
    if !is_done {
        out.truncate(start);
    }
    is_done
}

fn within(length: usize, limit: usize) -> Result<usize> {
    ensure!(length <= MAX_PIECE, "it is over the limit of {} MiB", MAX_PIECE >> 20);
    ensure!(length <= limit, "it has more bytes than its values can take");
    Ok(length)
}

/// `decode` gets room for `most` bytes, and returns how many it has written.
fn append(
    out: &mut Vec<u8>,
    most: usize,
    decode: impl FnOnce(&mut [u8]) -> Result<usize>,
) -> Result {
    let start = out.len();
    out.try_reserve_exact(most)?;
    out.resize(start + most, 0);
    let length = decode(&mut out[start..])?;
    out.truncate(start + length);
    Ok(())
}

/// A block does not say how long it is, so this tries ever more room, up to `limit`.
fn lz4_block(packed: &[u8], limit: usize, out: &mut Vec<u8>) -> Result {
    let (start, mut room) = (out.len(), packed.len());
    loop {
        room = (4 * room + 64).min(limit);
        match append(out, room, |room| Ok(lz4_flex::block::decompress_into(packed, room)?)) {
            // No byte of a block stands for more than 255.
            Err(_) if room < limit.min(255 * packed.len()) => out.truncate(start),
            outcome => return outcome,
        }
    }
}

/// Writers disagreed on what the old codec `LZ4` is: a frame, a bare block, or Hadoop's blocks, each
/// behind its two lengths. `None` if `packed` is not the last of these.
fn hadoop_blocks(mut packed: &[u8]) -> Option<Vec<(usize, &[u8])>> {
    let mut blocks = Vec::new();
    while !packed.is_empty() {
        let mut length =
            || Some(u32::from_be_bytes(packed.split_off(..4)?.try_into().ok()?) as usize);
        let (unpacked, stored) = (length()?, length()?);
        blocks.push((unpacked, packed.split_off(..stored)?));
    }
    Some(blocks)
}
