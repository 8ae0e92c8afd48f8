//! One instance of a plug-in's type, and what its constructor declares.

use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::{Arc, OnceLock};

use super::abi::{self, Text};
use super::call::{Call, Context};
use super::object::{Object, Owned, Recipe};
use crate::device::Device;
use crate::error::{Context as _, Error, Result};
use crate::module::{ColumnPicker, CostMeter, Counter, Role, Setup};
use crate::product::table::{CastKernel, ColumnType, DeviceDynTable, DynTable, Schema};
use crate::product::{DeviceTableToken, ForeignType, Optional, PutToken, TableToken, Tag, Token};

/// The instance is destroyed first, since it may point to what its ports keep.
pub(super) struct Module {
    instance: Owned,
    pub ports: Ports,
    pub functions: abi::Functions,
}

impl Module {
    pub fn new(
        role: Role,
        functions: abi::Functions,
        parameters: &abi::Value<'_>,
        setup: &mut Setup<'_>,
    ) -> Result<Self> {
        let (mut ports, mut instance) = (Ports::new(setup.who.uid), abi::Object::NULL);
        let making =
            Making { setup, role, ports: &mut ports, answer: Vec::new(), sharing_since: None };
        // SAFETY: the parameters were checked against this type's description.
        let create =
            |call: &mut Call| unsafe { (functions.create)(call, parameters, &mut instance) };
        let created = Call::direct(None, Context::Making(making), create);
        let module = Self { instance: Owned::new(instance), ports, functions };
        created.map(|()| module)
    }

    pub fn pointer(&self) -> *mut c_void {
        self.instance.pointer()
    }

    /// See [`Owned::place_on`].
    pub fn place_on(&self, device: &Arc<Device>) {
        self.instance.place_on(device);
        let shared = std::iter::successors(self.ports.shared.as_ref(), |it| it.earlier.as_ref());
        shared.filter_map(|it| it.value.get()).for_each(|(_, object)| object.place_on(device));
    }
}

/// A column that a module reads: its position among those that are picked, and the type that it wants.
pub(super) type Wanted = (usize, ColumnType);

pub(super) enum Input {
    Object(Optional<Token<Object>>),
    Table(Optional<TableToken>, Vec<Wanted>),
    /// With a kernel if a column has another type than is wanted.
    DeviceTable(Optional<DeviceTableToken>, Vec<Wanted>, Option<CastKernel>),
}

pub(super) enum Output {
    Object(PutToken<Object>),
    Table(PutToken<DynTable>, Schema),
    DeviceTable(PutToken<DeviceDynTable>, Schema),
    /// A condition's object.
    PerDevice,
}

/// What all instances of a module share. It may point to what they shared before.
struct Shared {
    value: OnceLock<(ForeignType, Owned)>,
    earlier: Option<Arc<Shared>>,
}

pub(super) struct Ports {
    /// The upper half of its tokens, whose lower half is a position in one of the lists.
    mark: u64,
    inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    shared: Option<Arc<Shared>>,
    counters: Vec<Counter>,
    stream: OnceLock<usize>,
}

impl Ports {
    fn new(uid: u64) -> Self {
        let mark = uid << 32 | 1 << 63;
        let (inputs, outputs, counters, stream) = Default::default();
        Self { mark, inputs, outputs, shared: None, counters, stream }
    }

    /// The instance's `cudaStream_t`.
    #[inline]
    pub fn stream(&self) -> usize {
        *self.stream.get_or_init(super::cuda::fresh_stream)
    }

    #[inline]
    pub fn input(&self, token: u64) -> Result<&Input> {
        self.inputs.get((token ^ self.mark) as usize).ok_or_else(|| bad_token(token))
    }

    #[inline]
    pub fn output(&self, token: u64) -> Result<&Output> {
        self.outputs.get((token ^ self.mark) as usize).ok_or_else(|| bad_token(token))
    }
}

#[cold]
pub(super) fn bad_token(token: u64) -> Error {
    Error::new(match token {
        0 => "it used a token that its constructor has not set",
        _ => "it used a token of another module",
    })
}

/// A constructor's call.
pub(super) struct Making<'a, 's> {
    setup: &'a mut Setup<'s>,
    role: Role,
    pub ports: &'a mut Ports,
    /// The last text that was handed out.
    answer: Vec<u8>,
    /// Set while the plug-in makes a shared object.
    sharing_since: Option<CostMeter>,
}

