//! A configuration as Python gives it, in a form that can be sent to another process.

use std::path::PathBuf;

use serde::Deserialize;

use crate::Config;
use crate::error::{Error, Result};

/// A file or a text, and the changes to make to it.
#[derive(Clone, Deserialize)]
pub struct Recipe {
    file: Option<PathBuf>,
    /// TOML, if there is no file.
    text: String,
    /// What relative paths start at, but for those in a file.
    folder: PathBuf,
    /// Dotted keys to remove.
    unset: Vec<String>,
    /// Dotted keys to set, each with a TOML document that has the key `value`.
    set: Vec<(String, String)>,
    /// The same, for keys that are set only if they have no value yet.
    defaults: Vec<(String, String)>,
}

fn value_in(document: &str) -> Result<toml::Value> {
    let mut table: toml::Table = document.parse().map_err(Error::config)?;
    table.remove("value").ok_or_else(|| Error::config("a setting has no value"))
}

impl Recipe {
    /// The configuration with its changes.
    pub fn config(&self) -> Result<Config> {
        let mut config = match &self.file {
            Some(file) => Config::load(self.folder.join(file))?,
            None => Config::parse_in(&self.text, &self.folder)?,
        };
        self.unset.iter().try_for_each(|key| config.unset(key))?;
        for (key, document) in &self.set {
            config.set_in(key, value_in(document)?, &self.folder)?;
        }
        for (key, document) in &self.defaults {
            if config.get(key).is_none() {
                config.set_in(key, value_in(document)?, &self.folder)?;
            }
        }
        Ok(config)
    }

    /// The options that make its changes on a command line, but for the defaults.
    pub fn options(&self) -> Result<Vec<String>> {
        let unset = self.unset.iter().map(|key| Ok(format!("--unset={key}")));
        let set = self.set.iter().map(|(key, it)| Ok(format!("--set={key}={}", value_in(it)?)));
        unset.chain(set).collect()
    }

    pub(super) fn name(&self) -> String {
        self.file.as_ref().map_or("The pipeline".into(), |file| file.display().to_string())
    }
}
