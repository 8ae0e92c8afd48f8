//! Results are the correctionlib package's, and bad files are refused with the place.

mod package;
mod refusals;
mod rows;

use beamfence_correction::{Correction, CorrectionSet, Result};

/// A file with the one correction `sf`, of `pt`, the whole number `n` and the text `shift`.
fn file(data: &str) -> String {
    format!(
        r#"{{"schema_version": 2, "corrections": [{{"name": "sf", "version": 1,
"inputs": [{{"name": "pt", "type": "real"}}, {{"name": "n", "type": "int"}}, {{"name": "shift", "type": "string"}}],
"output": {{"name": "weight", "type": "real"}},
"data": {data}}}]}}"#
    )
}

fn build(data: &str, shift: &str) -> Result<Correction> {
    CorrectionSet::parse(file(data))?.build("sf", &[shift])
}

fn binning(edges: &str, content: &str, flow: &str) -> String {
    format!(
        r#"{{"nodetype": "binning", "input": "pt", "edges": {edges}, "content": [{content}], "flow": "{flow}"}}"#
    )
}

/// `entries` are keys and values as JSON.
fn category(input: &str, entries: &[(&str, &str)]) -> String {
    let entry = |(key, value): &(&str, &str)| format!(r#"{{"key": {key}, "value": {value}}}"#);
    let content = entries.iter().map(entry).collect::<Vec<_>>().join(", ");
    format!(r#"{{"nodetype": "category", "input": "{input}", "content": [{content}]}}"#)
}

fn formula(expression: &str) -> String {
    format!(
        r#"{{"nodetype": "formula", "parser": "TFormula", "variables": ["pt"], "expression": "{expression}"}}"#
    )
}
