//! What `inspect` says of a Parquet file.

use std::collections::HashSet;
use std::path::Path;

use beamfence::Result;
use beamfence::inspect::{Description, Inspect, expect_start};

use super::file::ParquetFile;
use super::{ParquetSource, leaves};
use crate::io::column_output::Stored;
use crate::io::columnar::add_unused;

impl Inspect for ParquetSource {
    fn recognize(path: &Path) -> Result {
        expect_start(path, b"PAR1")
    }

    fn describe(path: &Path, _: Option<&str>) -> Result<Description> {
        let (file, mut description) = (ParquetFile::open(path)?, Description::default());
        let (listing, rows) = (leaves::list(&file)?.0, file.rows_by_group()?);
        description.parameter("files", [path])?.events(rows.iter().sum());
        description.fact("Row groups", rows.len());
        file.describe_job(&mut description);
        let with_numbers: HashSet<&str> = listing.columns.iter().map(|it| &*it.field).collect();
        for (field, _) in &listing.left_out {
            let reason = match with_numbers.contains(&**field) {
                true => "some of its members are neither numbers nor lists of numbers",
                false => "it is neither a number nor a list of numbers",
            };
            description.left_out(field, reason);
        }
        add_unused(&mut description, path, &listing.into())?;
        Ok(description)
    }
}
