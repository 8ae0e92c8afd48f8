//! Kernel parameters: how they are declared, packed for a launch, and handed to a twin.

use std::any::TypeId;
use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;

use bytemuck::Pod;

use self::sealed::{Packer, Unpacker};
use super::{Accumulator, AliasedView, Buffer, DevicePtr, Queue, View, ViewMut};
use crate::backend::{self, ACCUMULATOR_BIT, Class, HostKernel, ParamInfo};
use crate::error::Result;

/// A `const T*` parameter. It takes `&Buffer<T>` or a [`View`]; the twin gets `&[T]`.
pub struct In<T>(PhantomData<T>);

/// A `T*` parameter. It takes `&mut Buffer<T>` or a [`ViewMut`]; the twin gets `&mut [T]`.
pub struct Out<T>(PhantomData<T>);

/// A pointer parameter that may overlap others. It takes an [`AliasedView`]; the twin gets
/// `&[Cell<T>]`.
pub struct Aliased<T>(PhantomData<T>);

/// An `unsigned long long*` parameter that the kernel touches only with atomics, since launches of
/// other events may run at the same time. It takes an [`&Accumulator`](Accumulator); the twin gets
/// `&[AtomicU64]`.
pub struct Atomic(());

/// A `#[repr(C)]` struct passed by value. It may have padding.
pub struct Value<T>(PhantomData<T>);

/// The signature of a kernel whose parameters are known only at run time. It takes [`Arguments`].
pub struct Untyped(());

/// One kernel parameter, described at run time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter(pub(crate) ParamInfo);

impl Parameter {
    /// The description of `P`.
    pub fn of<P: Param>() -> Self {
        P::describe()
    }

    fn value<T>(class: Class) -> Self {
        let (size, align) = (size_of::<T>() as u32, align_of::<T>() as u32);
        Self(ParamInfo { class, size, align, pointee_size: 0, pointee: Class::Other })
    }

    fn pointer<T: Pod>(class: Class) -> Self {
        let floats = [TypeId::of::<f32>(), TypeId::of::<f64>()];
        let integers =
            [TypeId::of::<i32>(), TypeId::of::<u32>(), TypeId::of::<i64>(), TypeId::of::<u64>()];
        let pointee = match TypeId::of::<T>() {
            element if floats.contains(&element) => Class::Float,
            element if integers.contains(&element) => Class::Integer,
            _ => Class::Other,
        };
        Self(ParamInfo {
            pointee,
            pointee_size: size_of::<T>() as u32,
            ..Self::value::<u64>(class).0
        })
    }
}

pub(super) mod sealed {
    use super::*;

    pub trait Sealed {}

    pub struct Packer<'q, 'e> {
        pub(in super::super) queue: &'q mut Queue<'e>,
        /// Where this launch's arguments begin in the recording.
        pub(in super::super) start: usize,
        pub(in super::super) declared: &'q [ParamInfo],
    }

    pub struct Unpacker<'a> {
        pub(super) args: &'a backend::Args,
        pub(super) at: usize,
    }
}

impl Packer<'_, '_> {
    #[inline(always)]
    fn value<T: Copy>(&mut self, value: T) {
        let args = &mut self.queue.recording().args;
        let at = self.start + (args.len() - self.start).next_multiple_of(align_of::<T>());
        args.reserve(at + size_of::<T>() - args.len());
        // SAFETY: there is room for a `T` at `at`, and the padding before it may stay uninitialized.
        unsafe {
            args.as_mut_ptr().add(at).cast::<T>().write_unaligned(value);
            args.set_len(at + size_of::<T>());
        }
    }

    /// For the host, the length follows the address, with the bits of `mark`.
    #[inline(always)]
    fn pointer<T: Pod>(&mut self, view: View<'_, T>, write: bool, mark: usize) -> Result {
        self.queue.touch(view, write)?;
        self.value(view.address);
        if self.queue.runs_twins() {
            self.value(view.len() | mark);
        }
        Ok(())
    }
}

impl Unpacker<'_> {
    /// # Safety
    /// The next argument was packed as a `T`.
    unsafe fn value<T: Copy>(&mut self) -> T {
        let at = self.at.next_multiple_of(align_of::<T>());
        self.at = at + size_of::<T>();
        // SAFETY: the bytes are in bounds, and by the caller's word hold a `T`.
        unsafe { self.args[at..self.at].as_ptr().cast::<T>().read_unaligned() }
    }

    /// # Safety
    /// The next argument was packed as a pointer.
    unsafe fn pointer<T>(&mut self) -> (DevicePtr<T>, usize) {
        // SAFETY: `Packer::pointer` wrote these two.
        unsafe { (self.value(), self.value()) }
    }
}

