//! Decides from compiled PTX whether a wrapped kernel does what the plain one does.

use std::collections::BTreeSet;

use super::signature::Signature;
use crate::ptx::tokens::words;
use crate::ptx::{Function, Module, launch};

/// The statements of replay.cuh that read the real grid.
const OWN_READS: [&str; 2] = ["mov.u32 %bf_block_x, %ctaid.x", "mov.u32 %bf_spare, %ctaid.y"];
/// Constants that the compiler puts in global memory: string literals and the math library's tables.
const COMPILER_CONSTANTS: [&str; 3] = ["$str", "__unnamed_", "__cudart_"];

/// What the plain kernel shows. Its wrapped form is in a module of its own, with other addresses
/// for functions and another copy of each variable.
pub(super) fn check_plain(
    module: &Module,
    symbol: &str,
    signature: &Signature,
) -> Result<(), String> {
    // A launch copies a parameter's bytes. A call would run this code in every thread.
    if !signature.is_trivially_copyable {
        return Err("a parameter has a copy constructor or a destructor".into());
    }
    launch::check(module, symbol)?;
    for name in module.reachable(symbol) {
        if takes_address_of_function(module, name) {
            return Err(launch::FUNCTION_POINTERS.into());
        }
        if is_state(module, name) {
            return Err(format!("it keeps state in the `__device__` variable `{name}`"));
        }
    }
    // All threads share such a parameter. Behind the entry, each has a copy of its own.
    let mut statements = module.called(symbol).flat_map(|function| &function.statements);
    if statements.any(|statement| statement.operation.starts_with("cvta.param")) {
        return Err("it passes on the address of a `__grid_constant__` parameter".into());
    }
    Ok(())
}

/// What the wrapped entry shows: whether anything got past the macros.
pub(super) fn check_wrapped(module: &Module, symbol: &str, plain: &str) -> Result<(), String> {
    if module.functions.get(plain).is_some_and(|function| function.is_entry) {
        return Err("it is not declared with the `__global__` macro".into());
    }
    let entry = module.functions.get(symbol).ok_or("the compiler left out its wrapped entry")?;
    let statements = module.called(symbol).flat_map(|function| &function.statements);
    let foreign = statements.filter(|statement| !OWN_READS.contains(&statement.text));
    if let Some(word) =
        foreign.flat_map(|s| words(s.operands)).find(|w| launch::describes_launch(w))
    {
        return Err(format!("it reads `{word}` directly, as inline PTX and grid groups do"));
    }
    // The compiler does not know that the reads of the named registers depend on their writes.
    let mut before = entry.statements.iter().take_while(|s| !s.operands.contains("BF_PLACED"));
    let early = before.any(|statement| {
        let (target, sources) = statement.split_operands();
        statement.opcode() == "mov" && sources.contains("%bf_") && !target.contains("%bf_")
    });
    if early {
        Err("the compiler moved a read of the grid before its set-up".into())
    } else {
        Ok(())
    }
}

fn takes_address_of_function(module: &Module, name: &str) -> bool {
    let names_function = |text: &str| words(text).any(|word| module.functions.contains_key(word));
    if let Some(variable) = module.variables.get(name) {
        return variable.initializer.is_some_and(names_function);
    }
    let mut statements = module.functions[name].statements.iter();
    statements.any(|statement| statement.opcode() != "call" && names_function(statement.operands))
}

fn is_state(module: &Module, name: &str) -> bool {
    let Some(variable) = module.variables.get(name).filter(|v| v.space == "global") else {
        return false;
    };
    if COMPILER_CONSTANTS.iter().any(|prefix| name.starts_with(prefix)) {
        return false;
    }
    let points_here = |other: &str| words(other).any(|word| word == name);
    variable.initializer.is_none()
        || module.variables.values().filter_map(|v| v.initializer).any(points_here)
        || module.functions.values().any(|function| may_write(function, name))
}

/// Follows the variable's address through the registers. Anything but arithmetic on it or a load
/// from it counts as a write, since an address that is stored or passed on could be used for one.
fn may_write(function: &Function, variable: &str) -> bool {
    const ARITHMETIC: [&str; 10] =
        ["mov", "cvta", "cvt", "add", "sub", "mad", "selp", "and", "or", "shl"];
    let mut holders = BTreeSet::from([variable]);
    loop {
        let known = holders.len();
        for statement in &function.statements {
            if words(statement.operands).any(|word| holders.contains(word)) {
                let (target, sources) = statement.split_operands();
                match statement.opcode() {
                    "ld" | "ldu" | "setp" | "prefetch" => {}
                    opcode if !ARITHMETIC.contains(&opcode) => return true,
                    _ if words(sources).any(|word| holders.contains(word)) => {
                        holders.extend(words(target));
                    }
                    _ => {}
                }
            }
        }
        if holders.len() == known {
            return false;
        }
    }
}
