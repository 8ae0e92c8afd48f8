//! The names of a file's columns, and how a source gets from them back to the tables.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use beamfence::table::ColumnType;
use beamfence::{Error, Result};

use super::metadata::{Stored, key};
use crate::io::input::excerpt;
use crate::io::parts::POSITION;

/// A column of a file that is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    /// That of a single value, or of a list's elements.
    pub kind: ColumnType,
    pub is_list: bool,
}

/// How a format names its columns.
#[derive(Clone, Copy)]
pub struct Naming {
    /// Whether the source's columns have the names and shapes that they had in its files.
    pub keeps_input: bool,
    /// The characters that no name may have. Each becomes `_`.
    pub is_forbidden: fn(char) -> bool,
}

impl Naming {
    pub(super) fn lumi(self) -> &'static str {
        if self.keeps_input { "luminosityBlock" } else { "lumi" }
    }

    pub(super) fn allowed(self, name: &str) -> String {
        name.replace(self.is_forbidden, "_")
    }
}

/// `jets_pt` for the column `pt` of the product `jets`.
pub(super) fn prefixed(tag: &str, column: &str) -> String {
    format!("{}_{column}", tag.replace(':', "_"))
}

/// A file's columns, each with a name of its own.
#[derive(Default)]
pub(super) struct Fields {
    pub all: Vec<Field>,
    /// What each name is given to, for a message.
    owners: HashMap<String, Cow<'static, str>>,
}

impl Fields {
    pub fn add(&mut self, field: Field, owner: impl Into<Cow<'static, str>>) -> Result {
        let owner = owner.into();
        if let Some(first) = self.owners.get(&field.name) {
            let name = excerpt(field.name.as_bytes());
            let problem = format_args!(
                "would give two columns the name {name}: {first}, and {owner}; leave one out, or \
                 give its module another label"
            );
            return Err(Error::parameter("products", problem));
        }
        self.owners.insert(field.name.clone(), owner);
        self.all.push(field);
        Ok(())
    }
}

/// Says which column of which product it is.
pub(super) fn owner(tag: &str, column: &str) -> String {
    format!("{} of {}", excerpt(column.as_bytes()), excerpt(tag.as_bytes()))
}

/// What a source needs to know of a file that an output wrote. The default is for any other file.
#[derive(Default)]
pub struct WrittenAs {
    homes: HashMap<String, (String, String)>,
    is_part: bool,
}

impl WrittenAs {
    pub fn read(file: &impl Stored) -> Result<Self> {
        Ok(Self { homes: homes(file)?, is_part: file.metadata(key::PART).is_some() })
    }

    /// A column's table, and its name there. `None` if the source's own rules put it where it was.
    pub fn home(&self, column: &str) -> Option<(String, String)> {
        self.homes.get(column).cloned()
    }

    /// Whether the column is only there for `merge`.
    pub fn is_position(&self, column: &str) -> bool {
        self.is_part && column == POSITION
    }
}

fn homes(file: &impl Stored) -> Result<HashMap<String, (String, String)>> {
    type ByTag = BTreeMap<String, Vec<String>>;
    let products: ByTag = file.json(key::PRODUCTS)?.unwrap_or_default();
    let names: ByTag = file.json(key::NAMES)?.unwrap_or_default();
    let (mut homes, mut homeless) = (HashMap::new(), Vec::new());
    // `source` comes before `source:Jet`, so a column that is in both has its home in the latter.
    for (tag, columns) in &products {
        let table = if tag == "source" { "" } else { tag.strip_prefix("source:").unwrap_or(tag) };
        // `source:jets` yields to a newer `jets`.
        let table = if products.contains_key(table) { tag } else { table }.replace(':', "_");
        for (index, column) in columns.iter().enumerate() {
            let name = names.get(tag).and_then(|names| names.get(index));
            let name = name.cloned().unwrap_or_else(|| prefixed(tag, column));
            // The source puts a list with no prefix in `source`, and in a table of its own too.
            if table.is_empty() && name == *column {
                homeless.push(name);
            } else {
                homes.insert(name, (table.clone(), column.clone()));
            }
        }
    }
    for name in homeless {
        homes.remove(&name);
    }
    Ok(homes)
}
