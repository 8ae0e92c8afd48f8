//! Device memory, kernels and the queue that modules record their GPU work on.
//!
//! A module never holds a CUDA stream. It records commands on a [`Queue`], and the framework
//! submits them: one by one, as a graph, or merged with those of other events.

mod access;
mod accumulator;
mod allocation;
mod args;
mod buffer;
mod foreign;
mod handle;
mod host_buffer;
mod kernel;
mod kernel_table;
mod lasting;
mod pending;
mod pool;
mod queue;
mod recording;
mod rows;
mod staging;
mod stream_pool;
pub(crate) mod submit;
mod transfers;
mod turn;

use std::sync::Arc;

pub use accumulator::Accumulator;
pub(crate) use allocation::{Arena, EventMemory};
pub(crate) use args::erase_twin;
pub use args::{Aliased, Arg, Args, Arguments, In, Out, Param, Parameter, Signature, Twin};
pub use args::{Atomic, Untyped, Value};
pub use buffer::{AliasedView, Buffer, DevicePtr, View, ViewMut};
pub(crate) use foreign::{End, ForeignQueue, Loan};
pub use host_buffer::HostBuffer;
pub use kernel::{Cuda, Kernel};
pub(crate) use kernel_table::ForeignKernel;
pub use pending::{Done, Pending};
pub(crate) use pool::Memory;
pub use queue::Queue;
pub(crate) use queue::{Lifetime, Lineage, Scope};
pub(crate) use recording::Recording;
pub use rows::Rows;
pub(crate) use turn::{Recorder, Turn};

pub use crate::backend::{Grid, RawStream};

use self::foreign::Unrecorded;
use self::kernel_table::KernelTable;
use crate::backend::{Capabilities, Driver, Interop, KernelCode, Loaded};
use crate::error::{Error, Result};

/// In a twin: makes the kernel last this much longer. Under `sim` its stream stays busy and no
/// thread waits; under `cpu` the thread sleeps once the twin has returned.
pub fn take_time(duration: std::time::Duration) {
    crate::backend::host_kernels::add_time(duration);
}

/// One device with its memory and the job's kernels.
pub(crate) struct Device {
    /// The driver's, kept here because every recorded command asks.
    pub can: Capabilities,
    pub driver: Arc<dyn Driver>,
    pub memory: Arc<Memory>,
    /// Where graphs keep their arguments. That is `memory`, unless regions return there while they are
    /// still written: the arguments have addresses, so a race on them could reach any memory.
    graph_memory: Arc<Memory>,
    kernels: KernelTable,
    unrecorded: Unrecorded,
}

impl Device {
    /// `kernels` are those that the driver has loaded.
    pub fn new(memory: Arc<Memory>, kernels: Vec<(Arc<KernelCode>, Loaded)>) -> Self {
        let (driver, kernels) = (memory.driver.clone(), KernelTable::new(kernels));
        let can = driver.capabilities();
        let graph_memory = match can.ignores_fences {
            true => Arc::new(Memory::new(driver.clone(), None, false)),
            false => memory.clone(),
        };
        Self { can, driver, memory, graph_memory, kernels, unrecorded: Unrecorded::default() }
    }

    /// The GPU, which a plug-in needs for `what`.
    #[inline]
    pub fn interop(&self, what: &str) -> Result<&dyn Interop> {
        self.driver.interop().ok_or_else(|| self.needs_gpu(what))
    }

    #[cold]
    fn needs_gpu(&self, what: &str) -> Error {
        Error::new(format_args!(
            "a plug-in needs the `cuda` back end for {what}, and this job runs on {}; \
             `beamfence devices` shows what a GPU needs",
            self.driver.name()
        ))
    }
}
