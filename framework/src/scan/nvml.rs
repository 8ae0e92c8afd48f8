//! The driver's version and the GPUs' clocks, power and use, from NVML where it is installed.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use libloading::Library;
use serde::{Deserialize, Serialize};

use super::stats::median;

const SUCCESS: c_int = 0;
const CLOCK_SM: c_uint = 1;
const CLOCK_MEMORY: c_uint = 2;
const TEMPERATURE_GPU: c_uint = 0;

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

type Handle = *mut c_void;

pub(crate) struct Nvml {
    library: Library,
    devices: Vec<Handle>,
}

/// Calls a function of NVML, giving `None` if it is missing or fails. It is unsafe: the types
/// must be those of `nvml.h`.
macro_rules! call {
    ($nvml:expr, $name:literal $(, $argument:expr => $type:ty)*) => {
        ($nvml.library.get::<unsafe extern "C" fn($($type),*) -> c_int>($name).ok())
            .and_then(|function| (function($($argument),*) == SUCCESS).then_some(()))
    };
}

impl Nvml {
    pub fn open() -> Option<Self> {
        // SAFETY: the library is the driver's own, and its initializers ask nothing of the caller.
        let library = unsafe { Library::new("libnvidia-ml.so.1") }.ok()?;
        let mut nvml = Self { library, devices: Vec::new() };
        let mut count = 0;
        // SAFETY: the types are nvml.h's, and each pointer is to a live local of its type.
        unsafe {
            call!(nvml, b"nvmlInit_v2")?;
            call!(nvml, b"nvmlDeviceGetCount_v2", &mut count => *mut c_uint);
            for index in 0..count {
                let mut device = std::ptr::null_mut();
                let found = call!(nvml, b"nvmlDeviceGetHandleByIndex_v2", index => c_uint, &mut device => *mut Handle);
                nvml.devices.extend(found.map(|()| device));
            }
        }
        Some(nvml)
    }

    pub fn driver(&self) -> Option<String> {
        // SAFETY: the types are nvml.h's, and `text` lends a buffer of the length that it passes.
        text(|buffer, length| unsafe {
            call!(self, b"nvmlSystemGetDriverVersion", buffer => *mut c_char, length => c_uint)
        })
    }

    pub fn gpus(&self) -> Vec<Gpu> {
        // SAFETY: the types are nvml.h's (`nvmlMemory_t` is total, free and used), the handles
        // are this library's, and each buffer has the size that its call writes.
        let describe = |&device: &Handle| unsafe {
            Gpu {
                name: text(|buffer, length| {
                    call!(self, b"nvmlDeviceGetName", device => Handle, buffer => *mut c_char, length => c_uint)
                })
                .unwrap_or_default(),
                memory_bytes: value(|out| {
                    call!(self, b"nvmlDeviceGetMemoryInfo", device => Handle, out => *mut [u64; 3])
                })
                .map(|memory| memory[0]),
                max_clock_mhz: number(|out| {
                    call!(self, b"nvmlDeviceGetMaxClockInfo", device => Handle, CLOCK_SM => c_uint, out => *mut c_uint)
                }),
                power_limit_watts: number(|out| {
                    call!(self, b"nvmlDeviceGetEnforcedPowerLimit", device => Handle, out => *mut c_uint)
                })
                .map(|milliwatts| milliwatts / 1e3),
            }
        };
        self.devices.iter().map(describe).collect()
    }

    /// One reading for each of [`gpus`](Self::gpus).
    pub fn read(&self) -> Vec<Reading> {
        // SAFETY: the types are nvml.h's (`nvmlUtilization_t` is two percentages), the handles
        // are this library's, and each pointer is to a live local of its type.
        let read = |&device: &Handle| unsafe {
            let clock = |kind| {
                number(
                    |out| call!(self, b"nvmlDeviceGetClockInfo", device => Handle, kind => c_uint, out => *mut c_uint),
                )
            };
            Reading {
                use_percent: value(|out| {
                    call!(self, b"nvmlDeviceGetUtilizationRates", device => Handle, out => *mut [c_uint; 2])
                })
                .map(|rates| rates[0].into()),
                clock_mhz: clock(CLOCK_SM),
                memory_clock_mhz: clock(CLOCK_MEMORY),
                power_watts: number(|out| {
                    call!(self, b"nvmlDeviceGetPowerUsage", device => Handle, out => *mut c_uint)
                })
                .map(|milliwatts| milliwatts / 1e3),
                celsius: number(|out| {
                    call!(self, b"nvmlDeviceGetTemperature", device => Handle, TEMPERATURE_GPU => c_uint, out => *mut c_uint)
                }),
            }
        };
        self.devices.iter().map(read).collect()
    }
}

impl Drop for Nvml {
    fn drop(&mut self) {
        // SAFETY: it takes no arguments, and merely fails if `nvmlInit_v2` did.
        unsafe { call!(self, b"nvmlShutdown") };
    }
}

fn value<T: Default>(fill: impl FnOnce(*mut T) -> Option<()>) -> Option<T> {
    let mut value = T::default();
    fill(&mut value).map(|()| value)
}

fn number(fill: impl FnOnce(*mut c_uint) -> Option<()>) -> Option<f64> {
    value(fill).map(f64::from)
}

fn text(fill: impl FnOnce(*mut c_char, c_uint) -> Option<()>) -> Option<String> {
    let mut buffer = [0_u8; 128];
    fill(buffer.as_mut_ptr().cast(), buffer.len() as c_uint)?;
    Some(CStr::from_bytes_until_nul(&buffer).ok()?.to_string_lossy().into_owned())
}
