//! Launching a compiled kernel. The `repr(C)` types are those of interface.h.

use std::ffi::{CStr, c_void};
use std::mem::{MaybeUninit, transmute};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::assembly::{self, DYNAMIC_SHARED};
use super::build;
use super::compiler::Compiler;
use super::library::Library;
use super::symbols::{Storage, Symbol};
use crate::backend::{ACCUMULATOR_BIT, Access, Args, Class, Grid, KernelCode, ParamInfo};
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
enum Kind {
    Input,
    Output,
    Accumulator,
    Variable,
    Shared,
    Constant,
    Unchecked,
}

#[repr(C)]
struct Span {
    start: u64,
    bytes: u64,
    unwritten: u64,
    kind: Kind,
    argument: u32,
}

#[repr(C)]
struct Launch {
    entry: u64,
    arguments: *const *const c_void,
    blocks: [u32; 3],
    threads: [u32; 3],
    local_start: u64,
    local_bytes: u64,
    spans: *const Span,
    span_count: u32,
    is_checked: bool,
    needs_atomics: bool,
}

#[repr(C)]
struct Fault {
    places: [u64; 2],
    text: [u8; 1024],
}

type RunLaunch = unsafe extern "C" fn(*const Launch, *mut Fault) -> bool;

/// The library of runtime/. It handles signals, so it stays for the life of the process.
pub(super) struct Runtime {
    launch: RunLaunch,
    _library: Library,
}

impl Runtime {
    pub fn get(compiler: &Compiler) -> Result<&'static Self> {
        static LOADED: OnceLock<Runtime> = OnceLock::new();
        static LOADING: Mutex<()> = Mutex::new(());
        let _alone = LOADING.lock();
        if let Some(runtime) = LOADED.get() {
            return Ok(runtime);
        }
        let library = build::runtime(compiler)?;
        let (start, launch) = (library.address("bf_start")?, library.address("bf_launch")?);
        // SAFETY: runtime.cpp defines both with these types, and the library is never unloaded.
        let launch = unsafe {
            let started = transmute::<*const u8, unsafe extern "C" fn() -> bool>(start)();
            crate::ensure!(started, "the process has no room for more thread-local data");
            transmute::<*const u8, RunLaunch>(launch)
        };
        Ok(LOADED.get_or_init(|| Self { launch, _library: library }))
    }
}

/// Memory that a checked launch may use.
#[derive(Clone, Copy)]
pub(in crate::backend) struct Reach {
    pub access: Access,
    /// The address of a byte for each of its bytes, which is not zero while that is unwritten. Or zero.
    pub unwritten: u64,
}

impl Reach {
    fn span(&self, mut pointers: impl Iterator<Item = Pointer>) -> Span {
        let Access { address, bytes, write } = self.access;
        let pointer = pointers.find(|it| (it.address, it.bytes) == (address, bytes));
        let kind = match &pointer {
            Some(pointer) if pointer.is_accumulator => Kind::Accumulator,
            _ if write => Kind::Output,
            _ => Kind::Input,
        };
        let argument = pointer.map_or(0, |pointer| pointer.argument);
        Span { start: address, bytes, unwritten: self.unwritten, kind, argument }
    }
}

/// An argument that is a buffer or a view.
struct Pointer {
    /// From 1.
    argument: u32,
    address: u64,
    bytes: u64,
    is_accumulator: bool,
}

/// A kernel that runs from its source.
pub(in crate::backend) struct Emulated {
    runtime: &'static Runtime,
    library: Arc<Library>,
    /// As the compiler saw them.
    pub(super) params: Vec<ParamInfo>,
    /// Each parameter as it was declared, with its offset among the packed arguments.
    packed: Vec<(ParamInfo, usize)>,
    entry: u64,
    find_anchor: unsafe extern "C" fn() -> u64,
    /// Where the anchor is in the library's thread-local data, and the size of that.
    anchor: u64,
    local_bytes: u64,
    pub is_checked: bool,
    has_variables: bool,
}

fn is_pointer(param: &ParamInfo) -> bool {
    matches!(param.class, Class::Pointer | Class::ConstPointer)
}

/// The others come from the C library's start-up code.
fn is_device_variable(symbol: &Symbol) -> bool {
    let is_foreign =
        ["completed.", "__dso_handle", "__aarch64_"].iter().any(|it| symbol.name.starts_with(it));
    symbol.storage == Storage::Variable && symbol.bytes > 0 && !is_foreign
}

