//! The pieces that envelopes are made of.

use crate::cursor::Cursor;
use crate::error::{Place, Result, bail, ensure};

/// Where stored bytes are in the file.
#[derive(Clone, Copy)]
pub(super) struct Locator {
    pub start: u64,
    pub size: u64,
}

/// Where an envelope is, and its length once it is decompressed.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub locator: Locator,
    pub length: u64,
}

/// What follows a frame's size. Later formats may add to a frame, so its end is found by its size.
fn frame<'b>(cursor: &mut Cursor<'b>, is_list: bool) -> Result<Cursor<'b>> {
    let size: i64 = cursor.little()?;
    let sort = if is_list { "list" } else { "record" };
    let payload = size.unsigned_abs().checked_sub(8).filter(|_| (size < 0) == is_list);
    let Some(payload) = payload else { bail!("a {sort} cannot have the size {size}") };
    cursor.take(payload as usize).map(Cursor::new).place(|| format!("a {sort} is cut short"))
}

pub(super) fn record<'b>(cursor: &mut Cursor<'b>) -> Result<Cursor<'b>> {
    frame(cursor, false)
}

/// A list's number of items, which is no more than its bytes, and those bytes.
pub(super) fn list<'b>(cursor: &mut Cursor<'b>) -> Result<(usize, Cursor<'b>)> {
    let mut items = frame(cursor, true)?;
    let (count, bytes) = (items.little::<u32>()? as usize, items.rest().len());
    ensure!(count <= bytes, "a list claims {count} items in {bytes} bytes");
    Ok((count, items))
}

/// Calls `parse` on each record of a list. `what` names one of them in an error.
pub(super) fn each_record(
    cursor: &mut Cursor,
    what: &str,
    mut parse: impl FnMut(&mut Cursor) -> Result<()>,
) -> Result<()> {
    let (count, mut items) = list(cursor).place(|| format!("its {what}s"))?;
    for index in 0..count {
        let parsed = record(&mut items).and_then(|mut record| parse(&mut record));
        parsed.place(|| format!("{what} {index}"))?;
    }
    Ok(())
}

pub(super) fn string(cursor: &mut Cursor) -> Result<String> {
    let length: u32 = cursor.little()?;
    Ok(String::from_utf8_lossy(cursor.take(length as usize)?).into_owned())
}

pub(super) fn locator(cursor: &mut Cursor) -> Result<Locator> {
    const LARGE: u32 = 1;
    let head: i32 = cursor.little()?;
    // The negative of a special locator's head has its type in the highest byte.
    let size = match head.unsigned_abs() {
        size if head >= 0 => size.into(),
        special if special >> 24 == LARGE => cursor.little()?,
        special => bail!("a locator has type {}, which is not for files", special >> 24),
    };
    Ok(Locator { start: cursor.little()?, size })
}

/// A flag marks something that an older reader would misread, and this one knows none.
pub(super) fn refuse_features(cursor: &mut Cursor) -> Result<()> {
    // The highest bit of a word says that another follows.
    for first in (0u64..).step_by(63) {
        let word: i64 = cursor.little()?;
        ensure!(
            word & i64::MAX == 0,
            "it has feature flag {} of a later RNTuple format, which is not supported",
            first + u64::from(word.trailing_zeros())
        );
        if word == 0 {
            break;
        }
    }
    Ok(())
}
