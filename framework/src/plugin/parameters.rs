//! The parameters that a plug-in's type describes: their JSON Schema, and checking a table against them.

use std::fmt;
use std::ops::RangeInclusive;

use serde_json::{Map, Value as Json, json};

use super::abi::{self, Slice, Value};
use crate::error::{Error, Result};
use crate::module::unknown_parameter;

pub(super) struct Key {
    pub name: String,
    help: String,
    is_required: bool,
    default: Option<Json>,
    shape: Shape,
}

pub(super) enum Shape {
    Flag,
    Integer(RangeInclusive<i64>),
    /// `FLOAT` or `DOUBLE`.
    Number(u32, Option<RangeInclusive<f64>>),
    Text,
    List(Box<Shape>),
    Keys(Vec<Key>),
}

impl Shape {
    pub fn new(described: &abi::Parameter<'_>) -> Result<Self> {
        let abi::Parameter { kind, least, most, inner, .. } = *described;
        Ok(match (kind, inner) {
            (abi::FLAG, _) => Self::Flag,
            (abi::INTEGER, _) => {
                let bound = |it: Value, or| if it.kind == abi::ABSENT { or } else { it.integer };
                Self::Integer(bound(least, i64::MIN)..=bound(most, i64::MAX))
            }
            (abi::FLOAT | abi::DOUBLE, _) => {
                let bound = |it: Value, or| {
                    if it.kind == abi::ABSENT { or } else { as_written(it.number, kind) }
                };
                let range = bound(least, f64::NEG_INFINITY)..=bound(most, f64::INFINITY);
                Self::Number(
                    kind,
                    [least, most].iter().any(|it| it.kind != abi::ABSENT).then_some(range),
                )
            }
            (abi::STRING, _) => Self::Text,
            (abi::LIST, Some(element)) => Self::List(Box::new(Self::new(element)?)),
            (abi::KEYS, first) => {
                let mut keys: Vec<Key> = Vec::new();
                for key in std::iter::successors(first, |key| key.next) {
                    let name = key.name.text().into_owned();
                    let is_new = keys.iter().all(|other| other.name != name);
                    crate::ensure!(is_new, "it has two parameters named `{name}`");
                    keys.push(Key {
                        name,
                        help: key.help.text().into(),
                        is_required: key.is_required != 0,
                        default: shown(&key.default_value),
                        shape: Self::new(key)?,
                    });
                }
                Self::Keys(keys)
            }
            _ => return Err(abi::unknown("kind of parameter")),
        })
    }

    pub fn keys(&self) -> &[Key] {
        if let Self::Keys(keys) = self { keys } else { &[] }
    }

    pub fn schema(&self, help: &str) -> Json {
        let mut schema = match self {
            Self::Flag => json!({"type": "boolean"}),
            Self::Integer(range) => {
                json!({"type": "integer", "minimum": range.start(), "maximum": range.end()})
            }
            Self::Number(_, range) => {
                let mut schema = json!({"type": "number"});
                let bounds =
                    range.iter().flat_map(|it| [("minimum", it.start()), ("maximum", it.end())]);
                for (name, bound) in bounds.filter(|(_, bound)| bound.is_finite()) {
                    schema[name] = json!(bound);
                }
                schema
            }
            Self::Text => json!({"type": "string"}),
            Self::List(element) => json!({"type": "array", "items": element.schema("")}),
            Self::Keys(keys) => {
                let mut properties = Map::new();
                for key in keys {
                    let mut schema = key.shape.schema(&key.help);
                    if let Some(default) = &key.default {
                        schema["default"] = default.clone();
                    }
                    properties.insert(key.name.clone(), schema);
                }
                let required = keys.iter().filter(|key| key.is_required).map(|key| &key.name);
                json!({
                    "type": "object",
                    "properties": properties,
                    "required": required.collect::<Vec<_>>(),
                    "additionalProperties": false,
                })
            }
        };
        if !help.is_empty() {
            schema["description"] = help.into();
        }
        schema
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag => write!(f, "true or false"),
            Self::Integer(range) => match (*range.start(), *range.end()) {
                (i64::MIN, i64::MAX) => write!(f, "a whole number"),
                (least, i64::MAX) => write!(f, "a whole number, {least} or more"),
                (least, most) => write!(f, "a whole number from {least} to {most}"),
            },
            Self::Number(_, Some(range)) => {
                write!(f, "a number from {:?} to {:?}", range.start(), range.end())
            }
            Self::Number(abi::FLOAT, None) => write!(f, "a number that a `float` can hold"),
            Self::Number(..) => write!(f, "a number"),
            Self::Text => write!(f, "a string"),
            Self::List(_) => write!(f, "a list"),
            Self::Keys(_) => write!(f, "a table"),
        }
    }
}

/// A widened `0.1f` has more digits than anybody wrote.
fn as_written(number: f64, kind: u32) -> f64 {
    if kind == abi::FLOAT { (number as f32).to_string().parse().unwrap_or(number) } else { number }
}