impl Emulated {
    /// `code` is kernel `number` of the library.
    pub(super) fn new(
        runtime: &'static Runtime,
        library: Arc<Library>,
        number: usize,
        code: &KernelCode,
        is_checked: bool,
    ) -> Result<Self> {
        if let Ok(why) = library.address(&assembly::refusal(number)) {
            // SAFETY: assembly.rs ended the text with a zero.
            return Err(Error::new(unsafe { CStr::from_ptr(why.cast()) }.to_string_lossy()));
        }
        let described = format!("bf_params_{number}");
        let entries =
            library.symbol(&described).map_or(0, |it| it.bytes as usize / size_of::<[u32; 4]>());
        // SAFETY: the constant is an array of these entries, whose last is not a parameter's.
        let entries = unsafe {
            std::slice::from_raw_parts(
                library.address(&described)?.cast(),
                entries.saturating_sub(1),
            )
        };
        let params = entries.iter().filter_map(|&words| ParamInfo::from_words(words)).collect();

        let packed = code.params.iter().scan(0usize, |end, param| {
            let offset = end.next_multiple_of(param.align as usize);
            *end = offset
                + param.size as usize
                + if is_pointer(param) { size_of::<usize>() } else { 0 };
            Some((*param, offset))
        });
        let locals = library.symbols.iter().filter(|symbol| symbol.storage == Storage::ThreadLocal);
        Ok(Self {
            runtime,
            params,
            packed: packed.collect(),
            entry: library.address(&assembly::entry(number))?.expose_provenance() as u64,
            // SAFETY: dialect/entry.h defines it with this type, and `library` keeps it loaded.
            find_anchor: unsafe {
                transmute::<*const u8, unsafe extern "C" fn() -> u64>(
                    library.address("bf_find_anchor")?,
                )
            },
            anchor: library.symbol("bf_own_anchor").map_or(0, |symbol| symbol.offset),
            local_bytes: locals.map(|symbol| symbol.offset + symbol.bytes).max().unwrap_or(0),
            is_checked,
            has_variables: library.symbols.iter().any(is_device_variable),
            library,
        })
    }

    /// The error is what a thread did wrong. `reach` matters only to a checked kernel.
    ///
    /// # Safety
    /// As for [`HostKernel::run`](crate::backend::HostKernel::run), and `reach` is live memory.
    pub unsafe fn run(&self, grid: &Grid, args: &Args, reach: &[Reach]) -> Result {
        let arguments: SmallVec<[*const c_void; 24]> =
            self.packed.iter().map(|&(_, offset)| args[offset..].as_ptr().cast()).collect();
        // SAFETY: it only takes the address of a thread-local variable.
        let local_start = unsafe { (self.find_anchor)() } - self.anchor;
        // SAFETY: the arguments were packed for this kernel.
        let pointers = unsafe { self.pointers(args) };
        // Launches take turns at all other memory that they write.
        let needs_atomics = self.has_variables || pointers.clone().any(|it| it.is_accumulator);
        let mut spans = Vec::new();
        if self.is_checked {
            spans.extend(reach.iter().map(|reach| reach.span(pointers.clone())));
            // The first span that holds an access decides whether it may write.
            spans.sort_by_key(|span| span.kind == Kind::Input);
            spans.extend(
                self.library.symbols.iter().filter_map(|it| self.own_span(it, local_start, grid)),
            );
        }
        let launch = Launch {
            entry: self.entry,
            arguments: arguments.as_ptr(),
            blocks: grid.blocks,
            threads: grid.threads,
            local_start,
            local_bytes: self.local_bytes,
            spans: spans.as_ptr(),
            span_count: spans.len() as u32,
            is_checked: self.is_checked,
            needs_atomics,
        };
        let mut fault = MaybeUninit::<Fault>::zeroed();
        // SAFETY: the signature was checked at load and the grid at the launch. The kernel's
        // declaration vouches for what it does with the memory. Any bytes are a `Fault`.
        unsafe {
            if (self.runtime.launch)(&launch, fault.as_mut_ptr()) {
                return Ok(());
            }
            Err(self.describe(fault.assume_init_ref()))
        }
    }

    /// # Safety
    /// `args` were packed for this kernel.
    unsafe fn pointers(&self, args: &Args) -> impl Iterator<Item = Pointer> + Clone {
        let pointers = (1..).zip(&self.packed).filter(|(_, (param, _))| is_pointer(param));
        pointers.map(|(argument, (param, offset))| {
            // SAFETY: a pointer is packed as its address and its length.
            let [address, len] =
                unsafe { args[*offset..][..16].as_ptr().cast::<[usize; 2]>().read_unaligned() };
            let bytes = (len & !ACCUMULATOR_BIT) as u64 * u64::from(param.pointee_size);
            Pointer {
                argument,
                address: address as u64,
                bytes,
                is_accumulator: len & ACCUMULATOR_BIT != 0,
            }
        })
    }

    fn own_span(&self, symbol: &Symbol, local_start: u64, grid: &Grid) -> Option<Span> {
        // The guards say whether a variable's constructor has run.
        let is_users =
            !["bf_own_", "_ZGV", "__tls_guard"].iter().any(|it| symbol.name.starts_with(it));
        let kind = match symbol.storage {
            Storage::Constant if symbol.name.is_empty() => Kind::Constant,
            _ if symbol.bytes == 0 || symbol.storage == Storage::Constant => return None,
            _ if !is_users => Kind::Unchecked,
            Storage::ThreadLocal => Kind::Shared,
            _ => Kind::Variable,
        };
        let base =
            if symbol.storage == Storage::ThreadLocal { local_start } else { self.library.base };
        let bytes =
            if symbol.name == DYNAMIC_SHARED { grid.shared_bytes.into() } else { symbol.bytes };
        Some(Span { start: base + symbol.offset, bytes, unwritten: 0, kind, argument: 0 })
    }

    #[cold]
    fn describe(&self, fault: &Fault) -> Error {
        let text = CStr::from_bytes_until_nul(&fault.text).unwrap_or_default();
        let mut text = text.to_string_lossy().into_owned();
        for (mark, place) in ['\u{1}', '\u{2}'].into_iter().zip(fault.places) {
            if text.contains(mark) {
                text = text.replace(mark, &self.library.line_of(place));
            }
        }
        Error::new(text)
    }
}
