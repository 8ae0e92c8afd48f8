//! TOML values that remember where they were written.

use std::sync::Arc;

use indexmap::IndexMap;
use indexmap::map::Entry;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Located;
use super::limits::{self, MAX_DEPTH};
use crate::error::{Error, Origin, Place, Result, suggest};

pub(super) type Table = IndexMap<String, Node>;

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub value: Value,
    pub place: Place,
    /// The place of the key. An element of an array has its own place here.
    pub key: Place,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    /// A string, a number or a boolean. Dates are kept as strings.
    Leaf(toml::Value),
    Array(Vec<Node>),
    Table(Table),
}

impl Node {
    fn new(value: Value, place: &Place) -> Self {
        Self { value, place: place.clone(), key: place.clone() }
    }

    pub fn from_value(value: toml::Value, place: &Place) -> Self {
        let node = |value| Self::from_value(value, place);
        let value = match value {
            toml::Value::Array(items) => Value::Array(items.into_iter().map(node).collect()),
            toml::Value::Table(table) => {
                Value::Table(table.into_iter().map(|(key, value)| (key, node(value))).collect())
            }
            toml::Value::Datetime(date) => Value::Leaf(date.to_string().into()),
            leaf => Value::Leaf(leaf),
        };
        Self::new(value, place)
    }

    /// A TOML value or a bare word. Shells take quotes away, so a list may hold bare words too.
    pub fn from_argument(text: &str, place: &Place) -> Result<Self> {
        let error = match text.parse::<toml::Value>() {
            Ok(value) => return Ok(Self::from_value(value, place)),
            Err(error) => error,
        };
        let list = text.strip_prefix('[').and_then(|text| text.strip_suffix(']'));
        if let Some(list) = list.filter(|list| !list.contains(['[', '{', '"', '\''])) {
            let words = list.split(',').map(str::trim).filter(|word| !word.is_empty());
            let items =
                words.map(|word| Self::from_argument(word, place)).collect::<Result<_>>()?;
            return Ok(Self::new(Value::Array(items), place));
        }
        if text.starts_with(['[', '{', '"', '\'']) {
            let problem = format_args!("the value is not valid TOML: {}", error.message());
            return Err(Error::config(problem).at(place));
        }
        Ok(Self::from_value(text.into(), place))
    }

    fn from_parsed(parsed: Spanned<DeValue>, origin: &Arc<Origin>) -> Result<Self> {
        let place = Place { origin: Some(origin.clone()), span: parsed.span() };
        let too_large = || Error::config("this number is too large").at(&place);
        let value = match parsed.into_inner() {
            DeValue::String(text) => Value::Leaf(text.into_owned().into()),
            DeValue::Boolean(flag) => Value::Leaf(flag.into()),
            DeValue::Datetime(date) => Value::Leaf(date.to_string().into()),
            DeValue::Integer(n) => Value::Leaf(
                i64::from_str_radix(n.as_str(), n.radix()).map_err(|_| too_large())?.into(),
            ),
            DeValue::Float(x) => {
                let fits = |value: &f64| !value.is_infinite() || x.as_str().contains("inf");
                Value::Leaf(x.as_str().parse().ok().filter(fits).ok_or_else(too_large)?.into())
            }
            DeValue::Array(items) => Value::Array(
                items
                    .into_iter()
                    .map(|item| Self::from_parsed(item, origin))
                    .collect::<Result<_>>()?,
            ),
            DeValue::Table(table) => Value::Table(from_parsed(table, origin)?),
        };
        Ok(Self::new(value, &place))
    }

    pub fn to_toml(&self) -> toml::Value {
        match &self.value {
            Value::Leaf(leaf) => leaf.clone(),
            Value::Array(items) => toml::Value::Array(items.iter().map(Self::to_toml).collect()),
            Value::Table(table) => toml::Value::Table(
                table.iter().map(|(key, node)| (key.clone(), node.to_toml())).collect(),
            ),
        }
    }

    fn to_json(&self) -> serde_json::Value {
        match &self.value {
            // JSON has no such numbers, and `null` would make them all equal.
            Value::Leaf(toml::Value::Float(x)) if !x.is_finite() => x.to_string().into(),
            Value::Leaf(leaf) => serde_json::to_value(leaf).unwrap_or_default(),
            Value::Array(items) => items.iter().map(Self::to_json).collect(),
            Value::Table(table) => to_json(table),
        }
    }

    /// The error for a value of `key` that is not `expected`.
    pub fn mismatch(&self, key: &str, expected: impl std::fmt::Display) -> Error {
        let found = match &self.value {
            Value::Leaf(leaf) => leaf.to_string(),
            Value::Array(items) if items.is_empty() => "an empty list".into(),
            Value::Array(_) => "a list".into(),
            Value::Table(_) => "a table".into(),
        };
        Error::config(format_args!("`{key}` must be {expected}, not {found}")).at(&self.place)
    }

