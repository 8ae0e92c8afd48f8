//! Runs kernels on the CPU from their CUDA source.
//!
//! The host's C++ compiler builds each source into a library, against the headers in dialect/. The
//! library in runtime/ runs its blocks, and in debug mode checks their accesses. Both are C++ because
//! they switch stacks, and pass interface.h between them.

mod alignas;
mod assembly;
mod build;
mod compiler;
mod convergence;
mod launch;
mod library;
mod preprocess;
mod ptx;
mod shifts;
mod symbols;
mod tokens;

use std::sync::Arc;

use self::build::{Hooks, Source};
use self::compiler::Compiler;
use self::launch::Runtime;
pub(super) use self::launch::{Emulated, Reach};
use super::{KernelCode, for_each_source};
use crate::error::{Context, Error, Result};

/// The most dynamic shared memory of a block, as on a current data-centre GPU.
pub(super) const MOST_SHARED_BYTES: u32 = 227 << 10;

/// What kernels are compiled to find.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scrutiny {
    pub asserts: bool,
    /// Races, overruns, unwritten memory, and barriers that not all threads reach.
    pub accesses: bool,
}

/// Each kernel, or why it cannot run on the CPU.
pub(super) fn compile(kernels: &[Arc<KernelCode>], scrutiny: Scrutiny) -> Vec<Result<Emulated>> {
    let compiler = std::sync::LazyLock::new(Compiler::find);
    let mut all: Vec<_> = for_each_source(kernels, |indices| {
        let codes: Vec<&KernelCode> = indices.iter().map(|&index| &*kernels[index]).collect();
        let compiled = Error::catch(|| {
            crate::ensure!(
                codes[0].unit.prebuilt.is_none(),
                "beamfence-build compiled it for GPUs, and its source is not in the program"
            );
            compile_source(compiler.as_ref().map_err(Error::clone)?, &codes, scrutiny)
        });
        let compiled =
            compiled.unwrap_or_else(|error| codes.iter().map(|_| Err(error.clone())).collect());
        indices.iter().copied().zip(compiled).collect::<Vec<_>>()
    })
    .into_iter()
    .flatten()
    .collect();
    all.sort_by_key(|(index, _)| *index);
    let finish = |((_, compiled), code): ((usize, Result<Emulated>), &Arc<KernelCode>)| {
        let compiled = compiled.context(|| {
            format!(
                "kernel `{}` in {} cannot run on the CPU from its source",
                code.name, code.unit.name
            )
        })?;
        code.check_signature(&compiled.params).map(|()| compiled)
    };
    all.into_iter().zip(kernels).map(finish).collect()
}

/// `codes` have one source.
fn compile_source(
    compiler: &Compiler,
    codes: &[&KernelCode],
    scrutiny: Scrutiny,
) -> Result<Vec<Result<Emulated>>> {
    let mut names: Vec<&str> = codes.iter().map(|code| code.name.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    let read = |hooks| Source::read(compiler, &codes[0].unit, &names, hooks, scrutiny.asserts);
    let source = read(if scrutiny.accesses { Hooks::All } else { Hooks::None })?;
    let has_volatile = !scrutiny.accesses && source.has_volatile();
    let usual = Arc::new(source.build()?);
    let hooked = has_volatile.then(|| read(Hooks::Volatile)?.build().map(Arc::new)).transpose()?;
    let runtime = Runtime::get(compiler)?;
    let find = |code: &&KernelCode| {
        let number = names.binary_search(&code.name.as_str()).expect("it is among them");
        let library = hooked.as_ref().filter(|it| it.has(&assembly::needs_hooks(number)));
        Emulated::new(runtime, library.unwrap_or(&usual).clone(), number, code, scrutiny.accesses)
    };
    Ok(codes.iter().map(find).collect())
}
