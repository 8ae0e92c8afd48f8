//! The `sim` back end: a device that keeps only the promises that CUDA makes.
//!
//! Nothing runs when it is issued. Asking about a fence runs a seeded number of operations from
//! seeded streams, so with one worker thread and polling a seed gives one interleaving.

mod machine;
mod races;
mod unwritten;

use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use self::machine::{Graph, Machine, Task};
use self::unwritten::Unwritten;
use super::host_kernels::HostKernels;
use super::host_kernels::Policy;
use super::*;

const NAP: Duration = Duration::from_micros(50);

pub(crate) struct Sim {
    ordinal: usize,
    ignores_fences: bool,
    policy: Policy,
    /// Only if kernels are checked.
    unwritten: Option<Arc<Unwritten>>,
    shared: Arc<(Mutex<Machine>, Condvar)>,
    /// Runs the device while a callback is due, since no one asks about a fence then.
    pump: OnceLock<JoinHandle<()>>,
}

impl Sim {
    pub fn new(ordinal: usize, device: &DeviceSettings) -> Self {
        let (settings, policy) = (&device.sim, Policy::new(Backend::Sim, device));
        let unwritten = policy.checks_accesses().then(Arc::default);
        let mut machine = Machine::default();
        machine.unwritten.clone_from(&unwritten);
        machine.seed = settings.seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ ordinal as u64;
        machine.fail = settings.fail;
        Self {
            ordinal,
            ignores_fences: settings.ignore_fences,
            policy,
            unwritten,
            shared: Arc::new((Mutex::new(machine), Condvar::new())),
            pump: OnceLock::new(),
        }
    }

    fn machine(&self) -> MutexGuard<'_, Machine> {
        self.shared.0.lock()
    }

    /// The machine, unless it has faulted or does so at one of these operations.
    fn working(&self, operations: &[Operation]) -> Result<MutexGuard<'_, Machine>> {
        let mut machine = self.machine();
        let injected = operations.iter().try_for_each(|&operation| machine.inject(operation));
        machine.faulted(injected)?;
        Ok(machine)
    }

    fn passed(machine: &mut Machine, fence: Fence) -> Result<bool> {
        if machine.fault.is_some() && machine.running > 0 {
            // The caller frees memory once it hears of the fault.
            return Ok(false);
        }
        machine.faulted(Ok(()))?;
        let Some(mark) = &machine.fences[fence.0] else { return Ok(true) };
        if machine.streams[mark.stream].ended < mark.count {
            return Ok(false);
        }
        machine.races.host.join(&mark.clock);
        let injected = machine.inject(Operation::Completion);
        let failed = injected.is_err();
        let _ = machine.faulted(injected);
        if failed { Self::passed(machine, fence) } else { Ok(true) }
    }
}

fn pump(shared: &(Mutex<Machine>, Condvar)) {
    let mut machine = shared.0.lock();
    while !machine.closed {
        if machine.callbacks == 0 {
            shared.1.wait(&mut machine);
        } else if !Machine::step(&mut machine) {
            shared.1.wait_for(&mut machine, NAP);
        }
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        self.machine().closed = true;
        self.shared.1.notify_all();
        if let Some(pump) =
            self.pump.take().filter(|it| it.thread().id() != std::thread::current().id())
        {
            let _ = pump.join();
        }
    }
}

impl Driver for Sim {
    fn name(&self) -> String {
        format!("simulated device {}", self.ordinal)
    }

    fn capabilities(&self) -> Capabilities {
        // Memory that is used past its fence must stay allocated.
        let (ignores_fences, has_memory_checker) = (self.ignores_fences, !self.ignores_fences);
        Capabilities { ignores_fences, has_memory_checker, ..Backend::Sim.capabilities() }
    }

    fn load(&mut self, kernels: &[Arc<KernelCode>]) -> Result<Vec<Loaded>> {
        let kernels = Arc::new(HostKernels::load(kernels, self.policy)?);
        self.machine().kernels = kernels.clone();
        Ok(kernels.limits())
    }

    fn allocate(&self, _: Space, bytes: u64) -> Result<Option<u64>> {
        let address = host::allocate(bytes);
        if let (Some(address), Some(unwritten)) = (address, &self.unwritten) {
            unwritten.add(address, bytes);
        }
        Ok(address)
    }

    unsafe fn free(&self, _: Space, address: u64, bytes: u64) {
        // SAFETY: the caller is done with an allocation of this driver, and `host` made all those.
        unsafe {
            self.unwritten.iter().for_each(|unwritten| unwritten.remove(address));
            host::free(address, bytes)
        }
    }

    fn stream(&self) -> Result<StreamHandle> {
        Ok(StreamHandle(self.machine().new_stream()))
    }

    fn fence(&self, _: FenceUse) -> Result<Fence> {
        let fences = &mut self.machine().fences;
        fences.push(None);
        Ok(Fence(fences.len() - 1))
    }

