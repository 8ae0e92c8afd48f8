//! A correction that is ready to be evaluated.

use std::cell::RefCell;

use crate::compound::Compound;
use crate::error::{Error, Result};
use crate::node::Node;
use crate::signature::{Kind, Signature};

/// From here on, a double may be the rounded form of another whole number.
const INEXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// Memory that a thread's evaluations reuse.
#[derive(Default)]
struct Scratch {
    row: Vec<f64>,
    /// A row as one member of a compound correction sees it.
    member_row: Vec<f64>,
    registers: Vec<f64>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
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

    /// Writes each row's result, or fails if any row has none. The values of a [`Kind::Integer`]
    /// must be whole, and within ±2^53.
    ///
    /// # Panics
    ///
    /// Unless there is a column as long as `results` for each input that is not text.
    pub fn evaluate(&self, columns: &[&[f64]], results: &mut [f64]) -> Result {
        let wanted = self.signature.columns().map(|_| results.len());
        assert!(wanted.eq(columns.iter().map(|it| it.len())), "the columns do not fit the inputs");
        self.check_integers(columns)
            .and_then(|()| SCRATCH.with_borrow_mut(|scratch| self.rows(columns, results, scratch)))
            .map_err(|error| error.in_correction(&self.signature.name))
    }

    fn check_integers(&self, columns: &[&[f64]]) -> Result {
        let is_bad = |value: &&f64| value.abs() >= INEXACT || **value as i64 as f64 != **value;
        for (input, column) in self.signature.columns().zip(columns) {
            if input.kind == Kind::Integer
                && let Some(value) = column.iter().find(is_bad)
            {
                let name = &input.name;
                return Err(Error::new(format_args!(
                    "`{name}` is {value:?}, but must be a whole number within ±2^53"
                )));
            }
        }
        Ok(())
    }

    fn rows(&self, columns: &[&[f64]], results: &mut [f64], scratch: &mut Scratch) -> Result {
        let Scratch { row, member_row, registers } = scratch;
        row.resize(columns.len(), 0.0);
        for (at, result) in results.iter_mut().enumerate() {
            row.iter_mut().zip(columns).for_each(|(value, column)| *value = column[at]);
            *result = match &self.body {
                Body::Tree(root) => {
                    root.evaluate(row, registers).map_err(|miss| miss.explain(&self.signature))?
                }
                Body::Compound(stack) => stack.evaluate(row, member_row, registers)?,
            };
        }
        Ok(())
    }
}
