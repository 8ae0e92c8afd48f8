//! Reads the axes of stored histograms.

use beamfence::{Result, bail, plot};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Kind {
    Regular { bins: u32, lower: f64, upper: f64 },
    Variable { edges: Vec<f64> },
    CategoryInt { categories: Vec<i64> },
    CategoryStr { categories: Vec<String> },
    Boolean {},
}

/// The number of its bins, with those for underflow and overflow.
pub(super) fn extent(axis: &Value) -> Option<usize> {
    Some(match Kind::deserialize(axis).ok()? {
        Kind::Regular { bins, .. } => bins as usize + 2,
        Kind::Variable { edges } => edges.len().checked_sub(1)? + 2,
        Kind::CategoryInt { categories } => categories.len() + 1,
        Kind::CategoryStr { categories } => categories.len() + 1,
        Kind::Boolean {} => 2,
    })
}

pub(super) fn for_plot(axis: &Value) -> Result<plot::Axis> {
    let Some(label) = axis["metadata"]["label"].as_str() else { bail!("an axis has no label") };
    match Kind::deserialize(axis)? {
        Kind::Regular { bins, lower, upper } => {
            let edge = |bin| lower + (upper - lower) * (f64::from(bin) / f64::from(bins));
            plot::Axis::edges(label, (0..=bins).map(edge).collect())
        }
        Kind::Variable { edges } => plot::Axis::edges(label, edges),
        Kind::CategoryInt { categories } => {
            plot::Axis::categories(label, categories.iter().map(i64::to_string).collect(), true)
        }
        Kind::CategoryStr { categories } => plot::Axis::categories(label, categories, true),
        Kind::Boolean {} => {
            plot::Axis::categories(label, vec!["false".into(), "true".into()], false)
        }
    }
}
