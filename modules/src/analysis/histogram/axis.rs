//! One axis of a histogram: where its values come from, and which bin each goes to.

use beamfence::prelude::*;
use serde_json::{Value as Json, json};

use super::compiler::Compiler;
use super::params::{AxisParams, Categories};
use crate::analysis::axis::{Bins, Regular, Variable};
use crate::selection::{Formula, InOrder, Text};

/// Values are doubles, which tell whole numbers apart below this size.
const MAX_CATEGORY: u64 = 1 << 53;

pub(super) struct Axis {
    pub name: String,
    label: String,
    pub source: Source,
    kind: Kind,
}

pub(super) enum Source {
    Table(Variable),
    Value {
        formula: Formula,
        abs: bool,
    },
    /// The value is the position of the first that holds, or else their number.
    Conditions(Vec<Formula>),
}

/// Categories have one more bin, for all else.
enum Kind {
    Bins(Bins),
    /// `by_value` has each with its bin, rising.
    Numbers {
        listed: Vec<i64>,
        by_value: Vec<(f64, usize)>,
    },
    Names(Vec<String>),
    Boolean,
}

impl Axis {
    /// `key` is where `params` are among the module's parameters.
    pub fn new(key: &str, params: &AxisParams, compiler: &mut Compiler) -> Result<Self> {
        let (source, name) = Source::new(key, params, compiler)?;
        let AxisParams { bins, range, edges, categories, label, .. } = params;
        let has_bins = bins.is_some() || range.is_some() || edges.is_some();
        let kind = match (categories, &source) {
            (Some(_), _) if has_bins => {
                return Err(Error::parameter(
                    key,
                    "has `categories`, and so takes no `bins`, `range` or `edges`",
                ));
            }
            (Some(categories), _) => Kind::categories(&format!("{key}.categories"), categories)?,
            (None, Source::Value { formula, .. })
                if !has_bins && formula.expression.is_condition() =>
            {
                Kind::Boolean
            }
            (None, _) => Kind::Bins(Bins::new(key, *bins, *range, edges)?),
        };
        Ok(Self { label: label.clone().unwrap_or_else(|| name.clone()), name, source, kind })
    }

    /// Whether its value is the same for all rows of an event.
    #[inline]
    pub fn is_of_event(&self) -> bool {
        matches!(self.source, Source::Table(Variable::Sum(_) | Variable::Count))
    }

    /// The number of bins, with those for underflow and overflow.
    #[inline]
    pub fn extent(&self) -> usize {
        match &self.kind {
            Kind::Bins(bins) => bins.extent(),
            Kind::Numbers { listed, .. } => listed.len() + 1,
            Kind::Names(names) => names.len() + 1,
            Kind::Boolean => 2,
        }
    }

    #[inline]
    pub fn bin(&self, value: f64) -> usize {
        match &self.kind {
            Kind::Bins(bins) => bins.bin(value),
            Kind::Numbers { by_value, .. } => {
                let next = by_value.get(by_value.partition_point(|it| it.0 < value));
                next.filter(|it| it.0 == value).map_or(by_value.len(), |it| it.1)
            }
            Kind::Names(_) | Kind::Boolean => value as usize,
        }
    }

    /// Turns indices among the bins of the axes before it into those with this axis too.
    pub fn extend_indices(&self, indices: &mut [u32], values: &[f64]) {
        let (extent, pairs) = (self.extent() as u32, indices.iter_mut().zip(values));
        match self.kind {
            Kind::Bins(Bins::Regular(bins)) if bins.is_ordinary() => pairs
                .for_each(|(index, &value)| *index = *index * extent + bins.ordinary_bin(value)),
            _ => {
                pairs.for_each(|(index, &value)| *index = *index * extent + self.bin(value) as u32)
            }
        }
    }

    pub fn to_uhi(&self) -> Json {
        let mut axis = match &self.kind {
            Kind::Bins(Bins::Regular(Regular { count, lower, upper })) => {
                json!({ "type": "regular", "lower": lower, "upper": upper, "bins": count })
            }
            Kind::Bins(Bins::Edges(edges)) => json!({ "type": "variable", "edges": edges }),
            Kind::Numbers { listed, .. } => {
                json!({ "type": "category_int", "categories": listed, "flow": true })
            }
            Kind::Names(names) => {
                json!({ "type": "category_str", "categories": names, "flow": true })
            }
            Kind::Boolean => json!({ "type": "boolean" }),
        };
        if let Kind::Bins(_) = self.kind {
            for (key, value) in [("underflow", true), ("overflow", true), ("circular", false)] {
                axis[key] = value.into();
            }
        }
        axis["metadata"] = json!({ "name": self.name, "label": self.label });
        axis
    }
}

impl Source {
    /// With the name of the axis.
    fn new(key: &str, params: &AxisParams, compiler: &mut Compiler) -> Result<(Self, String)> {
        let AxisParams { value, column, sum, count, abs, categories, .. } = params;
        let given = [value.is_some(), column.is_some(), sum.is_some(), *count];
        if let Some(Categories::Conditions(InOrder(conditions))) = categories {
            if given.contains(&true) || *abs {
                let problem = "has conditions as its `categories`, and so takes no `value`, `column`, `sum`, `count` or `abs`";
                return Err(Error::parameter(key, problem));
            }
            let compile = |(name, text): &(String, Text)| {
                compiler.condition(&format!("{key}.categories.{name}"), text)
            };
            let formulas = conditions.iter().map(compile).collect::<Result<_>>()?;
            return Ok((Self::Conditions(formulas), "category".to_owned()));
        }
        if given.iter().filter(|it| **it).count() != 1 {
            return Err(Error::parameter(
                key,
                "needs a `value`, or one of `column`, `sum` and `count`",
            ));
        }
        if let Some(text) = value {
            let formula = compiler.number(&format!("{key}.value"), text)?;
            let text = Vec::from_iter(text.split_whitespace()).join(" ");
            return Ok((
                Self::Value { formula, abs: *abs },
                if *abs { format!("abs({text})") } else { text },
            ));
        }
        let variable = Variable::new(key, (column, sum, *count), *abs, compiler.columns(key)?)?;
        let abs = if *abs { "abs_" } else { "" };
        let name = match (column, sum) {
            (Some(name), _) => format!("{abs}{name}"),
            (_, Some(name)) => format!("sum_{abs}{name}"),
            _ => "count".to_owned(),
        };
        Ok((Self::Table(variable), name))
    }
}

impl Kind {
    fn categories(key: &str, categories: &Categories) -> Result<Self> {
        let listed = match categories {
            Categories::Conditions(InOrder(all)) if !all.is_empty() => {
                return Ok(Self::Names(all.iter().map(|(name, _)| name.clone()).collect()));
            }
            Categories::Numbers(listed) if !listed.is_empty() => listed.clone(),
            _ => return Err(Error::parameter(key, "must be one or more")),
        };
        if let Some(large) = listed.iter().find(|it| it.unsigned_abs() >= MAX_CATEGORY) {
            return Err(Error::parameter(
                key,
                format_args!("has {large}, which is not within ±2^53"),
            ));
        }
        let mut by_value = Vec::from_iter(listed.iter().map(|&it| it as f64).zip(0..));
        by_value.sort_by(|a, b| a.0.total_cmp(&b.0));
        match by_value.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(pair) => Err(Error::parameter(key, format_args!("has {} twice", pair[0].0))),
            None => Ok(Self::Numbers { listed, by_value }),
        }
    }
}
