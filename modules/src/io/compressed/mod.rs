//! Decompressing a text file, on the job's idle threads where that can be done.

mod codec;
mod frames;
mod overlapped;
mod parallel;

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::sync::Arc;

use self::codec::Codec;
pub(super) use self::codec::MAX_HISTORY;
use self::overlapped::Overlapped;
use self::parallel::Parallel;
use super::at::At;

pub(crate) type Stream = Box<dyn Read + Send>;

/// How much is asked of a stream at a time: small enough to stay in the cache.
pub(super) const CHUNK: usize = 128 << 10;

/// How many bytes tell what a file is.
const HEAD: u64 = 8;

/// Decodes no more than is read. Also says whether the stream was compressed.
pub(crate) fn on_demand(stream: Stream) -> io::Result<(Stream, bool)> {
    let (head, stream) = peek(stream)?;
    match Codec::of(&head) {
        Some(codec) => Ok((codec.decoder(stream)?, true)),
        None => Ok((stream, false)),
    }
}

/// Like [`on_demand`], for a file that is going to be read to its end.
pub(super) fn ahead(file: File) -> io::Result<(Stream, bool)> {
    // A pipe would hold a thread of the job for as long as its writer likes.
    if !file.metadata()?.is_file() {
        return on_demand(Box::new(file));
    }
    let file = Arc::new(file);
    let (head, stream) = peek(Box::new(At::new(&file, 0)))?;
    Ok(match Codec::of(&head) {
        Some(codec) if frames::has_several(&file, codec) => {
            (Box::new(Parallel::new(file, codec)), true)
        }
        Some(codec) => (Box::new(Overlapped::new(codec.decoder(stream)?)), true),
        None => (stream, false),
    })
}

/// The first bytes of `stream`, and a stream that still starts with them.
pub(super) fn peek(mut stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    stream.by_ref().take(HEAD).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}
