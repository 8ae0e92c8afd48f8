//! The keys of the `Histogram` output.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use beamfence::prelude::*;
use serde::Deserializer;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};

use crate::analysis::axis::axis_params;
use crate::analysis::selection::Bounds;
use crate::analysis::weight::WeightParams;
use crate::selection::{Corrections, InOrder, Text, TextOr};

/// Fills histograms from expressions or the columns of tables, and writes them as UHI JSON, which `hist`
/// and `boost-histogram` load. Sums are exact, so they do not depend on threads, streams or shards.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// The file to write. Only a job that Python runs can do without.
    pub(super) file: Option<PathBuf>,
    /// A page of HTML to write too, with a plot of each histogram. A shard writes none.
    pub(super) page: Option<PathBuf>,
    /// The histograms, by name.
    pub(super) histograms: BTreeMap<String, HistogramParams>,
    /// The event's weight: an expression, or a table such as `{ src = "source:weights" }`. The default is 1.
    pub(super) weight: Option<TextOr<WeightParams>>,
    /// Corrections that the expressions can call, as in `{ sf = { file = "sf.json.gz", name = "..." } }`.
    #[serde(default)]
    pub(super) corrections: Corrections,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct HistogramParams {
    /// The table whose rows give entries. Without it, there is one entry for each event.
    pub src: Option<Tag>,
    /// The axes. If all have a `sum` or a `count`, there is one entry for each event.
    pub axes: Vec<AxisParams>,
    /// What a row must meet, or without `src` the event: an expression, or ranges as for `Cut`.
    #[serde(rename = "where")]
    pub condition: Option<TextOr<Vec<Bounds>>>,
    /// Takes only so many of those rows, from the first: 1 is the leading jet.
    pub first: Option<usize>,
    /// An expression for each entry's weight, which multiplies the output's.
    pub weight: Option<Text>,
    /// Takes only events that pass one of these paths, of those that the output selects.
    pub select: Option<TextOr<Vec<String>>>,
}

axis_params! {
    /// One axis: what is on it, and `bins` with `range`, or `edges`, or `categories`.
    AxisParams {
        /// An expression, whose value for each entry is on the axis. A condition needs no bins.
        pub value: Option<Text>,
        /// A bin for each of these whole numbers. Or, with no other key, a bin for each of these
        /// conditions, by name: an entry goes to the first that it meets. One more bin takes all else.
        pub categories: Option<Categories>,
    }
}

#[derive(JsonSchema)]
#[serde(untagged)]
pub(super) enum Categories {
    Numbers(Vec<i64>),
    Conditions(InOrder<Text>),
}

impl<'de> Deserialize<'de> for Categories {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = Categories;

            fn expecting(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
                to.write_str("a list of whole numbers, or a table of conditions")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Categories, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(Categories::Numbers)
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Categories, A::Error> {
                InOrder::deserialize(MapAccessDeserializer::new(table)).map(Categories::Conditions)
            }
        }

        from.deserialize_any(Either)
    }
}
