//! The `cpu` back end: every command runs at once, on the thread that issues it.

use std::sync::Arc;
use std::time::Duration;

use super::host_kernels::{HostKernels, Policy};
use super::*;

#[derive(Default)]
pub(crate) struct Cpu {
    policy: Policy,
    kernels: HostKernels,
}

impl Cpu {
    pub fn new(settings: &DeviceSettings) -> Self {
        Self { policy: Policy::new(Backend::Cpu, settings), ..Self::default() }
    }
}

const NO_GRAPHS: &str = "commands on `cpu` are never replayed";

impl Driver for Cpu {
    fn name(&self) -> String {
        "cpu".to_owned()
    }

    fn capabilities(&self) -> Capabilities {
        Backend::Cpu.capabilities()
    }

    fn load(&mut self, kernels: &[Arc<KernelCode>]) -> Result<Vec<Loaded>> {
        self.kernels = HostKernels::load(kernels, self.policy)?;
        Ok(self.kernels.limits())
    }

    fn allocate(&self, _: Space, bytes: u64) -> Result<Option<u64>> {
        Ok(host::allocate(bytes))
    }

    unsafe fn free(&self, _: Space, address: u64, bytes: u64) {
        // SAFETY: the caller is done with an allocation of this driver, and `host` made all those.
        unsafe { host::free(address, bytes) }
    }

    fn stream(&self) -> Result<StreamHandle> {
        Ok(StreamHandle(0))
    }

    fn fence(&self, _: FenceUse) -> Result<Fence> {
        Ok(Fence(0))
    }

    fn record(&self, _: Fence, _: StreamHandle) -> Result {
        Ok(())
    }

    fn wait(&self, _: StreamHandle, _: Fence) -> Result {
        Ok(())
    }

    fn query(&self, _: Fence) -> Result<bool> {
        Ok(true)
    }

    fn synchronize(&self, _: Fence) -> Result {
        Ok(())
    }

    fn elapsed(&self, _: Fence, _: Fence) -> Result<Duration> {
        Ok(Duration::ZERO)
    }

    fn callback(&self, _: StreamHandle, callback: Callback) {
        callback(Ok(()));
    }

    unsafe fn launch(&self, _: StreamHandle, kernel: u32, grid: &Grid, args: &Args) -> Result {
        // SAFETY: the arguments were packed for this kernel, and their memory is the launch's alone.
        unsafe { self.kernels.launch(kernel, grid, args, &[]) }.map(std::thread::sleep)
    }

    unsafe fn transfer(&self, _: StreamHandle, what: &Move) -> Result {
        // SAFETY: the caller keeps the move's memory live, and nothing races with it.
        unsafe { host::transfer(what) };
        Ok(())
    }

    fn lend(&self, _: StreamHandle, work: RawWork) -> Result {
        host::lend(work)
    }

    fn build_graph(&self, _: &[GraphNode]) -> Result<GraphHandle> {
        crate::bail!("{NO_GRAPHS}")
    }

    unsafe fn launch_graph(&self, _: StreamHandle, _: GraphHandle) -> Result {
        crate::bail!("{NO_GRAPHS}")
    }

    unsafe fn destroy_graph(&self, _: GraphHandle) {}
}
