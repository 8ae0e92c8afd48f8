//! Errors on their way to Python, which gives each kind a class.

use beamfence::{Error, ErrorKind};
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use serde::de::DeserializeOwned;

pyo3::create_exception!(_core, Failure, PyException, "Its arguments are a kind and a message.");

pub fn raise(error: Error) -> PyErr {
    let kind = match error.kind() {
        ErrorKind::Config => "config",
        ErrorKind::Device => "device",
        ErrorKind::Timeout => "timeout",
        ErrorKind::Interrupted => "interrupted",
        _ => "module",
    };
    Failure::new_err((kind, error.to_string()))
}

pub fn parse<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    serde_json::from_str(json).map_err(|error| PyValueError::new_err(error.to_string()))
}
