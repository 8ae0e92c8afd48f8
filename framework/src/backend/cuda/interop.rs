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

/// What `beamfence nvcc` appends to a kernel's symbol: for its entry, and for the reason that it has none.
const ENTRY: &str = "_bf_replay";
const REFUSAL: &str = "_bf_refusal";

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
        let (symbol, params) = unsafe {
            cu!(cuKernelGetFunction(&mut function, kernel as sys::CUkernel))?;
            cu!(cuFuncGetModule(&mut module, function))?;
            cu!(cuFuncGetName(&mut name, function))?;
            (CStr::from_ptr(name).to_string_lossy().into_owned(), params(function)?)
        };
        // SAFETY: the function and its module stay loaded.
        let ((plain, limits), wrapped) =
            unsafe { (Function::prepare(function, &self.gpu)?, entry_of(module, &symbol)?) };
        let wrapped = match wrapped {
            // SAFETY: as for the plain function.
            Ok(entry) => Ok(unsafe { Function::prepare(entry, &self.gpu) }?),
            Err(why) => Err(why),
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

/// # Safety
/// The function is live.
unsafe fn params(function: CUfunction) -> Result<Vec<Range<usize>>> {
    let mut params = Vec::new();
    loop {
        let (mut offset, mut size) = (0usize, 0usize);
        // SAFETY: the function is live, and the call writes these two numbers.
        match unsafe { call!(cuFuncGetParamInfo(function, params.len(), &mut offset, &mut size)) } {
            // The driver has no call that gives their number.
            CUresult::CUDA_ERROR_INVALID_VALUE => return Ok(params),
            status => check(status, "cuFuncGetParamInfo")?,
        }
        params.push(offset..offset + size);
    }
}

/// A kernel's entry for replay, or why it has none.
///
/// # Safety
/// The module is loaded in the current context.
unsafe fn entry_of(module: CUmodule, symbol: &str) -> Result<Result<CUfunction, String>> {
    let [entry, refusal] = [ENTRY, REFUSAL].map(|suffix| CString::new(format!("{symbol}{suffix}")));
    let (entry, refusal) = (entry?, refusal?);
    let (mut function, mut address, mut bytes) = (null_mut(), 0u64, 0usize);
    // SAFETY: the module is loaded, the names end in a zero, and the text is as long as the variable.
    unsafe {
        // Files that share a template's kernel may disagree, and then the refusal counts.
        match call!(cuModuleGetGlobal_v2(&mut address, &mut bytes, module, refusal.as_ptr())) {
            CUresult::CUDA_ERROR_NOT_FOUND => {}
            status => {
                check(status, "cuModuleGetGlobal")?;
                let mut text = vec![0u8; bytes];
                cu!(cuMemcpyDtoH_v2(text.as_mut_ptr().cast(), address, bytes))?;
                return Ok(Err(String::from_utf8_lossy(&text).into_owned()));
            }
        }
        match call!(cuModuleGetFunction(&mut function, module, entry.as_ptr())) {
            CUresult::CUDA_ERROR_NOT_FOUND => {
                Ok(Err("it was not compiled through `beamfence nvcc`, or with -dlto".to_owned()))
            }
            status => check(status, "cuModuleGetFunction").map(|()| Ok(function)),
        }
    }
}
