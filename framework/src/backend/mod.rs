//! Commands as data, and the three things that can run them.

mod cache;
mod capabilities;
mod command;
pub(crate) mod cpu;
pub(crate) mod cuda;
mod emulator;
pub(crate) mod host;
pub(crate) mod host_kernels;
mod interop;
mod kernel;
pub(crate) mod select;
mod settings;
mod sim;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use capabilities::Capabilities;
pub(crate) use command::*;
pub use command::{Grid, RawStream};
pub(crate) use interop::*;
pub(crate) use kernel::*;
pub use settings::Backend;
pub(crate) use settings::*;

use crate::error::Result;

/// What CUDA aligns an allocation to, in bytes.
pub(crate) const ALIGNMENT: u64 = 256;

/// The side streams that a fork's branches are dealt to.
pub(crate) const SIDE_STREAMS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Device,
    /// Host memory that the device reads and writes at the same address.
    Pinned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StreamHandle(pub usize);

/// A CUDA event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fence(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GraphHandle(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FenceUse {
    Query,
    /// `synchronize` sleeps instead of spinning.
    Sleep,
    Timing,
}

pub(crate) type Callback = Box<dyn FnOnce(Result) + Send>;

/// One device, as thin as the CUDA driver. The layer above does all validation and planning.
///
/// Streams, fences and memory live until the driver is dropped, unless they are freed before.
/// The `unsafe` methods share one contract: every address that the operation can reach is a live
/// allocation of this driver until the operation has run, and nothing races with it.
pub(crate) trait Driver: Send + Sync {
    fn name(&self) -> String;
    fn capabilities(&self) -> Capabilities;

    /// Loads the job's kernels. They are known by their index from then on.
    fn load(&mut self, kernels: &[Arc<KernelCode>]) -> Result<Vec<Loaded>>;

    /// An address that is a multiple of [`ALIGNMENT`], or `None` if the memory is full.
    fn allocate(&self, space: Space, bytes: u64) -> Result<Option<u64>>;
    /// # Safety
    /// The arguments are those of an allocation that nothing uses any more.
    unsafe fn free(&self, space: Space, address: u64, bytes: u64);

    /// What a device with memory of its own has left, for all processes together, once it is in use.
    fn free_bytes(&self) -> Option<u64> {
        None
    }

    /// `None` unless it is a GPU that the CUDA runtime can use too.
    fn interop(&self) -> Option<&dyn Interop> {
        None
    }

    fn stream(&self) -> Result<StreamHandle>;
    fn fence(&self, usage: FenceUse) -> Result<Fence>;
    fn record(&self, fence: Fence, stream: StreamHandle) -> Result;
    fn wait(&self, stream: StreamHandle, fence: Fence) -> Result;
    fn query(&self, fence: Fence) -> Result<bool>;
    fn synchronize(&self, fence: Fence) -> Result;
    fn elapsed(&self, from: Fence, to: Fence) -> Result<Duration>;
    /// Calls back exactly once, when the stream's work so far has ended, also after a fault. The callback may
    /// come before this returns, and must not call the driver.
    fn callback(&self, stream: StreamHandle, callback: Callback);

    /// # Safety
    /// See the trait. `args` were packed for this kernel and this kind of driver.
    unsafe fn launch(&self, stream: StreamHandle, kernel: u32, grid: &Grid, args: &Args) -> Result;
    /// # Safety
    /// See the trait.
    unsafe fn transfer(&self, stream: StreamHandle, what: &Move) -> Result;
    fn lend(&self, stream: StreamHandle, work: RawWork) -> Result;

    fn build_graph(&self, nodes: &[GraphNode]) -> Result<GraphHandle>;
    /// # Safety
    /// See the trait: it holds for the graph's tables and for every row in them.
    unsafe fn launch_graph(&self, stream: StreamHandle, graph: GraphHandle) -> Result;
    /// # Safety
    /// The graph is not running, and its handle is not used again.
    unsafe fn destroy_graph(&self, graph: GraphHandle);

    /// For a driver that checks accesses: the next operation on `stream` makes these accesses on behalf of `module`.
    fn announce(&self, _stream: StreamHandle, _module: &str, _accesses: &[Access]) -> Result {
        Ok(())
    }
    /// The same for this node of a graph, in its next launch.
    fn announce_node(&self, _: (GraphHandle, usize), _module: &str, _accesses: &[Access]) {}
    /// A pool is about to hand out memory. A simulation can make that fail.
    fn handing_out(&self) -> Result {
        Ok(())
    }
    /// This memory has gone back to its pool. A simulation can poison it.
    ///
    /// # Safety
    /// The range lies in a live allocation, and no host reference points into it.
    unsafe fn recycled(&self, _address: u64, _bytes: u64) {}
}
