//! correctionlib's subset of TFormula, as steps over numbered registers.

mod operation;
mod parse;

use self::operation::Operation;
use crate::error::Result;
use crate::json::Json;

/// Each distinct term has one register, so what a formula repeats is computed once.
#[derive(Debug, Default)]
pub(crate) struct Formula {
    registers: usize,
    constants: Vec<(u32, f64)>,
    /// Registers, and the columns that they are loaded from.
    variables: Vec<(u32, usize)>,
    /// Registers, and the parameters that they are loaded from.
    parameters: Vec<(u32, usize)>,
    steps: Vec<Step>,
    result: u32,
}

#[derive(Debug)]
struct Step {
    operation: Operation,
    operands: [u32; 2],
    result: u32,
}

impl Formula {
    /// Where the text of a formula node is.
    pub fn expression(node: Json) -> Result<Json> {
        node.get("parser")?.choice(&[("TFormula", ())])?;
        node.get("expression")
    }

    /// `columns` are those of the variables `x`, `y` and so on.
    pub fn read(node: Json, columns: &[usize]) -> Result<Self> {
        let expression = Self::expression(node)?;
        parse::parse(&expression.text()?, columns).map_err(|message| expression.error(message))
    }

    /// The `parameters` of `node`, which must be enough for this formula.
    pub fn parameters(&self, node: Json) -> Result<Box<[f64]>> {
        let values = node.each_of("parameters", Json::number)?;
        match self.parameters.iter().find(|(_, index)| *index >= values.len()) {
            None => Ok(values.into()),
            Some((_, index)) => Err(node.error(format_args!(
                "the formula uses [{index}], but there are {} parameters",
                values.len()
            ))),
        }
    }

    #[inline]
    pub fn evaluate(&self, row: &[f64], parameters: &[f64], registers: &mut Vec<f64>) -> f64 {
        if registers.len() < self.registers {
            registers.resize(self.registers, 0.0);
        }
        let registers = &mut registers[..];
        for &(register, value) in &self.constants {
            registers[register as usize] = value;
        }
        for &(register, index) in &self.variables {
            registers[register as usize] = row[index];
        }
        for &(register, index) in &self.parameters {
            registers[register as usize] = parameters[index];
        }
        for &Step { operation, operands: [a, b], result } in &self.steps {
            registers[result as usize] =
                operation.apply(registers[a as usize], registers[b as usize]);
        }
        registers[self.result as usize]
    }
}
