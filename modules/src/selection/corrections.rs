//! The key `corrections`, which makes corrections from correctionlib's files into functions.

use std::path::PathBuf;
use std::sync::Arc;

use beamfence::prelude::*;
use beamfence_correction::{Correction, CorrectionSet, Kind, Signature};
use beamfence_expression::{Argument, Function};

use super::params::InOrder;
use crate::io::correction_file;

/// By the names that expressions call them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub(crate) struct Corrections(InOrder<Choice>);

#[derive(Deserialize, JsonSchema)]
struct Choice {
    /// A JSON file of correctionlib, which may be compressed.
    file: PathBuf,
    /// The correction, compound or not. It is not needed if the file has only one.
    name: Option<String>,
}

impl Corrections {
    pub(super) fn load(&self, setup: &Setup) -> Result<Vec<Chosen>> {
        self.0.0.iter().map(|(function, choice)| Chosen::new(function, choice, setup)).collect()
    }
}

/// A correction that expressions can call.
pub(super) struct Chosen {
    pub function: String,
    path: PathBuf,
    set: Arc<CorrectionSet>,
    signature: Signature,
}

impl Chosen {
    fn new(function: &str, Choice { file, name }: &Choice, setup: &Setup) -> Result<Self> {
        let (key, path) = (format!("corrections.{function}"), setup.path(file));
        let set = correction_file::read(&path).map_err(|error| {
            Error::parameter(&format!("{key}.file"), format_args!("cannot be used: {error}"))
        })?;
        let signature = set.find(name.as_deref()).cloned().map_err(|error| {
            let key = if name.is_some() { format!("{key}.name") } else { key };
            let file = path.display();
            Error::parameter(
                &key,
                format_args!(
                    "is wrong: {file}: {error}; `beamfence inspect` lists a file's corrections"
                ),
            )
        })?;
        Ok(Self { function: function.to_owned(), path, set, signature })
    }

    /// Builds the correction for one call's texts.
    pub fn bind(&self, arguments: &[Argument]) -> Result<Arc<dyn Function>, String> {
        let inputs = &self.signature.inputs;
        if arguments.len() != inputs.len() {
            let count = arguments.len();
            return Err(self.misuse(&format!("this call has {count}")));
        }
        let mut texts = Vec::new();
        for (position, (argument, input)) in (1..).zip(arguments.iter().zip(inputs)) {
            let wanted = match (argument, input.kind) {
                (Argument::Text(text), Kind::Text) => {
                    texts.push(*text);
                    continue;
                }
                (Argument::Number, Kind::Real | Kind::Integer) => continue,
                (Argument::Number, Kind::Text) => "text in quotes",
                (Argument::Text(_), _) => "a number",
            };
            return Err(self.misuse(&format!("argument {position} must be {wanted}")));
        }
        let correction = self.set.build(&self.signature.name, &texts);
        let correction = correction.map_err(|error| format!("{}: {error}", self.path.display()))?;
        Ok(Arc::new(Call { correction, _file: self.set.clone() }))
    }

    fn misuse(&self, problem: &str) -> String {
        let (function, count) = (&self.function, self.signature.inputs.len());
        let arguments = if count == 1 { "argument" } else { "arguments" };
        let inputs = self.signature.numbered_inputs();
        let inputs = String::from_iter(inputs.lines().map(|line| format!("\n  {line}")));
        format!("`{function}` takes {count} {arguments}, and {problem}{inputs}")
    }
}

struct Call {
    correction: Correction,
    /// While it is held, other modules and clones need not read the file again.
    _file: Arc<CorrectionSet>,
}

impl Function for Call {
    fn call(&self, numbers: &[&[f64]], out: &mut [f64]) -> Result<(), String> {
        self.correction.evaluate(numbers, out).map_err(|error| error.to_string())
    }
}