    pub fn leaf(&self) -> Option<&toml::Value> {
        if let Value::Leaf(leaf) = &self.value { Some(leaf) } else { None }
    }

    pub fn table(&self, key: &str) -> Result<&Table> {
        if let Value::Table(table) = &self.value {
            Ok(table)
        } else {
            Err(self.mismatch(key, "a table"))
        }
    }

    pub fn located(&self) -> Option<Located> {
        Some(Located { text: self.leaf()?.as_str()?.into(), place: self.place.clone() })
    }

    /// The elements of an array. Any other value stands for a list of one.
    pub fn items(&self) -> &[Self] {
        if let Value::Array(items) = &self.value { items } else { std::slice::from_ref(self) }
    }

    pub fn strings(&self, key: &str) -> Result<Vec<Located>> {
        let string =
            |item: &Self| item.located().ok_or_else(|| item.mismatch(key, "a list of strings"));
        self.items().iter().map(string).collect()
    }
}

pub(super) fn from_parsed(table: DeTable, origin: &Arc<Origin>) -> Result<Table> {
    let entries = table.into_iter().map(|(key, value)| {
        let mut node = Node::from_parsed(value, origin)?;
        node.key.span = key.span();
        Ok((key.into_inner().into_owned(), node))
    });
    entries.collect()
}

pub(super) fn to_json(table: &Table) -> serde_json::Value {
    table.iter().map(|(key, node)| (key.clone(), node.to_json())).collect()
}

/// Lays `upper` over `lower`: tables are merged key by key, and other values are replaced.
pub(super) fn merge(lower: &mut Table, upper: Table) {
    for (key, node) in upper {
        match lower.entry(key) {
            Entry::Vacant(entry) => drop(entry.insert(node)),
            Entry::Occupied(mut entry) => match (&mut entry.get_mut().value, node.value) {
                (Value::Table(lower), Value::Table(upper)) => merge(lower, upper),
                (_, value) => drop(entry.insert(Node { value, ..node })),
            },
        }
    }
}

pub(super) fn find<'a>(table: &'a Table, key: &str) -> Option<&'a Node> {
    let Some((first, rest)) = key.split_once('.') else { return table.get(key) };
    if let Value::Table(table) = &table.get(first)?.value { find(table, rest) } else { None }
}

pub(super) fn insert(mut table: &mut Table, key: &str, node: Node) -> Result {
    let mut parts = parts_of(key)?;
    if parts.len() > MAX_DEPTH {
        return Err(limits::too_deep());
    } else if let first @ ("include" | "override") = parts[0].as_str() {
        return Err(Error::config(format_args!("`{first}` works only in a file")));
    }
    let last = parts.pop().unwrap_or_default();
    for part in parts {
        let empty = || Node::new(Value::Table(Table::new()), &node.key);
        let Value::Table(inner) = &mut table.entry(part.clone()).or_insert_with(empty).value else {
            return Err(Error::config(format_args!(
                "`{key}` cannot be set: `{part}` is not a table"
            )));
        };
        table = inner;
    }
    table.insert(last, node);
    Ok(())
}

pub(super) fn remove(mut table: &mut Table, key: &str) -> Result {
    let missing = |part: &str, table: &Table| {
        let hint = suggest(part, table.keys().map(String::as_str));
        Error::config(format_args!("`{key}` cannot be unset: there is no `{part}`{hint}"))
    };
    let mut parts = parts_of(key)?;
    let last = parts.pop().unwrap_or_default();
    for part in parts {
        let index = table.get_index_of(&part).ok_or_else(|| missing(&part, table))?;
        let Value::Table(inner) = &mut table[index].value else {
            return Err(Error::config(format_args!(
                "`{key}` cannot be unset: `{part}` is not a table"
            )));
        };
        table = inner;
    }
    table.shift_remove(&last).map(drop).ok_or_else(|| missing(&last, table))
}

fn parts_of(key: &str) -> Result<Vec<String>> {
    split_key(key).ok_or_else(|| {
        Error::config(format_args!("`{key}` is not a dotted key, such as `process.threads`"))
    })
}

/// Splits at the dots outside quotes. Unlike in TOML, a bare part may hold any other character.
fn split_key(key: &str) -> Option<Vec<String>> {
    let (mut parts, mut quote) = (vec![String::new()], None);
    for c in key.trim().chars() {
        match (quote, c) {
            (None, '.') => parts.push(String::new()),
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            _ => parts.last_mut()?.push(c),
        }
    }
    let whole = quote.is_none() && parts.iter().all(|part| !part.is_empty());
    whole.then_some(parts)
}
