//! Finding the driver and its GPUs, and turning its status codes into errors.

use std::ffi::{CStr, c_char, c_int};

use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute as Attribute, CUresult};

use crate::error::{Error, Result};

/// Calls the driver, and returns a `Result` that names the call.
macro_rules! cu {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::backend::cuda::status::check(cudarc::driver::sys::$function($($argument),*), stringify!($function))
    };
}
pub(super) use cu;

#[inline]
pub(super) fn check(status: CUresult, call: &str) -> Result {
    if status == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(describe(status, call)) }
}

#[cold]
fn describe(status: CUresult, call: &str) -> Error {
    let mut text: *const c_char = std::ptr::null();
    // SAFETY: the driver gave this status, so it is loaded. It points `text` at a static string.
    let text = unsafe {
        let _ = sys::cuGetErrorString(status, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    Error::device(format_args!("{} ({status:?} from {call})", text.to_string_lossy()))
}

#[derive(Clone, Debug)]
pub(crate) struct Gpu {
    pub ordinal: usize,
    pub name: String,
    /// 90 for `sm_90`.
    pub arch: u32,
    pub multiprocessors: u32,
    pub memory_bytes: u64,
    pub(super) device: CUdevice,
}

#[derive(Clone, Debug)]
pub(crate) struct Inventory {
    /// The newest CUDA that the driver supports: major and minor.
    pub driver: (u32, u32),
    /// Never empty.
    pub gpus: Vec<Gpu>,
}

pub(super) fn attribute(device: CUdevice, which: Attribute) -> Result<u32> {
    let mut value = 0;
    // SAFETY: the driver gave this device, and writes one integer.
    unsafe { cu!(cuDeviceGetAttribute(&mut value, which, device))? };
    Ok(value as u32)
}

/// The driver and its GPUs, or why there are none.
pub(crate) fn inventory() -> Result<Inventory> {
    let (mut version, mut count) = (0, 0);
    // SAFETY: the library is looked for before any call, and each call writes one integer.
    unsafe {
        crate::ensure!(
            sys::is_culib_present(),
            "no NVIDIA driver is installed (libcuda.so was not found)"
        );
        cu!(cuInit(0)).map_err(|error| error.context("the NVIDIA driver does not start"))?;
        cu!(cuDriverGetVersion(&mut version))?;
        cu!(cuDeviceGetCount(&mut count))?;
    }
    let driver = (version as u32 / 1000, version as u32 % 1000 / 10);
    crate::ensure!(
        driver.0 >= 12,
        "the NVIDIA driver supports CUDA {}.{}; install driver 525 or later",
        driver.0,
        driver.1
    );
    crate::ensure!(count > 0, "the NVIDIA driver sees no GPU");
    Ok(Inventory { driver, gpus: (0..count).map(describe_gpu).collect::<Result<_>>()? })
}

fn describe_gpu(ordinal: c_int) -> Result<Gpu> {
    let (mut device, mut name, mut memory) = (0, [0u8; 256], 0);
    // SAFETY: the ordinal is below the count, and each call writes within what it is given.
    unsafe {
        cu!(cuDeviceGet(&mut device, ordinal))?;
        cu!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int - 1, device))?;
        cu!(cuDeviceTotalMem_v2(&mut memory, device))?;
    }
    let major = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok(Gpu {
        ordinal: ordinal as usize,
        name: CStr::from_bytes_until_nul(&name)?.to_string_lossy().into_owned(),
        arch: 10 * major + minor,
        multiprocessors: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        memory_bytes: memory as u64,
        device,
    })
}

/// cudarc binds only the form of this call that drivers before 12.8 lack.
pub(super) fn elapsed_millis(from: sys::CUevent, to: sys::CUevent) -> Result<f32> {
    type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult;
    let mut millis = 0.0;
    // SAFETY: the driver is loaded, that is the symbol's type, and the events are live.
    unsafe {
        check(
            sys::culib().get::<Elapsed>(b"cuEventElapsedTime")?(&mut millis, from, to),
            "cuEventElapsedTime",
        )?
    };
    Ok(millis)
}
