//! A stream that cannot be split, and is decoded on one thread while its text is used on another.

use std::io::{self, Cursor, Read};

use beamfence::ahead::{Ahead, has_helpers};
use beamfence::spare;

use super::{CHUNK, Stream};

/// The most bytes of a piece, and of all that are ahead.
const PIECE: usize = 4 * CHUNK;
const MOST_BYTES: usize = 8 * PIECE;

/// A decoder loses the text of the call in which it finds damage. So it is called just as it would be
/// without this, and loses the same text on any number of threads.
pub(super) enum Overlapped {
    /// Until whole chunks are asked for, which a small file never comes to.
    Direct(Stream),
    Ahead(Piece, Ahead<Piece>),
}

#[derive(Default)]
pub(super) struct Piece {
    text: Cursor<Vec<u8>>,
    /// It comes after the text.
    error: Option<io::Error>,
}

impl Overlapped {
    pub fn new(decoder: Stream) -> Self {
        Self::Direct(decoder)
    }
}

impl Read for Overlapped {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Direct(decoder) if buffer.len() == CHUNK && has_helpers() => {
                let pieces = pieces(std::mem::replace(decoder, Box::new(io::empty())));
                *self = Self::Ahead(Piece::default(), Ahead::new(MOST_BYTES, pieces, |it| it));
                self.read(buffer)
            }
            Self::Direct(decoder) => decoder.read(buffer),
            Self::Ahead(piece, pieces) => {
                while piece.text.position() == piece.text.get_ref().len() as u64 {
                    piece.error.take().map_or(Ok(()), Err)?;
                    let Some(next) = pieces.next() else { break };
                    spare::give(std::mem::replace(piece, next).text.into_inner());
                }
                piece.text.read(buffer)
            }
        }
    }
}

fn pieces(mut decoder: Stream) -> impl Iterator<Item = (Piece, usize)> {
    let mut has_ended = false;
    std::iter::from_fn(move || {
        if has_ended {
            return None;
        }
        let (mut text, mut length, mut error) = (spare::take(PIECE), 0, None);
        while !has_ended && length + CHUNK <= PIECE {
            text.resize(length + CHUNK, 0);
            match decoder.read(&mut text[length..]) {
                Ok(count) => (length, has_ended) = (length + count, count == 0),
                Err(found) if found.kind() == io::ErrorKind::Interrupted => {}
                Err(found) => (error, has_ended) = (Some(found), true),
            }
        }
        text.truncate(length);
        Some((Piece { text: Cursor::new(text), error }, PIECE))
    })
}
