//! Reading one file from several threads.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use beamfence::spare;

/// A file from some byte on. It does not use the file's own position, which all its readers share.
#[derive(Clone)]
pub(super) struct At {
    pub file: Arc<File>,
    pub position: u64,
}

impl At {
    pub fn new(file: &Arc<File>, position: u64) -> Self {
        Self { file: file.clone(), position }
    }

    /// The next `length` bytes, or fewer at the file's end.
    pub fn bytes(self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = spare::take(length);
        self.take(length as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl Read for At {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}
