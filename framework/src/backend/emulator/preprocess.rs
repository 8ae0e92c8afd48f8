//! A kernel's source and all its headers as one text, which is then also its key in the cache.
//!
//! It sees the headers that it would see under NVRTC, and none of the host's.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::{Component, Path};

use beamfence_build::image::SIGNATURE_HEADER;

use super::compiler::{Compiler, Scratch};
use crate::backend::Unit;
use crate::backend::cuda::nvrtc::{self, Options, Sources};
use crate::error::{Error, Result};

/// Where the headers of dialect/ seem to be, so that a fault is never placed in one of them.
pub(super) const DIALECT_FOLDER: &str = "beamfence-dialect";

pub(super) const INTERFACE: (&str, &str) = ("interface.h", include_str!("interface.h"));

const DIALECT: [(&str, &str); 10] = [
    INTERFACE,
    ("atomics.h", include_str!("dialect/atomics.h")),
    ("entry.h", include_str!("dialect/entry.h")),
    ("functions.h", include_str!("dialect/functions.h")),
    ("groups.h", include_str!("dialect/groups.h")),
    ("hooks.h", include_str!("dialect/hooks.h")),
    ("intrinsics.h", include_str!("dialect/intrinsics.h")),
    ("language.h", include_str!("dialect/language.h")),
    ("signature.h", SIGNATURE_HEADER),
    ("threads.h", include_str!("dialect/threads.h")),
];

const GROUPS: &str = "namespace cooperative_groups { using namespace ::bf_cpu::groups; }\n";

/// The toolkit's headers whose contents the dialect has.
const TOOLKIT: [(&str, &str); 11] = [
    ("cooperative_groups.h", GROUPS),
    ("cooperative_groups/reduce.h", GROUPS),
    ("cooperative_groups/scan.h", GROUPS),
    ("math_constants.h", include_str!("dialect/constants.h")),
    ("cuda.h", ""),
    ("cuda_runtime.h", ""),
    ("cuda_runtime_api.h", ""),
    ("device_atomic_functions.h", ""),
    ("device_launch_parameters.h", ""),
    ("vector_functions.h", ""),
    ("vector_types.h", ""),
];

/// The line between the dialect and what the user wrote.
const BORDER: &str = "struct bf_source_begins;";

/// The file in which the compiler sees the kernels' names.
const NAMES: &str = "the kernel's name";

pub(super) struct Preprocessed {
    pub dialect: String,
    pub source: String,
}

/// The source without the standard math, and with it. As under NVRTC, it gets that only if it must.
pub(super) fn preprocess(
    compiler: &Compiler,
    scratch: &Scratch,
    unit: &Unit,
    kernels: &[&str],
    flags: &[String],
) -> Result<Vec<Preprocessed>> {
    let mut with_toolkit = unit.clone();
    with_toolkit.headers.extend(TOOLKIT.map(|(name, text)| (name.into(), text.into())));
    let (sources, options) = (Sources::of(&with_toolkit), Options::of(unit));
    write_headers(scratch, &sources)?;
    let mut arguments: Vec<OsString> = flags.iter().map(Into::into).collect();
    arguments.extend(["-E", "-nostdinc", "-I.", "-Inamed", "bf-main.cpp"].map(Into::into));
    let absolute = |folder: &Path| std::path::absolute(Path::new(".").join(folder));
    let beside = Path::new(&*unit.name).parent().unwrap_or(Path::new(""));
    arguments.extend(["-iquote".into(), absolute(beside)?.into()]);
    for folder in &options.folders {
        arguments.extend(["-I".into(), absolute(folder)?.into()]);
    }

    let mut body = options.macros;
    for name in &options.pre_included {
        _ = writeln!(body, "#include \"{name}\"");
    }
    body += &placed(&unit.name, &sources.with_includes(&sources.text, numbered));
    _ = writeln!(body, "\n\n#line 1 \"{NAMES}\"");
    for (number, name) in kernels.iter().enumerate() {
        _ = writeln!(body, "BF_ENTRY({number}, {name})");
    }
    let with = |math: &str| {
        let own =
            ["signature.h", "entry.h"].map(|name| format!("#include <{DIALECT_FOLDER}/{name}>\n"));
        scratch.write("bf-main.cpp", format!("{}{BORDER}\n{math}{body}", own.concat()))?;
        let text = compiler.run(scratch.path(), &arguments).map_err(explain_headers)?;
        let (dialect, source) = text
            .split_once(BORDER)
            .ok_or_else(|| Error::new("the preprocessor printed no source"))?;
        Ok(Preprocessed { dialect: dialect.to_owned(), source: source.to_owned() })
    };
    let with_math: Result<_> = with(nvrtc::MATH);
    Ok(with("").into_iter().chain([with_math?]).collect())
}

/// A header's name need not be one that a file can have.
fn numbered(index: usize) -> String {
    format!("bf-header-{index}.h")
}

fn write_headers(scratch: &Scratch, sources: &Sources) -> Result {
    for (name, text) in DIALECT {
        scratch.write(Path::new(DIALECT_FOLDER).join(name), text)?;
    }
    for (index, (name, text)) in sources.headers.iter().enumerate() {
        scratch.write(numbered(index), placed(name, &sources.with_includes(text, numbered)))?;
        // For an `#include` that a macro makes, or that is in a file which the compiler reads itself.
        if Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
            let forward = format!("#include <{}>\n", numbered(index));
            let _ = scratch.write(Path::new("named").join(name), forward);
        }
    }
    Ok(())
}

/// `text`, which messages then call `name`.
fn placed(name: &str, text: &str) -> String {
    let name = name.replace('\\', "\\\\").replace('"', "\\\"").replace(char::is_control, " ");
    format!("#line 1 \"{name}\"\n{text}\n")
}

fn explain_headers(error: Error) -> Error {
    let text = error.to_string();
    if !text.contains("No such file") && !text.contains("file not found") {
        return error;
    }
    Error::new(format_args!(
        "{text}\nOn the CPU a kernel has the headers beside its source or given with it, the \
         standard ones for math, and of the toolkit's only those for cooperative groups and constants."
    ))
}

/// If the first error is in a kernel's name, the others are about code that the user never wrote.
pub(super) fn explain_names(error: Error) -> Error {
    let text = error.to_string();
    match text.lines().find_map(|line| line.split_once(": error: ")) {
        Some((place, why)) if place.starts_with(NAMES) => Error::new(format_args!(
            "the name is not that of one kernel, with its namespace and template arguments: {why}"
        )),
        _ => error,
    }
}
