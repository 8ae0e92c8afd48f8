//! Kernel sources, and the typed handle that a module launches.

use std::borrow::Cow;
use std::fmt::Display;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::backend::Unit;
use crate::id::Identity;

/// CUDA C++ source with its headers and options. [`cuda!`](crate::cuda) makes one from files.
///
/// It is compiled as C++17 with `--fmad=false`, so that `+ - * /` and `sqrt` agree with a twin bit
/// for bit. Add the option `--fmad=true` where speed matters more.
#[derive(Clone, Debug)]
pub struct Cuda(pub(crate) Unit);

impl Cuda {
    /// Source `text`, which messages call `name`.
    pub fn new(name: impl Into<Cow<'static, str>>, text: impl Into<Cow<'static, str>>) -> Self {
        let (name, text) = (name.into(), text.into());
        Self(Unit { name, text, headers: Vec::new(), options: Vec::new(), prebuilt: None })
    }

    /// What `beamfence-build` compiled with nvcc. [`prebuilt!`](crate::prebuilt) calls this.
    pub fn prebuilt(name: &'static str, image: &'static [u8]) -> Self {
        Self(Unit { prebuilt: Some(image), ..Self::new(name, "").0 })
    }

    /// Makes `#include "name"` find `text`.
    #[must_use]
    pub fn header(
        mut self,
        name: impl Into<Cow<'static, str>>,
        text: impl Into<Cow<'static, str>>,
    ) -> Self {
        self.0.headers.push((name.into(), text.into()));
        self
    }

    /// Defines a macro.
    #[must_use]
    pub fn define(self, name: &str, value: impl Display) -> Self {
        self.option(format!("-D{name}={value}"))
    }

    /// Adds an NVRTC option.
    #[must_use]
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.0.options.push(option.into());
        self
    }
}

/// Embeds a `.cu` file and its headers as a [`Cuda`](crate::device::Cuda).
///
/// Paths are relative to the Rust file, and a header is included by the path given here.
#[macro_export]
macro_rules! cuda {
    ($file:literal $(, $header:literal)* $(,)?) => {
        $crate::device::Cuda::new($file, ::core::include_str!($file))
            $(.header($header, ::core::include_str!($header)))*
    };
}

/// Embeds the kernels that the crate's build script compiled under this name with
/// `beamfence-build`, as a [`Cuda`](crate::device::Cuda).
#[macro_export]
macro_rules! prebuilt {
    ($name:literal) => {
        $crate::device::Cuda::prebuilt(
            $name,
            ::core::include_bytes!(::core::concat!(::core::env!("OUT_DIR"), "/", $name, ".image")),
        )
    };
}

/// A kernel whose parameters are the tuple `S`, such as `(In<f32>, Out<f32>, u32)`.
///
/// [`Setup::kernel`](crate::Setup::kernel) declares one.
pub struct Kernel<S> {
    pub(super) index: u32,
    pub(super) owner: Arc<Identity>,
    signature: PhantomData<fn(S)>,
}

impl<S> Kernel<S> {
    pub(crate) fn new(index: u32, owner: Arc<Identity>) -> Self {
        Self { index, owner, signature: PhantomData }
    }
}

impl<S> Clone for Kernel<S> {
    fn clone(&self) -> Self {
        Self::new(self.index, self.owner.clone())
    }
}
