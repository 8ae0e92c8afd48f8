//! From a configuration to everything that a job needs before it starts.

use std::sync::Arc;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::claims::Claims;
use super::engine::Blueprint;
use crate::backend::cpu::Cpu;
use crate::backend::cuda::{self, Cuda};
use crate::backend::sim::Sim;
use crate::backend::{Backend, Driver};
use crate::config::Description;
use crate::device::submit::Submitter;
use crate::device::{Device, Memory};
use crate::error::{Error, ErrorKind, Place, Result};
use crate::module::{JobInfo, Registry};
use crate::plan::Plan;

/// The back end, and for `auto` why.
pub(super) fn choose_backend(asked: Option<Backend>) -> (Backend, String) {
    match asked.ok_or_else(cuda::usable_gpus) {
        Ok(backend) => (backend, String::new()),
        Err(Ok(gpus)) => (
            Backend::Cuda,
            format!("found {}", gpus.iter().map(|gpu| &*gpu.name).collect::<Vec<_>>().join(", ")),
        ),
        Err(Err(why)) => (Backend::Cpu, why.to_string()),
    }
}

pub(super) fn job_info(description: &Description, backend: Backend) -> JobInfo {
    let process = &description.process;
    let mut computed = description.resolved.clone();
    if let Value::Object(tables) = &mut computed {
        tables.remove("device");
        tables.remove("include");
        let outcome =
            serde_json::json!([process.events, process.warmup, process.seed, process.skip_errors]);
        tables.insert("process".to_owned(), outcome);
    }
    computed.sort_all_objects();
    unify_numbers(&mut computed);
    let digest = Sha256::digest(computed.to_string());
    JobInfo {
        version: env!("CARGO_PKG_VERSION"),
        backend,
        streams: process.streams,
        seed: process.seed,
        shard: process.shard,
        configuration: description.resolved.to_string(),
        fingerprint: digest[..16].iter().map(|byte| format!("{byte:02x}")).collect(),
    }
}

/// Makes `20.0` into `20`. A negative zero stays, since it can give other results.
fn unify_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(unify_numbers),
        Value::Object(table) => table.values_mut().for_each(unify_numbers),
        Value::Number(number) if number.is_f64() => {
            let is_whole = |x: &f64| (*x as i64 as f64).to_bits() == x.to_bits();
            if let Some(whole) = number.as_f64().filter(is_whole) {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}

pub(super) fn blueprint(registry: &Registry, description: Description) -> Result<Blueprint> {
    let (backend, reason) = choose_backend(description.device.backend);
    let drivers = drivers(&description, backend)?;
    let info = job_info(&description, backend);
    let plan = Plan::new(registry, &description, &info)?;
    Claims::check(&plan, &description.process, description.process.force)?;
    if !reason.is_empty() {
        tracing::info!("back end {backend}: {reason}");
    }
    let Description { process, device: settings, input, .. } = description;
    let labels: Arc<[String]> = plan.modules.iter().map(|module| module.full_label()).collect();
    let (count, timing) = (drivers.len(), process.timing || process.trace.is_some());
    let open = |mut driver: Box<dyn Driver>| {
        let loaded = driver.load(&plan.kernels).map_err(as_config_error)?;
        let driver: Arc<dyn Driver> = driver.into();
        let memory = Arc::new(Memory::new(
            driver.clone(),
            settings.memory_limit,
            settings.debug && backend == Backend::Cuda,
        ));
        let device = Device {
            backend,
            driver,
            memory,
            kernels: plan.kernels.iter().cloned().zip(loaded).collect(),
        };
        Submitter::new(device, &settings, timing, process.streams.div_ceil(count), labels.clone())
    };
    let devices = drivers.into_iter().map(open).collect::<Result<_>>()?;
    Ok(Blueprint { plan, process, settings, input, info, devices })
}

/// A kernel that does not compile or match its declaration is a mistake in the job, not a fault.
pub(super) fn as_config_error(error: Error) -> Error {
    if error.kind() == ErrorKind::Device { error } else { error.with_kind(ErrorKind::Config) }
}

fn drivers(description: &Description, backend: Backend) -> Result<Vec<Box<dyn Driver>>> {
    let settings = &description.device;
    let place = |key: &str| {
        description
            .device_places
            .iter()
            .find(|(other, _)| other == key)
            .map_or(Place::default(), |(_, place)| place.clone())
    };
    let mut drivers: Vec<Box<dyn Driver>> = Vec::new();
    match backend {
        Backend::Cpu => drivers.push(Box::new(Cpu::default())),
        Backend::Sim => {
            for &ordinal in settings.devices.as_deref().unwrap_or(&[0]) {
                drivers.push(Box::new(Sim::new(ordinal, &settings.sim)));
            }
        }
        Backend::Cuda => {
            let gpus = cuda::usable_gpus().map_err(|why| {
                why.context("the cuda back end cannot run").with_kind(ErrorKind::Device)
            })?;
            for ordinal in settings.devices.clone().unwrap_or_else(|| (0..gpus.len()).collect()) {
                let missing = || {
                    Error::config(format_args!(
                        "there is no GPU {ordinal}: this process sees {}",
                        gpus.len()
                    ))
                    .at(&place("devices"))
                };
                drivers.push(Box::new(Cuda::new(
                    gpus.get(ordinal).ok_or_else(missing)?.clone(),
                    settings.debug,
                )));
            }
        }
    }
    drivers.truncate(description.process.streams);
    Ok(drivers)
}
