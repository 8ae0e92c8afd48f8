//! The checked form of an output's histograms, which all threads read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use beamfence::prelude::{Context as _, *};
use beamfence::{ColumnPicker, TableToken};
use beamfence_expression::Context;
use serde_json::Value as Json;

use super::axis::{Axis, Source};
use super::bins::{self, Contents, MAX_BINS};
use super::compiler::Compiler;
use super::params::{HistogramParams, Params};
use crate::analysis::selection::Selection;
use crate::analysis::weight::Weight;
use crate::selection::{Formula, Inputs, Names, TextOr, bind};

/// The most bins in all the histograms of one output.
const MAX_TOTAL_BINS: usize = 1 << 28;

pub(super) struct Definitions {
    compiled: Arc<Compiled>,
    /// The tables that expressions name.
    pub inputs: Inputs,
    /// By histogram: its `src`, with the columns that keys name outside expressions.
    pub sources: Vec<Option<Optional<TableToken>>>,
    /// By histogram: the first that has the same `src`.
    pub first_with_src: Vec<usize>,
    /// The decisions of the paths that histograms select.
    pub paths: Vec<Token<bool>>,
    /// By histogram: its `select`, as positions in `paths`.
    pub selects: Vec<Option<Vec<usize>>>,
    pub table_weight: Option<Weight>,
    /// Whether there is no expression and no `select`.
    pub is_direct: bool,
}

struct Compiled {
    histograms: Vec<Histogram>,
    weight: Option<Formula>,
}

pub(super) struct Histogram {
    pub name: String,
    /// `where` is one of these two.
    pub bounds: Selection,
    pub condition: Option<Formula>,
    pub first: usize,
    pub axes: Vec<Axis>,
    pub weight: Option<Formula>,
    /// Whether it has an entry for each row, and not for each event.
    pub is_by_row: bool,
    /// Those that its expressions name.
    pub tables: BTreeSet<usize>,
}

impl Definitions {
    pub fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        // UHI tells a file of one histogram by the second of these keys.
        let reserved = ["", "uhi_schema"].iter().any(|name| params.histograms.contains_key(*name));
        if params.histograms.is_empty() || reserved {
            let problem = "needs at least one histogram, and none named `` or `uhi_schema`";
            return Err(Error::parameter("histograms", problem));
        }
        let table_weight = params.weight.as_ref().and_then(TextOr::other);
        let table_weight = table_weight.map(|weight| Weight::new(weight, setup)).transpose()?;
        let sources = params.histograms.values().map(|it| it.src.as_ref());
        let mut firsts = BTreeMap::new();
        let first =
            |(at, src): (usize, Option<_>)| *firsts.entry(src.map(Tag::as_str)).or_insert(at);
        let first_with_src = sources.clone().enumerate().map(first).collect();
        let pickers = sources.map(|src| src.map(|src| setup.pick_columns(src)).transpose());
        let mut pickers: Vec<_> = pickers.collect::<Result<_>>()?;
        let (compiled, inputs) = bind(setup, |names| {
            Compiled::new(params, names.with(&params.corrections)?, &mut pickers)
        })?;
        let consume = |picker: Option<_>| Some(setup.consumes_columns(picker?).optional());
        let sources = pickers.into_iter().map(consume).collect();

        let (mut paths, mut selects) = (Vec::new(), Vec::new());
        for (name, params) in &params.histograms {
            let select =
                |list| selected(&format!("histograms.{name}.select"), list, &mut paths, setup);
            selects.push(params.select.as_ref().map(select).transpose()?);
        }
        let paths = Vec::from_iter(paths.iter().map(|path| setup.consumes(path)));
        let is_plain = |histogram: &Histogram| histogram.formulas().next().is_none();
        let is_direct = paths.is_empty()
            && compiled.weight.is_none()
            && compiled.histograms.iter().all(is_plain);
        Ok(Self {
            compiled,
            inputs,
            sources,
            first_with_src,
            paths,
            selects,
            table_weight,
            is_direct,
        })
    }

    #[inline]
    pub fn histograms(&self) -> &[Histogram] {
        &self.compiled.histograms
    }

    /// The output's, if it is an expression.
    pub fn weight(&self) -> Option<&Formula> {
        self.compiled.weight.as_ref()
    }

    /// Whether the output has one, of either kind.
    pub fn has_weight(&self) -> bool {
        self.table_weight.is_some() || self.weight().is_some()
    }

    pub fn empty_contents(&self) -> Vec<Contents> {
        let empty =
            |it: &Histogram| Contents::new(it.shape(), self.has_weight() || it.weight.is_some());
        self.histograms().iter().map(empty).collect()
    }
}

