//! Keeps an entry within its kernel's registers, so that as many of its blocks fit on the GPU.
//!
//! An entry holds in registers the parameters that its kernel reads from constant memory.

use std::collections::BTreeMap;

use crate::entries::{self, ENTRY_SUFFIX};
use crate::ptx::Module;
use crate::ptx::tokens::start;

/// A thread's registers are allotted in groups of this many.
const GROUP: u32 = 8;
/// Up to this many, registers never limit the threads that a GPU holds.
const FREE: u32 = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Usage {
    pub registers: u32,
    /// In bytes, with those of the functions that it calls.
    pub spills: u32,
}

/// The figures of each kernel in the log of `ptxas -v`.
pub(super) fn usage(log: &str) -> BTreeMap<String, Usage> {
    let (mut all, mut kernel) = (BTreeMap::<String, Usage>::new(), "");
    for line in log.lines() {
        if let Some((_, rest)) = line.split_once("Compiling entry function '") {
            kernel = rest.split('\'').next().unwrap_or_default();
        }
        let before = |unit: &str| line.split_once(unit)?.0.rsplit(' ').next()?.parse::<u32>().ok();
        let usage = all.entry(kernel.to_owned()).or_default();
        usage.spills += before(" bytes spill stores").unwrap_or(0);
        usage.registers = before(" registers").unwrap_or(usage.registers);
    }
    all
}

/// A cap for each entry that fewer threads would fit with.
pub(super) fn caps<'a>(
    module: &Module<'a>,
    usage: &BTreeMap<String, Usage>,
    is_relocatable: bool,
) -> BTreeMap<&'a str, u32> {
    let cap = |name: &str| {
        let (&entry, function) =
            module.functions.get_key_value(&*format!("{name}{ENTRY_SUFFIX}"))?;
        let cap = usage.get(name)?.registers.next_multiple_of(GROUP).max(FREE);
        // nvlink refuses a cap that is below the needs of a function, which are not known here.
        let may_cap = !is_relocatable || function.statements.iter().all(|s| s.callee().is_none());
        let is_free = function.directive(".maxnreg").is_none();
        (may_cap && is_free && usage.get(entry)?.registers > cap).then_some((entry, cap))
    };
    entries::kernels(module).filter_map(|(name, _)| cap(name)).collect()
}

/// `ptx`, from which `module` was read, with the caps written into it.
pub(super) fn with_caps(ptx: &str, module: &Module, caps: &BTreeMap<&str, u32>) -> String {
    let end_of = |head: &str| start(ptx, head) + head.len();
    let places = caps.iter().map(|(entry, cap)| (end_of(module.functions[entry].head), cap));
    let (mut text, mut copied) = (String::new(), 0);
    for (at, cap) in places.collect::<BTreeMap<_, _>>() {
        text.extend([&ptx[copied..at], &format!(" .maxnreg {cap}")]);
        copied = at;
    }
    text + &ptx[copied..]
}
