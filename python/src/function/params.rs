//! The keys of `PythonFilter` and `PythonProducer`.

use std::path::PathBuf;

use beamfence::prelude::*;
use beamfence::table::Schema;
use serde_json::{Map, Value};

/// Calls a Python function, and passes the events for which it gives true.
#[derive(Deserialize, JsonSchema)]
pub struct FilterParams(pub Params);

/// Calls a Python function, and puts the table that it gives.
#[derive(Deserialize, JsonSchema)]
pub struct ProducerParams(pub Params);

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Params {
    /// Its name in `file`, or `MODULE:NAME` to import it. From Python it can be the function itself.
    pub function: String,
    /// A Python file that defines it.
    pub file: Option<PathBuf>,
    /// The table that is its first argument. Or a table for each of its arguments, by name.
    #[serde(default)]
    src: Value,
    /// The columns that it needs, so that no others are read: a list, or with named tables a list for each. The default is all.
    #[serde(default)]
    columns: Value,
    /// Whether it gets NumPy arrays of one event, or Awkward arrays of many.
    #[serde(default)]
    pub arrays: Arrays,
    /// With Awkward arrays: the most events in one call.
    #[serde(default = "default_max_events")]
    pub max_events: usize,
    /// Gives it the argument `id` too, with `run`, `lumi` and `event`.
    #[serde(default)]
    pub id: bool,
    /// More arguments, by name.
    #[serde(default)]
    #[schemars(with = "Map<String, Value>")]
    pub parameters: toml::Table,
    /// For a producer: the type of each column that it gives, as in `{ ht = "f32" }`.
    #[serde(default)]
    pub out: Map<String, Value>,
    /// For a producer: its table has one row in every event.
    #[serde(default)]
    pub one_row: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Arrays {
    #[default]
    Numpy,
    Awkward,
}

fn default_max_events() -> usize {
    250_000
}

/// One of a function's tables.
pub struct Source<'p> {
    /// That of its argument, unless that is simply the first.
    pub name: Option<&'p str>,
    pub tag: Tag,
    pub columns: Option<Vec<&'p str>>,
}

impl Params {
    pub fn sources(&self) -> Result<Vec<Source<'_>>> {
        let wrong = |key, expected| Err(Error::parameter(key, format_args!("must be {expected}")));
        match (&self.src, &self.columns) {
            (Value::Null, Value::Null) => Ok(Vec::new()),
            (Value::Null, _) => Err(Error::parameter("columns", "needs `src`")),
            (Value::String(_), columns) => Ok(vec![source(None, &self.src, columns)?]),
            (Value::Object(tags), Value::Null | Value::Object(_)) => {
                let mut listed = self.columns.as_object().into_iter().flat_map(Map::keys);
                if let Some(name) = listed.find(|name| !tags.contains_key(*name)) {
                    return Err(Error::parameter(
                        "columns",
                        format_args!("has `{name}`, but `src` does not"),
                    ));
                }
                tags.iter()
                    .map(|(name, tag)| source(Some(name), tag, &self.columns[name]))
                    .collect()
            }
            (Value::Object(_), _) => {
                wrong("columns", "a table of lists, with the names that `src` has")
            }
            _ => wrong("src", "a product's tag, or a table of them"),
        }
    }

    pub fn out_schema(&self) -> Result<Schema> {
        if self.out.is_empty() {
            return Err(Error::parameter(
                "out",
                "must name the columns that the function gives, as in { ht = \"f32\" }",
            ));
        }
        let column = |(name, kind): (&String, &Value)| {
            let refuse = |why: String| Error::parameter(&format!("out.{name}"), why);
            let kind =
                kind.as_str().ok_or_else(|| refuse("must be a type, such as \"f32\"".into()))?;
            Ok((name.clone(), kind.parse().map_err(|error| refuse(format!("is wrong: {error}")))?))
        };
        self.out.iter().map(column).collect()
    }
}

fn source<'p>(name: Option<&'p str>, tag: &Value, columns: &'p Value) -> Result<Source<'p>> {
    let refuse = |key: &str, expected| {
        let key = name.map_or(key.to_owned(), |name| format!("{key}.{name}"));
        Error::parameter(&key, format_args!("must be {expected}"))
    };
    let tag = tag.as_str().ok_or_else(|| refuse("src", "a product's tag"))?.into();
    if columns.is_null() {
        return Ok(Source { name, tag, columns: None });
    }
    let listed = columns.as_array().map_or(std::slice::from_ref(columns), Vec::as_slice);
    let names: Option<_> = listed.iter().map(Value::as_str).collect();
    let columns = Some(names.ok_or_else(|| refuse("columns", "a list of names"))?);
    Ok(Source { name, tag, columns })
}