/// The positions in `paths` of those that `list` selects, which are added if they are new.
fn selected(
    key: &str,
    list: &TextOr<Vec<String>>,
    paths: &mut Vec<Tag>,
    setup: &Setup,
) -> Result<Vec<usize>> {
    let list = match list {
        TextOr::Text(only) => std::slice::from_ref(only),
        TextOr::Other(list) => list,
    };
    if list.is_empty() {
        return Err(Error::parameter(key, "is empty; leave it out to take every event"));
    }
    let position = |path: Tag| {
        paths.iter().position(|other| *other == path).unwrap_or_else(|| {
            paths.push(path);
            paths.len() - 1
        })
    };
    Ok(setup
        .paths_selected(list)
        .context(|| format!("`{key}`"))?
        .into_iter()
        .map(position)
        .collect())
}

impl Compiled {
    fn new(
        params: &Params,
        names: &mut Names,
        pickers: &mut [Option<ColumnPicker>],
    ) -> Result<Self> {
        let weight = params.weight.as_ref().and_then(TextOr::text);
        let weight =
            weight.map(|text| names.number("weight", text, Context::default())).transpose()?;
        let mut histograms = Vec::new();
        for ((name, params), picker) in params.histograms.iter().zip(pickers) {
            let src = params.src.as_ref();
            histograms.push(Histogram::new(name, params, &mut Compiler { names, src, picker })?);
        }
        let total: usize = histograms.iter().map(|it| bins::count(&it.shape())).sum();
        if total > MAX_TOTAL_BINS {
            let problem = format_args!("have {total} bins, over the limit of {MAX_TOTAL_BINS}");
            return Err(Error::parameter("histograms", problem));
        }
        Ok(Self { histograms, weight })
    }
}

impl Histogram {
    fn new(name: &str, params: &HistogramParams, compiler: &mut Compiler) -> Result<Self> {
        let key = |last: &str| format!("histograms.{name}.{last}");
        let (bounds, condition) = match &params.condition {
            Some(TextOr::Text(text)) => {
                (Selection::default(), Some(compiler.condition(&key("where"), text)?))
            }
            Some(TextOr::Other(bounds)) => {
                (Selection::new(&key("where"), bounds, compiler.columns(&key("where"))?)?, None)
            }
            None => (Selection::default(), None),
        };
        if params.first.is_some() {
            compiler.columns(&key("first"))?;
        }
        let mut axes: Vec<Axis> = Vec::new();
        for (at, params) in params.axes.iter().enumerate() {
            let mut axis = Axis::new(&key(&format!("axes.{at}")), params, compiler)?;
            // `hist` refuses two axes of one name.
            if axes.iter().any(|other| other.name == axis.name) {
                axis.name += &format!("_{at}");
            }
            axes.push(axis);
        }
        let is_by_row = params.src.is_some() && axes.iter().any(|axis| !axis.is_of_event());
        let weight = params.weight.as_ref().map(|text| match is_by_row {
            true => compiler.number(&key("weight"), text),
            false => compiler.number_of_event(&key("weight"), text),
        });
        let (weight, first) = (weight.transpose()?, params.first.unwrap_or(usize::MAX));
        let (name, tables) = (name.to_owned(), BTreeSet::new());
        let this = Self { name, bounds, condition, first, axes, weight, is_by_row, tables };
        if this.axes.is_empty() || bins::count(&this.shape()) > MAX_BINS {
            let problem = format_args!("must be one or more, with at most {MAX_BINS} bins in all");
            return Err(Error::parameter(&key("axes"), problem));
        }
        Ok(Self { tables: this.formulas().flat_map(tables_of).collect(), ..this })
    }

    fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let of_axes = self.axes.iter().flat_map(|axis| match &axis.source {
            Source::Table(_) => &[][..],
            Source::Value { formula, .. } => std::slice::from_ref(formula),
            Source::Conditions(formulas) => formulas,
        });
        of_axes.chain(&self.condition).chain(&self.weight)
    }

    fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(Axis::extent).collect()
    }

    pub fn uhi_axes(&self) -> Json {
        self.axes.iter().map(Axis::to_uhi).collect()
    }
}

/// Those that it names. Some come more than once.
pub(super) fn tables_of(Formula { reads, .. }: &Formula) -> impl Iterator<Item = usize> {
    reads.tables.iter().chain(reads.columns.iter().map(|(table, _)| table)).copied()
}
