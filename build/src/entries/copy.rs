//! Writes the copies of kernels and functions that take their grid from a row.

use std::collections::BTreeSet;

use super::params::Params;
use super::rules::{Survey, is_grid};
use super::{ENTRY_SUFFIX, FUNCTION_SUFFIX};
use crate::ptx::tokens::{directives, replace_words, span, start, stem, tokens, words};
use crate::ptx::{Function, Kind, Module, Statement, declared_names};

const FIND_ROW: &str = "\
.reg .b64 %bf_row;
.reg .b32 %bf_index, %bf_stride;
ld.param.u64 %bf_row, [$bf_rows];
ld.param.u32 %bf_stride, [$bf_stride];
cvta.to.global.u64 %bf_row, %bf_row;
mov.u32 %bf_index, %ctaid.y;
mad.wide.u32 %bf_row, %bf_index, %bf_stride, %bf_row;
";
const LOAD_GRID: &str = "\
.reg .b32 %bf_ctaid_x, %bf_ctaid_y, %bf_ctaid_z, %bf_nctaid_x, %bf_nctaid_y, %bf_nctaid_z, %bf_spare;
.reg .pred %bf_p;
ld.global.nc.v4.u32 {%bf_nctaid_x, %bf_nctaid_y, %bf_nctaid_z, %bf_spare}, [%bf_row];
mov.u32 %bf_ctaid_x, %ctaid.x;
";
const LEAVE_IF_SURPLUS: &str = "\
mul.lo.u32 %bf_spare, %bf_nctaid_x, %bf_nctaid_y;
mul.lo.u32 %bf_spare, %bf_spare, %bf_nctaid_z;
setp.ge.u32 %bf_p, %bf_ctaid_x, %bf_spare;
@%bf_p ret;
";
/// Most grids have one dimension, and their blocks skip the divisions.
const UNFLATTEN: &str = "\
mov.u32 %bf_ctaid_y, 0;
mov.u32 %bf_ctaid_z, 0;
setp.lt.u32 %bf_p, %bf_ctaid_x, %bf_nctaid_x;
@%bf_p bra.uni $bf_placed;
div.u32 %bf_spare, %bf_ctaid_x, %bf_nctaid_x;
rem.u32 %bf_ctaid_x, %bf_ctaid_x, %bf_nctaid_x;
div.u32 %bf_ctaid_z, %bf_spare, %bf_nctaid_y;
rem.u32 %bf_ctaid_y, %bf_spare, %bf_nctaid_y;
$bf_placed:
";
/// Ends the labels and variables of a copy. Debug sections name the originals from outside.
const LOCAL_SUFFIX: &str = "_bf";

pub(super) fn entry<'a>(survey: &Survey<'_, 'a>, name: &'a str) -> Result<String, String> {
    let kernel = &survey.module.functions[name];
    let params = Params::of(kernel)?;
    let mut body = Body::of(survey, kernel);
    let mut text = format!(
        "\n{} .entry {name}{ENTRY_SUFFIX}(.param .u64 $bf_rows, .param .u32 $bf_stride)\n{}\n{{\n",
        kernel.linkage, kernel.directives
    );
    for (variable, declaration) in own_shared_variables(survey.module, name) {
        body.renamed.insert(variable);
        text += &(replace_words(declaration, |word| body.word(word)) + ";\n");
    }
    text.extend([FIND_ROW, LOAD_GRID, &params.addresses()]);

    // The first loads of parameters are in flight together with that of the grid.
    let is_harmless = |statement: &&Statement| match statement.opcode() {
        "mov" | "cvta" => !words(statement.operands).any(is_grid),
        _ => {
            matches!(statement.kind, Kind::Directive | Kind::Place)
                || params.is_loaded_by(statement)
        }
    };
    let (first, rest) =
        kernel.statements.split_at(kernel.statements.iter().take_while(is_harmless).count());
    let moved = |statement: &Statement| {
        let operation = params.operation(statement)?;
        Ok(body.statement(statement, operation.as_deref(), |word| params.register(word)))
    };
    text += &first.iter().map(moved).collect::<Result<String, String>>()?;
    text.extend([LEAVE_IF_SURPLUS, unflatten(kernel)]);
    text += &rest.iter().map(moved).collect::<Result<String, String>>()?;
    Ok(text + "}\n")
}

