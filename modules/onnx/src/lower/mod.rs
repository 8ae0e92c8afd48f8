//! From a model's operators to a [`Graph`] of operations on single numbers.
//!
//! Shapes are followed with the number of rows as the one unknown. Whatever is not understood, down to
//! one attribute, leaves the whole model to ONNX Runtime.

mod arithmetic;
mod call;
mod constants;
mod formula;
mod indexing;
mod integers;
mod normalization;
mod products;
mod reduction;
mod reshaping;
mod selection;
mod tensor;
mod windows;

use std::collections::HashMap;

use self::call::Call;
use self::integers::Int;
use self::tensor::{Dim, Sort, Tensor};
use crate::error::{Refusal, refuse, require};
use crate::graph::{Graph, Kind, Level, Lowered, Scalar};
use crate::interface::{Feed, Interface, Unit, Yield, mixed_fixed_rows};
use crate::model::Model;
use crate::proto::Node;
use crate::stored::Element;

/// A model as a graph. The first operation makes the inputs, column by column.
pub struct Network {
    pub graph: Graph,
    /// One for each output column.
    pub outputs: Vec<Scalar>,
    pub is_per_row: bool,
}

/// What the operators share. Each file here adds those of one family.
struct Lowering<'m> {
    model: &'m Model,
    /// The number of rows, if the model takes no other.
    fixed_rows: Option<usize>,
    graph: Graph,
    /// What the numbers of the tensors of [`Sort::Known`] stand for.
    integers: HashMap<Scalar, Int>,
}

/// The tensors so far, by name.
struct Tensors<'m> {
    made: HashMap<&'m str, Tensor>,
    stored: HashMap<&'m str, &'m crate::proto::Tensor>,
    /// How many operators and outputs take each.
    uses: HashMap<&'m str, usize>,
}

impl<'m> Tensors<'m> {
    fn get(&mut self, name: &'m str, lowering: &mut Lowering<'_>) -> Lowered<Tensor> {
        if !self.made.contains_key(name) {
            let Some(stored) = self.stored.get(name) else {
                refuse!("kernels do not make the tensor `{}`", name.escape_debug());
            };
            self.made.insert(name, lowering.stored(stored)?);
        }
        Ok(self.made[name].clone())
    }
}

pub fn lower<'m>(model: &'m Model, interface: &'m Interface) -> Lowered<Network> {
    let fixed_rows = if let Unit::FixedRows(rows) = interface.unit { Some(rows) } else { None };
    let mut lowering =
        Lowering { model, fixed_rows, graph: Graph::default(), integers: HashMap::new() };
    let outputs = || interface.outputs.iter().map(String::as_str);
    let nodes = model.nodes_for(outputs())?;
    let stored = model.graph.initializers.iter().map(|it| (&*it.name, it)).collect();
    let mut tensors = Tensors { made: HashMap::new(), stored, uses: HashMap::new() };
    for name in nodes.iter().flat_map(|node| &node.inputs).map(String::as_str).chain(outputs()) {
        *tensors.uses.entry(name).or_default() += 1;
    }

    let (rows, level) = match interface.unit {
        Unit::Padded { rows, .. } => (rows, Level::Event),
        _ => (1, Level::Row),
    };
    let inputs =
        lowering.graph.push(Kind::Input, level, [].into(), rows * interface.input_columns())?;
    let mut inputs = &inputs[..];
    for feed in &interface.feeds {
        let own = inputs.split_off(..feed.columns * rows).expect("they were counted");
        tensors.made.insert(&feed.name, lowering.input(feed, own, rows)?);
    }

    for node in nodes {
        let results = lowering.node(node, &mut tensors).map_err(|refusal| match refusal {
            Refusal::Unsupported(why) => Refusal::Unsupported(format!("{} {why}", node.title())),
            Refusal::Wrong(error) => {
                error.culprit.error(format!("its {} {error}", node.title())).into()
            }
        })?;
        tensors.made.extend(node.outputs.iter().map(String::as_str).zip(results));
    }

    let (mut scalars, mut yields) = (Vec::new(), Vec::new());
    for name in outputs() {
        let tensor = tensors.get(name, &mut lowering)?;
        require!(
            tensor.sort == Sort::Float,
            "its output `{}` is not of floats",
            name.escape_debug()
        );
        let is_row_by_row = tensor.dims.iter().all(|dim| dim.outer == 1);
        require!(
            is_row_by_row,
            "its output `{}` mixes the rows with another axis",
            name.escape_debug()
        );
        let is_per_row = interface.unit == Unit::OneRow || tensor.rows_axis().is_some();
        yields.push(Yield { columns: tensor.scalars.len(), is_per_row });
        scalars.extend(&*tensor.scalars);
    }
    let mixes_rows = lowering.graph.operations.iter().any(|it| it.level == Level::Event);
    if let Some(rows) = fixed_rows.filter(|_| mixes_rows) {
        refuse!("{}", mixed_fixed_rows(rows));
    }
    Ok(Network { graph: lowering.graph, outputs: scalars, is_per_row: interface.accept(&yields)? })
}

