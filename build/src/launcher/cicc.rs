//! Stands in for cicc, and adds the entries to the PTX that it writes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::ExitStatus;

use super::{cannot_write, status_of};
use crate::entries::{self, ENTRY_SUFFIX};
use crate::ptx::Module;
use crate::ptx::tokens::tokens;

pub(super) fn run(cicc: &Path, arguments: &[OsString]) -> Result<ExitStatus, String> {
    let status = status_of(cicc, arguments)?;
    let file_after = |option: &str| {
        let file = arguments.iter().skip_while(|argument| *argument != option).nth(1);
        // nvcc also takes a pipe or a device for its output, which cannot be read back.
        file.map(Path::new).filter(|file| file.is_file())
    };
    let Some(output) = file_after("-o").filter(|_| status.success()) else { return Ok(status) };
    let bytes = fs::read(output).map_err(|e| format!("cannot read {}: {e}", output.display()))?;
    let ptx = String::from_utf8_lossy(&bytes);
    // Under link-time optimization it writes another language.
    if tokens(&ptx).next() != Some(".version") {
        return Ok(status);
    }
    let module = Module::parse(&ptx);
    if entries::kernels(&module).next().is_some() {
        append(output, &entries::entries(&module))?;
    }
    if let Some(stub) = file_after("--stub_file_name")
        && arguments.iter().any(|argument| argument == "--device-c")
    {
        append(stub, &host_references(&module))?;
    }
    Ok(status)
}

/// C++ that keeps nvlink from dropping entries. nvlink keeps the kernels that a section of the host's
/// objects lists. A C++ kernel is listed by the start of its name, which covers its entry, but an
/// `extern "C"` one by its whole name.
fn host_references(module: &Module) -> String {
    let is_mangled = |name: &str| name.starts_with("_Z") || name.starts_with("__nv_static_");
    let names = entries::kernels(module).map(|(name, _)| name).filter(|name| !is_mangled(name));
    let list: String = names.map(|name| format!("\"{name}{ENTRY_SUFFIX}\\0\" ")).collect();
    if list.is_empty() {
        return list;
    }
    format!(
        "\nstatic const char bf_entries[] __attribute__((used, section(\".nvHRKE\"))) = {list};\n"
    )
}

fn append(file: &Path, text: &str) -> Result<(), String> {
    let opened = File::options().append(true).open(file);
    opened.and_then(|mut opened| opened.write_all(text.as_bytes())).map_err(cannot_write(file))
}
