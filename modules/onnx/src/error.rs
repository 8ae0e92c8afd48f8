//! What can be wrong with a model, or with the way in which it is asked to run.

use std::fmt;

/// A problem, and what to change.
#[derive(Clone, Debug)]
pub struct Error {
    /// Where the remedy is.
    pub culprit: Culprit,
    message: String,
}

/// The model, or a part of a [`Request`](crate::Request).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Culprit {
    Model,
    Inputs,
    Outputs,
    Pad,
}

impl Culprit {
    pub(crate) fn error(self, message: impl fmt::Display) -> Error {
        Error { culprit: self, message: message.to_string() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Why a model has not become a [`Program`](crate::Program).
#[derive(Clone, Debug)]
pub enum Refusal {
    /// The kernels cannot do this, which ONNX Runtime may.
    Unsupported(String),
    /// Nothing could run it.
    Wrong(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Wrong(error)
    }
}

/// Leaves the model to ONNX Runtime.
macro_rules! refuse {
    ($($reason:tt)*) => {
        return Err($crate::error::Refusal::Unsupported(format!($($reason)*)))
    };
}

/// Leaves the model to ONNX Runtime unless the condition holds.
macro_rules! require {
    ($condition:expr, $($reason:tt)*) => {
        if !$condition {
            $crate::error::refuse!($($reason)*);
        }
    };
}

pub(crate) use {refuse, require};

/// "1 column" or "2 columns".
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
