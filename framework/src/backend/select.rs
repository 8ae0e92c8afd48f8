//! From the `[device]` settings to drivers.

use super::cpu::Cpu;
use super::cuda::{self, Cuda};
use super::sim::Sim;
use super::{Backend, DeviceSettings, Driver};
use crate::error::{Error, ErrorKind, Place, Result};

/// The back end that was asked for, or else the best one here with the reason for it.
pub(crate) fn choose(asked: Option<Backend>) -> (Backend, String) {
    if let Some(backend) = asked {
        return (backend, String::new());
    }
    match cuda::usable_gpus() {
        Ok(gpus) => {
            let names: Vec<&str> = gpus.iter().map(|gpu| gpu.name.as_str()).collect();
            (Backend::Cuda, format!("found {}", names.join(", ")))
        }
        Err(why) => (Backend::Cpu, why.to_string()),
    }
}

/// One driver for each device in use. `devices_key` is where `device.devices` was written.
pub(crate) fn drivers(
    backend: Backend,
    settings: &DeviceSettings,
    devices_key: &Place,
) -> Result<Vec<Box<dyn Driver>>> {
    let mut drivers: Vec<Box<dyn Driver>> = Vec::new();
    match backend {
        Backend::Cpu => drivers.push(Box::new(Cpu::new(settings))),
        Backend::Sim => {
            for &ordinal in settings.devices.as_deref().unwrap_or(&[0]) {
                drivers.push(Box::new(Sim::new(ordinal, settings)));
            }
        }
        Backend::Cuda => {
            let cannot_run = |why: Error| {
                why.context("the cuda back end cannot run").with_kind(ErrorKind::Device)
            };
            let gpus = cuda::usable_gpus().map_err(cannot_run)?;
            for ordinal in settings.devices.clone().unwrap_or_else(|| with_compiler(&gpus)) {
                let Some(gpu) = gpus.get(ordinal) else {
                    let problem =
                        format!("there is no GPU {ordinal}: this process sees {}", gpus.len());
                    return Err(Error::config(problem).at(devices_key));
                };
                gpu.compiler().map_err(cannot_run)?;
                drivers.push(Box::new(Cuda::new(gpu.clone(), settings.debug)));
            }
        }
    }
    Ok(drivers)
}

/// The ordinals of the GPUs that kernels can be compiled for. An old card that drives a display
/// should not keep a job from the others.
fn with_compiler(gpus: &[cuda::Gpu]) -> Vec<usize> {
    let mut ordinals = Vec::new();
    for gpu in gpus {
        match gpu.compiler() {
            Ok(_) => ordinals.push(gpu.ordinal),
            Err(why) => tracing::warn!("{why}. The job runs without that GPU"),
        }
    }
    ordinals
}
