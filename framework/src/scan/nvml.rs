//! The driver's version and the GPUs' clocks, power and use, from NVML where it is installed.

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use serde::{Deserialize, Serialize};

use super::stats::median;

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

pub(crate) struct Nvml(nvml_wrapper::Nvml);

impl Nvml {
    pub fn open() -> Option<Self> {
        nvml_wrapper::Nvml::init().ok().map(Self)
    }

    pub fn driver(&self) -> Option<String> {
        self.0.sys_driver_version().ok()
    }

    fn devices(&self) -> impl Iterator<Item = Device<'_>> {
        (0..self.0.device_count().unwrap_or(0))
            .filter_map(|index| self.0.device_by_index(index).ok())
    }

    pub fn gpus(&self) -> Vec<Gpu> {
        let describe = |device: Device<'_>| Gpu {
            name: device.name().unwrap_or_default(),
            memory_bytes: device.memory_info().ok().map(|memory| memory.total),
            max_clock_mhz: device.max_clock_info(Clock::SM).ok().map(f64::from),
            power_limit_watts: device.enforced_power_limit().ok().map(watts),
        };
        self.devices().map(describe).collect()
    }

    /// One reading for each of [`gpus`](Self::gpus).
    pub fn read(&self) -> Vec<Reading> {
        let read = |device: Device<'_>| Reading {
            use_percent: device.utilization_rates().ok().map(|rates| rates.gpu.into()),
            clock_mhz: device.clock_info(Clock::SM).ok().map(f64::from),
            memory_clock_mhz: device.clock_info(Clock::Memory).ok().map(f64::from),
            power_watts: device.power_usage().ok().map(watts),
            celsius: device.temperature(TemperatureSensor::Gpu).ok().map(f64::from),
        };
        self.devices().map(read).collect()
    }
}

fn watts(milliwatts: u32) -> f64 {
    f64::from(milliwatts) / 1e3
}