impl Making<'_, '_> {
    fn hand_out(&mut self, text: impl Into<Vec<u8>>) -> Text<'static> {
        self.answer = text.into();
        // SAFETY: the plug-in reads it only within this call, and until it is handed another.
        unsafe { Text::unbound(&self.answer) }
    }

    pub fn label(&mut self) -> Text<'static> {
        self.hand_out(self.setup.label().to_owned())
    }

    pub fn backend(&mut self) -> Text<'static> {
        self.hand_out(self.setup.backend().to_string())
    }

    pub fn seed(&self) -> u64 {
        self.setup.seed()
    }

    pub fn path(&mut self, written: Text<'_>) -> Text<'static> {
        self.hand_out(self.setup.path(OsStr::from_bytes(written.get())).into_os_string().into_vec())
    }

    pub fn counter(&mut self, name: &str) -> *mut u64 {
        let counter = self.setup.counter(name);
        let number = counter.0.as_ptr();
        self.ports.counters.push(counter);
        number
    }

    pub fn find_shared(&mut self, wanted: &ForeignType) -> Result<*mut c_void> {
        crate::ensure!(
            self.sharing_since.is_none(),
            "it asks for shared state while it makes some"
        );
        let earlier = self.ports.shared.clone();
        let shared = self.setup.shared(|| Ok(Shared { value: OnceLock::new(), earlier }))?;
        let Some((kind, object)) = self.ports.shared.insert(shared).value.get() else {
            self.sharing_since = Some(CostMeter::start());
            return Ok(std::ptr::null_mut());
        };
        crate::ensure!(kind == wanted, "its instances ask for different shared state");
        Ok(object.pointer())
    }

    pub fn share(&mut self, kind: ForeignType, object: Owned) -> Result {
        let (Some(since), Some(shared)) = (self.sharing_since.take(), &self.ports.shared) else {
            crate::bail!("it shares an object that it has not asked for")
        };
        self.setup.declared.shared_cost += since.stop();
        shared.value.get_or_init(|| (kind, object));
        Ok(())
    }

    pub fn consumes(&mut self, tag: &Tag, product: &abi::Product<'_>) -> Result<u64> {
        let input = match product.form {
            abi::OBJECT => {
                Input::Object(self.setup.consumes_foreign(tag, product.object.foreign()).optional())
            }
            abi::HOST_TABLE => {
                let (picker, wanted) = self.pick(tag, product)?;
                Input::Table(self.setup.consumes_columns(picker).optional(), wanted)
            }
            abi::DEVICE_TABLE => {
                let (picker, wanted) = self.pick(tag, product)?;
                let token = self.setup.consumes_device_columns(picker);
                let is_cast = |&(index, kind): &Wanted| token.schema().at(index).1 != kind;
                let (kernels, who) = (&mut *self.setup.kernels, self.setup.who.clone());
                let kernel = wanted.iter().any(is_cast).then(|| CastKernel::declare(kernels, who));
                Input::DeviceTable(token.optional(), wanted, kernel)
            }
            _ => return Err(abi::unknown("form of product")),
        };
        self.ports.inputs.push(input);
        Ok(self.ports.mark | (self.ports.inputs.len() as u64 - 1))
    }

    fn pick(&self, tag: &Tag, product: &abi::Product<'_>) -> Result<(ColumnPicker, Vec<Wanted>)> {
        let columns = schema_of(product)?;
        let mut picker = self.setup.pick_columns_like(tag, &columns)?;
        let pick = |(name, wanted): (&str, ColumnType)| {
            let (position, kind) = picker.pick(name)?;
            let is_jagged = |kind| matches!(kind, ColumnType::Jagged(_));
            crate::ensure!(
                is_jagged(kind) == is_jagged(wanted),
                "column `{name}` is {kind}, not {wanted}"
            );
            // To learn whether each number fits, the module would have to wait for the device.
            crate::ensure!(
                product.form == abi::HOST_TABLE || wanted.holds_all_of(kind),
                "column `{name}` is {kind}, and on the device it cannot be read as {wanted}, which \
                 may not hold its numbers"
            );
            Ok((position, wanted))
        };
        let wanted =
            columns.iter().map(pick).collect::<Result<_>>().context(|| format!("table `{tag}`"));
        Ok((picker, wanted.map_err(|error| error.at(&self.setup.place_of(tag)))?))
    }

    pub fn produces(&mut self, instance: &str, product: &abi::Product<'_>) -> Result<u64> {
        let output = match (product.form, self.role) {
            (abi::OBJECT, Role::Conditions) => {
                self.setup.produces_foreign::<Recipe>(instance, product.object.foreign());
                Output::PerDevice
            }
            (abi::OBJECT, _) => {
                Output::Object(self.setup.produces_foreign(instance, product.object.foreign()))
            }
            (abi::HOST_TABLE, _) => {
                let schema = new_schema(product)?;
                Output::Table(self.setup.produces_table(instance, &schema), schema)
            }
            (abi::DEVICE_TABLE, Role::Conditions) => {
                crate::bail!(
                    "conditions put a `Table`, which is uploaded for those that consume a `DeviceTable`"
                )
            }
            (abi::DEVICE_TABLE, _) => {
                let schema = new_schema(product)?;
                Output::DeviceTable(self.setup.produces_device_table(instance, &schema), schema)
            }
            _ => return Err(abi::unknown("form of product")),
        };
        self.ports.outputs.push(output);
        Ok(self.ports.mark | (self.ports.outputs.len() as u64 - 1))
    }
}

fn schema_of(product: &abi::Product<'_>) -> Result<Schema> {
    product.columns.get().iter().map(|column| Ok((column.name.text(), column.kind()?))).collect()
}

/// That of a table which the module puts.
fn new_schema(product: &abi::Product<'_>) -> Result<Schema> {
    let schema = schema_of(product)?;
    crate::ensure!(!schema.is_empty(), "it puts a table with no columns");
    for (index, (name, kind)) in schema.iter().enumerate() {
        crate::ensure!(!name.is_empty(), "it puts a column with no name");
        crate::ensure!(schema.find(name)?.0 == index, "it puts two columns named `{name}`");
        crate::ensure!(
            !matches!(kind, ColumnType::Jagged(_)),
            "it puts the jagged column `{name}`, but a plug-in can only consume those"
        );
    }
    Ok(schema)
}
