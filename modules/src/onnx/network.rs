//! A module's model, loaded once for all its instances.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use beamfence::prelude::*;
use beamfence::table::{ColumnData, ColumnType, DynTable, Schema};
use beamfence_onnx::{
    Culprit, Element, Interface, Model, Program, Refusal, Request, Session, Values,
};

use super::params::{Engine, Params};

pub(super) struct Network {
    pub form: Form,
    /// That of the product.
    pub schema: Schema,
    pub is_per_row: bool,
    /// What has a result, in words.
    pub unit: String,
    /// Those with its weights, beside the model's own.
    other_files: Vec<PathBuf>,
}

pub(super) enum Form {
    Kernels(Arc<Program>),
    /// With the reason.
    Runtime(Box<Session>, String),
}

/// Points at the key that is to change.
fn blame(error: beamfence_onnx::Error, path: &Path) -> Error {
    match error.culprit {
        Culprit::Model => unusable(path, error),
        Culprit::Inputs => Error::parameter("inputs", error),
        Culprit::Outputs => Error::parameter("outputs", error),
        Culprit::Pad => Error::parameter("pad", error),
    }
}

fn unusable(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::parameter("model", format_args!("cannot be used: {}: {problem}", path.display()))
}

impl Form {
    fn new(model: &Model, interface: &Interface, params: &Params, path: &Path) -> Result<Self> {
        let blame = |error| blame(error, path);
        let compiled =
            (params.engine != Engine::OnnxRuntime).then(|| Program::compile(model, interface));
        let reason = match compiled {
            None => "`engine` asks for it".to_owned(),
            Some(Ok(program)) => return Ok(Self::Kernels(Arc::new(program))),
            Some(Err(Refusal::Wrong(error))) => return Err(blame(error)),
            Some(Err(Refusal::Unsupported(reason))) if params.engine == Engine::Auto => reason,
            Some(Err(Refusal::Unsupported(reason))) => {
                return Err(Error::parameter(
                    "engine",
                    format_args!("asks for kernels, but {reason}"),
                ));
            }
        };
        let session = Session::open(model, interface).map_err(|error| match error.culprit {
            Culprit::Model => {
                unusable(path, format_args!("{error}. It needs ONNX Runtime since {reason}"))
            }
            _ => blame(error),
        })?;
        Ok(Self::Runtime(Box::new(session), reason))
    }
}

impl Network {
    pub fn shared(params: &Params, setup: &mut Setup) -> Result<Arc<Self>> {
        let path = setup.path(&params.model);
        let network = setup.shared(|| Self::load(params, &path))?;
        for file in &network.other_files {
            // It is an input too, which no output may replace.
            setup.path(std::path::absolute(file)?);
        }
        Ok(network)
    }

    fn load(params: &Params, path: &Path) -> Result<Self> {
        let (names, mut seen) = (params.outputs.all(), HashSet::new());
        if let Some((key, name)) =
            names.iter().find(|(_, name)| name.is_empty() || !seen.insert(name))
        {
            let problem = if name.is_empty() {
                "is empty".to_owned()
            } else {
                format!("is a second `{name}`")
            };
            return Err(Error::parameter(&format!("outputs.{key}"), problem));
        }
        let model = Model::read(path).map_err(|error| blame(error, path))?;
        let request = Request {
            inputs: params.inputs.counts(),
            outputs: params.outputs.counts(),
            pad: params.pad,
        };
        let interface = Interface::new(&model, &request).map_err(|error| blame(error, path))?;
        let form = Form::new(&model, &interface, params, path)?;
        let column_type = |element| match element {
            Element::F32 => ColumnType::F32,
            Element::F64 => ColumnType::F64,
            Element::I32 => ColumnType::I32,
            Element::I64 => ColumnType::I64,
            Element::Bool => ColumnType::Bool,
        };
        let (types, is_per_row) = match &form {
            Form::Kernels(program) => (vec![ColumnType::F32; names.len()], program.is_per_row()),
            Form::Runtime(session, _) => {
                (session.elements().map(column_type).collect(), session.is_per_row())
            }
        };
        let schema = names.into_iter().map(|(_, name)| name).zip(types).collect();
        Ok(Self {
            form,
            schema,
            is_per_row,
            unit: interface
                .padding()
                .unwrap_or_else(|| if is_per_row { "each row" } else { "each event" }.to_owned()),
            other_files: model.other_files().map(Path::to_owned).collect(),
        })
    }

    /// Declares the product, as a table on the host.
    pub fn produces_table(&self, params: &Params, setup: &mut Setup) -> Result<PutToken<DynTable>> {
        let token = setup.produces_table("", &self.schema);
        let has_one_row =
            if self.is_per_row { setup.has_one_row(&params.src)? } else { Some(true) };
        if let Some(has_one_row) = has_one_row {
            setup.declare_one_row(&token, has_one_row);
        }
        Ok(token)
    }
}

pub(super) fn column_data(values: Values) -> ColumnData {
    match values {
        Values::F32(values) => values.into(),
        Values::F64(values) => values.into(),
        Values::I32(values) => values.into(),
        Values::I64(values) => values.into(),
        Values::Bool(values) => values.into(),
    }
}
