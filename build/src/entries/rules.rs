//! Decides whether a copy of a kernel can be made to do what the kernel does.

use std::collections::{BTreeMap, BTreeSet};

use super::params;
use crate::ptx::tokens::{directives, words};
use crate::ptx::{Function, Kind, Module, Statement, launch};

/// The registers that a copy takes from its row.
const GRID: [&str; 6] = ["%ctaid.x", "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z"];
/// The driver's own functions, whose results do not depend on the grid.
const SYSTEM_CALLS: [&str; 4] = ["vprintf", "__assertfail", "malloc", "free"];
/// What may stand between a kernel's parameters and its body, and holds for its entry too.
const KERNEL_DIRECTIVES: [&str; 6] =
    ["maxntid", "reqntid", "minnctapersm", "maxnctapersm", "maxnreg", "pragma"];

pub(super) fn is_grid(word: &str) -> bool {
    GRID.contains(&word)
}

/// What is known of each function of a module, since many kernels may call one.
pub(super) struct Survey<'m, 'a> {
    pub module: &'m Module<'a>,
    faults: BTreeMap<&'a str, String>,
    /// The functions that read the grid, or call one that does.
    readers: BTreeSet<&'a str>,
}

impl<'m, 'a> Survey<'m, 'a> {
    pub fn of(module: &'m Module<'a>) -> Self {
        let functions = || module.functions.iter().map(|(name, function)| (*name, function));
        let faults = functions().filter_map(|(name, f)| Some((name, check(module, f).err()?)));
        let mut readers: BTreeSet<&str> =
            functions().filter(|(_, f)| f.words().any(is_grid)).map(|(name, _)| name).collect();
        loop {
            let known = readers.len();
            for (name, function) in functions() {
                if function.mentioned.iter().any(|other| readers.contains(other)) {
                    readers.insert(name);
                }
            }
            if readers.len() == known {
                return Self { module, faults: faults.collect(), readers };
            }
        }
    }

    /// Whether `name` is a device function that entries must call a copy of.
    pub fn needs_row(&self, name: &str) -> bool {
        self.readers.contains(name) && !self.module.functions[name].is_entry
    }

    pub fn check(&self, kernel: &'a str) -> Result<(), String> {
        launch::check(self.module, kernel)?;
        let mut directives = directives(self.module.functions[kernel].directives);
        if let Some(unknown) = directives.find(|word| !KERNEL_DIRECTIVES.contains(word)) {
            return Err(not_understood(&format!(".{unknown}")));
        }
        let fault = self.module.reachable(kernel).into_iter().find_map(|f| self.faults.get(f));
        fault.cloned().map_or(Ok(()), Err)
    }
}

pub(super) fn not_understood(text: &str) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    format!("its PTX has `{text}`, which beamfence cannot rewrite")
}

fn check(module: &Module, function: &Function) -> Result<(), String> {
    let own_params = params::of_calls(function);
    for statement in &function.statements {
        if let Some(callee) = statement.callee() {
            check_callee(module, callee)?;
        }
        if let Some(word) =
            words(statement.operands).find(|word| launch::describes_launch(word) && !is_grid(word))
        {
            return Err(format!("it reads `{word}`, which describes a launch of its own"));
        }
        // Only a kernel's own statements are moved from its parameters to its row.
        let is_left_behind = !function.is_entry && params::may_reach_kernel(statement, &own_params);
        if is_left_behind || !is_plain(statement) {
            return Err(not_understood(statement.text));
        }
    }
    Ok(())
}

fn check_callee(module: &Module, callee: &str) -> Result<(), String> {
    if module.functions.get(callee).is_some_and(|f| !f.is_entry) || SYSTEM_CALLS.contains(&callee) {
        Ok(())
    } else if callee.starts_with('%') {
        Err(launch::FUNCTION_POINTERS.into())
    } else if callee.starts_with("cuda") || callee.starts_with("__cuda") {
        Err(format!("it calls the CUDA runtime on the device (`{callee}`)"))
    } else {
        Err(format!("it calls `{callee}`, which is compiled in another file"))
    }
}

/// Whether the statement has the form that the rewriting counts on.
fn is_plain(statement: &Statement) -> bool {
    // `ld .param` would hide its state space among the operands.
    let is_split = statement.kind == Kind::Instruction && statement.operands.starts_with('.');
    // The grid's registers also give 16 bits, which ours do not.
    let reads_whole = matches!(statement.operation, "mov.u32" | "mov.s32" | "mov.b32")
        || statement.opcode() == "cvt";
    let takes_our_name = |word: &str| word.starts_with("%bf_") || word.starts_with("$bf_");
    !is_split
        && (reads_whole || !words(statement.operands).any(is_grid))
        && !words(statement.text).any(takes_our_name)
}
