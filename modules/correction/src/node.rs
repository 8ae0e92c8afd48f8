//! A correction's tree, and a row's way through it.

use std::fmt::{self, Display};
use std::sync::Arc;

use crate::axis::{Axis, Flow};
use crate::error::{Error, listed};
use crate::formula::Formula;
use crate::network::Network;
use crate::random::Distribution;
use crate::signature::Signature;

/// A row's entry in one column.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Value {
    Real(f64),
    Integer(i64),
}

impl Value {
    pub fn real(self) -> f64 {
        match self {
            Self::Real(value) => value,
            Self::Integer(value) => value as f64,
        }
    }

    fn bits(self) -> u64 {
        match self {
            Self::Real(value) => value.to_bits(),
            Self::Integer(value) => value as u64,
        }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Real(value) => write!(f, "{value:?}"),
            Self::Integer(value) => write!(f, "{value}"),
        }
    }
}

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
    Transform {
        column: usize,
        rule: Box<Node>,
        content: Box<Node>,
    },
    Random {
        columns: Box<[usize]>,
        distribution: Distribution,
    },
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

/// Why a row has no result.
pub(crate) enum Miss<'n> {
    Bin(&'n Axis, Value),
    Key(&'n Category, Value),
    Text(&'n Error),
}

impl Node {
    /// Leaves `row` as it was, unless it fails.
    pub fn evaluate(&self, row: &mut [Value], numbers: &mut Vec<f64>) -> Result<f64, Miss<'_>> {
        let mut node = self;
        loop {
            node = match node {
                Self::Constant(value) => return Ok(*value),
                Self::Binning(binning) => binning.select(row)?,
                Self::Category(category) => category.select(row)?,
                Self::Formula { formula, parameters } => {
                    return Ok(formula.evaluate(|column| row[column].real(), parameters, numbers));
                }
                Self::Transform { column, rule, content } => {
                    let (old, new) = (row[*column], rule.evaluate(row, numbers)?);
                    row[*column] = match old {
                        Value::Real(_) => Value::Real(new),
                        Value::Integer(_) => Value::Integer(nearest(new)),
                    };
                    let result = content.evaluate(row, numbers);
                    row[*column] = old;
                    return result;
                }
                Self::Random { columns, distribution } => {
                    return Ok(distribution.draw(columns.iter().map(|&column| row[column].bits())));
                }
                Self::Network(network) => {
                    return Ok(network.evaluate(|column| row[column].real(), numbers));
                }
                Self::Missing(error) => return Err(Miss::Text(error)),
            };
        }
    }
}

/// What no integer is near becomes the lowest, as in the package. NaN must not find the key 0.
fn nearest(value: f64) -> i64 {
    if value.abs() < i64::MAX as f64 { value.round() as i64 } else { i64::MIN }
}

impl Binning {
    #[inline]
    fn select(&self, row: &[Value]) -> Result<&Node, Miss<'_>> {
        let mut index = 0;
        for axis in &self.axes {
            let value = row[axis.column];
            match axis.bin(value.real(), self.flow) {
                Some(bin) => index = index * axis.bins + bin,
                None => return self.outside.as_ref().ok_or(Miss::Bin(axis, value)),
            }
        }
        Ok(&self.content[index])
    }
}

impl Category {
    #[inline]
    fn select(&self, row: &[Value]) -> Result<&Node, Miss<'_>> {
        let value = row[self.column];
        match self.content.binary_search_by_key(&(value.bits() as i64), |(key, _)| *key) {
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
                "`{}` is {value}, outside its bins from {low} to below {high}",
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