/// The head of a function's copy. The row comes first, since a variadic function's list must be last.
pub(super) fn head(module: &Module, name: &str) -> String {
    let Function { result, params, directives, .. } = &module.functions[name];
    let params: String = params.iter().flat_map(|param| [", ", param]).collect();
    format!("\n.func {result} {name}{FUNCTION_SUFFIX}(.reg .b64 %bf_row{params}) {directives}")
}

pub(super) fn function(survey: &Survey, name: &str) -> String {
    let function = &survey.module.functions[name];
    let body = Body::of(survey, function);
    let mut text = [&head(survey.module, name), "\n{\n", LOAD_GRID, unflatten(function)].concat();
    text.extend(
        function.statements.iter().map(|statement| body.statement(statement, None, |_| None)),
    );
    text + "}\n"
}

fn unflatten(function: &Function) -> &'static str {
    if function.words().any(|word| stem(word) == "%ctaid") { UNFLATTEN } else { "" }
}

/// The module's shared variables that the entry can declare for itself, without their linkage. nvlink
/// gives a variable one offset in all kernels that use it, which can add tens of kB to each of them.
fn own_shared_variables<'a>(module: &Module<'a>, kernel: &'a str) -> Vec<(&'a str, &'a str)> {
    let others = module.reachable(kernel).into_iter().filter(|name| *name != kernel);
    let used_by_callees: BTreeSet<&str> = others
        .filter_map(|name| module.functions.get(name))
        .flat_map(|f| f.mentioned.clone())
        .collect();
    let own = |name: &&'a str| {
        let text = module.variables.get(name)?.declaration;
        let parts: Vec<&str> = tokens(text).skip_while(|token| *token != ".shared").collect();
        let is_own = !parts.is_empty()
            && !used_by_callees.contains(name)
            && declared_names(text).count() == 1
            && !directives(text).any(|word| word == "extern");
        is_own.then(|| (*name, span(text, &parts)))
    };
    module.functions[kernel].mentioned.iter().filter_map(own).collect()
}

/// Copies the statements of one function.
struct Body<'s, 'a> {
    survey: &'s Survey<'s, 'a>,
    renamed: BTreeSet<&'a str>,
}

impl<'s, 'a> Body<'s, 'a> {
    fn of(survey: &'s Survey<'s, 'a>, function: &Function<'a>) -> Self {
        let labels = function.statements.iter().filter(|statement| statement.kind == Kind::Label);
        let names = labels
            .map(|label| label.text)
            .chain(function.declared("local"))
            .chain(function.declared("shared"));
        // A name from inline PTX is left alone: in another scope it could mean something else.
        let is_the_compilers = |name: &&str| {
            ["$L__", "__local_depot", "_Z"].iter().any(|prefix| name.starts_with(prefix))
        };
        Self { survey, renamed: names.filter(is_the_compilers).collect() }
    }

    fn word(&self, word: &str) -> Option<String> {
        if is_grid(word) {
            return Some(word.replace('%', "%bf_").replace('.', "_"));
        }
        let (name, component) = word.split_at(stem(word).len());
        self.renamed.contains(name).then(|| [name, LOCAL_SUFFIX, component].concat())
    }

    /// The statement's line, perhaps with another operation and with the words that `change` gives.
    fn statement(
        &self,
        statement: &Statement,
        operation: Option<&str>,
        change: impl Fn(&str) -> Option<String>,
    ) -> String {
        let copy =
            |text: &str| replace_words(text, |word| change(word).or_else(|| self.word(word)));
        match statement.kind {
            Kind::Place | Kind::Brace => format!("{}\n", statement.text),
            Kind::Label => format!("{}:\n", copy(statement.text)),
            Kind::Instruction | Kind::Directive => {
                let guard = &statement.text[..start(statement.text, statement.operation)];
                let operands = match statement.callee() {
                    Some(callee) if self.survey.needs_row(callee) => {
                        &with_row(statement.operands, callee)
                    }
                    _ => statement.operands,
                };
                format!("{guard}{} {};\n", operation.unwrap_or(statement.operation), copy(operands))
            }
        }
    }
}

/// The operands of a call to the copy of `callee`, which is a slice of those of the `call`.
fn with_row(call: &str, callee: &str) -> String {
    let (before, after) = call.split_at(start(call, callee) + callee.len());
    let rest: Vec<&str> = tokens(after).collect();
    match &rest[..] {
        [",", "(", arguments @ .., ")"] if !arguments.is_empty() => {
            format!("{before}{FUNCTION_SUFFIX}, (%bf_row, {})", span(after, arguments))
        }
        _ => format!("{before}{FUNCTION_SUFFIX}, (%bf_row)"),
    }
}
