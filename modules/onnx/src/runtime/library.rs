//! Loading ONNX Runtime, and one call of it. The only user of `ort`.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ort::logging::LogLevel;
use ort::session::{HasSelectedOutputs, OutputSelector, RunOptions, SessionInputValue};
use ort::value::{DynValue, Tensor, TensorElementType};

use crate::error::{Culprit, Error, Result};
use crate::stored::Element;

const VARIABLE: &str = "ORT_DYLIB_PATH";

/// Loads the library, once for the process.
pub fn load() -> Result {
    static LOADED: OnceLock<Result> = OnceLock::new();
    let load = || {
        let named = std::env::var_os(VARIABLE).filter(|it| !it.is_empty());
        let path = named.map_or("libonnxruntime.so.1".into(), PathBuf::from);
        let environment = ort::init_from(path).map_err(|error| {
            Culprit::Model.error(format_args!(
                "ONNX Runtime cannot be loaded: {error}; install version 1.{} or later, for instance \
                 with `pip install onnxruntime`, and set {VARIABLE} to its libonnxruntime.so",
                ort::MINOR_VERSION
            ))
        })?;
        environment.with_telemetry(false).commit();
        Ok(())
    };
    LOADED.get_or_init(load).clone()
}

/// An input or an output of a call.
pub struct Array<T> {
    pub element: Element,
    pub sizes: Vec<usize>,
    pub numbers: Vec<T>,
}

/// It takes one call at a time, on the caller's thread.
pub struct Instance {
    session: ort::session::Session,
    options: RunOptions<HasSelectedOutputs>,
}

fn failed(error: impl std::fmt::Display) -> Error {
    Culprit::Model.error(format_args!("ONNX Runtime says: {}", error.to_string().trim_end()))
}

impl Instance {
    /// The library is [loaded](load).
    pub fn new(model: &Path, outputs: &[String]) -> Result<Self> {
        let mut builder = ort::session::Session::builder().map_err(failed)?;
        // Its errors come back as values, and so need not be printed too.
        builder = builder.with_log_level(LogLevel::Fatal).map_err(failed)?;
        // The job's threads are the only ones.
        builder = builder.with_intra_threads(1).map_err(failed)?;
        // The sizes change with every call.
        builder = builder.with_memory_pattern(false).map_err(failed)?;
        let session = builder.commit_from_file(model).map_err(failed)?;
        let chosen = outputs.iter().fold(OutputSelector::no_default(), OutputSelector::with);
        let options = RunOptions::new().map_err(failed)?.with_outputs(chosen);
        Ok(Self { session, options })
    }

    /// The outputs' numbers are their bits, whatever their type.
    pub fn call(
        &mut self,
        inputs: Vec<(&str, Array<f64>)>,
        outputs: &[String],
    ) -> Result<Vec<Array<u64>>> {
        let convert = |(name, array)| Ok((name, SessionInputValue::from(to_value(name, array)?)));
        let inputs: Vec<_> = inputs.into_iter().map(convert).collect::<Result<_>>()?;
        let results = self.session.run_with_options(inputs, &self.options).map_err(failed)?;
        outputs.iter().map(|name| from_value(name, &results[name.as_str()])).collect()
    }
}

fn to_value(name: &str, Array { element, sizes, numbers }: Array<f64>) -> Result<DynValue> {
    macro_rules! tensor {
        ($convert:expr) => {{
            let numbers = Vec::from_iter(numbers.into_iter().map($convert));
            // `from_array` takes no empty axis.
            let tensor = match numbers.is_empty() {
                true => Tensor::new(&Default::default(), sizes),
                false => Tensor::from_array((sizes, numbers)),
            };
            Ok(tensor.map_err(failed)?.into_dyn())
        }};
    }
    let limit = match element {
        Element::I32 => Some(2_f64.powi(31)),
        // Beyond this the number may have been rounded on its way here.
        Element::I64 => Some(2_f64.powi(53)),
        _ => None,
    };
    if let Some(number) =
        limit.and_then(|limit| numbers.iter().find(|it| it.is_nan() || it.abs() >= limit))
    {
        return Err(Culprit::Inputs
            .error(format_args!("the model's integer input `{name}` cannot take {number}")));
    }
    match element {
        Element::F32 => tensor!(|it| it as f32),
        Element::F64 => tensor!(|it| it),
        Element::I32 => tensor!(|it| it as i32),
        Element::I64 => tensor!(|it| it as i64),
        Element::Bool => tensor!(|it| it != 0.0),
    }
}

fn from_value(name: &str, value: &DynValue) -> Result<Array<u64>> {
    macro_rules! array {
        ($element:ident, $type:ty, $bits:expr) => {{
            let (shape, numbers) = value.try_extract_tensor::<$type>().map_err(failed)?;
            let sizes = shape.iter().map(|&size| size as usize).collect();
            Ok(Array {
                element: Element::$element,
                sizes,
                numbers: numbers.iter().copied().map($bits).collect(),
            })
        }};
    }
    match value.dtype().tensor_type() {
        Some(TensorElementType::Float32) => array!(F32, f32, |it| it.to_bits().into()),
        Some(TensorElementType::Float64) => array!(F64, f64, f64::to_bits),
        Some(TensorElementType::Int32) => array!(I32, i32, |it| it as u64),
        Some(TensorElementType::Int64) => array!(I64, i64, |it| it as u64),
        Some(TensorElementType::Bool) => array!(Bool, bool, u64::from),
        _ => Err(Culprit::Model.error(format_args!(
            "its output `{name}` is a {}, which cannot be columns; export it as a tensor of numbers \
             (for scikit-learn, with `zipmap` off), or leave it out with `outputs.NAME = [...]`",
            value.dtype()
        ))),
    }
}
