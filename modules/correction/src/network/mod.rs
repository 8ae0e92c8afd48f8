//! `lwtnn`: a feed-forward neural network, and a formula of its outputs.

mod activation;
mod layer;

use self::layer::Layer;
use crate::error::{Result, listed};
use crate::formula::Formula;
use crate::json::Json;
use crate::signature::Signature;

#[derive(Debug)]
struct Input {
    column: usize,
    offset: f64,
    scale: f64,
}

#[derive(Debug)]
pub(crate) struct Network {
    inputs: Vec<Input>,
    layers: Vec<Layer>,
    /// Its columns are the last layer's outputs.
    finalizer: Formula,
    parameters: Box<[f64]>,
}

impl Network {
    pub fn read(node: Json, signature: &Signature) -> Result<Self> {
        let model = node.get("opaque")?;
        let inputs = model.get("inputs")?.each(|input| {
            Ok(Input {
                column: signature.numbers(input.get("name")?)?,
                offset: input.get("offset")?.number()?,
                scale: input.get("scale")?.number()?,
            })
        })?;
        let mut width = inputs.len();
        if width == 0 {
            return Err(model.error("`inputs` is empty"));
        }
        let layers = model.get("layers")?.each(|layer| Layer::read(layer, &mut width))?;
        let outputs = model.get("outputs")?.each(Json::text)?;
        if outputs.len() != width {
            return Err(model.error(format_args!("{width} outputs have {} names", outputs.len())));
        }
        let formula = node.get("finalizer")?;
        let columns = formula.get("variables")?.each(|name| {
            let text = name.text()?;
            outputs.iter().position(|output| *output == text).ok_or_else(|| {
                name.error(format_args!("`{text}` is none of the outputs {}", listed(&outputs)))
            })
        })?;
        let finalizer = Formula::read(formula, &columns)?;
        Ok(Self { inputs, layers, parameters: finalizer.parameters(formula)?, finalizer })
    }

    pub fn evaluate(&self, row: &[f64], registers: &mut Vec<f64>) -> f64 {
        let scaled = |input: &Input| (row[input.column] + input.offset) * input.scale;
        let inputs = self.inputs.iter().map(scaled).collect();
        let outputs: Vec<_> = self.layers.iter().fold(inputs, |values, layer| layer.apply(values));
        self.finalizer.evaluate(&outputs, &self.parameters, registers)
    }
}