/// A type that stands for one kernel parameter: [`In`], [`Out`], [`Aliased`], [`Atomic`],
/// [`Value`], a number or `bool`.
pub trait Param: sealed::Sealed + 'static {
    /// What the twin gets.
    type Twin<'a>;

    #[doc(hidden)]
    fn describe() -> Parameter;

    /// # Safety
    /// The next argument was packed for this parameter, and its memory is the launch's for `'a`.
    #[doc(hidden)]
    unsafe fn unpack<'a>(from: &mut Unpacker<'_>) -> Self::Twin<'a>;
}

/// A value that can be passed for the parameter `P`.
pub trait Arg<P> {
    #[doc(hidden)]
    fn pack(self, to: &mut Packer<'_, '_>) -> Result;
}

macro_rules! scalars {
    ($class:ident: $($type:ty)*) => {$(
        impl sealed::Sealed for $type {}

        impl Param for $type {
            type Twin<'a> = Self;

            fn describe() -> Parameter {
                Parameter::value::<Self>(Class::$class)
            }

            unsafe fn unpack<'a>(from: &mut Unpacker<'_>) -> Self::Twin<'a> {
                // SAFETY: a number is packed as itself.
                unsafe { from.value() }
            }
        }

        impl Arg<$type> for $type {
            #[inline]
            fn pack(self, to: &mut Packer<'_, '_>) -> Result {
                to.value(self);
                Ok(())
            }
        }
    )*};
}

scalars!(Integer: u8 u16 u32 u64 usize i8 i16 i32 i64);
scalars!(Float: f32 f64);
scalars!(Bool: bool);

impl<T> sealed::Sealed for Value<T> {}

impl<T: Copy + Send + 'static> Param for Value<T> {
    type Twin<'a> = T;

    fn describe() -> Parameter {
        Parameter::value::<T>(Class::Other)
    }

    unsafe fn unpack<'a>(from: &mut Unpacker<'_>) -> Self::Twin<'a> {
        // SAFETY: a `Value<T>` is packed as a `T`.
        unsafe { from.value() }
    }
}

impl<T: Copy + Send + 'static> Arg<Value<T>> for T {
    fn pack(self, to: &mut Packer<'_, '_>) -> Result {
        to.value(self);
        Ok(())
    }
}

macro_rules! pointers {
    ($($param:ident, $class:ident, $twin:ty, |$ptr:ident, $len:ident| $slice:expr;)*) => {$(
        impl<T> sealed::Sealed for $param<T> {}

        impl<T: Pod> Param for $param<T> {
            type Twin<'a> = $twin;

            fn describe() -> Parameter {
                Parameter::pointer::<T>(Class::$class)
            }

            unsafe fn unpack<'a>(from: &mut Unpacker<'_>) -> Self::Twin<'a> {
                // SAFETY: the memory is the launch's. The borrows at the launch kept what is
                // written apart from every other argument, except among cells.
                unsafe {
                    let ($ptr, $len) = from.pointer();
                    $slice
                }
            }
        }
    )*};
}

pointers! {
    In, ConstPointer, &'a [T], |pointer, len| pointer.as_slice(len);
    Out, Pointer, &'a mut [T], |pointer, len| pointer.as_mut_slice(len);
    Aliased, Pointer, &'a [Cell<T>], |pointer, len| pointer.as_slice(len);
}

macro_rules! views {
    ($($arg:ty => $param:ident, $write:literal, |$this:ident| $view:expr;)*) => {$(
        impl<T: Pod> Arg<$param<T>> for $arg {
            #[inline]
            fn pack(self, to: &mut Packer<'_, '_>) -> Result {
                let $this = self;
                to.pointer($view, $write, 0)
            }
        }
    )*};
}

views! {
    &Buffer<T> => In, false, |buffer| buffer.view();
    View<'_, T> => In, false, |view| view;
    &ViewMut<'_, T> => In, false, |view| view.0;
    &mut Buffer<T> => Out, true, |buffer| buffer.view();
    ViewMut<'_, T> => Out, true, |view| view.0;
    &mut ViewMut<'_, T> => Out, true, |view| view.0;
    AliasedView<'_, T> => Aliased, true, |view| view.0;
}

impl sealed::Sealed for Atomic {}

impl Param for Atomic {
    type Twin<'a> = &'a [AtomicU64];

    fn describe() -> Parameter {
        Parameter::pointer::<u64>(Class::Pointer)
    }

    unsafe fn unpack<'a>(from: &mut Unpacker<'_>) -> Self::Twin<'a> {
        // SAFETY: the memory is an accumulator's, which is reached only like this while events run.
        unsafe {
            let (pointer, len) = from.pointer();
            pointer.as_slice(len & !ACCUMULATOR_BIT)
        }
    }
}

