//! The kinds of layer that lwtnn has for a network without sequences.

use super::activation::{Activation, sigmoid};
use crate::error::Result;
use crate::json::Json;

#[derive(Debug)]
pub(super) enum Layer {
    Dense(Affine, Activation),
    Normalization {
        scales: Vec<f64>,
        offsets: Vec<f64>,
    },
    /// The largest of the parts' outputs.
    Maxout(Vec<Affine>),
    /// The gate mixes the transformed values with the layer's inputs.
    Highway {
        transform: Affine,
        gate: Affine,
        activation: Activation,
    },
}

impl Layer {
    /// `width` is the number of inputs, which is not zero, and becomes that of the outputs.
    pub fn read(json: Json, width: &mut usize) -> Result<Self> {
        type Read = fn(Json, usize) -> Result<(Layer, usize)>;
        let kinds: [(&str, Read); 4] = [
            ("dense", Self::dense),
            ("normalization", Self::normalization),
            ("maxout", Self::maxout),
            ("highway", Self::highway),
        ];
        let layer;
        (layer, *width) = json.get("architecture")?.choice(&kinds)?(json, *width)?;
        Ok(layer)
    }

    fn dense(json: Json, width: usize) -> Result<(Self, usize)> {
        let affine = Affine::read(json, width)?;
        let outputs = affine.outputs;
        Ok((Self::Dense(affine, Activation::read(json.get("activation")?)?), outputs))
    }

    fn normalization(json: Json, width: usize) -> Result<(Self, usize)> {
        let (scales, offsets) = (numbers(json, "weights")?, numbers(json, "bias")?);
        if scales.len() != width || offsets.len() != width {
            return Err(json.error(format_args!("expected {width} weights and biases")));
        }
        Ok((Self::Normalization { scales, offsets }, width))
    }

    fn maxout(json: Json, width: usize) -> Result<(Self, usize)> {
        let parts = json.get("sublayers")?.each(|part| Affine::read(part, width))?;
        match parts.first().map(|part| part.outputs) {
            Some(outputs) if parts.iter().all(|part| part.outputs == outputs) => {
                Ok((Self::Maxout(parts), outputs))
            }
            _ => Err(json.error("expected sublayers of one size")),
        }
    }

    fn highway(json: Json, width: usize) -> Result<(Self, usize)> {
        let component = |name| Affine::read(json.get("components")?.get(name)?, width);
        let (transform, gate) = (component("t")?, component("carry")?);
        if transform.outputs != width || gate.outputs != width {
            return Err(json.error(format_args!("expected components with {width} outputs")));
        }
        let activation = Activation::read(json.get("activation")?)?;
        Ok((Self::Highway { transform, gate, activation }, width))
    }

    pub fn apply(&self, mut values: Vec<f64>) -> Vec<f64> {
        match self {
            Self::Dense(affine, activation) => activation.apply(affine.apply(&values)),
            Self::Normalization { scales, offsets } => {
                for ((value, scale), offset) in values.iter_mut().zip(scales).zip(offsets) {
                    *value = scale * (*value + offset);
                }
                values
            }
            Self::Maxout(parts) => {
                let mut largest = parts[0].apply(&values);
                for part in &parts[1..] {
                    for (largest, value) in largest.iter_mut().zip(part.apply(&values)) {
                        *largest = largest.max(value);
                    }
                }
                largest
            }
            Self::Highway { transform, gate, activation } => {
                let transformed = activation.apply(transform.apply(&values));
                let gates = gate.apply(&values).into_iter().map(sigmoid);
                for ((value, transformed), gate) in values.iter_mut().zip(transformed).zip(gates) {
                    *value = gate * transformed + (1.0 - gate) * *value;
                }
                values
            }
        }
    }
}

/// A matrix and then a bias. Either may be empty, and is then left out.
#[derive(Debug)]
pub(super) struct Affine {
    /// A row for each output.
    weights: Vec<f64>,
    bias: Vec<f64>,
    outputs: usize,
}

impl Affine {
    fn read(json: Json, inputs: usize) -> Result<Self> {
        let (weights, bias) = (numbers(json, "weights")?, numbers(json, "bias")?);
        let outputs = if weights.is_empty() { inputs } else { weights.len() / inputs };
        if weights.len() % inputs != 0 || ![0, outputs].contains(&bias.len()) {
            let (weights, biases) = (weights.len(), bias.len());
            return Err(json.error(format_args!(
                "{weights} weights and {biases} biases do not fit {inputs} inputs"
            )));
        }
        Ok(Self { weights, bias, outputs })
    }

    fn apply(&self, values: &[f64]) -> Vec<f64> {
        let mut outputs: Vec<f64> = if self.weights.is_empty() {
            values.to_vec()
        } else {
            let product = |row: &[f64]| row.iter().zip(values).map(|(a, b)| a * b).sum();
            self.weights.chunks(values.len()).map(product).collect()
        };
        outputs.iter_mut().zip(&self.bias).for_each(|(output, bias)| *output += bias);
        outputs
    }
}

fn numbers(json: Json, key: &str) -> Result<Vec<f64>> {
    json.get(key)?.each(Json::number)
}
