//! NVTX ranges for Nsight.
//!
//! NVTX has no library to link. A tool names one of its own in the environment, and that library
//! fills in tables of functions which the program lends it. This file is the program's side of that
//! protocol (version 3, `nvtxTypes.h`). Without a tool there is no [`Nvtx`], and nothing to pay.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

const VERSION: u16 = 3;

/// Where the tool stores one function.
type Slot = AtomicPtr<c_void>;
type Handle = *const c_void;

/// The number of entries in each of NVTX's six tables, whose identifiers start at 1. The first
/// entry of each is unused.
const TABLE_LENGTHS: [usize; 6] = [16, 9, 15, 7, 16, 7];
const LONGEST: usize = 16;
/// The table of the functions that take a domain, and the entries of it that are used here.
const DOMAINS: usize = 4;
const RANGE_START: usize = 2;
const RANGE_END: usize = 3;
const RANGE_PUSH: usize = 4;
const RANGE_POP: usize = 5;
const DOMAIN_CREATE: usize = 12;

static SLOTS: [[Slot; LONGEST]; 6] = [const { [const { Slot::new(null_mut()) }; LONGEST] }; 6];
/// What the tool is given: for each table, the addresses of its slots between two nulls.
static TABLES: OnceLock<[[Option<&Slot>; LONGEST + 1]; 6]> = OnceLock::new();

#[repr(C)]
struct Callbacks {
    size: usize,
    table: unsafe extern "C" fn(c_uint, *mut Handle, *mut c_uint) -> c_int,
}

#[repr(C)]
struct VersionInfo {
    size: usize,
    version: u32,
    reserved: u32,
    tool_version: extern "C" fn(u32),
}

extern "C" fn export_table(id: u32) -> Handle {
    extern "C" fn ignore(_: u32) {}
    static CALLBACKS: Callbacks = Callbacks { size: size_of::<Callbacks>(), table: function_table };
    static VERSION_INFO: VersionInfo = VersionInfo {
        size: size_of::<VersionInfo>(),
        version: VERSION as u32,
        reserved: 0,
        tool_version: ignore,
    };
    match id {
        1 => (&raw const CALLBACKS).cast(),
        3 => (&raw const VERSION_INFO).cast(),
        _ => null(),
    }
}

/// # Safety
/// Each pointer is null or may be written.
unsafe extern "C" fn function_table(id: c_uint, table: *mut Handle, length: *mut c_uint) -> c_int {
    let index = (id as usize).wrapping_sub(1);
    let Some(&entries) = TABLE_LENGTHS.get(index) else { return 0 };
    let tables = TABLES.get_or_init(|| {
        std::array::from_fn(|table| {
            let used = 1..TABLE_LENGTHS[table];
            std::array::from_fn(|entry| used.contains(&entry).then(|| &SLOTS[table][entry]))
        })
    });
    // SAFETY: the caller vouches for the pointers. The tool writes only to the slots, which are atomics.
    unsafe {
        if !table.is_null() {
            table.write(tables[index].as_ptr().cast());
        }
        if !length.is_null() {
            length.write(entries as c_uint);
        }
    }
    1
}

/// `nvtxEventAttributes_t`, with an unsigned payload and a message in ASCII or UTF-8.
#[repr(C)]
struct Attributes {
    version: u16,
    size: u16,
    category: u32,
    colour_type: i32,
    colour: u32,
    payload_type: i32,
    reserved: i32,
    payload: u64,
    message_type: i32,
    message: *const c_char,
}

/// The name and the colour of a range.
pub(crate) struct Name(CString, u32);

impl Name {
    /// Ranges with the same `shade` have the same colour.
    pub fn new(text: &str, shade: usize) -> Self {
        const COLOURS: [u32; 6] = [0x6fa0f5, 0xf5a35c, 0x5cc9b0, 0xe08cc4, 0xb39ae6, 0xe0c955];
        let text = CString::new(text.replace('\0', " ")).expect("no NUL is left");
        Self(text, 0xff00_0000 | COLOURS[shade % COLOURS.len()])
    }

