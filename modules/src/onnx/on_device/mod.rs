//! A network as kernels, which join the event's graph and its batch.

mod transfer;

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use beamfence::DeviceTableToken;
use beamfence::device::Cuda;
use beamfence::prelude::*;
use beamfence::table::DeviceDynTable;
use beamfence_onnx::Program;
use beamfence_onnx::cuda::{self, Frame};
use parking_lot::Mutex;

use self::transfer::{Source, Transfer};
use super::columns::{self, HostColumns, Input};
use super::network::{Form, Network};
use super::params::Params;

type StageKernel = Kernel<(In<u32>, Out<f32>, In<u32>, Value<Frame>)>;

/// Where the input is put.
enum Table {
    /// Its columns are sent together, which costs far less than an upload for each.
    Host(HostColumns),
    Device(DeviceTableToken, Vec<Input>),
}

pub(super) struct OnDevice {
    network: Arc<Network>,
    program: Arc<Program>,
    src: Table,
    out: PutToken<DeviceDynTable>,
    stages: [StageKernel; 3],
    transfer: Transfer,
    /// The program's image on each device.
    images: Arc<Mutex<BTreeMap<usize, Buffer<u32>>>>,
    /// That of this instance's device, from `begin_job` on.
    image: Option<Buffer<u32>>,
}

impl Module for OnDevice {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let network = Network::shared(params, setup)?;
        let Form::Kernels(program) = &network.form else { unreachable!("it was chosen for that") };
        let (picked, inputs) = columns::pick(params, setup)?;
        let src = match setup.is_on_device(&params.src)? {
            true => Table::Device(setup.consumes_device_columns(picked), inputs),
            false => Table::Host(HostColumns::new(picked, &inputs, setup)),
        };
        let stages = cuda::KERNELS.map(|name| {
            let source = Cuda::new("network.cu", cuda::SOURCE);
            let source = source.header("frame.cuh", cuda::FRAME).header("math.cuh", cuda::MATH);
            let program = program.clone();
            let twin = move |_: &[u32], workspace: &mut [f32], count: &[u32], frame| {
                program.run_launch(workspace, count, frame);
            };
            // SAFETY: `produce` launches them as the program says, with its image and a workspace of its
            // length. The image has no place outside those. A block keeps to its own tile or its own
            // outputs, with a barrier after each step, and no step writes a slot that it reads.
            unsafe { setup.kernel(source, name, twin) }
        });
        Ok(Self {
            src,
            stages,
            transfer: Transfer::new(program, setup),
            out: setup.produces_device_table("", &network.schema),
            images: setup.shared(|| Ok(Mutex::default()))?,
            image: None,
            program: program.clone(),
            network,
        })
    }

    fn begin_job(&mut self, hook: &mut Hook) -> Result {
        let mut images = self.images.lock();
        let image = match images.entry(hook.device()) {
            Entry::Occupied(uploaded) => uploaded.into_mut(),
            Entry::Vacant(place) => place.insert(hook.queue().upload(self.program.image())?),
        };
        self.image = Some(image.share());
        Ok(())
    }
}

impl Producer for OnDevice {
    fn produce(&mut self, event: &mut Event) -> Result {
        let uploaded;
        let mut sources = Vec::new();
        let rows = match &self.src {
            Table::Host(columns) => {
                let table = event.get(&columns.table)?;
                let (length, queue) = (table.len(), event.queue());
                let mut values = queue.host_alloc(length * columns.len())?;
                columns.copy(
                    table.columns(),
                    std::slice::from_ref(&(0..u32::try_from(length)?)),
                    &mut values,
                );
                uploaded = queue.upload_pinned(&values)?;
                for column in 0..columns.len() {
                    sources.push(Source::floats(
                        uploaded.slice(column * length..(column + 1) * length),
                    )?);
                }
                Rows::exactly(length)
            }
            Table::Device(token, inputs) => {
                let table = event.get(token)?;
                for input in inputs {
                    sources.push(Source::column(&table, input)?);
                }
                table.rows().clone()
            }
        };

        let (queue, image) = (event.queue(), self.image.as_ref().expect("the job has begun"));
        let capacity =
            i32::try_from(rows.capacity()).context(|| "the table has too many rows")? as u32;
        let mut workspace = queue.alloc(self.program.workspace_len(rows.capacity()))?;
        self.transfer.load(queue, &sources, &rows, &mut workspace)?;
        for launch in self.program.launches(capacity) {
            let grid = Grid::new(launch.blocks, cuda::THREADS);
            queue.launch(
                &self.stages[launch.kernel],
                grid,
                (image, &mut workspace, rows.count(), launch.frame),
            )?;
        }
        let rows = if self.network.is_per_row { rows } else { Rows::exactly(1) };
        let mut results = DeviceDynTable::alloc(queue, &self.network.schema, rows.clone())?;
        self.transfer.store(queue, (image, &workspace), &rows, results.columns_mut())?;
        event.put(&self.out, results)
    }
}
