//! A correction that is ready to be evaluated.

use crate::compound::Compound;
use crate::error::{Error, Result};
use crate::node::{Node, Value};
use crate::signature::{Kind, Signature};

/// One input's value in each row.
#[derive(Clone, Copy, Debug)]
pub enum Column<'a> {
    /// For a [`Kind::Real`].
    Real(&'a [f64]),
    /// For a [`Kind::Integer`].
    Integer(&'a [i64]),
}

/// Memory that evaluations reuse. One serves any number of corrections.
#[derive(Debug, Default)]
pub struct Scratch {
    row: Vec<Value>,
    /// A row as one member of a compound correction sees it.
    member_row: Vec<Value>,
    numbers: Vec<f64>,
}

#[derive(Debug)]
pub(crate) enum Body {
    Tree(Node),
    Compound(Compound),
}

/// A correction whose text inputs have been given.
#[derive(Debug)]
pub struct Correction {
    signature: Signature,
    body: Body,
}

impl Correction {
    pub(crate) fn new(signature: Signature, body: Body) -> Self {
        Self { signature, body }
    }

    /// Writes each row's result. The error is that of the first row that has none.
    ///
    /// # Panics
    ///
    /// Unless there is a column for each input that is not text, in their order, of the input's
    /// kind and as long as `results`.
    pub fn evaluate(
        &self,
        columns: &[Column],
        results: &mut [f64],
        scratch: &mut Scratch,
    ) -> Result {
        let given = columns.iter().map(|column| match column {
            Column::Real(values) => (Kind::Real, values.len()),
            Column::Integer(values) => (Kind::Integer, values.len()),
        });
        let wanted = self.signature.columns().map(|input| (input.kind, results.len()));
        assert!(given.eq(wanted), "the columns do not fit the inputs");

        let Scratch { row, member_row, numbers } = scratch;
        let named = |error: Error| error.in_correction(&self.signature.name);
        row.resize(columns.len(), Value::Integer(0));
        for (at, result) in results.iter_mut().enumerate() {
            for (value, column) in row.iter_mut().zip(columns) {
                *value = match column {
                    Column::Real(values) => Value::Real(values[at]),
                    Column::Integer(values) => Value::Integer(values[at]),
                };
            }
            *result = match &self.body {
                Body::Tree(root) => root
                    .evaluate(row, numbers)
                    .map_err(|miss| named(miss.explain(&self.signature)))?,
                Body::Compound(stack) => stack.evaluate(row, member_row, numbers).map_err(named)?,
            };
        }
        Ok(())
    }
}
