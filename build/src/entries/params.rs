//! Moves a kernel's parameters to its row.
//!
//! Each parameter's name becomes a register with its address in the row, and the kernel's parameter
//! space becomes global memory. So an address may be indexed or passed on, as before.

use std::collections::BTreeSet;

use super::rules::not_understood;
use crate::ptx::tokens::{directives, tokens, words};
use crate::ptx::{Function, Kind, Statement, declared_names, launch};

pub(super) struct Params<'a> {
    /// Each with its offset in the row.
    placed: Vec<(&'a str, u64)>,
    of_calls: BTreeSet<&'a str>,
}

impl<'a> Params<'a> {
    pub fn of(kernel: &Function<'a>) -> Result<Self, String> {
        let read = |param: &&'a str| declaration(param).ok_or_else(|| not_understood(param));
        let params = kernel.params.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        let offsets = launch::offsets(params.iter().map(|param| (param.size, param.align)))?;
        let placed = params.iter().map(|param| param.name).zip(offsets).collect();
        Ok(Self { placed, of_calls: of_calls(kernel) })
    }

    /// The statements that give each parameter's register its address.
    pub fn addresses(&self) -> String {
        let place = |(index, (_, offset))| {
            format!(".reg .b64 %bf_param{index};\nadd.u64 %bf_param{index}, %bf_row, {offset};\n")
        };
        self.placed.iter().copied().enumerate().map(place).collect()
    }

    /// The register that takes the place of `word`, if that names a parameter.
    pub fn register(&self, word: &str) -> Option<String> {
        self.placed.iter().position(|(name, _)| *name == word).map(|at| format!("%bf_param{at}"))
    }

    fn has(&self, word: &str) -> bool {
        self.placed.iter().any(|(name, _)| *name == word)
    }

    /// Whether the statement only loads a parameter by its name, which any row allows.
    pub fn is_loaded_by(&self, statement: &Statement) -> bool {
        statement.opcode() == "ld" && base(statement).is_some_and(|base| self.has(base))
    }

    /// The operation that takes the place of the statement's, if it has to change.
    pub fn operation(&self, statement: &Statement) -> Result<Option<String>, String> {
        let names_param = words(statement.operands).any(|word| self.has(word));
        let source: Vec<&str> = tokens(statement.split_operands().1).collect();
        let copies_address = matches!(source[..], [name] if self.has(name));
        let fault = || Err(not_understood(statement.text));
        if !may_reach_kernel(statement, &self.of_calls) {
            // The address of a call's parameter could not be told from that of the kernel's.
            let escapes = !matches!(statement.opcode(), "ld" | "st" | "call")
                && statement.kind == Kind::Instruction
                && words(statement.operands).any(|word| self.of_calls.contains(word));
            let is_move = matches!(statement.operation, "mov.b64" | "mov.u64") && copies_address;
            return if escapes || names_param && !is_move { fault() } else { Ok(None) };
        }
        let operation = statement.operation.replace(".param::entry.", ".param.");
        if let Some(rest) = operation.strip_prefix("ld.param.")
            && base(statement).is_some_and(|base| self.has(base) || base.starts_with('%'))
        {
            return Ok(Some(format!("ld.global.nc.{rest}")));
        }
        match &*operation {
            "cvta.param.u64" | "cvta.to.param.u64" if copies_address || !names_param => {
                Ok(Some(operation.replace("param", "global")))
            }
            _ => fault(),
        }
    }
}

/// The names in the parameter space that belong to calls, made or received, and not to a launch.
pub(super) fn of_calls<'a>(function: &Function<'a>) -> BTreeSet<&'a str> {
    let mut names: BTreeSet<&str> = function.declared("param").collect();
    if !function.is_entry {
        let all = function.params.iter().copied().chain([function.result]);
        names.extend(all.filter(|text| directives(text).any(|it| it == "param")).flat_map(words));
    }
    names
}

/// Whether the statement uses the parameter space other than by one of the names `of_calls`.
pub(super) fn may_reach_kernel(statement: &Statement, of_calls: &BTreeSet<&str>) -> bool {
    let is_space = |modifier: &str| modifier == "param" || modifier.starts_with("param::");
    statement.kind == Kind::Instruction
        && statement.operation.split('.').any(is_space)
        && !base(statement).is_some_and(|base| of_calls.contains(base))
}

/// The `x` of an operand `[x]` or `[x+4]`.
fn base<'a>(statement: &Statement<'a>) -> Option<&'a str> {
    let mut rest = tokens(statement.operands).skip_while(|token| *token != "[").skip(1);
    rest.next().filter(|_| matches!(rest.next(), Some("]" | "+")))
}

struct Declaration<'a> {
    name: &'a str,
    size: u32,
    align: u32,
}

fn declaration(text: &str) -> Option<Declaration<'_>> {
    let name = declared_names(text).next()?;
    let all: Vec<&str> = tokens(text).collect();
    let (stated, rest) = match &all[..] {
        [".param", ".align", align, rest @ ..] => (Some(align.parse::<u32>().ok()?), rest),
        [".param", rest @ ..] => (None, rest),
        _ => return None,
    };
    let (kind, rest) = rest.split_first()?;
    let element = match kind.strip_prefix('.')?.strip_prefix(['b', 'u', 's', 'f'])? {
        bits @ ("8" | "16" | "32" | "64" | "128") => bits.parse::<u32>().ok()? / 8,
        _ => return None,
    };
    let count = match rest {
        // This alignment is that of what the parameter points to.
        [_] | [".ptr", ".align", _, _] | [".ptr", ".global", ".align", _, _] => 1,
        [_, "[", count, "]"] => count.parse().ok()?,
        _ => return None,
    };
    let align = stated.unwrap_or(element);
    let size = element.checked_mul(count)?;
    (align.is_power_of_two() && align >= element).then_some(Declaration { name, size, align })
}
