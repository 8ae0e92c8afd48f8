//! Compiling a job's kernels, and loading them on a GPU.

use std::ffi::CString;
use std::sync::Arc;

use beamfence_build::image::{Image, KernelInfo};
use cudarc::driver::sys::{
    self, CUdevice_attribute as Attribute, CUfunction_attribute as Property,
};

use super::gpus::{Gpu, attribute, driver_version};
use super::nvrtc::{self, Target};
use super::status::cu;
use crate::backend::{KernelCode, Limits, Loaded, Unit, for_each_source};
use crate::error::{Error, Result};

/// A compiled source, with the indices of the job's kernels that are in it.
pub(crate) struct Compiled {
    image: Image,
    kernels: Vec<(usize, KernelInfo)>,
}

/// What `check --compile` says of a kernel.
pub(crate) struct CompiledKernel {
    pub name: String,
    pub file: String,
    /// Why it cannot be replayed.
    pub refusal: Option<String>,
}

impl Compiled {
    /// `kernels` are those that were given to [`compile`].
    pub fn describe(&self, kernels: &[Arc<KernelCode>]) -> impl Iterator<Item = CompiledKernel> {
        self.kernels.iter().map(|(index, info)| CompiledKernel {
            name: info.name.clone(),
            file: kernels[*index].unit.name.to_string(),
            refusal: info.replay.clone().err(),
        })
    }
}

/// Compiles each source once, side by side, and checks every kernel against its declaration.
pub(crate) fn compile(
    kernels: &[Arc<KernelCode>],
    arch: u32,
    debug: bool,
) -> Result<Vec<Compiled>> {
    let one = |group: &[usize]| {
        let unit = &kernels[group[0]].unit;
        let mut names: Vec<String> =
            group.iter().map(|&index| kernels[index].name.clone()).collect();
        names.sort();
        names.dedup();
        let image = image_of(unit, &names, arch, debug)?;
        let find = |&index: &usize| {
            let code = &kernels[index];
            let Some(info) = image.kernels.iter().find(|info| info.name == code.name) else {
                crate::bail!(
                    "kernel `{}` is not among those that the build script compiled as `{}`",
                    code.name,
                    unit.name
                )
            };
            code.check_signature(&info.params).map(|()| (index, info.clone()))
        };
        Ok(Compiled { kernels: group.iter().map(find).collect::<Result<_>>()?, image })
    };
    for_each_source(kernels, |group| Error::catch(|| one(group))).into_iter().collect()
}

fn image_of(unit: &Unit, names: &[String], arch: u32, debug: bool) -> Result<Image> {
    match unit.prebuilt {
        None => nvrtc::compile(unit, names, Target { arch, driver: driver_version().ok(), debug }),
        Some([]) => crate::bail!(
            "`{}` was built without nvcc; put nvcc on the PATH and build again",
            unit.name
        ),
        Some(bytes) => Image::from_bytes(bytes).ok_or_else(|| {
            Error::new(format_args!(
                "`{}` was built by another version of beamfence-build",
                unit.name
            ))
        }),
    }
}

/// The kernels of `moves.cu`: for one move, and for a table.
pub(crate) fn compile_moves(arch: u32, debug: bool) -> Result<Image> {
    let (name, text) = ("moves.cu".into(), include_str!("moves.cu").into());
    let unit = Unit { name, text, headers: Vec::new(), options: Vec::new(), prebuilt: None };
    image_of(&unit, &["beamfence_move".to_owned(), "beamfence_moves".to_owned()], arch, debug)
}

/// A `CUfunction`.
#[derive(Clone, Copy, Default)]
pub(super) struct Function(usize);

impl Function {
    pub fn raw(self) -> sys::CUfunction {
        self.0 as sys::CUfunction
    }

    /// Looking a function up also loads it, which could otherwise synchronize at its first launch.
    ///
    /// # Safety
    /// The module is loaded in the current context, and stays so.
    pub unsafe fn find(module: sys::CUmodule, symbol: &str, gpu: &Gpu) -> Result<(Self, Limits)> {
        let (symbol, mut function) = (CString::new(symbol)?, std::ptr::null_mut());
        // SAFETY: the module stays loaded, and the name ends in a zero.
        unsafe {
            cu!(cuModuleGetFunction(&mut function, module, symbol.as_ptr()))?;
            Self::prepare(function, gpu)
        }
    }

