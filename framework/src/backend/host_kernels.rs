//! How each kernel runs on `cpu` and `sim`: through its twin, or from its source.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::emulator::{self, Emulated, MOST_SHARED_BYTES, Reach, Scrutiny};
use super::{Args, Backend, DeviceSettings, Grid, KernelCode, KernelForm, Limits, Loaded};
use crate::error::{Error, Result};

/// The log's target for the time of each launch.
const TIMES: &str = "beamfence::kernel_times";

thread_local! {
    /// What the running twin has asked to last.
    static EXTRA_TIME: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

pub(crate) fn add_time(duration: Duration) {
    EXTRA_TIME.set(EXTRA_TIME.get().saturating_add(duration));
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Policy {
    form: KernelForm,
    scrutiny: Scrutiny,
}

impl Policy {
    pub fn new(backend: Backend, settings: &DeviceSettings) -> Self {
        let accesses = settings.debug && backend.capabilities().checks_accesses;
        Self { form: settings.kernels, scrutiny: Scrutiny { asserts: settings.debug, accesses } }
    }

    pub(super) fn checks_accesses(self) -> bool {
        self.scrutiny.accesses
    }

    fn needs_source(self, code: &KernelCode) -> bool {
        code.twin.is_none() || self.form == KernelForm::Source
    }

    /// A twin cannot be checked.
    fn prefers_source(self, code: &KernelCode) -> bool {
        self.needs_source(code) || self.form == KernelForm::Auto && self.scrutiny.accesses
    }
}

/// A job's kernels, by their index.
#[derive(Default)]
pub(crate) struct HostKernels(Vec<(Arc<KernelCode>, Option<Emulated>)>);

impl HostKernels {
    pub fn load(kernels: &[Arc<KernelCode>], policy: Policy) -> Result<Self> {
        let wanted: Vec<_> =
            kernels.iter().filter(|code| policy.prefers_source(code)).cloned().collect();
        let mut compiled = emulator::compile(&wanted, policy.scrutiny).into_iter();
        let (mut loaded, mut unchecked) = (Vec::new(), Vec::new());
        for code in kernels {
            let emulated = match policy.prefers_source(code).then(|| compiled.next()).flatten() {
                Some(Err(why)) if !policy.needs_source(code) => {
                    unchecked.push((code.name.as_str(), why));
                    None
                }
                other => other.transpose()?,
            };
            loaded.push((code.clone(), emulated));
        }
        if let Some((_, why)) = unchecked.first() {
            let names: indexmap::IndexSet<_> = unchecked.iter().map(|(name, _)| *name).collect();
            let names = Vec::from_iter(names).join("`, `");
            tracing::warn!(
                "the twins of `{names}` run instead of the kernels, and are not checked: {why}"
            );
        }
        Ok(Self(loaded))
    }

    /// Those of a current data-centre GPU, so that a launch that passes here can pass there.
    pub(super) fn limits(&self) -> Vec<Loaded> {
        let plain = Limits {
            threads_per_block: 1024,
            shared_bytes: MOST_SHARED_BYTES,
            resident_threads: 132 * 2048,
            local_bytes: 0,
        };
        vec![Loaded { plain, wrapped: Ok(plain) }; self.0.len()]
    }

    /// Whether its launch notes which bytes it writes.
    pub(super) fn is_checked(&self, kernel: u32) -> bool {
        self.0[kernel as usize].1.as_ref().is_some_and(|emulated| emulated.is_checked)
    }

    /// Returns how much longer the kernel should last. `reach` is all that a checked one may use.
    ///
    /// # Safety
    /// As for [`HostKernel::run`](super::HostKernel::run), and `reach` is live memory.
    pub(super) unsafe fn launch(
        &self,
        kernel: u32,
        grid: &Grid,
        args: &Args,
        reach: &[Reach],
    ) -> Result<Duration> {
        let start = tracing::enabled!(target: TIMES, tracing::Level::TRACE).then(Instant::now);
        // SAFETY: this function asks the same of its caller.
        let ran = unsafe { self.run(kernel, grid, args, reach) };
        if let Some(took) = start.map(|start| start.elapsed().as_nanos()) {
            let name = &self.0[kernel as usize].0.name;
            tracing::trace!(target: TIMES, "kernel `{name}` took {took} ns");
        }
        ran
    }

    /// # Safety
    /// As for [`launch`](Self::launch).
    unsafe fn run(
        &self,
        kernel: u32,
        grid: &Grid,
        args: &Args,
        reach: &[Reach],
    ) -> Result<Duration> {
        let (code, emulated) = &self.0[kernel as usize];
        if let Some(emulated) = emulated {
            // SAFETY: the arguments were packed for this kernel, and their memory is the launch's alone.
            let ran = unsafe { emulated.run(grid, args, reach) };
            let fault = |error| Error::device(format_args!("kernel `{}`: {error}", code.name));
            return ran.map(|()| Duration::ZERO).map_err(fault);
        }
        let twin = code.twin.as_ref().expect("a kernel with no twin is compiled at load");
        EXTRA_TIME.take();
        // SAFETY: the arguments were packed for this twin, and their memory is the launch's alone.
        let ran = Error::catch_panic(|| unsafe { twin.run(args) });
        ran.map_err(|error| Error::device(format_args!("kernel `{}` {error}", code.name)))?;
        Ok(EXTRA_TIME.take())
    }
}
