//! From a configuration to everything that a job needs before it starts.

use std::path::Path;
use std::sync::Arc;

use super::fingerprint::fingerprint;
use super::output::Claims;
use crate::backend::host_kernels::{HostKernels, Policy};
use crate::backend::{Backend, DeviceSettings, Driver, LARGEST_CHOSEN_BATCH, cuda, select};
use crate::config::{Description, Input, Process};
use crate::device::submit::Submitter;
use crate::device::{Device, Memory};
use crate::error::{Error, ErrorKind, Result};
use crate::module::{JobInfo, OutputFile, Registry};
use crate::plan::{Outline, Plan};

/// A job with its modules made and its devices open, before any thread is started.
pub(crate) struct Blueprint {
    pub plan: Plan,
    pub process: Process,
    pub settings: DeviceSettings,
    pub input: Input,
    pub info: JobInfo,
    pub submitters: Vec<Submitter>,
}

impl Blueprint {
    /// Refuses a file that `writer` is to write, if the job reads or writes it.
    pub fn check_unused(&self, file: &OutputFile, writer: &str) -> Result {
        Claims::of(&self.plan, &self.process)?.write(file, writer)
    }
}

fn job_info(registry: &Registry, description: &Description, backend: Backend) -> JobInfo {
    let process = &description.process;
    JobInfo {
        version: env!("CARGO_PKG_VERSION"),
        backend,
        streams: process.streams,
        seed: process.seed,
        shard: process.shard,
        configuration: description.resolved.to_string(),
        fingerprint: fingerprint(registry, description),
    }
}

pub(crate) fn blueprint(registry: &Registry, description: Description) -> Result<Blueprint> {
    let (backend, reason) = select::choose(description.device.backend);
    let devices_key = description.device_places.iter().find(|(key, _)| key == "devices");
    let devices_key = devices_key.map(|(_, place)| place.clone()).unwrap_or_default();
    let mut drivers = select::drivers(backend, &description.device, &devices_key)?;
    drivers.truncate(description.process.streams);
    let info = job_info(registry, &description, backend);
    // Events that wait can use as many streams with a small batch as with a large one.
    let largest_batch = description.device.largest_batch().max(LARGEST_CHOSEN_BATCH);
    let most_streams = description.process.most_streams(largest_batch, drivers.len());
    let plan = Plan::new(registry, &description, &info, most_streams)?;
    Claims::check(&plan, &description.process, description.process.force)?;
    if !reason.is_empty() {
        tracing::info!("back end {backend}: {reason}");
    }
    let Description { process, device: settings, input, .. } = description;
    let labels: Arc<[String]> = plan.modules.iter().map(|module| module.full_label()).collect();
    let (count, timing) = (drivers.len(), process.timing || process.trace.is_some());
    let open = |mut driver: Box<dyn Driver>| {
        let loaded = driver.load(&plan.kernels).map_err(as_config_error)?;
        let exact = settings.debug && driver.capabilities().has_memory_checker;
        let memory = Arc::new(Memory::new(driver.into(), settings.memory_limit, exact));
        let device = Device::new(memory, plan.kernels.iter().cloned().zip(loaded).collect());
        let streams = (process.streams.div_ceil(count), plan.streams.streams.div_ceil(count));
        Submitter::new(device, &settings, timing, streams, labels.clone())
    };
    let submitters = drivers.into_iter().map(open).collect::<Result<_>>()?;
    Ok(Blueprint { plan, process, settings, input, info, submitters })
}

/// A kernel that does not compile or match its declaration is a mistake in the job, not a fault.
fn as_config_error(error: Error) -> Error {
    if error.kind() == ErrorKind::Device { error } else { error.with_kind(ErrorKind::Config) }
}

/// Makes one instance of each module and plans them. With `arch`, such as 90, also compiles every
/// kernel for it and checks its signature, which needs NVRTC but no GPU. Without, it compiles
/// those that the job would run on the CPU from their source.
pub(super) fn outline(
    registry: &Registry,
    description: &Description,
    arch: Option<u32>,
    to_write: &[(&Path, &str)],
) -> Result<Outline> {
    let (backend, reason) =
        select::choose(arch.map(|_| Backend::Cuda).or(description.device.backend));
    let info = JobInfo { streams: 1, ..job_info(registry, description, backend) };
    let plan = Plan::new(registry, description, &info, 1)?;
    Claims::check(&plan, &description.process, true)?;
    let mut claims = Claims::of_inputs(&plan);
    for &(path, writer) in to_write {
        claims.write(&OutputFile::new(path.into(), false), writer)?;
    }
    let mut outline = plan.outline(backend, reason);
    if let Some(arch) = arch {
        let debug = description.device.debug;
        let sources = cuda::compile_moves(arch, debug)
            .and_then(|_| cuda::compile(&plan.kernels, arch, debug))
            .map_err(as_config_error)?;
        outline.compiled =
            sources.iter().flat_map(|source| source.describe(&plan.kernels)).collect();
    } else if !backend.capabilities().runs_cuda {
        let policy = Policy::new(backend, &description.device);
        HostKernels::load(&plan.kernels, policy).map_err(as_config_error)?;
    }
    Ok(outline)
}
