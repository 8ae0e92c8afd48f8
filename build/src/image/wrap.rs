//! Compiles a source twice: as it is, and with each kernel behind an entry that reads a table.

use std::fmt::Write;

use super::signature::{self, Signature};
use super::{Image, KernelInfo, ParamInfo, Replay, safety};
use crate::ptx::{Function, Module, launch};

/// NVRTC or nvcc, with the user's options and headers.
pub trait Compiler {
    /// Compiles `text` as C++17 or later. `kernels` are C++ names whose code must be kept and whose
    /// symbols are wanted. The error is the compiler's log.
    fn compile(&self, text: &str, kernels: &[String]) -> Result<Compiled, String>;
}

/// What a [`Compiler`] made.
pub struct Compiled {
    pub ptx: String,
    /// A cubin or fatbin made from `ptx`.
    pub binary: Vec<u8>,
    /// The symbol of each kernel that was named.
    pub symbols: Vec<String>,
}

/// The file name that the compiler reports for a line generated for a kernel, before its index.
const NAME_FILE: &str = "beamfence-kernel-name-";

/// Compiles the `kernels` of `text`, which messages call `file`. Only a failure of the plain kernels
/// is an error: one that cannot be wrapped says why in [`KernelInfo::replay`].
pub fn build(
    compiler: &dyn Compiler,
    file: &str,
    text: &str,
    kernels: &[String],
) -> Result<Image, String> {
    if let Some(name) = kernels.iter().find(|name| !is_name(name)) {
        return Err(format!("`{name}` is not the name of a kernel, such as `sum` or `fit<4>`"));
    }
    let quoted = file.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', " ");
    // The blank line ends a last line that has no line break, or a backslash.
    let source = format!("#line 1 \"{quoted}\"\n{}\n\n", text.trim_start_matches('\u{feff}'));

    let plain = compiler.compile(&plain_text(&source, kernels), kernels);
    let plain = plain.map_err(|log| explain(file, kernels, &log))?;
    let module = Module::parse(&plain.ptx);
    let mut image = Image { plain: plain.binary, ..Image::default() };
    let mut entries: Vec<Entry> = Vec::new();
    for (index, (name, symbol)) in kernels.iter().zip(plain.symbols).enumerate() {
        let function = module.functions.get(symbol.as_str()).filter(|function| function.is_entry);
        let (function, signature) = function
            .zip(Signature::read(&module, index))
            .ok_or_else(|| format!("`{name}` in {file} is not a `__global__` function"))?;
        let offsets = offsets(&signature.params).and_then(|offsets| {
            safety::check_plain(&module, &symbol, &signature).map(|()| offsets)
        });
        if let Ok(offsets) = &offsets {
            let symbol = entry_symbol(name, &entries);
            entries.push(Entry {
                index,
                text: entry_text(name, &symbol, function, offsets),
                symbol,
            });
        }
        let (params, replay) = (signature.params, Err(offsets.err().unwrap_or_default()));
        let cooperative = launch::has_grid_barrier(&module, &symbol);
        image.kernels.push(KernelInfo { name: name.clone(), symbol, params, cooperative, replay });
    }

    let mut attempt =
        |options, entries: &[Entry]| wrap(compiler, options, &source, entries, &mut image);
    if !entries.is_empty() && !attempt("", &entries) {
        for entry in entries.chunks(1) {
            if entries.len() == 1 || !attempt("", entry) {
                attempt("#define BF_GRID_IN_SHARED\n", entry);
            }
        }
    }
    Ok(image)
}

/// The wrapped entry of `image.kernels[index]`.
struct Entry {
    index: usize,
    symbol: String,
    text: String,
}

