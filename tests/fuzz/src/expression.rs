//! Checks a text as an expression, and evaluates it on the event of the language's own tests.

#[path = "../../../modules/expression/tests/language/tables.rs"]
mod tables;

use beamfence_expression::Context;

pub fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for context in [Context::default(), tables::EACH_JET] {
        if let Err(error) = tables::evaluate(tables::event(), &text, context) {
            eprintln!("{error}");
        }
    }
}
