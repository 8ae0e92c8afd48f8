//! The driver's version and the GPUs' clocks, power and use, from NVML where it is installed.

use std::collections::BTreeMap;

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use serde::{Deserialize, Serialize};

use super::grid::Setting;
use super::stats::median;
use crate::backend::cuda;

/// What does not change about a GPU during a scan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Gpu {
    pub name: String,
    pub memory_bytes: Option<u64>,
    pub max_clock_mhz: Option<f64>,
    pub power_limit_watts: Option<f64>,
}

/// A GPU's state. Some GPUs and some containers withhold a part of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Reading {
    /// The share of time in which some kernel ran, of any process.
    pub use_percent: Option<f64>,
    pub clock_mhz: Option<f64>,
    pub memory_clock_mhz: Option<f64>,
    pub power_watts: Option<f64>,
    pub celsius: Option<f64>,
}

impl Reading {
    pub fn median(readings: impl Iterator<Item = Self> + Clone) -> Self {
        let of = |field: fn(Self) -> Option<f64>| median(readings.clone().filter_map(field));
        Self {
            use_percent: of(|reading| reading.use_percent),
            clock_mhz: of(|reading| reading.clock_mhz),
            memory_clock_mhz: of(|reading| reading.memory_clock_mhz),
            power_watts: of(|reading| reading.power_watts),
            celsius: of(|reading| reading.celsius),
        }
    }
}

/// `device.devices` for each combination of `--vary` values but the batch. `None` is all that CUDA shows.
pub(crate) type Devices = Vec<(BTreeMap<String, String>, Option<Vec<usize>>)>;

/// NVML shows every GPU of the machine, whoever has been given it. This keeps to those of the scan.
pub(crate) struct Nvml {
    library: nvml_wrapper::Nvml,
    devices: Devices,
    own: Vec<OwnGpu>,
}

struct OwnGpu {
    /// CUDA's number for it, which `device.devices` uses.
    ordinal: usize,
    /// NVML's.
    index: u32,
}

impl OwnGpu {
    fn is_among(&self, devices: &Option<Vec<usize>>) -> bool {
        devices.as_ref().is_none_or(|ordinals| ordinals.contains(&self.ordinal))
    }
}

impl Nvml {
    pub fn open(devices: &Devices) -> Option<Self> {
        let library = nvml_wrapper::Nvml::init().ok()?;
        let mut own = visible(&library);
        own.retain(|gpu| devices.iter().any(|(_, devices)| gpu.is_among(devices)));
        Some(Self { library, devices: devices.clone(), own })
    }

    pub fn driver(&self) -> Option<String> {
        self.library.sys_driver_version().ok()
    }

    fn device(&self, gpu: &OwnGpu) -> Option<Device<'_>> {
        self.library.device_by_index(gpu.index).ok()
    }

    /// Those that some point of the scan may use.
    pub fn gpus(&self) -> Vec<Gpu> {
        let describe = |device: Device<'_>| Gpu {
            name: device.name().unwrap_or_default(),
            memory_bytes: device.memory_info().ok().map(|memory| memory.total),
            max_clock_mhz: device.max_clock_info(Clock::SM).ok().map(f64::from),
            power_limit_watts: device.enforced_power_limit().ok().map(watts),
        };
        self.own.iter().map(|gpu| self.device(gpu).map(describe).unwrap_or_default()).collect()
    }

    /// One reading for each of [`gpus`](Self::gpus). It is empty if `setting` does not use that one.
    pub fn read(&self, setting: &Setting) -> Vec<Reading> {
        let read = |device: Device<'_>| Reading {
            use_percent: device.utilization_rates().ok().map(|rates| rates.gpu.into()),
            clock_mhz: device.clock_info(Clock::SM).ok().map(f64::from),
            memory_clock_mhz: device.clock_info(Clock::Memory).ok().map(f64::from),
            power_watts: device.power_usage().ok().map(watts),
            celsius: device.temperature(TemperatureSensor::Gpu).ok().map(f64::from),
        };
        let variant = setting.alone().vary;
        let is_used = |gpu: &OwnGpu| {
            self.devices.iter().any(|(vary, devices)| *vary == variant && gpu.is_among(devices))
        };
        let if_used = |gpu| self.device(gpu).filter(|_| is_used(gpu)).map(read).unwrap_or_default();
        self.own.iter().map(if_used).collect()
    }
}

/// The GPUs that CUDA shows this process. The two libraries number them differently, and only CUDA
/// heeds `CUDA_VISIBLE_DEVICES`, so they are matched by UUID.
fn visible(library: &nvml_wrapper::Nvml) -> Vec<OwnGpu> {
    let indices = 0..library.device_count().unwrap_or(0);
    match cuda::inventory() {
        Ok(found) => {
            let uuid_at = |index| library.device_by_index(index).and_then(|gpu| gpu.uuid()).ok();
            let find = |gpu: &cuda::Gpu| {
                let uuid = Some(gpu.uuid().ok()?);
                let index = indices.clone().find(|index| uuid_at(*index) == uuid)?;
                Some(OwnGpu { ordinal: gpu.ordinal, index })
            };
            found.gpus.iter().filter_map(find).collect()
        }
        Err(_) if std::env::var_os("CUDA_VISIBLE_DEVICES").is_some() => Vec::new(),
        // No job runs on them, but they describe the machine, and none is set aside for others.
        Err(_) => indices.map(|index| OwnGpu { ordinal: index as usize, index }).collect(),
    }
}

fn watts(milliwatts: u32) -> f64 {
    f64::from(milliwatts) / 1e3
}
