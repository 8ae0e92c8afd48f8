//! lwtnn's activation functions.

use crate::error::Result;
use crate::json::Json;

/// Of a value and of the layer's `alpha`.
type Function = fn(f64, f64) -> f64;

/// Softmax has none, since it depends on all of a layer's values.
const FUNCTIONS: [(&str, Option<Function>); 14] = [
    ("linear", Some(|x, _| x)),
    ("softmax", None),
    ("rectified", Some(rectified)),
    ("rectified_legacy", Some(rectified)),
    ("sigmoid", Some(|x, _| sigmoid(x))),
    ("sigmoid_legacy", Some(|x, _| sigmoid(x))),
    ("hard_sigmoid", Some(hard_sigmoid)),
    ("hard_sigmoid_legacy", Some(hard_sigmoid)),
    ("tanh", Some(|x, _| x.tanh())),
    ("tanh_legacy", Some(|x, _| x.tanh())),
    ("abs", Some(|x, _| x.abs())),
    ("elu", Some(|x, alpha| if x >= 0.0 { x } else { alpha * (x.exp() - 1.0) })),
    ("leakyrelu", Some(|x, alpha| if x > 0.0 { x } else { alpha * x })),
    ("swish", Some(|x, alpha| x * sigmoid(alpha * x))),
];

#[derive(Debug)]
pub(super) struct Activation {
    function: Option<Function>,
    alpha: f64,
}

impl Activation {
    /// From a name, or from an object with `function` and `alpha`.
    pub fn read(json: Json) -> Result<Self> {
        if json.is_object() {
            let function = json.get("function")?.choice(&FUNCTIONS)?;
            return Ok(Self { function, alpha: json.get("alpha")?.number()? });
        }
        if matches!(&*json.text()?, "leakyrelu" | "swish") {
            return Err(json.error("expected an object with this `function` and its `alpha`"));
        }
        Ok(Self { function: json.choice(&FUNCTIONS)?, alpha: 1.0 })
    }

    pub fn apply(&self, mut values: Vec<f64>) -> Vec<f64> {
        if let Some(function) = self.function {
            values.iter_mut().for_each(|value| *value = function(*value, self.alpha));
        } else {
            let largest = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            values.iter_mut().for_each(|value| *value = (*value - largest).exp());
            let sum: f64 = values.iter().sum();
            values.iter_mut().for_each(|value| *value /= sum);
        }
        values
    }
}

fn rectified(x: f64, _: f64) -> f64 {
    if x < 0.0 { 0.0 } else { x }
}

fn hard_sigmoid(x: f64, _: f64) -> f64 {
    (0.2 * x + 0.5).clamp(0.0, 1.0)
}

/// Flat beyond ±30, as in lwtnn.
pub(super) fn sigmoid(x: f64) -> f64 {
    if x.abs() > 30.0 { (x > 0.0).into() } else { 1.0 / (1.0 + (-x).exp()) }
}
