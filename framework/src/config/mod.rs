//! Configurations: TOML files and overrides, turned into a checked description of a job.

mod describe;
pub(crate) mod description;
mod file;
mod input;
pub(crate) mod keys;
mod like;
pub(crate) mod limits;
mod lumi_mask;
mod nesting;
mod outputs;
mod sequences;
mod spec;
#[cfg(test)]
mod tests;
mod tree;
mod variations;
pub(crate) mod wildcards;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

pub(crate) use self::description::*;
pub(crate) use self::input::{Bookmark, Input};
pub(crate) use self::lumi_mask::LumiMask;
use self::tree::{Node, Table};
use crate::error::{Error, Origin, Place, Result};

/// The settings and the pipeline of a job. Most of it is checked when a job is made from it.
///
/// ```
/// let mut config = beamfence::Config::parse("[source]\ntype = 'Empty'")?;
/// config.set("process.events", 100)?.set_text("process.threads=4")?;
/// # Ok::<(), beamfence::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Config {
    root: Table,
    /// The main file, for errors about what is missing from it.
    place: Place,
    /// The main file and its includes.
    files: Vec<PathBuf>,
}

impl Config {
    /// A configuration with no keys.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a TOML file and those that it includes. Paths are relative to the file that holds them.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let place = argument(path.display().to_string());
        let mut loader = file::Loader::default();
        Ok(Self { root: loader.load(path)?, place, files: loader.loaded })
    }

    /// Reads a TOML text. Its paths and includes are relative to the working directory.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_in(text, Path::new(""))
    }

    /// Like [`parse`](Self::parse), with paths that are relative to `folder`.
    pub(crate) fn parse_in(text: &str, folder: &Path) -> Result<Self> {
        let mut loader = file::Loader::default();
        let root = loader.parse("<configuration>", text, folder)?;
        Ok(Self { root, place: Place::default(), files: loader.loaded })
    }

    /// Replaces the value at a dotted key, and creates the tables above it. A struct or a map gives
    /// a table. Paths are relative to the working directory.
    pub fn set(&mut self, key: &str, value: impl Serialize) -> Result<&mut Self> {
        self.set_from(key, value, format!("`{key}`, set by the program"))
    }

    /// Applies `KEY=VALUE` as `--set` does: the value is TOML, and a bare word is a string.
    pub fn set_text(&mut self, assignment: &str) -> Result<&mut Self> {
        let place = argument(format!("--set {assignment}"));
        let (key, text) = assignment.split_once('=').ok_or_else(|| {
            Error::config("expected KEY=VALUE, such as `process.threads=4`").at(&place)
        })?;
        let value = Origin { name: format!("--set {key}"), text: text.into(), ..Origin::default() };
        limits::check_text(&Arc::new(value), &mut 0)?;
        self.insert(key, Node::from_argument(text.trim(), &place)?)
    }

    /// Like [`set`](Self::set), for a value that errors attribute to `origin`, such as a flag.
    pub(crate) fn set_from(
        &mut self,
        key: &str,
        value: impl Serialize,
        origin: String,
    ) -> Result<&mut Self> {
        let place = argument(origin);
        let value = toml::Value::try_from(value).map_err(|error| {
            Error::config(format_args!("`{key}` cannot hold this value: {error}")).at(&place)
        })?;
        self.insert(key, Node::from_value(value, &place))
    }

    /// Like [`set_from`](Self::set_from), with paths that are relative to `folder`.
    pub(crate) fn set_in(
        &mut self,
        key: &str,
        value: toml::Value,
        folder: &Path,
    ) -> Result<&mut Self> {
        let (name, directory) = (format!("`{key}`, set by the program"), folder.into());
        let origin = Some(Arc::new(Origin { name, directory, ..Origin::default() }));
        self.insert(key, Node::from_value(value, &Place { origin, span: 0..0 }))
    }

    /// Removes a dotted key, which must be there.
    pub(crate) fn unset(&mut self, key: &str) -> Result {
        tree::remove(&mut self.root, key)
    }

    /// The value that was given for a key whose parts have no dots.
    pub(crate) fn get(&self, key: &str) -> Option<toml::Value> {
        tree::find(&self.root, key).map(Node::to_toml)
    }

    /// Checks all that can be checked without knowing the module types.
    pub(crate) fn describe(&self) -> Result<Description> {
        limits::check_tree(&self.root)?;
        let description = describe::describe(&self.root, &self.place)?;
        let streams = tree::find(&self.root, "process.streams").map(|node| node.place.clone());
        limits::check_instances(description.modules.len(), description.process.streams)
            .map_err(|error| error.at(&streams.unwrap_or_default()))?;
        let mask = description.input.lumi_mask.iter().map(|mask| mask.file.clone());
        Ok(Description { files: self.files.iter().cloned().chain(mask).collect(), ..description })
    }

    /// Removes a top-level key.
    pub(crate) fn remove(&mut self, key: &str) {
        self.root.shift_remove(key);
    }

    fn insert(&mut self, key: &str, node: Node) -> Result<&mut Self> {
        let place = node.place.clone();
        tree::insert(&mut self.root, key, node).map_err(|error| error.at(&place))?;
        variations::unfold_keys(&mut self.root, true)?;
        Ok(self)
    }
}

fn argument(name: String) -> Place {
    Place { origin: Some(Arc::new(Origin { name, ..Origin::default() })), span: 0..0 }
}
