//! The handles by which a module gets and puts the products that it declared.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use self::sealed::Found;
use super::Tag;
use super::table::{DeviceTable, DeviceTableView, Schema, Table, TableView};
use crate::error::{Error, Result};
use crate::id::Identity;

pub(crate) use self::sealed::Key;

mod sealed {
    use super::*;

    /// A module's declaration, by its position among that module's inputs or products.
    #[derive(Clone, Debug)]
    pub struct Key {
        pub(crate) uid: u64,
        pub(crate) index: u32,
        pub(crate) owner: Arc<Identity>,
    }

    pub struct Found<'a> {
        pub(super) value: Option<NonNull<u8>>,
        pub(super) binding: &'a Binding,
        pub(super) index: usize,
    }
}

/// How the plan resolved one input.
#[derive(Clone)]
pub(crate) struct BoundInput {
    pub tag: Tag,
    pub as_table: Option<fn(*const u8) -> *const dyn Table>,
    pub as_device_table: Option<fn(*const u8) -> *const (dyn DeviceTable + Sync)>,
    /// Where the columns that the module picked are in the table, if it picked some.
    pub picked: Option<Arc<[usize]>>,
    /// That of a table's token, which all instances agree on. Views borrow it, since threads would
    /// contend for the reference count of a clone.
    schema: OnceLock<Schema>,
}

/// The slots behind one module's tokens. What most calls need is in these few bytes themselves, since
/// following pointers is much of what a small module costs.
#[derive(Clone, Default)]
pub(crate) struct Binding {
    uid: u64,
    first_input_slots: [u32; 3],
    /// The module's products have consecutive slots.
    pub first_product: u32,
    details: Arc<BindingDetails>,
}

#[derive(Clone, Default)]
struct BindingDetails {
    label: String,
    input_slots: Vec<u32>,
    inputs: Vec<BoundInput>,
}

impl Binding {
    pub fn new(who: &Identity, first_product: u32) -> Self {
        let details = BindingDetails { label: who.nominal_label().into(), ..Default::default() };
        Self { uid: who.uid, first_input_slots: [0; 3], first_product, details: details.into() }
    }

    pub fn add_input(&mut self, tag: Tag, slot: u32, kind: &super::ProductType) {
        let BindingDetails { input_slots, inputs, .. } = Arc::make_mut(&mut self.details);
        if let Some(copy) = self.first_input_slots.get_mut(input_slots.len()) {
            *copy = slot;
        }
        input_slots.push(slot);
        inputs.push(BoundInput {
            tag,
            as_table: kind.as_table,
            as_device_table: kind.as_device_table,
            picked: None,
            schema: OnceLock::new(),
        });
    }

    pub fn pick_columns(&mut self, input: usize, positions: Arc<[usize]>) {
        Arc::make_mut(&mut self.details).inputs[input].picked = Some(positions);
    }

    #[inline]
    pub fn label(&self) -> &str {
        &self.details.label
    }

    #[inline]
    pub fn input_slots(&self) -> &[u32] {
        &self.details.input_slots
    }

    #[inline]
    pub fn check(&self, key: &Key) -> Result<usize> {
        if key.uid == self.uid { Ok(key.index as usize) } else { Err(self.smuggled(key)) }
    }

    /// Cold only so that the first inputs are found without a jump.
    #[cold]
    #[inline]
    fn later_input_slot(&self, index: usize) -> u32 {
        self.input_slots()[index]
    }

    #[cold]
    fn smuggled(&self, key: &Key) -> Error {
        let (owner, user) = (&key.owner.label, self.label());
        Error::new(format_args!("a token of module `{owner}` was used by module `{user}`"))
    }

    pub fn input_slot(&self, key: &Key) -> Result<u32> {
        Ok(self.input_slots()[self.check(key)?])
    }

    /// For an input of this module's.
    #[cold]
    pub fn missing(&self, key: &Key) -> Error {
        self.details.inputs[key.index as usize].missing()
    }

    /// The token's columns of `table`.
    pub fn view_of<'e>(
        &'e self,
        token: &TableToken,
        table: &'e dyn Table,
    ) -> Result<TableView<'e>> {
        self.details.inputs[self.check(&token.0)?].view_of(token, table)
    }

    /// # Safety
    /// `find` returns the value in a slot, if there is one, and that value stays for `'e`.
    #[inline(always)]
    pub unsafe fn get<'e, I: Input>(
        &'e self,
        token: &I,
        find: impl FnOnce(u32) -> Option<NonNull<u8>>,
    ) -> Result<I::Value<'e>> {
        let index = self.check(token.key())?;
        let slot = self.first_input_slots.get(index).copied();
        let slot = slot.unwrap_or_else(|| self.later_input_slot(index));
        let found = Found { value: find(slot), binding: self, index };
        // SAFETY: the token is this module's, all of whose instances declared the same inputs, so
        // the plan gave this slot the type that the token asked for.
        unsafe { token.view(found) }
    }
}

impl<'e> Found<'e> {
    #[inline]
    fn required(&self) -> Result<*const u8> {
        match self.value {
            Some(value) => Ok(value.as_ptr()),
            None => Err(self.input().missing()),
        }
    }

    #[inline]
    fn input(&self) -> &'e BoundInput {
        &self.binding.details.inputs[self.index]
    }
}

impl BoundInput {
    #[inline(always)]
    fn view_of<'e>(&'e self, token: &TableToken, table: &'e dyn Table) -> Result<TableView<'e>> {
        let schema = self.schema.get_or_init(|| token.1.clone());
        let view = TableView::new(table, schema, self.picked.as_deref());
        view.map_err(|error| error.context(&self.tag))
    }

