//! Compiles kernels when a job starts. This needs NVRTC, but no GPU and no driver.

mod library;
mod options;
pub(crate) mod search;
mod sources;
mod standard;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use beamfence_build::image::{self, Compiled, Compiler, Image};

use self::library::Library;
pub(in crate::backend) use self::options::Options;
pub(in crate::backend) use self::sources::Sources;
pub(in crate::backend) use self::standard::MATH;
use crate::backend::cache;
use crate::backend::kernel::Unit;
use crate::error::{Error, Result};

/// What kernels are compiled for.
#[derive(Clone, Copy)]
pub(super) struct Target {
    /// 90 for `sm_90`.
    pub arch: u32,
    /// The newest CUDA that this machine's driver supports, if it has one.
    pub driver: Option<(u32, u32)>,
    pub debug: bool,
}

/// The major and minor version of the NVRTC that knows `sm_<arch>` and suits the `driver`. The error
/// says what to install.
pub(crate) fn version(arch: Option<u32>, driver: Option<(u32, u32)>) -> Result<(u32, u32)> {
    Ok(search::find(arch, driver)?.version)
}

/// The `kernels` of `source`, from the disk cache if they are there.
pub(super) fn compile(source: &Unit, kernels: &[String], target: Target) -> Result<Image> {
    let nvrtc = Nvrtc::new(source, target)?;
    let folder = cache::folder().filter(|_| nvrtc.sources.is_complete);
    let slot = folder.map(|folder| cache::Slot::new(&folder, &nvrtc.key(kernels)));
    if let Some(image) = slot.as_ref().and_then(cache::Slot::load) {
        return Ok(image);
    }
    tracing::debug!("compiling {} for sm_{}", source.name, target.arch);
    let image = nvrtc.build(kernels)?;
    slot.inspect(|slot| slot.store(&image));
    Ok(image)
}

fn has_option(source: &Unit, name: &str) -> bool {
    source.options.iter().any(|option| option.trim_start_matches('-').starts_with(name))
}

/// The toolkit's headers, such as cooperative_groups.h.
fn toolkit_headers(library: &Library) -> Vec<PathBuf> {
    let beside = library.file.ancestors().skip(2).take(2).map(Path::to_owned);
    let found = search::headers_for(library.version.0, beside.chain(search::toolkits()));
    found.into_iter().flat_map(|folder| [folder.join("cccl"), folder]).collect()
}

struct Nvrtc<'a> {
    library: &'static Library,
    name: &'a str,
    sources: Sources,
    options: Vec<String>,
    /// Goes before the source.
    prelude: String,
}

impl<'a> Nvrtc<'a> {
    fn new(source: &'a Unit, Target { arch, driver, debug }: Target) -> Result<Self> {
        // `check --compile` may ask for another machine's GPU, whose code this driver never sees.
        let library =
            search::find(Some(arch), driver).or_else(|_| search::find(Some(arch), None))?;
        let given = |name| has_option(source, name);
        let own = Options::of(source);
        let defaults = [
            ("--std=c++17", !given("std")),
            ("--fmad=false", !given("fmad") && !given("use_fast_math")),
            ("-DNDEBUG", !own.has_asserts(debug)),
            ("--generate-line-info", debug && !given("lineinfo") && !given("generate-line-info")),
            ("--device-as-default-execution-space", !given("default-device")),
        ];
        let mut options = vec![format!("--gpu-architecture=sm_{arch}")];
        options.extend(defaults.iter().filter(|default| default.1).map(|default| default.0.into()));
        options.extend(own.rest);
        options.extend(
            toolkit_headers(library).iter().map(|folder| format!("-I{}", folder.display())),
        );

        Ok(Self {
            library,
            name: &source.name,
            sources: Sources::of(source),
            options,
            prelude: own.macros,
        })
    }

    fn key(&self, kernels: &[String]) -> String {
        // NVRTC does not tell its patch level, but its file's size changes with it.
        let size = self.library.file.metadata().map(|file| file.len()).ok();
        let tools = (image::generator_id(), self.library.version, size);
        let Self { name, sources, options, prelude, .. } = self;
        format!("{:?}", (tools, name, sources, options, prelude, MATH, kernels))
    }

    /// A source gets the standard math only if it does not compile without. One that defines its
    /// own `M_PI` or `std::sqrt`, as sources for NVRTC do, would clash with it.
    fn build(mut self, kernels: &[String]) -> Result<Image> {
        if let Ok(image) = image::build(&self, self.name, &self.sources.text, kernels) {
            return Ok(image);
        }
        self.prelude.insert_str(0, MATH);
        image::build(&self, self.name, &self.sources.text, kernels).map_err(|mut message| {
            if message.contains("could not open source file") || message.contains("cannot open source") {
                message += "\nNVRTC finds headers beside the source or given with it, those of a CUDA \
                    toolkit under CUDA_HOME, and the standard ones for math. For others, use beamfence-build.";
            }
            Error::new(message)
        })
    }
}

impl Compiler for Nvrtc<'_> {
    fn compile(&self, text: &str, kernels: &[String]) -> Result<Compiled, String> {
        let text = [&self.prelude, text].concat();
        self.library.compile((self.name, &text), &self.sources.headers, &self.options, kernels)
    }
}