impl<'m> Lowering<'m> {
    /// `scalars` are `[column][row]`.
    fn input(&mut self, feed: &Feed, scalars: &[Scalar], rows: usize) -> Lowered<Tensor> {
        let dim = |(axis, &size)| Dim::new(size, feed.rows_axis == Some(axis));
        let dims = feed.sizes.iter().enumerate().map(dim).collect();
        let scalars = feed.places(rows).map(|(column, row)| scalars[column * rows + row]).collect();
        let floats = Tensor::new(dims, Sort::Float, scalars)?;
        require!(
            feed.element != Element::F64,
            "its input `{}` is of doubles",
            feed.name.escape_debug()
        );
        self.cast(&floats, feed.element)
    }

    fn node(&mut self, node: &'m Node, tensors: &mut Tensors<'m>) -> Lowered<Vec<Tensor>> {
        let is_scaler = (&*node.domain, &*node.operator) == ("ai.onnx.ml", "Scaler");
        require!(node.is_standard() || is_scaler, "has no kernel");
        let mut inputs = Vec::new();
        for name in &node.inputs {
            let is_only_use = tensors.uses[&**name] == 1;
            let tensor = (!name.is_empty()).then(|| tensors.get(name, self)).transpose()?;
            // An operator may go through its inputs without making anything new.
            self.graph.reserve(tensor.as_ref().map_or(0, |it| it.scalars.len()))?;
            inputs.push(tensor.map(|tensor| (tensor, is_only_use)));
        }
        let sort = self.turn_to_floats(&node.operator, &mut inputs)?;
        let call = Call::new(node, self.model.operator_set, inputs);
        let mut results = match call.operator() {
            "Split" => self.split(&call)?,
            "Scaler" if is_scaler => vec![self.scaler(&call)?],
            _ => vec![self.operator(&call)?],
        };
        if let Some(sort) = sort {
            results[0] = self.turn_back(&results[0], sort)?;
        }
        call.check_all_read().map(|()| results)
    }

    fn operator(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        match call.operator() {
            "Constant" => self.constant(call),
            "ConstantOfShape" => self.constant_of_shape(call),
            "Range" => self.range(call),
            "Shape" => self.shape(call),
            "Size" => self.size(call),
            "Cast" | "CastLike" => self.cast_operator(call),

            "Identity" => call.input(0).cloned(),
            "Dropout" => self.dropout(call),
            "Reshape" => self.reshape(call),
            "Flatten" => self.flatten(call),
            "Squeeze" => self.squeeze(call),
            "Unsqueeze" => self.unsqueeze(call),
            "Transpose" => self.transpose(call),
            "Expand" => self.expand(call),
            "Tile" => self.tile(call),
            "Concat" => self.concat(call),
            "Slice" => self.slice(call),
            "Gather" => self.gather(call),
            "GatherElements" => self.gather_elements(call),
            "GatherND" => self.gather_nd(call),
            "OneHot" => self.one_hot(call),
            "Pad" => self.pad(call),

            "Gemm" => self.gemm(call),
            "MatMul" => self.matmul(call),
            "Einsum" => self.einsum(call),
            "Conv" => self.convolution(call),
            "MaxPool" | "AveragePool" => self.window_pool(call),
            "GlobalMaxPool" | "GlobalAveragePool" => self.global_pool(call),
            name if name.starts_with("Reduce") => self.reduce_operator(call),

            "Softmax" | "LogSoftmax" => self.softmax(call),
            "BatchNormalization" => self.batch_normalization(call),
            "LayerNormalization" | "RMSNormalization" => self.layer_normalization(call),
            "InstanceNormalization" | "GroupNormalization" => self.group_normalization(call),
            "LpNormalization" => self.lp_normalization(call),
            _ => self.elementwise(call),
        }
    }
}