    #[cold]
    fn missing(&self) -> Error {
        Error::new(format_args!(
            "product `{}` is not in this event: a filter stopped its module, or the module did not \
             put it; consume it through an optional token, or run behind the same filter",
            self.tag
        ))
    }
}

/// A token that [`Event::get`](crate::Event::get) takes.
pub trait Input {
    /// What `get` returns.
    type Value<'e>;

    #[doc(hidden)]
    fn key(&self) -> &Key;

    /// # Safety
    /// The value has the type that the token asked for, and stays for `'e`.
    #[doc(hidden)]
    unsafe fn view<'e>(&self, found: Found<'e>) -> Result<Self::Value<'e>>;
}

/// The right to get one product of type `T`, from [`Setup::consumes`](crate::Setup::consumes).
#[derive(Debug)]
pub struct Token<T>(pub(crate) Key, pub(crate) PhantomData<fn() -> T>);

/// The right to put one product of type `T`, from [`Setup::produces`](crate::Setup::produces).
#[derive(Debug)]
pub struct PutToken<T>(pub(crate) Key, pub(crate) PhantomData<fn(T)>);

/// A dependence on a product of any type, from [`Setup::depends_on`](crate::Setup::depends_on).
/// Getting it checks that the product is there.
#[derive(Clone, Debug)]
pub struct AnyToken(pub(crate) Key);

/// The right to read any table by its columns, from
/// [`Setup::consumes_table`](crate::Setup::consumes_table).
#[derive(Clone, Debug)]
pub struct TableToken(pub(crate) Key, pub(crate) Schema);

/// The right to read any table's device columns, from
/// [`Setup::consumes_device_table`](crate::Setup::consumes_device_table).
#[derive(Clone, Debug)]
pub struct DeviceTableToken(pub(crate) Key, pub(crate) Schema);

/// An input that is the number of a table's rows, from [`TableToken::rows`].
#[derive(Clone, Debug)]
pub struct RowsToken(Key);

/// A token that gives `None` where its product is not in the event.
#[derive(Clone, Debug)]
pub struct Optional<I>(I);

impl<T> Clone for Token<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T> Clone for PutToken<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

macro_rules! inputs {
    ($(impl$(<$generic:ident>)? for $token:ty => $value:ty, |$this:pat_param, $found:ident| $view:expr;)*) => {$(
        impl$(<$generic>)? $token {
            /// Makes a missing product `None` instead of an error.
            pub fn optional(self) -> Optional<Self> {
                Optional(self)
            }
        }

        impl$(<$generic: 'static>)? Input for $token {
            type Value<'e> = $value;

            #[inline]
            fn key(&self) -> &Key {
                &self.0
            }

            #[inline(always)]
            unsafe fn view<'e>(&self, $found: Found<'e>) -> Result<Self::Value<'e>> {
                let $this = self;
                $view
            }
        }
    )*};
}

inputs! {
    // SAFETY: the caller vouches for the type and the lifetime.
    impl<T> for Token<T> => &'e T, |_, found| Ok(unsafe { &*found.required()?.cast() });
    impl for AnyToken => (), |_, found| found.required().map(drop);
    impl for TableToken => TableView<'e>, |token, found| {
        let as_table = found.input().as_table.expect("the plan chose a table");
        // SAFETY: `as_table` belongs to the slot's type, and the caller vouches for the lifetime.
        let table = unsafe { &*as_table(found.required()?) };
        found.input().view_of(token, table)
    };
    impl for RowsToken => usize, |_, found| {
        let as_table = found.input().as_table.expect("the plan chose a table");
        // SAFETY: `as_table` belongs to the slot's type, and the value lives during this call.
        Ok(unsafe { &*as_table(found.required()?) }.row_count())
    };
    impl for DeviceTableToken => DeviceTableView<'e>, |token, found| {
        let as_table = found.input().as_device_table.expect("the plan chose a device table");
        // SAFETY: `as_table` belongs to the slot's type, and the caller vouches for the lifetime.
        let table = unsafe { &*as_table(found.required()?) };
        Ok(DeviceTableView::new(table, &token.1, found.input().picked.as_deref()))
    };
}

impl TableToken {
    /// For a module that only counts the table's rows, which is quicker than getting its columns.
    /// They are consumed all the same.
    pub fn rows(self) -> RowsToken {
        RowsToken(self.0)
    }

    /// The table's columns.
    pub fn schema(&self) -> &Schema {
        &self.1
    }
}

impl DeviceTableToken {
    /// The table's columns.
    pub fn schema(&self) -> &Schema {
        &self.1
    }
}

impl<I> Optional<I> {
    /// The token inside.
    pub fn required(&self) -> &I {
        &self.0
    }
}

impl<I: Input> Input for Optional<I> {
    type Value<'e> = Option<I::Value<'e>>;

    #[inline]
    fn key(&self) -> &Key {
        self.0.key()
    }

    #[inline(always)]
    unsafe fn view<'e>(&self, found: Found<'e>) -> Result<Self::Value<'e>> {
        // SAFETY: the caller vouches for the value's type and lifetime.
        unsafe { IfThere(&self.0).view(found) }
    }
}

/// Like [`Optional`], of a borrowed token.
pub(crate) struct IfThere<'t, I>(pub &'t I);

impl<I: Input> Input for IfThere<'_, I> {
    type Value<'e> = Option<I::Value<'e>>;

    #[inline]
    fn key(&self) -> &Key {
        self.0.key()
    }

    #[inline(always)]
    unsafe fn view<'e>(&self, found: Found<'e>) -> Result<Self::Value<'e>> {
        if found.value.is_none() {
            return Ok(None);
        }
        // SAFETY: the value is the one that the inner token was bound to, and lives for `'e`.
        unsafe { self.0.view(found) }.map(Some)
    }
}
