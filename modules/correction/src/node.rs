//! A correction's tree, and a row's way through it.

use std::fmt::Display;
use std::sync::Arc;

use crate::axis::{Axis, Flow};
use crate::error::{Error, listed};
use crate::formula::Formula;
use crate::network::Network;
use crate::random::Random;
use crate::signature::Signature;

/// Categories of text are not here: each has been replaced by the node that its text selects.
#[derive(Debug)]
pub(crate) enum Node {
    Constant(f64),
    Binning(Box<Binning>),
    Category(Box<Category>),
    Formula {
        formula: Arc<Formula>,
        parameters: Box<[f64]>,
    },
    Transform(Box<Transform>),
    Random(Random),
    Network(Box<Network>),
    /// A category of text that lacks the key.
    Missing(Error),
}

#[derive(Debug)]
pub(crate) struct Binning {
    pub axes: Vec<Axis>,
    pub flow: Flow,
    /// The last axis varies fastest.
    pub content: Vec<Node>,
    pub outside: Option<Node>,
}

#[derive(Debug)]
pub(crate) struct Category {
    pub column: usize,
    /// Sorted by key.
    pub content: Vec<(i64, Node)>,
    pub default: Option<Node>,
}

/// `content` sees the result of `rule` in the column.
#[derive(Debug)]
pub(crate) struct Transform {
    pub column: usize,
    pub is_integer: bool,
    pub rule: Node,
    pub content: Node,
}

/// Why a row has no result.
pub(crate) enum Miss<'n> {
    Bin(&'n Axis, f64),
    Key(&'n Category, f64),
    Text(&'n Error),
}

impl Node {
    /// Leaves `row` as it was.
    pub fn evaluate(&self, row: &mut [f64], registers: &mut Vec<f64>) -> Result<f64, Miss<'_>> {
        let mut node = self;
        loop {
            node = match node {
                Self::Constant(value) => return Ok(*value),
                Self::Binning(binning) => binning.select(row)?,
                Self::Category(category) => category.select(row)?,
                Self::Formula { formula, parameters } => {
                    return Ok(formula.evaluate(row, parameters, registers));
                }
                Self::Transform(transform) => return transform.evaluate(row, registers),
                Self::Random(random) => return Ok(random.draw(row)),
                Self::Network(network) => return Ok(network.evaluate(row, registers)),
                Self::Missing(error) => return Err(Miss::Text(error)),
            };
        }
    }
}

impl Transform {
    fn evaluate(&self, row: &mut [f64], registers: &mut Vec<f64>) -> Result<f64, Miss<'_>> {
        let mut new = self.rule.evaluate(row, registers)?;
        if self.is_integer {
            // What no integer is near becomes the lowest, as in the package. NaN must not find the key 0.
            new = if new.abs() < i64::MAX as f64 { new.round() } else { i64::MIN as f64 };
        }
        let old = std::mem::replace(&mut row[self.column], new);
        let result = self.content.evaluate(row, registers);
        row[self.column] = old;
        result
    }
}

impl Binning {
    #[inline]
    fn select(&self, row: &[f64]) -> Result<&Node, Miss<'_>> {
        let mut index = 0;
        for axis in &self.axes {
            let value = row[axis.column];
            match axis.bin(value, self.flow) {
                Some(bin) => index = index * axis.bins + bin,
                None => return self.outside.as_ref().ok_or(Miss::Bin(axis, value)),
            }
        }
        Ok(&self.content[index])
    }
}

impl Category {
    #[inline]
    fn select(&self, row: &[f64]) -> Result<&Node, Miss<'_>> {
        let value = row[self.column];
        match self.content.binary_search_by_key(&(value as i64), |(key, _)| *key) {
            Ok(index) => Ok(&self.content[index].1),
            Err(_) => self.default.as_ref().ok_or(Miss::Key(self, value)),
        }
    }
}

impl Miss<'_> {
    #[cold]
    pub fn explain(&self, signature: &Signature) -> Error {
        let name = |column| signature.columns().nth(column).map_or("", |input| &input.name);
        match self {
            Self::Bin(Axis { column, low, high, .. }, value) => Error::new(format_args!(
                "`{}` is {value:?}, outside its bins from {low} to below {high}",
                name(*column)
            )),
            Self::Key(Category { column, content, .. }, value) => {
                no_key(name(*column), value, content.iter().map(|(key, _)| key))
            }
            Self::Text(error) => (*error).clone(),
        }
    }
}

pub(crate) fn no_key(input: &str, key: impl Display, keys: impl Iterator<Item: Display>) -> Error {
    Error::new(format_args!("`{input}` has no key `{key}`; it has {}", listed(keys)))
}