fn shown(value: &Value<'_>) -> Option<Json> {
    Some(match value.kind {
        abi::FLAG => (value.integer != 0).into(),
        abi::INTEGER => value.integer.into(),
        abi::FLOAT | abi::DOUBLE => {
            serde_json::Number::from_f64(as_written(value.number, value.kind))?.into()
        }
        abi::STRING => value.text.text().into(),
        abi::LIST => value.items.get().iter().map(shown).collect::<Option<Vec<_>>>()?.into(),
        _ => return None,
    })
}

/// A module's parameters, checked and laid out for the plug-in.
pub(super) struct Given {
    root: Value<'static>,
    /// What `root` points to.
    texts: Vec<String>,
    lists: Vec<Vec<Value<'static>>>,
}

impl Given {
    /// Errors are [`about`](Error::about) their key.
    pub fn new(keys: &[Key], table: &toml::Table, framework_keys: &[&str]) -> Result<Self> {
        let mut given = Self { root: Value::of(abi::KEYS), texts: Vec::new(), lists: Vec::new() };
        given.root = given.table(keys, table, "", framework_keys)?;
        Ok(given)
    }

    pub fn root(&self) -> &Value<'_> {
        &self.root
    }

    fn table(
        &mut self,
        keys: &[Key],
        table: &toml::Table,
        prefix: &str,
        framework_keys: &[&str],
    ) -> Result<Value<'static>> {
        let known: Vec<&str> = keys.iter().map(|key| key.name.as_str()).collect();
        // A misspelt key is the better explanation of a missing one.
        if let Some(name) = table.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(unknown_parameter(format!("{prefix}{name}"), known, framework_keys));
        }
        let mut items = Vec::new();
        for Key { name, shape, is_required, .. } in keys {
            items.push(match table.get(name) {
                Some(value) => self.value(shape, value, &format!("{prefix}{name}"))?,
                None if *is_required => {
                    let error = Error::new(format_args!("missing parameter `{prefix}{name}`"));
                    return Err(error.about(prefix.trim_end_matches('.').into()));
                }
                None => Value::of(abi::ABSENT),
            });
        }
        Ok(self.list(abi::KEYS, items))
    }

    fn value(&mut self, shape: &Shape, value: &toml::Value, key: &str) -> Result<Value<'static>> {
        use toml::Value::*;
        let number = value.as_float().or(value.as_integer().map(|whole| whole as f64));
        Ok(match (shape, value, number) {
            (Shape::Flag, &Boolean(flag), _) => {
                Value { integer: flag.into(), ..Value::of(abi::FLAG) }
            }
            (Shape::Integer(range), &Integer(integer), _) if range.contains(&integer) => {
                Value { integer, ..Value::of(abi::INTEGER) }
            }
            (Shape::Number(kind, range), _, Some(number))
                if fits(number, *kind, range.as_ref()) =>
            {
                Value { number, ..Value::of(*kind) }
            }
            (Shape::Text, String(text), _) => {
                let copy = text.clone();
                // SAFETY: `texts` keeps the string, whose bytes stay where they are when it moves.
                let text = unsafe { Slice::unbound(copy.as_bytes()) };
                self.texts.push(copy);
                Value { text, ..Value::of(abi::STRING) }
            }
            (Shape::List(element), Array(items), _) => {
                let item = |(index, item)| self.value(element, item, &format!("{key}.{index}"));
                let items = items.iter().enumerate().map(item).collect::<Result<_>>()?;
                self.list(abi::LIST, items)
            }
            // A string stands for a list of one, as `--set source.files=a.csv` gives it.
            (Shape::List(element), String(_), _) if matches!(**element, Shape::Text) => {
                let item = self.value(element, value, key)?;
                self.list(abi::LIST, vec![item])
            }
            (Shape::Keys(keys), Table(table), _) => {
                self.table(keys, table, &format!("{key}."), &[])?
            }
            (_, Array(_), _) => return Err(mismatch(key, shape, "a list")),
            (_, Table(_), _) => return Err(mismatch(key, shape, "a table")),
            (_, Float(number), _) => return Err(mismatch(key, shape, format_args!("{number:?}"))),
            _ => return Err(mismatch(key, shape, value)),
        })
    }

    fn list(&mut self, kind: u32, items: Vec<Value<'static>>) -> Value<'static> {
        // SAFETY: `lists` keeps the vector, whose items stay where they are when it moves.
        let value = Value { items: unsafe { Slice::unbound(&items) }, ..Value::of(kind) };
        self.lists.push(items);
        value
    }
}

/// A `float` is compared as one, or `0.1` would be below the bound `0.1f`.
fn fits(number: f64, kind: u32, range: Option<&RangeInclusive<f64>>) -> bool {
    let stored = |x: f64| if kind == abi::FLOAT { f64::from(x as f32) } else { x };
    stored(number).is_finite() == number.is_finite()
        && range
            .is_none_or(|it| (stored(*it.start())..=stored(*it.end())).contains(&stored(number)))
}

fn mismatch(key: &str, shape: &Shape, found: impl fmt::Display) -> Error {
    Error::parameter(key, format_args!("must be {shape}, not {found}"))
}
