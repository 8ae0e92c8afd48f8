//! From a source to a library, by way of the cache.

use super::assembly::Assembly;
pub(super) use super::assembly::Hooks;
use super::compiler::{Compiler, Scratch};
use super::library::Library;
use super::preprocess::{INTERFACE, Preprocessed, explain_names, preprocess};
use super::tokens::tokens;
use super::{alignas, convergence, ptx, shifts};
use crate::backend::cuda::nvrtc::Options;
use crate::backend::{Unit, cache};
use crate::error::{Context, Result};

const RUNTIME: [(&str, &str); 10] = [
    INTERFACE,
    ("checker.h", include_str!("runtime/checker.h")),
    ("history.h", include_str!("runtime/history.h")),
    ("hop.h", include_str!("runtime/hop.h")),
    ("order.h", include_str!("runtime/order.h")),
    ("report.h", include_str!("runtime/report.h")),
    ("runner.h", include_str!("runtime/runner.h")),
    ("runtime.cpp", include_str!("runtime/runtime.cpp")),
    ("stack.h", include_str!("runtime/stack.h")),
    ("waits.h", include_str!("runtime/waits.h")),
];

/// The code that shapes a library, beyond its text and flags.
const GENERATOR: [&str; 3] =
    [include_str!("assembly.rs"), include_str!("shifts.rs"), include_str!("tokens.rs")];

const COMMON: &str = "-w -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti -fno-threadsafe-statics \
    -fno-stack-protector -fstack-clash-protection -U_FORTIFY_SOURCE";

/// Arithmetic as a GPU does it. What C++ leaves undefined is caught by dialect/hooks.h.
const ARITHMETIC: &str = "-ffp-contract=off -fno-math-errno -fno-trapping-math -fwrapv -fno-strict-aliasing \
    -fsanitize=integer-divide-by-zero,shift-exponent,float-cast-overflow,return -fno-sanitize-recover=all";

/// assembly.rs needs the sections, and a fault's line needs the rest.
const LAYOUT: &str =
    "-ffunction-sections -fdata-sections -ftls-model=local-dynamic -fno-optimize-sibling-calls";

const LINK: &str =
    "-shared -o library.so -Wl,--gc-sections,--as-needed,-z,defs,-z,noexecstack -lm -pthread";

fn words(lines: &[&str]) -> Vec<String> {
    lines.iter().flat_map(|line| line.split_whitespace()).map(str::to_owned).collect()
}

/// The flags are part of the key, so machines that share a cache each get what they can run. FMA is
/// left out: GCC 12 fuses some operations with it, whatever it is told.
fn instruction_sets() -> &'static str {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("bmi1")
    {
        return "-mavx2 -mbmi -mbmi2";
    }
    ""
}

fn kernel_flags(
    compiler: &Compiler,
    options: &Options,
    hooks: Hooks,
    asserts: bool,
) -> Vec<String> {
    let (own, sanitizer) = if compiler.is_clang() {
        (
            "-fno-caret-diagnostics -Wno-c++11-narrowing -Wno-register",
            "-mllvm -tsan-distinguish-volatile -mllvm -tsan-instrument-func-entry-exit=0 \
             -mllvm -tsan-instrument-atomics=0 -mllvm -tsan-instrument-read-before-write",
        )
    } else {
        (
            "-fno-diagnostics-show-caret -fno-extern-tls-init -fno-gnu-unique -fno-section-anchors -Wno-narrowing",
            "--param tsan-distinguish-volatile=1 --param tsan-instrument-func-entry-exit=0",
        )
    };
    let mode: &[&str] = match hooks {
        Hooks::None => &["-O3", instruction_sets()],
        Hooks::Volatile => &["-O2 -DBF_HOOKED -fsanitize=thread", sanitizer, instruction_sets()],
        // More optimization would read memory that the source does not.
        Hooks::All => &["-Og -DBF_HOOKED -DBF_CHECKED -fsanitize=thread,alignment", sanitizer],
    };
    let mut flags = words(&[mode, &[COMMON, ARITHMETIC, LAYOUT, own]].concat());
    // This way to thread-local data spills no registers. It is the usual one on aarch64.
    if cfg!(target_arch = "x86_64") && !compiler.is_clang() {
        flags.push("-mtls-dialect=gnu2".into());
    }
    // The other hooks cannot tell one constant or local array from the next. Clang's finds neither.
    if hooks == Hooks::All && !compiler.is_clang() {
        flags.extend(words(&["-fsanitize=object-size -fsanitize-recover=object-size"]));
    }
    flags.push(format!("-std={}", options.standard));
    flags.extend((!options.has_asserts(asserts)).then(|| "-DNDEBUG".to_owned()));
    flags
}

