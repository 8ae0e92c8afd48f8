//! A kernel as the back ends see it.

use std::borrow::Cow;
use std::sync::Arc;

pub(crate) use beamfence_build::image::{Class, ParamInfo};

use super::Args;
use crate::error::Result;

/// One translation unit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Unit {
    pub name: Cow<'static, str>,
    pub text: Cow<'static, str>,
    pub headers: Vec<(Cow<'static, str>, Cow<'static, str>)>,
    pub options: Vec<String>,
    /// What `beamfence-build` made with nvcc. Empty if there was no nvcc.
    pub prebuilt: Option<&'static [u8]>,
}

/// On the host, a pointer's length follows it among the packed arguments. That of an accumulator,
/// which other launches use at the same time, has this bit too.
pub(crate) const ACCUMULATOR_BIT: usize = 1 << (usize::BITS - 1);

/// Runs a whole launch on the host.
pub(crate) trait HostKernel: Send + Sync {
    /// # Safety
    /// `args` were packed for this kernel with lengths, and their memory is live and not in use.
    unsafe fn run(&self, args: &Args);
}

pub(crate) struct KernelCode {
    pub unit: Unit,
    pub name: String,
    /// What the Rust side passes.
    pub params: Vec<ParamInfo>,
    /// The Rust type that lists them.
    pub signature: std::any::TypeId,
    pub twin: Option<Box<dyn HostKernel>>,
}

impl KernelCode {
    /// Whether one can be launched with the other's arguments, to the same effect.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.name, self.signature, &self.params, &self.unit)
            == (&other.name, other.signature, &other.params, &other.unit)
    }

    /// Checks the declared parameters against those of the compiled kernel.
    pub fn check_signature(&self, compiled: &[ParamInfo]) -> Result {
        let Self { name, unit, params, .. } = self;
        crate::ensure!(
            params.len() == compiled.len(),
            "kernel `{name}` in {} takes {} arguments, but is declared with {}",
            unit.name,
            compiled.len(),
            params.len()
        );
        for (index, (rust, cuda)) in params.iter().zip(compiled).enumerate() {
            crate::ensure!(
                passes_as(rust, cuda),
                "argument {} of kernel `{name}` in {} is {}, but is declared as {}",
                index + 1,
                unit.name,
                describe(cuda),
                describe(rust)
            );
            // No error, since a kernel may well mean to work on the bits.
            let (taken, given) = match (cuda.pointee, rust.pointee) {
                (Class::Float, Class::Integer) => ("floats", "integers"),
                (Class::Integer, Class::Float) => ("integers", "floats"),
                _ => continue,
            };
            tracing::warn!(
                "argument {} of kernel `{name}` in {} points to {taken}, but is given {given}: the \
                 kernel gets their bits, and not their values. If that is meant, take a `void*`",
                index + 1,
                unit.name
            );
        }
        Ok(())
    }
}

/// Calls `compile` for each source with the indices of its kernels, on as many threads as there are cores.
pub(super) fn for_each_source<T: Send>(
    kernels: &[Arc<KernelCode>],
    compile: impl Fn(&[usize]) -> T + Sync,
) -> Vec<T> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (index, code) in kernels.iter().enumerate() {
        match groups.iter_mut().find(|group| kernels[group[0]].unit == code.unit) {
            Some(group) => group.push(index),
            None => groups.push(vec![index]),
        }
    }
    let at_once = std::thread::available_parallelism().map_or(1, usize::from);
    let mut compiled = Vec::new();
    for wave in groups.chunks(at_once) {
        std::thread::scope(|scope| {
            let threads: Vec<_> = wave.iter().map(|group| scope.spawn(|| compile(group))).collect();
            let join = |thread: std::thread::ScopedJoinHandle<'_, T>| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            compiled.extend(threads.into_iter().map(join));
        });
    }
    compiled
}

fn passes_as(rust: &ParamInfo, cuda: &ParamInfo) -> bool {
    let class = match (rust.class, cuda.class) {
        (Class::Pointer, Class::ConstPointer) | (Class::Other, _) => true,
        (ours, theirs) => ours == theirs,
    };
    let pointee = rust.class == Class::Other || [0, rust.pointee_size].contains(&cuda.pointee_size);
    class && pointee && (rust.size, rust.align) == (cuda.size, cuda.align)
}

fn describe(param: &ParamInfo) -> String {
    let ParamInfo { size, align, pointee_size, .. } = param;
    match param.class {
        Class::ConstPointer => format!("a const pointer (`In`) to {pointee_size}-byte elements"),
        Class::Pointer => format!("a writable pointer (`Out`) to {pointee_size}-byte elements"),
        Class::Float => format!("a {size}-byte float"),
        Class::Integer => format!("a {size}-byte integer"),
        Class::Bool => "a bool".to_owned(),
        Class::Other => format!("a {size}-byte struct aligned to {align}"),
    }
}

/// What one device can do with a kernel.
#[derive(Clone, Debug)]
pub(crate) struct Loaded {
    pub plain: Limits,
    /// The same for its table entry, or why it has none.
    pub wrapped: Result<Limits, String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub threads_per_block: u32,
    pub shared_bytes: u32,
    /// The threads that the device holds at once.
    pub resident_threads: u64,
    /// Spilled registers and local arrays, per thread.
    pub local_bytes: u32,
}
