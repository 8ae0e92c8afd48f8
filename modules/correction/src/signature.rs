//! What a correction is called, and what it takes.

use std::fmt::{self, Display};

use crate::error::{Error, Result, listed, printable};
use crate::json::Json;

/// Inputs are found by a search through all of them.
const MAX_INPUTS: usize = 1000;

/// The type of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The schema's `real`.
    Real,
    /// The schema's `int`.
    Integer,
    /// The schema's `string`.
    Text,
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Real => "number",
            Self::Integer => "whole number",
            Self::Text => "text",
        })
    }
}

/// One of a correction's inputs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Input {
    /// Its name.
    pub name: String,
    /// Its type.
    pub kind: Kind,
    /// Empty if the file has none.
    pub description: String,
}

/// The name and the inputs of a correction, compound or not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// Its name.
    pub name: String,
    /// Empty if the file has none.
    pub description: String,
    /// In the order of the arguments.
    pub inputs: Vec<Input>,
    pub(crate) is_compound: bool,
}

impl Signature {
    /// A line for each input, with its description. It is safe for a terminal.
    pub fn numbered_inputs(&self) -> String {
        let line = |(position, Input { name, kind, description }): (usize, &Input)| {
            let colon = if description.is_empty() { "" } else { ": " };
            printable(&format!("{position}. {name} ({kind}){colon}{description}")) + "\n"
        };
        (1..).zip(&self.inputs).map(line).collect()
    }

    pub(crate) fn read(json: Json, is_compound: bool) -> Result<Self> {
        let name = json.get("name")?.text()?.into_owned();
        let rest = || {
            json.get("output")?.get("type")?.choice(&[("real", ())])?;
            Ok((description(json)?, inputs(json.get("inputs")?)?))
        };
        let (description, inputs) = rest().map_err(|e: Error| e.in_correction(&name))?;
        Ok(Self { name, description, inputs, is_compound })
    }

    /// The position of the input that `name` names, which must be of one of `kinds`.
    pub(crate) fn position(&self, name: Json, kinds: &[Kind]) -> Result<usize> {
        let text = name.text()?;
        let Some(position) = self.inputs.iter().position(|input| input.name == text) else {
            let inputs = listed(self.inputs.iter().map(|input| &input.name));
            return Err(name.error(format_args!("`{text}` is none of the inputs {inputs}")));
        };
        let kind = self.inputs[position].kind;
        if !kinds.contains(&kind) {
            let wrong = format_args!("the type of the input `{text}`, {kind}, cannot be used here");
            return Err(name.error(wrong));
        }
        Ok(position)
    }

    /// Which column has this input's numbers. Text has no column.
    pub(crate) fn column(&self, position: usize) -> usize {
        self.inputs[..position].iter().filter(|input| input.kind != Kind::Text).count()
    }

    /// The column of the input that `name` names.
    pub(crate) fn numbers(&self, name: Json) -> Result<usize> {
        Ok(self.column(self.position(name, &[Kind::Real, Kind::Integer])?))
    }

    /// Like [`numbers`](Self::numbers), for what cannot take whole numbers.
    pub(crate) fn reals(&self, name: Json) -> Result<usize> {
        Ok(self.column(self.position(name, &[Kind::Real])?))
    }

    pub(crate) fn is_integer(&self, column: usize) -> bool {
        self.columns().nth(column).is_some_and(|input| input.kind == Kind::Integer)
    }

    /// The input of each column.
    pub(crate) fn columns(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(|input| input.kind != Kind::Text)
    }
}

fn description(json: Json) -> Result<String> {
    let text = json.optional("description")?.map(Json::text).transpose()?;
    Ok(text.unwrap_or_default().into_owned())
}

fn inputs(list: Json) -> Result<Vec<Input>> {
    let kinds = [("real", Kind::Real), ("int", Kind::Integer), ("string", Kind::Text)];
    let mut inputs = Vec::<Input>::new();
    for json in list.items()? {
        let name = json.get("name")?.text()?.into_owned();
        if inputs.len() == MAX_INPUTS {
            return Err(list.error(format_args!("there are more than {MAX_INPUTS} inputs")));
        }
        if inputs.iter().any(|input| input.name == name) {
            return Err(json.error(format_args!("two inputs are called `{name}`")));
        }
        let kind = json.get("type")?.choice(&kinds)?;
        inputs.push(Input { name, kind, description: description(json)? });
    }
    Ok(inputs)
}