/// The library with this key, from the cache or else from `build`.
fn cached(
    compiler: &Compiler,
    key: &str,
    build: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Library> {
    let key = format!("{compiler:?} {LINK} {key}");
    let slot = cache::folder().map(|folder| cache::Slot::for_library(&folder, &key));
    // One that was linked on another machine may need a newer C library.
    let found = slot.as_ref().and_then(cache::Slot::load_bytes);
    if let Some(Ok(library)) = found.map(|bytes| Library::open(bytes, compiler)) {
        return Ok(library);
    }
    let bytes = build()?;
    slot.inspect(|slot| slot.store_bytes(&bytes));
    Library::open(bytes, compiler)
}

pub(super) fn runtime(compiler: &Compiler) -> Result<Library> {
    // See hop.h.
    let own = if cfg!(target_arch = "x86_64") {
        "-mno-red-zone -fcf-protection=none"
    } else {
        "-mbranch-protection=none"
    };
    let flags = words(&["-std=c++17 -O2 -I. runtime.cpp", COMMON, own, LINK]);
    cached(compiler, &format!("{flags:?} {RUNTIME:?}"), || {
        let scratch = Scratch::new()?;
        RUNTIME.iter().try_for_each(|(name, text)| scratch.write(name, text).map(drop))?;
        compiler
            .run(scratch.path(), &flags)
            .context(|| "the C++ compiler cannot build what runs kernels")?;
        scratch.read("library.so")
    })
}

/// A source that has been preprocessed.
pub(super) struct Source<'a> {
    compiler: &'a Compiler,
    name: &'a str,
    kernels: usize,
    hooks: Hooks,
    flags: Vec<String>,
    scratch: Scratch,
    /// The first that compiles is taken.
    texts: Vec<Preprocessed>,
}

impl<'a> Source<'a> {
    pub fn read(
        compiler: &'a Compiler,
        unit: &'a Unit,
        kernels: &[&str],
        hooks: Hooks,
        asserts: bool,
    ) -> Result<Self> {
        let (mut flags, scratch) =
            (kernel_flags(compiler, &Options::of(unit), hooks, asserts), Scratch::new()?);
        let mut texts = preprocess(compiler, &scratch, unit, kernels, &flags)?;
        texts
            .iter_mut()
            .for_each(|text| text.source = alignas::replace(&ptx::replace(&text.source)));
        if texts.iter().any(|text| convergence::matters(&text.source)) {
            texts.iter_mut().for_each(|text| text.source = convergence::mark(&text.source));
            flags.extend(words(&[convergence::flags(compiler.is_clang())]));
        }
        Ok(Self {
            compiler,
            name: &unit.name,
            kernels: kernels.len(),
            hooks,
            flags,
            scratch,
            texts,
        })
    }

    pub fn has_volatile(&self) -> bool {
        let mut tokens = self.texts.iter().flat_map(|text| tokens(&text.source));
        tokens.any(|token| ["volatile", "__volatile__"].contains(&token))
    }

    pub fn build(&self) -> Result<Library> {
        let texts = self.texts.iter().flat_map(|text| [&*text.dialect, &*text.source]);
        let parts: Vec<&str> =
            texts.chain(GENERATOR).chain(self.flags.iter().map(|flag| &**flag)).collect();
        cached(self.compiler, &parts.join("\0"), || {
            tracing::debug!("compiling {} for the CPU", self.name);
            self.compile_first().map_err(explain_names)?;
            let assembly = self.scratch.read("kernels.s")?;
            let assembly = String::from_utf8_lossy(&assembly);
            let assembly = Assembly::read(&assembly);
            assembly.check_initializers()?;
            self.scratch.write("kernels.s", assembly.finish(self.kernels, self.hooks))?;
            self.compiler.run(self.scratch.path(), words(&["-w kernels.s", LINK]))?;
            self.scratch.read("library.so")
        })
    }

    /// The error is that of the last text, as it was written.
    fn compile_first(&self) -> Result {
        let mut compiled = Ok(());
        for Preprocessed { dialect, source } in &self.texts {
            let clamped = Some(shifts::clamp(source)).filter(|clamped| clamped != source);
            for source in clamped.iter().chain([source]) {
                compiled = self.compile(&[&**dialect, source].concat());
                if compiled.is_ok() {
                    return compiled;
                }
            }
        }
        compiled
    }

    fn compile(&self, text: &str) -> Result {
        self.scratch.write("kernels.ii", text)?;
        let mut flags =
            [self.flags.clone(), words(&["-gdwarf-4 -g1 -S kernels.ii -o kernels.s"])].concat();
        flags.push(format!(
            "-fdebug-prefix-map={}=.",
            self.scratch.path().canonicalize()?.display()
        ));
        self.compiler.run(self.scratch.path(), flags).map(drop)
    }
}
