//! Reading RNTuple.

use crate::error::{Result, bail};
use crate::key::Key;
use crate::{File, Tree};

pub(crate) fn open(file: &File, key: &Key) -> Result<Box<dyn Tree>> {
    file.object(key)?;
    file.key_at(file.streamers)?;
    bail!("RNTuple is not supported")
}
