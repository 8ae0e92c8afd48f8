//! What `inspect` says of a file with named columns, whatever its format.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use beamfence::Result;
use beamfence::inspect::Description;

use super::{Dataset, Listing};

/// Names the columns of numbers that are in no table, and do not identify the events.
pub fn add_unused(description: &mut Description, path: &Path, listing: &Arc<Listing>) -> Result {
    let dataset = Dataset::new([(path, listing)], None)?;
    let used: HashSet<_> = dataset.tables.iter().flat_map(|table| &table.columns).collect();
    let ids = listing.ids();
    for (index, column) in listing.columns.iter().enumerate() {
        if !used.contains(column) && !ids.contains(&Some(index)) {
            let reason = match column.kind {
                None => "the file gives these lists no type of number",
                Some(_) => "its name belongs to another column or table",
            };
            description.left_out(column.spelling(), reason);
        }
    }
    Ok(())
}