    /// Lets the function have all the shared memory that there is, and finds its limits.
    ///
    /// # Safety
    /// The function is live in the current context, and stays so.
    pub unsafe fn prepare(function: sys::CUfunction, gpu: &Gpu) -> Result<(Self, Limits)> {
        let property = |which| {
            let mut value = 0;
            // SAFETY: the function is live, and the call writes one integer.
            unsafe { cu!(cuFuncGetAttribute(&mut value, which, function)) }.map(|()| value as u32)
        };
        let of_device = |which| attribute(gpu.device, which);
        let shared_bytes =
            of_device(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                .saturating_sub(property(Property::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?);
        let dynamic = Property::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the function is live.
        unsafe { cu!(cuFuncSetAttribute(function, dynamic, shared_bytes as i32))? };
        let registers = property(Property::CU_FUNC_ATTRIBUTE_NUM_REGS)?.max(1).next_multiple_of(8);
        let resident =
            (of_device(Attribute::CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?
                / registers)
                .min(of_device(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?);
        let limits = Limits {
            threads_per_block: property(Property::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            shared_bytes,
            resident_threads: u64::from(resident) * u64::from(gpu.multiprocessors),
            local_bytes: property(Property::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
        };
        Ok((Self(function as usize), limits))
    }
}

#[derive(Clone, Default)]
pub(super) struct Entry {
    pub name: String,
    pub plain: Function,
    /// It has a grid-wide barrier.
    pub cooperative: bool,
    pub wrapped: Function,
    /// Of each argument among the packed ones.
    pub offsets: Vec<usize>,
}

/// `CUmodule`s. Every method needs their context to be current.
#[derive(Default)]
pub(super) struct Modules(Vec<usize>);

impl Modules {
    /// # Safety
    /// `code` is a cubin or fatbin from the compiler.
    pub unsafe fn load(&mut self, code: &[u8]) -> Result<usize> {
        // The driver reads the image as aligned words, and embedded bytes need not be aligned.
        let aligned: Vec<u64> = bytemuck::pod_collect_to_vec(code);
        let mut module = std::ptr::null_mut();
        // SAFETY: the caller vouches for the image, which the driver copies.
        unsafe { cu!(cuModuleLoadData(&mut module, aligned.as_ptr().cast()))? };
        self.0.push(module as usize);
        Ok(module as usize)
    }

    pub fn function(&self, module: usize, symbol: &str, gpu: &Gpu) -> Result<(Function, Limits)> {
        assert!(self.0.contains(&module));
        // SAFETY: the module stays loaded.
        unsafe { Function::find(module as sys::CUmodule, symbol, gpu) }
    }

    /// Loads all kernels, and returns them in the job's order.
    pub fn load_all(&mut self, compiled: &[Compiled], gpu: &Gpu) -> Result<Vec<(Entry, Loaded)>> {
        let mut all = Vec::new();
        for Compiled { image, kernels } in compiled {
            // SAFETY: these are the compiler's output.
            let mut load = |code: &Vec<u8>| unsafe { self.load(code) };
            let plain_module = load(&image.plain)?;
            let wrapped_modules = image.wrapped.iter().map(load).collect::<Result<Vec<_>>>()?;
            for (index, info) in kernels {
                let (plain, limits) = self.function(plain_module, &info.symbol, gpu)?;
                let wrapped = match &info.replay {
                    Ok(replay) => {
                        Ok(self.function(wrapped_modules[replay.module], &replay.symbol, gpu)?)
                    }
                    Err(why) => Err(why.clone()),
                };
                let offsets = info.params.iter().scan(0usize, |end, param| {
                    let offset = end.next_multiple_of(param.align as usize);
                    *end = offset + param.size as usize;
                    Some(offset)
                });
                let function =
                    wrapped.as_ref().map_or(Function::default(), |(function, _)| *function);
                let entry = Entry {
                    name: info.name.clone(),
                    plain,
                    cooperative: info.cooperative,
                    wrapped: function,
                    offsets: offsets.collect(),
                };
                all.push((
                    *index,
                    (entry, Loaded { plain: limits, wrapped: wrapped.map(|(_, limits)| limits) }),
                ));
            }
        }
        all.sort_by_key(|(index, _)| *index);
        Ok(all.into_iter().map(|(_, kernel)| kernel).collect())
    }

    /// # Safety
    /// None of the modules' functions is running, or is used again.
    pub unsafe fn unload(&mut self) {
        for module in self.0.drain(..) {
            // SAFETY: none of the module's kernels is running, or is launched again.
            let _ = unsafe { cu!(cuModuleUnload(module as sys::CUmodule)) };
        }
    }
}
