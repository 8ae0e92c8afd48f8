//! The kinds of compression, and their decoders.

use std::io::{self, Read};

use liblzma::stream::CONCATENATED;

use super::{HEAD, Stream};
use crate::io::at::At;

/// The most past text, in bytes, that a compressed file may ask its decoder to keep. It is what
/// `zstd --ultra -22` and `zstd --long` use, and twice what `xz -9` does.
pub const MAX_HISTORY: u32 = 128 << 20;

#[derive(Clone, Copy)]
pub(super) enum Codec {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Codec {
    /// That of a file which starts with `head`.
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // pzstd starts its files with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // After the level comes the mark of a block, or that of the end.
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, ..]
            | [b'B', b'Z', b'h', b'1'..=b'9', 0x17, 0x72, ..] => Some(Self::Bzip2),
            _ => None,
        }
    }

    pub fn decoder(self, stream: Stream) -> io::Result<Stream> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(stream)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::new(stream)?;
                decoder.window_log_max(MAX_HISTORY.ilog2())?;
                Box::new(decoder)
            }
            Self::Xz => {
                // The decoder counts its own tables too, which take less than a MiB.
                let most = u64::from(MAX_HISTORY) + (1 << 20);
                let xz = liblzma::stream::Stream::new_stream_decoder(most, CONCATENATED)?;
                Box::new(liblzma::read::XzDecoder::new_stream(stream, xz))
            }
            Self::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(stream)),
        })
    }

    /// A decoder for the rest of a file, from the start of a frame.
    ///
    /// How much text comes before the report of damage depends on where the decoder's reads end. So
    /// they end where those of a decoder for the whole file would.
    pub fn decoder_from(self, start: At) -> io::Result<Stream> {
        let at_once = match self {
            Self::Zstd => zstd::zstd_safe::DCtx::in_size() as u64,
            // What flate2 reads. The others have no frames.
            _ => 32 << 10,
        };
        let end = HEAD + start.position.saturating_sub(HEAD).next_multiple_of(at_once);
        let (first, rest) = (end - start.position, At::new(&start.file, end));
        self.decoder(Box::new(start.take(first).chain(rest)))
    }

    /// The text of whole frames. `None` if they are not that, or have more than `most` bytes of it.
    pub fn decode_frames(self, packed: &[u8], most: usize) -> Option<Vec<u8>> {
        let mut text = beamfence::spare::take(most);
        let length = match self {
            Self::Gzip => {
                let decoder = flate2::bufread::MultiGzDecoder::new(packed);
                decoder.take(most as u64 + 1).read_to_end(&mut text)
            }
            Self::Zstd => {
                zstd::bulk::Decompressor::new().ok()?.decompress_to_buffer(packed, &mut text)
            }
            Self::Xz | Self::Bzip2 => return None,
        };
        length.is_ok_and(|length| length <= most).then_some(text)
    }
}
