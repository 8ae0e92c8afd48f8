//! Telling by its content which format a job's file has, and what it says of that job.

use std::path::Path;

use super::summaries::Summaries;
use crate::error::{Context, Error, Result};
use crate::module::AnyPartFormat;
use crate::{Origin, Part, Registry};

pub(super) struct Identified<'a> {
    pub path: &'a Path,
    /// The format's.
    pub name: &'a str,
    pub format: AnyPartFormat,
    pub kind: Kind,
}

pub(super) enum Kind {
    Part(Part),
    Whole(Origin),
}

impl<'a> Identified<'a> {
    /// `None` if no format knows the file.
    pub fn of(path: &'a Path, registry: &'a Registry) -> Result<Option<Self>> {
        let refuse =
            |why: &dyn std::fmt::Display| Error::config(format_args!("{}: {why}", path.display()));
        if !path.metadata().map_err(|error| refuse(&error))?.is_file() {
            return Err(refuse(&"not a file"));
        }
        let registered = registry.part_formats.iter().map(|(name, it)| (name.as_str(), *it));
        let formats = registered.chain([("summary", AnyPartFormat::of::<Summaries>())]);
        // A user's part may look like a whole file of a bundled format.
        for (name, format) in formats.clone() {
            if let Some(part) = Error::catch(|| (format.part)(path)).context(|| path.display())? {
                return Ok(Some(Self { path, name, format, kind: Kind::Part(part) }));
            }
        }
        for (name, format) in formats {
            if let Some(whole) =
                Error::catch(|| (format.origin)(path)).context(|| path.display())?
            {
                return Ok(Some(Self { path, name, format, kind: Kind::Whole(whole) }));
            }
        }
        Ok(None)
    }
}
