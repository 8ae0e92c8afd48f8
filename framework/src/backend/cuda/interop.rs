//! Kernels, memory and streams that the CUDA runtime has made.

use std::ffi::{CStr, CString, c_void};
use std::ops::Range;
use std::ptr::{null, null_mut};

use cudarc::driver::sys::{self, CUfunction, CUmodule, CUpointer_attribute, CUresult};

use super::Cuda;
use super::driver::call;
use super::kernels::{Entry, Function};
use super::status::{check, cu};
use crate::backend::{AdoptedKernel, Interop, Loaded, Space};
use crate::error::Result;

/// What `beamfence nvcc` appends to a kernel's symbol: for its entry, and for its [`Note`].
const ENTRY: &str = "_bf_replay";
const NOTE: &str = "_bf_note";

/// `cudaStreamLegacy` and `cudaStreamPerThread`, which the driver takes too.
pub(crate) const LEGACY_STREAM: usize = 1;
pub(crate) const PER_THREAD_STREAM: usize = 2;

/// Blocks the thread until a stream of its current context is empty.
///
/// # Safety
/// `stream` is a live `CUstream`, or one of the default streams.
pub(crate) unsafe fn synchronize_stream(stream: usize) -> Result {
    // SAFETY: the caller vouches for the stream.
    unsafe { cu!(cuStreamSynchronize(stream as sys::CUstream)) }
}

impl Interop for Cuda {
    fn make_current(&self) -> Result {
        self.enter().map(drop)
    }

    unsafe fn adopt(&self, kernel: usize) -> Result<AdoptedKernel> {
        self.enter()?;
        let (mut function, mut module, mut name) = (null_mut(), null_mut(), null());
        // SAFETY: the caller vouches for the kernel, each call writes one handle, and the name lives
        // as long as the kernel.
        let symbol = unsafe {
            cu!(cuKernelGetFunction(&mut function, kernel as sys::CUkernel))?;
            cu!(cuFuncGetModule(&mut module, function))?;
            cu!(cuFuncGetName(&mut name, function))?;
            CStr::from_ptr(name).to_string_lossy().into_owned()
        };
        // SAFETY: the function and its module stay loaded.
        let (params, (plain, limits), note) = unsafe {
            let note = Note::of(module, &symbol)?;
            let params = params(function, note.as_ref().map(|note| note.params))?;
            (params, Function::prepare(function, &self.gpu)?, note)
        };
        let wrapped = match note {
            Some(note) if note.refusal.is_empty() => {
                // SAFETY: the module stays loaded.
                Ok(unsafe { Function::find(module, &format!("{symbol}{ENTRY}"), &self.gpu) }?)
            }
            Some(note) => Err(note.refusal),
            None => Err("it was compiled with -dlto, or not through `beamfence nvcc`".to_owned()),
        };
        self.kernels.push(Entry {
            name: symbol.clone(),
            plain,
            cooperative: false,
            wrapped: wrapped.as_ref().map_or(Function::default(), |(function, _)| *function),
            offsets: params.iter().map(|param| param.start).collect(),
        });
        let loaded = Loaded { plain: limits, wrapped: wrapped.map(|(_, limits)| limits) };
        Ok(AdoptedKernel { symbol, loaded, params })
    }

    fn locate(&self, address: u64) -> Result<Option<(Space, u64)>> {
        let (mut kind, mut for_kernels) = (0u32, 0u64);
        let mut asked = [
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
        ];
        let mut answers: [*mut c_void; 2] = [(&raw mut kind).cast(), (&raw mut for_kernels).cast()];
        self.enter()?;
        // SAFETY: each attribute has a place of its type. For pageable memory both stay zero.
        unsafe {
            cu!(cuPointerGetAttributes(2, asked.as_mut_ptr(), answers.as_mut_ptr(), address))?
        };
        let is_pinned = kind == sys::CUmemorytype::CU_MEMORYTYPE_HOST as u32;
        let space = if is_pinned { Space::Pinned } else { Space::Device };
        Ok((kind != 0 && for_kernels != 0).then_some((space, for_kernels)))
    }
}

/// What `beamfence nvcc` has left of a kernel. build/src/entries has the format.
struct Note {
    params: usize,
    /// Why it has no entry for replay. It is empty if there is one.
    refusal: String,
}

impl Note {
    /// # Safety
    /// The module is loaded in the current context.
    unsafe fn of(module: CUmodule, symbol: &str) -> Result<Option<Self>> {
        let (name, mut address, mut size) =
            (CString::new(format!("{symbol}{NOTE}"))?, 0u64, 0usize);
        // SAFETY: the module is loaded, the name ends in a zero, and the call writes these two numbers.
        match unsafe { call!(cuModuleGetGlobal_v2(&mut address, &mut size, module, name.as_ptr())) }
        {
            CUresult::CUDA_ERROR_NOT_FOUND => return Ok(None),
            status => check(status, "cuModuleGetGlobal")?,
        }
        let mut bytes = vec![0u8; size];
        // SAFETY: the bytes are as many as the variable's, and a copy to pageable memory has ended
        // when its call returns.
        unsafe {
            let stream = PER_THREAD_STREAM as sys::CUstream;
            cu!(cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), address, size, stream))?;
        }
        Ok(bytes.split_first_chunk().map(|(params, text)| Self {
            params: u32::from_le_bytes(*params) as usize,
            refusal: String::from_utf8_lossy(text).trim_end_matches('\0').to_owned(),
        }))
    }
}

/// With no `count`, it asks until the driver knows no more.
///
/// # Safety
/// The function is live.
unsafe fn params(function: CUfunction, count: Option<usize>) -> Result<Vec<Range<usize>>> {
    let mut params = Vec::new();
    while count != Some(params.len()) {
        let (mut offset, mut size) = (0usize, 0usize);
        // SAFETY: the function is live, and the call writes these two numbers.
        match unsafe { call!(cuFuncGetParamInfo(function, params.len(), &mut offset, &mut size)) } {
            CUresult::CUDA_ERROR_INVALID_VALUE if count.is_none() => break,
            status => check(status, "cuFuncGetParamInfo")?,
        }
        params.push(offset..offset + size);
    }
    Ok(params)
}
