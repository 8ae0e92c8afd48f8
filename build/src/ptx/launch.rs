//! What ties a kernel to a launch of its own, however its replay entry is made.
//!
//! The source text cannot tell: it may hide in a header, a macro or inline PTX. Every doubt ends in a
//! refusal, which costs only speed.

use super::{Function, Module};

/// Special registers, by prefix, that describe the real launch and not the event's.
const REGISTERS: [&str; 10] = [
    "%ctaid",
    "%nctaid",
    "%gridid",
    "%cluster",
    "%ncluster",
    "%is_explicit_cluster",
    "%envreg",
    "%current_graph_exec",
    "%total_smem_size",
    "%aggr_smem_size",
];
const CLUSTER_DIRECTIVES: [&str; 4] =
    [".reqnctapercluster", ".explicitcluster", ".maxclusterrank", ".blocksareclusters"];
/// The size of a row's grid, and the alignment of a row.
const ROW_HEAD: u64 = 16;

pub(crate) const FUNCTION_POINTERS: &str = "it uses function pointers or virtual functions";

pub(crate) fn describes_launch(word: &str) -> bool {
    word.starts_with('%') && REGISTERS.iter().any(|name| word.starts_with(name))
}

/// Where parameters lie in a row, given the size and alignment of each.
pub(crate) fn offsets(params: impl Iterator<Item = (u32, u32)>) -> Result<Vec<u64>, String> {
    let (mut offsets, mut end) = (Vec::new(), ROW_HEAD);
    for (size, align) in params {
        if u64::from(align) > ROW_HEAD {
            return Err(format!("a parameter is aligned to more than {ROW_HEAD} bytes"));
        }
        let offset = end.next_multiple_of(align.into());
        offsets.push(offset);
        end = offset + u64::from(size);
    }
    Ok(offsets)
}

/// Whether the kernel has a grid-wide barrier. Blocks count themselves in at one with an atomic
/// operation, in memory whose address a cooperative launch puts in `%envreg1` and `%envreg2`.
pub(crate) fn has_grid_barrier(module: &Module, kernel: &str) -> bool {
    let called = || module.called(kernel);
    called().flat_map(|f| &f.statements).any(|s| matches!(s.opcode(), "atom" | "red"))
        && called().flat_map(Function::words).any(|word| matches!(word, "%envreg1" | "%envreg2"))
}

/// Why no copy of `kernel` can stand in for it, if that is so.
pub(crate) fn check(module: &Module, kernel: &str) -> Result<(), String> {
    if has_grid_barrier(module, kernel) {
        return Err("it has a grid-wide barrier, which needs a cooperative launch".into());
    }
    if CLUSTER_DIRECTIVES.iter().any(|name| module.functions[kernel].directive(name).is_some()) {
        return Err("it runs in thread block clusters".into());
    }
    for statement in module.called(kernel).flat_map(|function| &function.statements) {
        let why = match statement.opcode() {
            "clusterlaunchcontrol" => "it takes over the work of other blocks",
            _ if statement.declares("callprototype") || statement.declares("calltargets") => {
                FUNCTION_POINTERS
            }
            _ if statement.declares("global") => {
                "it keeps state in a variable that inline PTX declares"
            }
            _ => continue,
        };
        return Err(why.into());
    }
    Ok(())
}
