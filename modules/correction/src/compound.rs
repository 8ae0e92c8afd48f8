//! Corrections that are applied one after another, each to the inputs that the last has left.

use crate::error::{Error, Result};
use crate::json::Json;
use crate::node::Node;
use crate::signature::{Kind, Signature};

/// Each member is built, however often it is repeated.
const MAX_STACK: usize = 100;

#[derive(Clone, Copy, Debug)]
enum Update {
    Add,
    Multiply,
    Divide,
    Replace,
}

impl Update {
    const ALL: [(&str, Self); 4] =
        [("+", Self::Add), ("*", Self::Multiply), ("/", Self::Divide), ("last", Self::Replace)];

    fn apply(self, so_far: f64, result: f64) -> f64 {
        match self {
            Self::Add => so_far + result,
            Self::Multiply => so_far * result,
            Self::Divide => so_far / result,
            Self::Replace => result,
        }
    }
}

#[derive(Debug)]
struct Member {
    signature: Signature,
    /// The compound's column for each of this one's.
    columns: Vec<usize>,
    root: Node,
}

#[derive(Debug)]
pub(crate) struct Compound {
    stack: Vec<Member>,
    /// The columns that each member's result changes.
    updated: Vec<usize>,
    input: Update,
    output: Update,
}

impl Compound {
    /// `texts` has an entry for each input. `find` looks among the corrections that are not compound.
    pub fn read<'s>(
        json: Json,
        signature: &Signature,
        texts: &[Option<&str>],
        find: impl Fn(&str) -> Option<(&'s Signature, Json<'s>)>,
    ) -> Result<Self> {
        let stack = json.get("stack")?;
        if stack.items()?.count() > MAX_STACK {
            return Err(stack.error(format_args!("it has more than {MAX_STACK} corrections")));
        }
        let member = |entry: Json| {
            let name = entry.text()?;
            let unknown = || entry.error(format_args!("there is no correction `{name}`"));
            let (inner, json) = find(&name).ok_or_else(unknown)?;
            let (mut columns, mut inner_texts) = (Vec::new(), Vec::new());
            for input in &inner.inputs {
                let mut outer = signature.inputs.iter();
                let same = outer.position(|o| o.name == input.name && o.kind == input.kind);
                let Some(position) = same else {
                    let (input, kind) = (&input.name, input.kind);
                    return Err(entry.error(format_args!(
                        "it lacks the input `{input}` ({kind}), which `{name}` takes"
                    )));
                };
                inner_texts.push(texts[position]);
                if input.kind != Kind::Text {
                    columns.push(signature.column(position));
                }
            }
            let root = crate::build::tree(json, inner, &inner_texts);
            let root = root.map_err(|error| error.in_correction(&name))?;
            Ok(Member { signature: inner.clone(), columns, root })
        };
        Ok(Self {
            stack: stack.each(member)?,
            updated: json.get("inputs_update")?.each(|name| signature.reals(name))?,
            input: json.get("input_op")?.choice(&Update::ALL[..3])?,
            output: json.get("output_op")?.choice(&Update::ALL)?,
        })
    }

    pub fn evaluate(
        &self,
        row: &mut [f64],
        member_row: &mut Vec<f64>,
        registers: &mut Vec<f64>,
    ) -> Result<f64> {
        let mut total = None;
        for Member { signature, columns, root } in &self.stack {
            member_row.clear();
            member_row.extend(columns.iter().map(|&column| row[column]));
            let named = |error: Error| error.in_correction(&signature.name);
            let result =
                root.evaluate(member_row, registers).map_err(|m| named(m.explain(signature)))?;
            for &column in &self.updated {
                row[column] = self.input.apply(row[column], result);
            }
            total = Some(total.map_or(result, |total| self.output.apply(total, result)));
        }
        Ok(total.unwrap_or(0.0))
    }
}
