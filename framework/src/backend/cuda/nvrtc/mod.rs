//! Compiles kernels when a job starts. This needs NVRTC, but no GPU and no driver.

mod library;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use beamfence_build::image::{self, Compiled, Compiler, Image};

use self::library::Library;
use super::cache;
use crate::backend::kernel::Unit;
use crate::error::{Error, Result};

/// NVRTC declares `assert`, `printf` and the math functions itself, so some headers can be empty.
const STANDARD_HEADERS: [(&str, &str); 11] = [
    ("beamfence-standard.cuh", include_str!("standard.cuh")),
    ("cstdint", "#include <beamfence-standard.cuh>\n"),
    ("stdint.h", "#include <beamfence-standard.cuh>\n"),
    ("cstddef", "#include <beamfence-standard.cuh>\n"),
    ("stddef.h", "#include <beamfence-standard.cuh>\n"),
    ("cassert", "\n"),
    ("assert.h", "\n"),
    ("cstdio", "\n"),
    ("stdio.h", "\n"),
    ("cmath", "\n"),
    ("math.h", "\n"),
];

/// NVRTC's major and minor version. The error says what to install.
pub(crate) fn version() -> Result<(u32, u32)> {
    Ok(Library::get().map_err(Error::new)?.version)
}

/// The `kernels` of `source` for `sm_<arch>`, from the disk cache if they are there.
pub(crate) fn compile(source: &Unit, kernels: &[String], arch: u32, debug: bool) -> Result<Image> {
    let nvrtc = Nvrtc::new(source, arch, debug)?;
    let folder = cache::folder().filter(|_| !reads_own_files(source));
    let slot = folder.map(|folder| cache::Slot::new(&folder, &nvrtc.key(kernels)));
    if let Some(image) = slot.as_ref().and_then(cache::Slot::load) {
        return Ok(image);
    }
    tracing::debug!("compiling {} for sm_{arch}", source.name);
    let image = nvrtc.build(kernels)?;
    slot.inspect(|slot| slot.store(&image));
    Ok(image)
}

/// Whether the compiler may read headers of the user's from disk, which a key would not cover.
fn reads_own_files(source: &Unit) -> bool {
    let is_given = |name: &str| source.headers.iter().any(|header| header.0 == name);
    let texts = source.headers.iter().map(|header| &header.1).chain([&source.text]);
    let mut included = texts.flat_map(|text| text.lines()).filter_map(|line| {
        let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
        let rest = rest.trim_start();
        (!rest.starts_with('<') || rest.starts_with("</")).then(|| rest.split('"').nth(1))
    });
    included.any(|name| !name.is_some_and(is_given))
        || ["I", "include", "pre-include"].iter().any(|option| has_option(source, option))
}

fn has_option(source: &Unit, name: &str) -> bool {
    source.options.iter().any(|option| option.trim_start_matches('-').starts_with(name))
}

/// The toolkit's headers, such as cooperative_groups.h: those beside the library if there are any.
fn toolkit_headers(library: &Library) -> Vec<PathBuf> {
    let beside = library.file.ancestors().skip(2).take(2).map(Path::to_owned);
    let mut folders = beside.chain(library::toolkits()).map(|home| home.join("include"));
    let found = folders.find(|folder| folder.join("cooperative_groups.h").is_file());
    found.into_iter().flat_map(|folder| [folder.join("cccl"), folder]).collect()
}

struct Nvrtc<'a> {
    library: &'static Library,
    source: &'a Unit,
    headers: Vec<(&'a str, &'a str)>,
    options: Vec<String>,
    defines: String,
}

impl<'a> Nvrtc<'a> {
    fn new(source: &'a Unit, arch: u32, debug: bool) -> Result<Self> {
        let library = Library::get().map_err(Error::new)?;
        let given = |name| has_option(source, name);
        let defaults = [
            ("--std=c++17", !given("std")),
            ("--fmad=false", !given("fmad") && !given("use_fast_math")),
            ("-DNDEBUG", !debug && !given("UNDEBUG") && !given("DNDEBUG")),
            ("--generate-line-info", debug && !given("lineinfo") && !given("generate-line-info")),
            ("--device-as-default-execution-space", !given("default-device")),
        ];
        let mut options = vec![format!("--gpu-architecture=sm_{arch}")];
        options.extend(defaults.iter().filter(|default| default.1).map(|default| default.0.into()));
        // As options, macros with names such as `T` or `N` would break NVRTC's built-in header.
        let mut defines = String::new();
        for option in &source.options {
            match option.strip_prefix("-D").filter(|define| *define != "NDEBUG") {
                Some(define) => {
                    let (name, value) = define.split_once('=').unwrap_or((define, "1"));
                    defines += &format!("#define {name} {value}\n");
                }
                None => options.push(option.clone()),
            }
        }
        options.extend(
            toolkit_headers(library).iter().map(|folder| format!("-I{}", folder.display())),
        );

        let mut headers: Vec<(&str, &str)> = Vec::new();
        let own = source.headers.iter().map(|(name, text)| (&**name, &**text));
        for (name, text) in own.chain(STANDARD_HEADERS) {
            if headers.iter().all(|header| header.0 != name) {
                headers.push((name, text.trim_start_matches('\u{feff}')));
            }
        }
        Ok(Self { library, source, headers, options, defines })
    }

    fn key(&self, kernels: &[String]) -> String {
        // NVRTC does not tell its patch level, but its file's size changes with it.
        let size = self.library.file.metadata().map(|file| file.len()).ok();
        let tools = (image::generator_id(), self.library.version, size);
        let Self { source, headers, options, defines, .. } = self;
        format!("{:?}", (tools, &source.name, &source.text, headers, options, defines, kernels))
    }

    fn build(&self, kernels: &[String]) -> Result<Image> {
        image::build(self, &self.source.name, &self.source.text, kernels).map_err(|mut message| {
            if message.contains("could not open source file") || message.contains("cannot open source") {
                message += "\nNVRTC finds the headers that are given with the source, those of a CUDA \
                    toolkit under CUDA_HOME, and few standard ones. For others, use beamfence-build.";
            }
            Error::new(message)
        })
    }
}

impl Compiler for Nvrtc<'_> {
    fn compile(&self, text: &str, kernels: &[String]) -> Result<Compiled, String> {
        let text = [&self.defines, text].concat();
        self.library.compile((&self.source.name, &text), &self.headers, &self.options, kernels)
    }
}
