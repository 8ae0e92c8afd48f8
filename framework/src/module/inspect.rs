//! How a source tells `beamfence inspect` about a file.
//!
//! The command makes the source itself to learn its tables, so they are always those of a job.
//! [`Inspect`] gives the parameters for that, and what the tables do not show.
//!
//! ```
//! use std::path::Path;
//!
//! use beamfence::inspect::{Description, Inspect};
//!
//! struct Frames;
//!
//! impl Inspect for Frames {
//!     fn recognize(path: &Path) -> beamfence::Result {
//!         beamfence::inspect::expect_start(path, b"FRAMES")
//!     }
//!
//!     fn describe(path: &Path, _: Option<&str>) -> beamfence::Result<Description> {
//!         let mut description = Description::default();
//!         description.parameter("file", path)?.events(path.metadata()?.len() / 4096);
//!         Ok(description)
//!     }
//! }
//!
//! beamfence::Registry::new().inspector::<Frames>("Frames");
//! ```

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Serialize;

use super::Registry;
use crate::error::Result;

/// A source's files, for [`Registry::inspector`]. Errors need not name the file.
pub trait Inspect {
    /// Succeeds if the file's first bytes show it to be for this source, however damaged the rest is.
    /// The error is shown only if no source takes the file.
    fn recognize(path: &Path) -> Result;

    /// The file's sets of events, in a format that can have several.
    fn trees(_path: &Path) -> Result<Vec<Tree>> {
        Ok(Vec::new())
    }

    /// Describes one of the file's [`trees`](Self::trees), or the file if it has none.
    fn describe(path: &Path, tree: Option<&str>) -> Result<Description>;
}

/// Fails unless the file starts with `magic`, which is all that most formats need to be recognized.
pub fn expect_start(path: &Path, magic: &[u8]) -> Result {
    let mut start = Vec::new();
    File::open(path)?.take(magic.len() as u64).read_to_end(&mut start)?;
    crate::ensure!(start == magic, "it does not start with `{}`", magic.escape_ascii());
    Ok(())
}

/// One of a file's sets of events.
#[derive(Clone, Debug, Serialize)]
pub struct Tree {
    pub(crate) name: String,
    pub(crate) kind: String,
    pub(crate) entries: Option<u64>,
    #[serde(rename = "default")]
    pub(crate) is_default: bool,
}

impl Tree {
    /// `kind` is the format's word for it, and `entries` is `None` if it cannot be read. The default
    /// tree is the one that a job reads unless it names another.
    pub fn new(name: &str, kind: &str, entries: Option<u64>, is_default: bool) -> Self {
        Self { name: name.to_owned(), kind: kind.to_owned(), entries, is_default }
    }
}

/// What a source knows of a file, beside the products that it declares.
#[derive(Clone, Debug, Default)]
pub struct Description {
    pub(crate) parameters: toml::Table,
    pub(crate) events: Option<u64>,
    pub(crate) facts: Vec<(String, String)>,
    pub(crate) single_rows: Vec<String>,
    pub(crate) left_out: Vec<LeftOut>,
    pub(crate) provenance: Option<Provenance>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct LeftOut {
    pub name: String,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Provenance {
    pub version: String,
    pub configuration: serde_json::Value,
    pub interrupted: bool,
}

impl Description {
    /// Adds a key to the `[source]` table that reads the file. One of them must name the file.
    /// A file that has no events, such as one of constants, gets none, and only its facts are shown.
    pub fn parameter(&mut self, key: &str, value: impl Serialize) -> Result<&mut Self> {
        self.parameters.insert(key.to_owned(), toml::Value::try_from(value)?);
        Ok(self)
    }

    /// How many events a job would read.
    pub fn events(&mut self, count: u64) -> &mut Self {
        self.events = Some(count);
        self
    }

    /// Adds a line about the file, such as its format's version.
    pub fn fact(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.facts.push((name.to_owned(), value.to_string()));
        self
    }

    /// Says that the table `source:instance` has one row in every event.
    pub fn single_row(&mut self, instance: &str) -> &mut Self {
        self.single_rows.push(instance.to_owned());
        self
    }

    /// Names something in the file that no product has.
    pub fn left_out(&mut self, name: &str, reason: impl Display) -> &mut Self {
        self.left_out.push(LeftOut { name: name.to_owned(), reason: reason.to_string() });
        self
    }

    /// For a file that a job wrote: what it stored of its [`JobInfo`](crate::JobInfo), and whether
    /// it was interrupted. That it is a shard's part is found by its [`PartFormat`](crate::PartFormat).
    pub fn written_by(
        &mut self,
        version: &str,
        configuration: &str,
        interrupted: bool,
    ) -> &mut Self {
        let configuration = serde_json::from_str(configuration).unwrap_or_default();
        self.provenance =
            Some(Provenance { version: version.to_owned(), configuration, interrupted });
        self
    }
}

/// An [`Inspect`] in the registry.
#[derive(Clone, Copy)]
pub(crate) struct Inspector {
    pub recognize: fn(&Path) -> Result,
    pub trees: fn(&Path) -> Result<Vec<Tree>>,
    pub describe: fn(&Path, Option<&str>) -> Result<Description>,
}

impl Registry {
    /// Lets `beamfence inspect` describe the files of the source that is registered as `name`.
    /// Of several that recognize a file, the last to be registered gets it.
    pub fn inspector<I: Inspect>(&mut self, name: &str) -> &mut Self {
        let inspector =
            Inspector { recognize: I::recognize, trees: I::trees, describe: I::describe };
        self.inspectors.retain(|(other, _)| other != name);
        self.inspectors.push((name.to_owned(), inspector));
        self
    }
}
