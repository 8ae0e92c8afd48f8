//! The language as docs/expressions.md states it, through the crate's public interface.

mod errors;
mod generate;
mod plain;
mod random;
mod results;
mod tables;
