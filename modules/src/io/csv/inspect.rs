//! What `inspect` says of a table of hits.

use std::path::Path;

use beamfence::inspect::{Description, Inspect};
use beamfence::{LumiId, Result};

use super::CsvSource;
use super::events::{COLUMNS, Division, Events};
use super::table::CsvTable;

impl Inspect for CsvSource {
    fn recognize(path: &Path) -> Result {
        Division::of(path).map(drop)
    }

    fn describe(path: &Path, _: Option<&str>) -> Result<Description> {
        let mut description = Description::default();
        for name in CsvTable::unused_columns(path, &COLUMNS)? {
            description.left_out(&name, "it is not a column of hits");
        }
        let (mut events, mut lumi) = (Events::open(path, 0)?, LumiId { run: 1, lumi: 1 });
        let (mut count, mut hits) = (0, 0);
        while let Some(record) = events.next(&mut lumi)? {
            count += 1;
            hits += record.item().clone()?.len();
        }
        description.parameter("files", [path])?.events(count).fact("Hits", hits);
        Ok(description)
    }
}
