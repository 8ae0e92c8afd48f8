//! Puts the rows of shards' parts back into input order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::PathBuf;

use beamfence::{Context, Result, ensure};

/// The column of a part that holds each event's position in the input.
pub(super) const POSITION: &str = "position";

/// One part, read a row at a time.
pub(super) trait Cursor {
    /// Moves to the next row, and returns its position.
    fn advance(&mut self) -> Result<Option<u64>>;
}

/// Calls `take` at each row of the parts at `paths`, by rising position.
pub(super) fn interleave<C: Cursor>(
    paths: &[PathBuf],
    cursors: &mut [C],
    mut take: impl FnMut(&mut C) -> Result,
) -> Result {
    let advance = |cursors: &mut [C], part: usize| {
        let position = cursors[part].advance().context(|| paths[part].display())?;
        Ok(position.map(|position| Reverse((position, part))))
    };
    let firsts = (0..cursors.len()).filter_map(|part| advance(cursors, part).transpose());
    let mut next: BinaryHeap<_> = firsts.collect::<Result<_>>()?;
    let mut last = None;
    while let Some(Reverse((position, part))) = next.pop() {
        ensure!(
            last.is_none_or(
                |(before, owner)| before < position || (before, owner) == (position, part)
            ),
            "{}: the event at position {position} is out of order, or in another part too",
            paths[part].display()
        );
        last = Some((position, part));
        take(&mut cursors[part])?;
        next.extend(advance(cursors, part)?);
    }
    Ok(())
}
