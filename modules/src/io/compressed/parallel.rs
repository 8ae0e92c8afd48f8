//! A file of many frames, which are decoded side by side.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::sync::Arc;

use beamfence::ahead::Ahead;
use beamfence::spare;

use super::codec::Codec;
use super::frames::{Frames, Run};
use super::overlapped::Overlapped;
use crate::io::at::At;

/// Of text that is decoded ahead.
const MOST_BYTES: usize = 96 << 20;

pub(super) struct Parallel {
    codec: Codec,
    text: Cursor<Vec<u8>>,
    rest: Rest,
}

enum Rest {
    /// Each run's text, or else its start.
    Runs(Ahead<Result<Vec<u8>, At>>),
    /// From the first run that has failed on. A stream gives the text up to the damage, and its cause.
    Stream(Overlapped),
}

impl Parallel {
    pub fn new(file: Arc<File>, codec: Codec) -> Self {
        let runs = Frames::new(&file, codec).map(|run| {
            let bytes = run.length + run.most_text;
            (run, bytes)
        });
        let runs = Ahead::new(MOST_BYTES, runs, move |run| decode(codec, &run).ok_or(run.start));
        Self { codec, text: Cursor::default(), rest: Rest::Runs(runs) }
    }
}

fn decode(codec: Codec, run: &Run) -> Option<Vec<u8>> {
    let packed = run.start.clone().bytes(run.length).ok()?;
    let is_whole = run.length > 0 && packed.len() == run.length;
    let text = is_whole.then(|| codec.decode_frames(&packed, run.most_text));
    spare::give(packed);
    text?
}

impl Read for Parallel {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.text.position() == self.text.get_ref().len() as u64 {
            spare::give(std::mem::take(&mut self.text).into_inner());
            match &mut self.rest {
                Rest::Stream(stream) => return stream.read(buffer),
                Rest::Runs(runs) => match runs.next() {
                    Some(Ok(text)) => self.text = Cursor::new(text),
                    Some(Err(start)) => {
                        self.rest = Rest::Stream(Overlapped::new(self.codec.decoder_from(start)?));
                    }
                    None => break,
                },
            }
        }
        self.text.read(buffer)
    }
}
