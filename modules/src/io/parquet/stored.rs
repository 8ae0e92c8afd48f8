//! A file's bytes as the parquet crate takes them: from any thread, and in memory that is used again.

use std::fs::File;
use std::io::BufReader;
use std::sync::Arc;

use beamfence::spare;
use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use crate::io::at::At;

pub(super) struct Stored(pub Arc<File>);

impl Length for Stored {
    fn len(&self) -> u64 {
        Length::len(&*self.0)
    }
}

impl ChunkReader for Stored {
    type T = BufReader<At>;

    /// It is asked for a page's header, which is short.
    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(BufReader::with_capacity(512, At::new(&self.0, start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let bytes = At::new(&self.0, start).bytes(length)?;
        if bytes.len() < length {
            let problem = format!("Expected to read {length} bytes, read only {}", bytes.len());
            return Err(ParquetError::EOF(problem));
        }
        Ok(recycled(bytes))
    }
}

/// `bytes` become a spare vector when their last user has gone.
pub(super) fn recycled(bytes: Vec<u8>) -> Bytes {
    Bytes::from_owner(Recycled(bytes))
}

struct Recycled(Vec<u8>);

impl AsRef<[u8]> for Recycled {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Recycled {
    fn drop(&mut self) {
        spare::give(std::mem::take(&mut self.0));
    }
}