    fn record(&self, fence: Fence, stream: StreamHandle) -> Result {
        let mut machine = self.working(&[])?;
        machine.fences[fence.0] = Some(machine.mark(stream.0));
        Ok(())
    }

    fn wait(&self, stream: StreamHandle, fence: Fence) -> Result {
        let mut machine = self.working(&[])?;
        if let Some(mark) = machine.fences[fence.0].clone() {
            machine.wait(stream.0, &mark);
        }
        Ok(())
    }

    fn query(&self, fence: Fence) -> Result<bool> {
        let mut machine = self.machine();
        let burst = (1 << machine.random(8)) / 2;
        for _ in 0..burst {
            if !Machine::step(&mut machine) {
                break;
            }
        }
        Self::passed(&mut machine, fence)
    }

    fn synchronize(&self, fence: Fence) -> Result {
        let mut machine = self.machine();
        while !Self::passed(&mut machine, fence)? {
            if !Machine::step(&mut machine) {
                MutexGuard::unlocked(&mut machine, || std::thread::sleep(NAP));
            }
        }
        Ok(())
    }

    fn elapsed(&self, from: Fence, to: Fence) -> Result<Duration> {
        let machine = self.working(&[])?;
        let time = |fence: Fence| machine.fences[fence.0].as_ref()?.time.get().copied();
        let times = time(from).zip(time(to));
        times
            .map(|(from, to)| to - from)
            .ok_or_else(|| crate::Error::device("a timed fence has not passed"))
    }

    fn callback(&self, stream: StreamHandle, callback: Callback) {
        let shared = self.shared.clone();
        self.pump.get_or_init(|| std::thread::spawn(move || pump(&shared)));
        let mut machine = self.machine();
        let (clock, shared) = (machine.mark(stream.0).clock, Arc::downgrade(&self.shared));
        let observed = move |_| {
            let Some(shared) = shared.upgrade() else { return };
            let mut machine = shared.0.lock();
            machine.races.host.join(&clock);
            let injected = machine.inject(Operation::Completion);
            let result = machine.faulted(injected);
            while result.is_err() && machine.running > 0 {
                MutexGuard::unlocked(&mut machine, || std::thread::sleep(NAP));
            }
            drop(machine);
            callback(result);
        };
        machine.push(stream.0, Task::Callback(Box::new(observed)));
        machine.callbacks += 1;
        // Sometimes the device is quicker than the host, and calls back before this returns.
        if machine.random(4) == 0 {
            while Machine::step(&mut machine) {}
        }
        self.shared.1.notify_all();
    }

    unsafe fn launch(&self, stream: StreamHandle, kernel: u32, grid: &Grid, args: &Args) -> Result {
        self.working(&[Operation::Launch])?
            .push(stream.0, Task::Launch(kernel, *grid, args.to_vec()));
        Ok(())
    }

    unsafe fn transfer(&self, stream: StreamHandle, what: &Move) -> Result {
        self.working(&[Operation::Copy])?.push(stream.0, Task::Move(*what));
        Ok(())
    }

    fn lend(&self, stream: StreamHandle, work: RawWork) -> Result {
        self.working(&[Operation::Launch])?.push(stream.0, Task::Raw(work));
        Ok(())
    }

    fn build_graph(&self, nodes: &[GraphNode]) -> Result<GraphHandle> {
        let graphs = &mut self.working(&[])?.graphs;
        let index = graphs.iter().position(Option::is_none).unwrap_or_else(|| {
            graphs.push(None);
            graphs.len() - 1
        });
        graphs[index] = Some(Graph { nodes: nodes.into(), announced: Vec::new() });
        Ok(GraphHandle(index))
    }

    unsafe fn launch_graph(&self, stream: StreamHandle, graph: GraphHandle) -> Result {
        self.working(&[])?.launch_graph(stream.0, graph)
    }

    unsafe fn destroy_graph(&self, graph: GraphHandle) {
        self.machine().graphs[graph.0] = None;
    }

    fn announce(&self, stream: StreamHandle, module: &str, accesses: &[Access]) -> Result {
        let mut machine = self.working(&[])?;
        if self.unwritten.is_some() {
            machine.streams[stream.0].announced = accesses.to_vec();
        }
        machine.check(stream.0, module, accesses)
    }

    fn announce_node(
        &self,
        (graph, node): (GraphHandle, usize),
        module: &str,
        accesses: &[Access],
    ) {
        let mut machine = self.machine();
        let graph = machine.graphs[graph.0].as_mut().expect("a live graph");
        graph.announced.push((node, module.to_owned(), accesses.to_vec()));
    }

    fn handing_out(&self) -> Result {
        self.machine().inject(Operation::Allocation)
    }

    unsafe fn recycled(&self, address: u64, bytes: u64) {
        // SAFETY: the caller vouches for the range.
        unsafe { host::pointer(address).write_bytes(POISON, bytes as usize) }
    }
}
