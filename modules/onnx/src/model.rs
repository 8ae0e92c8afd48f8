//! An ONNX file, read and found to be whole.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use prost::Message;
use prost::bytes::Bytes;

use crate::error::{Culprit, Error, Result};
use crate::proto::{self, Node, ValueInfo};

/// Protocol buffers cannot be longer. Larger models keep their weights in other files.
const MOST_BYTES: u64 = 1 << 31;
/// Earlier sets broadcast by other rules, and ONNX Runtime refuses them too.
const OLDEST_OPERATOR_SET: i64 = 7;

/// A model's graph and weights.
pub struct Model {
    pub(crate) path: PathBuf,
    pub(crate) graph: proto::Graph,
    /// The version of the standard operators. Zero if it uses none.
    pub(crate) operator_set: i64,
    other_files: BTreeSet<PathBuf>,
}

fn damaged(problem: impl std::fmt::Display) -> Error {
    Culprit::Model.error(format_args!("it is damaged, or no ONNX model: {problem}"))
}

impl Node {
    pub fn is_standard(&self) -> bool {
        is_standard(&self.domain)
    }

    /// How a message names it.
    pub fn title(&self) -> String {
        let domain = if self.is_standard() { String::new() } else { format!("{}.", self.domain) };
        let operator = format!("{domain}{}", self.operator);
        let (word, name) = match self.outputs.first().filter(|_| self.name.is_empty()) {
            Some(output) => ("which makes", output),
            None => ("node", &self.name),
        };
        format!("operator `{}` ({word} `{}`)", operator.escape_debug(), name.escape_debug())
    }
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

impl Model {
    /// Reads the file, and checks the sizes of its tensors.
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(path).and_then(|it| it.take(MOST_BYTES).read_to_end(&mut bytes));
        read.map_err(|error| Culprit::Model.error(error))?;
        let model = proto::Model::decode(Bytes::from(bytes)).map_err(damaged)?;
        let graph = model.graph.filter(|it| !it.outputs.is_empty());
        let graph = graph.ok_or_else(|| damaged("it has no graph with outputs"))?;

        let standard = model.operator_sets.iter().find(|it| is_standard(&it.domain));
        let operator_set = standard.map_or(0, |it| it.version);
        if standard.is_none() && graph.nodes.iter().any(Node::is_standard) {
            return Err(damaged("it does not say which operator set it uses"));
        }
        if operator_set < OLDEST_OPERATOR_SET && graph.nodes.iter().any(Node::is_standard) {
            return Err(Culprit::Model.error(format_args!(
                "it uses opset {operator_set}, and the oldest that can be run is \
                 {OLDEST_OPERATOR_SET}; export it again, or convert it with onnx.version_converter"
            )));
        }

        let mut this =
            Self { path: path.into(), graph, operator_set, other_files: BTreeSet::new() };
        let mut names = HashSet::new();
        if let Some(input) = this.graph.inputs.iter().find(|it| !names.insert(&it.name)) {
            return Err(damaged(format_args!("it has two inputs named {:?}", input.name)));
        }
        let attributes = this.graph.nodes.iter().flat_map(|node| &node.attributes);
        let tensors =
            this.graph.initializers.iter().chain(attributes.flat_map(|it| it.tensor.as_deref()));
        let files: Result<Vec<_>> = tensors.map(|tensor| tensor.check(this.folder())).collect();
        this.other_files = files?.into_iter().flatten().collect();
        this.nodes_for(this.graph.outputs.iter().map(|it| &*it.name))?;
        Ok(this)
    }

    /// The files beside it that hold its weights.
    pub fn other_files(&self) -> impl Iterator<Item = &Path> {
        self.other_files.iter().map(PathBuf::as_path)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Old exporters list the weights among the inputs too.
    pub(crate) fn inputs(&self) -> Vec<&ValueInfo> {
        let stored: HashSet<&str> = self.stored_names().collect();
        self.graph.inputs.iter().filter(|it| !stored.contains(&*it.name)).collect()
    }

    fn stored_names(&self) -> impl Iterator<Item = &str> {
        let sparse = self.graph.sparse_initializers.iter().flat_map(|it| &it.values);
        self.graph.initializers.iter().chain(sparse).map(|it| &*it.name)
    }

    /// The nodes that these tensors need, each after those that it needs itself.
    pub(crate) fn nodes_for<'a>(
        &'a self,
        tensors: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<&'a Node>> {
        #[derive(Clone, Copy, PartialEq)]
        enum Visit {
            NotYet,
            Begun,
            Ended,
        }
        let nodes = &self.graph.nodes;
        let given = self.stored_names().chain(self.graph.inputs.iter().map(|it| &*it.name));
        let mut makers: HashMap<&str, Option<usize>> = given.map(|name| (name, None)).collect();
        for (index, node) in nodes.iter().enumerate() {
            for name in node.outputs.iter().filter(|name| !name.is_empty()) {
                if makers.insert(name, Some(index)).is_some() {
                    return Err(damaged(format_args!("it makes the tensor {name:?} twice")));
                }
            }
        }
        let maker = |name: &str| {
            let missing = || damaged(format_args!("nothing makes its tensor {name:?}"));
            makers.get(name).copied().ok_or_else(missing)
        };

        let (mut visits, mut order) = (vec![Visit::NotYet; nodes.len()], Vec::new());
        // Each node is on the stack twice: to ask for its inputs, and under those to take its turn.
        let mut stack = Vec::new();
        for name in tensors {
            stack.extend(maker(name)?.map(|node| (node, false)));
        }
        while let Some((node, has_inputs)) = stack.pop() {
            match (visits[node], has_inputs) {
                (Visit::Ended, _) => {}
                (_, true) => {
                    visits[node] = Visit::Ended;
                    order.push(&nodes[node]);
                }
                (Visit::Begun, false) => {
                    return Err(damaged(format_args!(
                        "{} needs its own result",
                        nodes[node].title()
                    )));
                }
                (Visit::NotYet, false) => {
                    visits[node] = Visit::Begun;
                    stack.push((node, true));
                    for name in nodes[node].inputs.iter().rev().filter(|name| !name.is_empty()) {
                        stack.extend(maker(name)?.map(|node| (node, false)));
                    }
                }
            }
        }
        Ok(order)
    }
}
