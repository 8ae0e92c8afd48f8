//! Replay entries that are made from compiled PTX, so that no kernel has to be named.
//!
//! For each kernel NAME, the module gets one of two symbols, with the kernel's own linkage:
//!
//! - The kernel `NAME_bf_replay`, which takes the rows that [`crate::image`] describes. It is a copy that
//!   reads its grid and parameters from its row, and shares the module's variables with the original.
//! - The variable `NAME_bf_refusal`, whose bytes say why there is no such kernel.
//!
//! Text is only ever added, so the kernels stay exactly as they were compiled.

mod copy;
mod params;
mod rules;

use std::collections::BTreeSet;

use crate::ptx::{Function, Module};
use rules::Survey;

pub(crate) const ENTRY_SUFFIX: &str = "_bf_replay";
pub(crate) const REFUSAL_SUFFIX: &str = "_bf_refusal";
/// Ends the name of a function's copy, which reads the grid from the row that it is handed.
pub(crate) const FUNCTION_SUFFIX: &str = "_bf_row";
/// Parts the compiler's text from ours.
const MARK: &str = "\n// Replay entries, added by beamfence\n";

/// The compiler's part of `ptx`, if something has been added to it.
pub(crate) fn original(ptx: &str) -> Option<&str> {
    ptx.rsplit_once(MARK).map(|(original, _)| original)
}

/// The text to append to that of `module`.
pub(crate) fn entries(module: &Module) -> String {
    let survey = Survey::of(module);
    let (mut entries, mut functions) = (String::new(), BTreeSet::new());
    for (name, kernel) in kernels(module) {
        match survey.check(name).and_then(|()| copy::entry(&survey, name)) {
            Ok(entry) => {
                entries += &entry;
                functions
                    .extend(module.reachable(name).into_iter().filter(|f| survey.needs_row(f)));
            }
            Err(reason) => entries += &refusal(name, kernel, &reason),
        }
    }
    let prototypes = functions.iter().map(|name| copy::head(module, name) + ";\n");
    let copies = functions.iter().map(|name| copy::function(&survey, name));
    [MARK.into()].into_iter().chain(prototypes).chain(copies).chain([entries]).collect()
}

/// The text to append if no kernel is to have an entry.
pub(crate) fn refusals(module: &Module, reason: &str) -> String {
    kernels(module).map(|(name, kernel)| refusal(name, kernel, reason)).collect()
}

pub(crate) fn kernels<'m, 'a>(
    module: &'m Module<'a>,
) -> impl Iterator<Item = (&'a str, &'m Function<'a>)> {
    let functions = module.functions.iter().map(|(name, function)| (*name, function));
    functions.filter(|(name, function)| function.is_entry && !name.ends_with(ENTRY_SUFFIX))
}

fn refusal(name: &str, kernel: &Function, reason: &str) -> String {
    let bytes: Vec<String> = reason.bytes().map(|byte| byte.to_string()).collect();
    let (linkage, length, bytes) = (kernel.linkage, bytes.len(), bytes.join(", "));
    format!("\n{linkage} .global .align 1 .b8 {name}{REFUSAL_SUFFIX}[{length}] = {{{bytes}}};\n")
}

#[cfg(test)]
mod tests;
