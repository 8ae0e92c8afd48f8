//! `Kernel`: a CUDA kernel run over a table's columns, from the configuration alone.

mod argument;
mod source;

use std::collections::BTreeMap;
use std::path::PathBuf;

use beamfence::DeviceTableToken;
use beamfence::device::{Arguments, Cuda, Untyped};
use beamfence::prelude::*;
use beamfence::table::{DeviceDynTable, Schema};

use self::argument::{Argument, Slot};
use self::source::Files;

pub(crate) fn register(registry: &mut Registry) {
    registry.producer::<TableKernel>("Kernel");
}

/// Launches a CUDA kernel with a thread for each row of a table. It puts a table of the kernel's
/// `out` columns, with as many rows. It trusts the kernel to keep within its arguments. Without a
/// GPU it needs a C++ compiler.
#[derive(Deserialize, JsonSchema)]
struct Params {
    /// The table whose columns the kernel reads.
    src: Tag,
    /// The CUDA C++ file. What it includes is sought beside it.
    file: Option<PathBuf>,
    /// The CUDA C++ source itself, in place of `file`.
    code: Option<String>,
    /// The kernel's C++ name, such as `radius` or `smooth<3>`.
    kernel: String,
    /// The kernel's arguments, in order.
    args: Vec<Argument>,
    /// Threads in a block.
    #[serde(default = "default_threads")]
    threads: u32,
    /// Dynamic shared memory of a block, in bytes.
    #[serde(default)]
    shared_bytes: u32,
    /// Files elsewhere that the source includes, by these names.
    #[serde(default)]
    headers: Vec<PathBuf>,
    /// Folders in which to seek what the source includes.
    #[serde(default)]
    include: Vec<PathBuf>,
    /// Macros, by name.
    #[serde(default)]
    defines: BTreeMap<String, serde_json::Value>,
    /// More NVRTC options, such as `--use_fast_math`.
    #[serde(default)]
    options: Vec<String>,
}

fn default_threads() -> u32 {
    256
}

struct TableKernel {
    src: DeviceTableToken,
    out: PutToken<DeviceDynTable>,
    schema: Schema,
    slots: Vec<Slot>,
    kernel: Kernel<Untyped>,
    threads: u32,
    shared_bytes: u32,
}

impl Module for TableKernel {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        if !(1..=1024).contains(&params.threads) {
            return Err(Error::parameter("threads", "must be from 1 to 1024"));
        }
        let mut columns = setup.pick_columns(&params.src)?;
        let resolve = |(index, argument): (usize, &Argument)| {
            argument.resolve(&mut columns).map_err(|error| {
                Error::parameter(&format!("args.{index}"), format_args!("is wrong: {error}"))
            })
        };
        let slots: Vec<Slot> =
            params.args.iter().enumerate().map(resolve).collect::<Result<_>>()?;
        let src = setup.consumes_device_columns(columns);
        let schema: Schema = slots.iter().filter_map(Slot::output).collect();
        if let Some((name, _)) = schema
            .iter()
            .find(|(name, _)| schema.iter().filter(|(other, _)| other == name).count() > 1)
        {
            return Err(Error::parameter(
                "args",
                format_args!("has two `out` columns named `{name}`"),
            ));
        }
        let files = Files::locate(params, setup);
        let source = setup.shared(|| files.read(params))?;
        let parameters = slots.iter().map(Slot::parameter).collect::<Result<_>>()?;
        // SAFETY: whoever writes the configuration vouches for the kernel, as the type's help says.
        let kernel =
            unsafe { setup.untyped_kernel(Cuda::clone(&source), &params.kernel, parameters) };
        let out = setup.produces_device_table("", &schema);
        Ok(Self {
            src,
            out,
            schema,
            slots,
            kernel,
            threads: params.threads,
            shared_bytes: params.shared_bytes,
        })
    }
}

impl Producer for TableKernel {
    fn produce(&mut self, event: &mut Event) -> Result {
        let table = event.get(&self.src)?;
        let rows = table.rows();
        ensure!(
            rows.known().is_some() || self.slots.iter().any(|slot| matches!(slot, Slot::Count)),
            "only the device knows how many rows its input has, so the kernel needs the argument \"count\""
        );
        let mut out = DeviceDynTable::alloc(event.queue(), &self.schema, rows.clone())?;
        out.columns_mut().try_for_each(|column| event.queue().fill(column, 0))?;
        let (mut arguments, mut columns) = (Arguments::default(), out.columns_mut());
        for slot in &self.slots {
            slot.push(&mut arguments, &table, &mut columns)?;
        }
        drop(columns);
        let grid = Grid::covering_by(rows.capacity(), self.threads).shared_bytes(self.shared_bytes);
        event.queue().launch(&self.kernel, grid, arguments)?;
        event.put(&self.out, out)
    }
}
