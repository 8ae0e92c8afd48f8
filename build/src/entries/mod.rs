//! Replay entries that are made from compiled PTX, so that no kernel has to be named.
//!
//! For each kernel NAME, the module gets these symbols, with the kernel's own linkage:
//!
//! - If it can have one, the kernel `NAME_bf_replay`, which takes the rows that [`crate::image`] describes. It is a copy that
//!   reads its grid and parameters from its row, and shares the module's variables with the original.
//! - The variable `NAME_bf_note`: the number of its parameters as a little-endian `u32`, and then why
//!   there is no such kernel, or nothing, up to a zero. The driver tells both only by failing a call,
//!   which compute-sanitizer counts as an error.
//!
//! Text is only ever added, so the kernels stay exactly as they were compiled.

mod copy;
mod params;
mod rules;

use std::collections::BTreeSet;

use crate::ptx::{Function, Module};
use rules::Survey;

pub(crate) const ENTRY_SUFFIX: &str = "_bf_replay";
const NOTE_SUFFIX: &str = "_bf_note";
/// The same for all, since two files may note different things of a template's kernel.
const NOTE_BYTES: usize = 256;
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
                entries += &(entry + &note(name, kernel, ""));
                functions
                    .extend(module.reachable(name).into_iter().filter(|f| survey.needs_row(f)));
            }
            Err(reason) => entries += &note(name, kernel, &reason),
        }
    }
    let prototypes = functions.iter().map(|name| copy::head(module, name) + ";\n");
    let copies = functions.iter().map(|name| copy::function(&survey, name));
    [MARK.into()].into_iter().chain(prototypes).chain(copies).chain([entries]).collect()
}

/// The text to append if no kernel is to have an entry.
pub(crate) fn refusals(module: &Module, reason: &str) -> String {
    kernels(module).map(|(name, kernel)| note(name, kernel, reason)).collect()
}

pub(crate) fn kernels<'m, 'a>(
    module: &'m Module<'a>,
) -> impl Iterator<Item = (&'a str, &'m Function<'a>)> {
    let functions = module.functions.iter().map(|(name, function)| (*name, function));
    functions.filter(|(name, function)| function.is_entry && !name.ends_with(ENTRY_SUFFIX))
}

fn note(name: &str, kernel: &Function, refusal: &str) -> String {
    let bytes = (kernel.params.len() as u32).to_le_bytes().into_iter().chain(refusal.bytes());
    let bytes: Vec<String> = bytes.take(NOTE_BYTES - 1).map(|byte| byte.to_string()).collect();
    let (linkage, bytes) = (kernel.linkage, bytes.join(", "));
    format!("\n{linkage} .global .align 1 .b8 {name}{NOTE_SUFFIX}[{NOTE_BYTES}] = {{{bytes}}};\n")
}

#[cfg(test)]
mod tests;