impl Arg<Atomic> for &Accumulator {
    fn pack(self, to: &mut Packer<'_, '_>) -> Result {
        to.pointer(self.0.view(), false, ACCUMULATOR_BIT)
    }
}

/// A tuple of up to 40 [`Param`]s.
pub trait Signature: sealed::Sealed + 'static {
    #[doc(hidden)]
    fn parameters() -> Vec<Parameter>;
}

/// A tuple with an [`Arg`] for each parameter of the signature `S`.
pub trait Args<S> {
    #[doc(hidden)]
    fn pack(self, to: &mut Packer<'_, '_>) -> Result;
}

/// A Rust function that does on `cpu` and `sim` what one whole launch of a kernel does.
///
/// It takes each parameter's [`Param::Twin`]. A panic in it counts as a device fault.
pub trait Twin<S>: Send + Sync + 'static {
    /// # Safety
    /// As for [`Param::unpack`], for each parameter.
    #[doc(hidden)]
    unsafe fn call(&self, from: &mut Unpacker<'_>);
}

macro_rules! tuples {
    () => {};
    ($param:ident $arg:ident $($params:ident $args:ident)*) => {
        tuples!(@one $param $arg $($params $args)*);
        tuples!($($params $args)*);
    };
    (@one $($param:ident $arg:ident)*) => {
        impl<$($param: Param),*> sealed::Sealed for ($($param,)*) {}

        impl<$($param: Param),*> Signature for ($($param,)*) {
            fn parameters() -> Vec<Parameter> {
                vec![$($param::describe()),*]
            }
        }

        impl<$($param, $arg: Arg<$param>),*> Args<($($param,)*)> for ($($arg,)*) {
            #[inline]
            #[allow(non_snake_case, unused_variables)]
            fn pack(self, to: &mut Packer<'_, '_>) -> Result {
                let ($($arg,)*) = self;
                $($arg.pack(to)?;)*
                Ok(())
            }
        }

        impl<F, $($param: Param),*> Twin<($($param,)*)> for F
        where
            F: for<'a> Fn($($param::Twin<'a>),*) + Send + Sync + 'static,
        {
            #[allow(unused_variables, unused_unsafe)]
            unsafe fn call(&self, from: &mut Unpacker<'_>) {
                // SAFETY: the arguments were packed in the order of the parameters, and Rust
                // evaluates these calls in that order too.
                unsafe { self($($param::unpack(from)),*) }
            }
        }
    };
}

tuples!(@one);
tuples!(P0 A0 P1 A1 P2 A2 P3 A3 P4 A4 P5 A5 P6 A6 P7 A7 P8 A8 P9 A9 P10 A10 P11 A11 P12 A12 P13 A13
    P14 A14 P15 A15 P16 A16 P17 A17 P18 A18 P19 A19 P20 A20 P21 A21 P22 A22 P23 A23 P24 A24 P25 A25
    P26 A26 P27 A27 P28 A28 P29 A29 P30 A30 P31 A31 P32 A32 P33 A33 P34 A34 P35 A35 P36 A36 P37 A37
    P38 A38 P39 A39);

struct Erased<S, F>(F, PhantomData<fn(S)>);

impl<S, F: Twin<S>> HostKernel for Erased<S, F> {
    unsafe fn run(&self, args: &backend::Args) {
        // SAFETY: only a `Kernel<S>` packs arguments for this kernel.
        unsafe { self.0.call(&mut Unpacker { args, at: 0 }) }
    }
}

pub(crate) fn erase_twin<S: Signature>(twin: impl Twin<S>) -> Box<dyn HostKernel> {
    Box::new(Erased(twin, PhantomData))
}

type PackLater<'a> = Box<dyn FnOnce(&mut Packer<'_, '_>) -> Result + 'a>;

/// The arguments of an [`Untyped`] kernel. The launch checks them against its declaration.
#[derive(Default)]
pub struct Arguments<'a>(Vec<(Parameter, PackLater<'a>)>);

impl<'a> Arguments<'a> {
    /// Appends the argument for a parameter of type `P`.
    pub fn push<P: Param>(&mut self, argument: impl Arg<P> + 'a) {
        self.0.push((P::describe(), Box::new(|to| argument.pack(to))));
    }
}

impl Args<Untyped> for Arguments<'_> {
    fn pack(self, to: &mut Packer<'_, '_>) -> Result {
        let given = self.0.iter().map(|(parameter, _)| &parameter.0);
        crate::ensure!(given.eq(to.declared), "the arguments differ from the declared parameters");
        self.0.into_iter().try_for_each(|(_, pack)| pack(to))
    }
}
