//! The structs and numbers of include/beamfence.h, which says what they mean. The host's table is in host.rs.

use std::borrow::Cow;
use std::ffi::c_void;
use std::marker::PhantomData;

use super::call::Call;
use crate::error::Result;
use crate::id::LumiId;
use crate::module::{Level, Role};
use crate::product::ForeignType;
use crate::product::table::ColumnType as Kind;

pub const INTERFACE: u32 = 1;

/// A pointer and a length, as `bf_text` and the lists in other structs have them.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Slice<'a, T> {
    start: *const T,
    len: usize,
    borrow: PhantomData<&'a [T]>,
}

pub type Text<'a> = Slice<'a, u8>;

impl<'a, T> Slice<'a, T> {
    pub fn new(items: &'a [T]) -> Self {
        Self { start: items.as_ptr(), len: items.len(), borrow: PhantomData }
    }

    /// # Safety
    /// The items stay where they are, unchanged, for as long as the result is read.
    pub unsafe fn unbound(items: &[T]) -> Self {
        Self { start: items.as_ptr(), len: items.len(), borrow: PhantomData }
    }

    pub fn get(&self) -> &'a [T] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: it was made from a slice, here or by a plug-in for the call that `'a` stands for.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl<'a> Text<'a> {
    pub fn text(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.get())
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Object {
    pub pointer: *mut c_void,
    pub destroy: Option<unsafe extern "C" fn(*mut c_void, &mut Call<'_, '_>)>,
}

impl Object {
    pub const NULL: Self = Self { pointer: std::ptr::null_mut(), destroy: None };
}

pub const ABSENT: u32 = 0;
pub const FLAG: u32 = 1;
pub const INTEGER: u32 = 2;
pub const FLOAT: u32 = 3;
pub const DOUBLE: u32 = 4;
pub const STRING: u32 = 5;
pub const LIST: u32 = 6;
pub const KEYS: u32 = 7;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Value<'a> {
    pub kind: u32,
    pub integer: i64,
    pub number: f64,
    pub text: Text<'a>,
    pub items: Slice<'a, Value<'a>>,
}

impl Value<'_> {
    pub fn of(kind: u32) -> Self {
        Self { kind, integer: 0, number: 0.0, text: Slice::new(&[]), items: Slice::new(&[]) }
    }
}

#[repr(C)]
pub struct Parameter<'a> {
    size: usize,
    pub name: Text<'a>,
    pub help: Text<'a>,
    pub kind: u32,
    pub is_required: u32,
    pub least: Value<'a>,
    pub most: Value<'a>,
    pub default_value: Value<'a>,
    pub inner: Option<&'a Parameter<'a>>,
    pub next: Option<&'a Parameter<'a>>,
}

pub const OBJECT: u32 = 0;
pub const HOST_TABLE: u32 = 1;
pub const DEVICE_TABLE: u32 = 2;

#[repr(C)]
pub struct ColumnType<'a> {
    pub name: Text<'a>,
    element: u32,
    is_jagged: u32,
}

impl ColumnType<'_> {
    pub fn kind(&self) -> Result<Kind> {
        use Kind::*;
        static ELEMENTS: [Kind; 11] = [Bool, U8, U16, U32, U64, I8, I16, I32, I64, F32, F64];
        let element = known(&ELEMENTS, self.element, "type of column")?;
        Ok(if self.is_jagged == 0 { *element } else { Jagged(element) })
    }
}

#[repr(C)]
pub struct ObjectType<'a> {
    name: Text<'a>,
    bytes: usize,
    identity: *const c_void,
}

impl ObjectType<'_> {
    pub fn foreign(&self) -> ForeignType {
        let (name, identity) = (self.name.text().into(), self.identity.addr());
        ForeignType { name, bytes: self.bytes, identity }
    }
}

#[repr(C)]
pub struct Product<'a> {
    size: usize,
    pub form: u32,
    pub object: ObjectType<'a>,
    pub columns: Slice<'a, ColumnType<'a>>,
}

#[repr(C)]
pub struct Column {
    pub values: *mut u8,
    pub offsets: *const u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Rows {
    pub capacity: usize,
    pub count: *mut u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Lumi {
    run: u32,
    lumi: u32,
}

impl From<Lumi> for LumiId {
    fn from(Lumi { run, lumi }: Lumi) -> Self {
        Self { run, lumi }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Position {
    lumi: Lumi,
    event: u64,
    stream: i64,
}

impl Position {
    pub fn new(LumiId { run, lumi }: LumiId, event: u64, stream: Option<usize>) -> Self {
        Self { lumi: Lumi { run, lumi }, event, stream: stream.map_or(-1, |index| index as i64) }
    }
}

#[repr(C)]
pub struct Record {
    size: usize,
    pub item: Object,
    pub has_number: u32,
    pub has_lumi: u32,
    pub number: u64,
    pub lumi: Lumi,
}

impl Record {
    pub fn cleared() -> Self {
        let (size, item, lumi) = (size_of::<Self>(), Object::NULL, Lumi::default());
        Self { size, item, has_number: 0, has_lumi: 0, number: 0, lumi }
    }
}

pub const SERIAL: u32 = 1;
pub const ENDLESS: u32 = 2;

/// The number of a hook.
pub fn hook(level: Level, begins: bool) -> u32 {
    let depth = match level {
        Level::Job => 0,
        Level::Run => 1,
        Level::Lumi => 2,
    };
    if begins { depth } else { 5 - depth }
}

#[repr(C)]
pub struct Type<'a> {
    size: usize,
    pub name: Text<'a>,
    role: u32,
    pub flags: u32,
    pub hooks: u32,
    pub parameters: &'a Parameter<'a>,
    pub functions: Functions,
}

impl Type<'_> {
    pub fn role(&self) -> Result<Role> {
        use Role::*;
        let roles = [Producer, Filter, Analyzer, ExternalWork, ExternalFilter, Source, Conditions];
        known(&roles, self.role, "kind of module").copied()
    }
}

/// The last members of `bf_type`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Functions {
    pub create: unsafe extern "C" fn(&mut Call<'_, '_>, &Value<'_>, &mut Object),
    pub hook: Option<unsafe extern "C" fn(*mut c_void, &mut Call<'_, '_>, u32)>,
    pub acquire: Option<unsafe extern "C" fn(*mut c_void, &mut Call<'_, '_>)>,
    pub process: unsafe extern "C" fn(*mut c_void, &mut Call<'_, '_>, *const c_void) -> u32,
    pub read: Option<unsafe extern "C" fn(*mut c_void, &mut Call<'_, '_>, &mut Record)>,
    pub interval:
        Option<unsafe extern "C" fn(*mut c_void, &mut Call<'_, '_>, &mut Lumi, &mut Lumi)>,
}

/// `bf_plugin`, after its version has been checked.
#[repr(C)]
pub struct Plugin {
    interface_version: u32,
    pub host_size: usize,
    pub load: unsafe extern "C" fn(*const c_void, &mut Call<'_, '_>),
}

fn known<'a, T>(list: &'a [T], number: u32, what: &str) -> Result<&'a T> {
    list.get(number as usize).ok_or_else(|| unknown(what))
}

pub fn unknown(what: &str) -> crate::Error {
    crate::Error::new(format_args!("it has a {what} that only a later release of beamfence knows"))
}