    fn with(&self, event: u64) -> Attributes {
        Attributes {
            version: VERSION,
            size: size_of::<Attributes>() as u16,
            category: 0,
            colour_type: 1,
            colour: self.1,
            payload_type: 1,
            reserved: 0,
            payload: event,
            message_type: 1,
            message: self.0.as_ptr(),
        }
    }
}

/// An attached tool, and the domain `beamfence` in it. A range's payload is its event's number.
pub(crate) struct Nvtx {
    domain: Handle,
    start: unsafe extern "C" fn(Handle, *const Attributes) -> u64,
    end: unsafe extern "C" fn(Handle, u64),
    push: unsafe extern "C" fn(Handle, *const Attributes) -> c_int,
    pop: unsafe extern "C" fn(Handle) -> c_int,
}

// SAFETY: the domain is an opaque handle that belongs to no thread.
unsafe impl Send for Nvtx {}
// SAFETY: NVTX's functions may be called from several threads at once.
unsafe impl Sync for Nvtx {}

impl Nvtx {
    /// The tool that started this process, if one did.
    pub fn attached() -> Option<&'static Self> {
        static TOOL: OnceLock<Option<Nvtx>> = OnceLock::new();
        let attach = || {
            let path = std::env::var_os("NVTX_INJECTION64_PATH").filter(|path| !path.is_empty())?;
            // SAFETY: whoever sets the variable vouches that it names an NVTX tool's library.
            let tool = unsafe { Self::load(&path) };
            if tool.is_none() {
                tracing::warn!("no NVTX ranges: the tool {} does not take them", path.display());
            }
            tool
        };
        TOOL.get_or_init(attach).as_ref()
    }

    /// # Safety
    /// `path` is missing, or a library that keeps to the NVTX protocol.
    unsafe fn load(path: &std::ffi::OsStr) -> Option<Self> {
        /// # Safety
        /// `F` is the type of that entry's function.
        unsafe fn function<F>(entry: usize) -> Option<F> {
            let address = SLOTS[DOMAINS][entry].load(Ordering::Relaxed);
            // SAFETY: a slot that is not null holds a function of the type that the caller names.
            (!address.is_null()).then(|| unsafe { std::mem::transmute_copy(&address) })
        }
        type Initialize = unsafe extern "C" fn(extern "C" fn(u32) -> Handle) -> c_int;
        type Create = unsafe extern "C" fn(*const c_char) -> Handle;
        // SAFETY: the types are those of nvtxTypes.h, and the library is never unloaded.
        unsafe {
            let library = std::mem::ManuallyDrop::new(libloading::Library::new(path).ok()?);
            let initialize = library.get::<Initialize>(b"InitializeInjectionNvtx2").ok()?;
            (initialize(export_table) != 0).then_some(())?;
            Some(Self {
                domain: function::<Create>(DOMAIN_CREATE)?(c"beamfence".as_ptr()),
                start: function(RANGE_START)?,
                end: function(RANGE_END)?,
                push: function(RANGE_PUSH)?,
                pop: function(RANGE_POP)?,
            })
        }
    }

    /// Opens a range on this thread, until the result is dropped.
    pub fn push(&'static self, name: &Name, event: u64) -> Pushed {
        // SAFETY: the domain is the tool's, and it copies the attributes and their text.
        unsafe { (self.push)(self.domain, &name.with(event)) };
        Pushed(self, std::marker::PhantomData)
    }

    /// Opens a range that any thread may close, by dropping the result.
    pub fn start(&'static self, name: &Name, event: u64) -> Started {
        // SAFETY: the domain is the tool's, and it copies the attributes and their text.
        Started(self, unsafe { (self.start)(self.domain, &name.with(event)) })
    }
}

/// A range on one thread's stack of ranges.
pub(crate) struct Pushed(&'static Nvtx, std::marker::PhantomData<*const ()>);

impl Drop for Pushed {
    fn drop(&mut self) {
        // SAFETY: the domain is the tool's.
        unsafe { (self.0.pop)(self.0.domain) };
    }
}

/// A range that belongs to no thread.
pub(crate) struct Started(&'static Nvtx, u64);

impl Drop for Started {
    fn drop(&mut self) {
        // SAFETY: the domain and the range are the tool's.
        unsafe { (self.0.end)(self.0.domain, self.1) };
    }
}