/// Compiles `entries` into one module, notes the outcome in `image`, and says whether it compiled.
fn wrap(
    compiler: &dyn Compiler,
    options: &str,
    source: &str,
    entries: &[Entry],
    image: &mut Image,
) -> bool {
    let mut text = [options, include_str!("replay.cuh"), source].concat();
    text.push_str("#line 1 \"beamfence-replay\"\n");
    text.extend(entries.iter().map(|entry| entry.text.as_str()));
    let compiled = match compiler.compile(&text, &[]) {
        Ok(compiled) => compiled,
        Err(log) => {
            let reason = format!("it does not compile as a device function: {}", first_error(&log));
            entries
                .iter()
                .for_each(|entry| image.kernels[entry.index].replay = Err(reason.clone()));
            return false;
        }
    };
    let module = Module::parse(&compiled.ptx);
    for Entry { index, symbol, .. } in entries {
        let replay = Replay { module: image.wrapped.len(), symbol: symbol.clone() };
        let kernel = &mut image.kernels[*index];
        kernel.replay = safety::check_wrapped(&module, symbol, &kernel.symbol).map(|()| replay);
    }
    if entries.iter().any(|entry| image.kernels[entry.index].replay.is_ok()) {
        image.wrapped.push(compiled.binary);
    }
    true
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || "_:".contains(c))
        && !name.contains(['\n', '\r', '\0', ';', '#', '"', '\\'])
}

fn plain_text(source: &str, kernels: &[String]) -> String {
    let mut text = [signature::HEADER, source].concat();
    for (index, name) in kernels.iter().enumerate() {
        let _ =
            writeln!(text, "#line 1 \"{NAME_FILE}{index}\"\n{}", Signature::variable(index, name));
    }
    text
}

/// `fit<4, float>` gives `fit_4_float_replay`, so that a profiler shows which kernel it is.
fn entry_symbol(name: &str, others: &[Entry]) -> String {
    let parts = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let stem = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_");
    let mut symbol = format!("{stem}_replay");
    while others.iter().any(|other| other.symbol == symbol) {
        symbol.push('_');
    }
    symbol
}

fn offsets(params: &[ParamInfo]) -> Result<Vec<u64>, String> {
    launch::offsets(params.iter().map(|param| (param.size, param.align)))
}

fn entry_text(name: &str, symbol: &str, plain: &Function, offsets: &[u64]) -> String {
    // A bound that is too large is for the compiler to refuse.
    let product = |numbers: Vec<u32>| numbers.into_iter().fold(1, u32::saturating_mul);
    let number = |directive| plain.directive(directive).map(product);
    let bounds = match (number(".maxntid").or(number(".reqntid")), number(".minnctapersm")) {
        (Some(threads), Some(blocks)) => format!(", launch_bounds({threads}, {blocks})"),
        (Some(threads), None) => format!(", launch_bounds({threads})"),
        (None, _) => number(".maxnreg").map(|n| format!(", maxnreg({n})")).unwrap_or_default(),
    };
    let offsets: String = offsets.iter().map(|offset| format!(", {offset}")).collect();
    format!(
        "extern \"C\" __attribute__((global{bounds})) void {symbol}(const char* bf_rows, unsigned bf_stride) {{\n\
         bf_replay::bf_entry<decltype(&{name})>::bf_run<&{name}{offsets}>(bf_rows, bf_stride);\n}}\n"
    )
}

fn first_error(log: &str) -> &str {
    let mut lines = log.lines();
    lines.find(|line| line.contains("error:") || line.contains("error  ")).unwrap_or(log).trim()
}

/// Tells a wrong kernel name, whose error is in a generated line, from a fault in the user's source.
fn explain(file: &str, kernels: &[String], log: &str) -> String {
    let wrong_name = || {
        let (index, rest) = first_error(log).strip_prefix(NAME_FILE)?.split_once('(')?;
        Some((kernels.get(index.parse::<usize>().ok()?)?, rest.split_once("error: ")?.1))
    };
    match wrong_name() {
        Some((name, why)) => format!(
            "{file} has no kernel `{name}` ({why}); name one `__global__` function, \
             with its namespace and all its template arguments"
        ),
        None => format!("{file} does not compile:\n{}", log.trim_end()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_and_offsets_do_not_wrap_around() {
        let module = Module::parse(".entry k() .maxntid 65536, 65536, 1 { ret; }");
        let huge = ParamInfo::from_words([1, u32::MAX, 8, 0]).unwrap();
        let text =
            entry_text("k", "k_replay", &module.functions["k"], &offsets(&[huge, huge]).unwrap());
        assert!(text.contains("launch_bounds(4294967295)"), "{text}");
        assert!(text.contains("<&k, 16, 4294967312>"), "{text}");
    }
}
