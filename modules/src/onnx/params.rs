//! The keys of an `Onnx` module.

use std::collections::BTreeMap;
use std::path::PathBuf;

use beamfence::prelude::*;
use beamfence_onnx::Columns;
use serde::Deserializer;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};

/// Runs a neural network on a table. It puts a table with a row for each of the input's, or with one row
/// if the model takes an event's rows as a set. Common operators run as kernels, on any back end. Other
/// models need ONNX Runtime.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// The ONNX file.
    pub model: PathBuf,
    /// The table.
    pub src: Tag,
    /// The columns that make up a row of the model's input, in its order. For a model with several
    /// inputs, this can be a table with a list for each, by the input's name.
    pub inputs: Names,
    /// A name for each number in a row of the model's output. A table of lists, by the outputs' names,
    /// chooses among several.
    pub outputs: Names,
    /// For a model that takes a fixed number of an event's rows: the value in those that an event lacks.
    /// Rows beyond that number are left out.
    pub pad: Option<f32>,
    /// What runs the model.
    #[serde(default)]
    pub engine: Engine,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Engine {
    /// Kernels on the job's back end if the model allows, and else ONNX Runtime.
    #[default]
    Auto,
    /// Kernels on the job's back end.
    Device,
    /// Kernels on the CPU, also in a job on a GPU. They give the same bits.
    Cpu,
    /// ONNX Runtime, on the CPU.
    OnnxRuntime,
}

// It is read by hand, since an untagged enum would hide the places of errors.
#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub(super) enum Names {
    InOrder(Vec<String>),
    ByTensor(BTreeMap<String, Vec<String>>),
}

impl Names {
    /// Each column's name, after its key within this parameter.
    pub fn all(&self) -> Vec<(String, &str)> {
        fn keyed<'a>(prefix: &str, names: &'a [String]) -> Vec<(String, &'a str)> {
            names
                .iter()
                .enumerate()
                .map(|(index, name)| (format!("{prefix}{index}"), &**name))
                .collect()
        }
        match self {
            Self::InOrder(names) => keyed("", names),
            Self::ByTensor(lists) => lists
                .iter()
                .flat_map(|(tensor, names)| keyed(&format!("{tensor}."), names))
                .collect(),
        }
    }

    pub fn counts(&self) -> Columns {
        match self {
            Self::InOrder(names) => Columns::InOrder(names.len()),
            Self::ByTensor(lists) => Columns::ByName(
                lists.iter().map(|(tensor, names)| (tensor.clone(), names.len())).collect(),
            ),
        }
    }
}

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(NamesVisitor)
    }
}

struct NamesVisitor;

impl<'de> Visitor<'de> for NamesVisitor {
    type Value = Names;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a list of columns, or a table of such lists")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Names, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(Names::InOrder)
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Names, A::Error> {
        BTreeMap::deserialize(MapAccessDeserializer::new(table)).map(Names::ByTensor)
    }
}
