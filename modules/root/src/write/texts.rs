//! Reading back what a [`FileWriter`](super::FileWriter) has put beside its RNTuples.

use super::container::{BEGIN, FILE_NAME, TEXT_CLASS};
use crate::cursor::Cursor;
use crate::error::{Place, Result, quoted};
use crate::key::Key;
use crate::{File, directory};

/// Whether this crate wrote the file. That does not hold for a copy by `hadd`.
pub fn is_ours(file: &File) -> bool {
    file.key_at(BEGIN).is_ok_and(|key| key.name == FILE_NAME)
}

/// The name and the text of each TObjString in the top directory whose name starts with `prefix`.
pub fn texts(file: &File, prefix: &str) -> Result<Vec<(String, String)>> {
    let read = |key: &Key| -> Result<String> {
        let object = file.object(key)?;
        let mut cursor = Cursor::new(&object);
        let _byte_count_version_and_tobject = cursor.take(16)?;
        Ok(cursor.string()?.into_owned())
    };
    let keys = directory::top_keys(file)?.into_iter();
    let keys = keys.filter(|key| key.class == TEXT_CLASS && key.name.starts_with(prefix));
    keys.map(|key| {
        let text = read(&key).place(|| format!("{} at byte {}", quoted(&key.name), key.seek))?;
        Ok((key.name, text))
    })
    .collect()
}
