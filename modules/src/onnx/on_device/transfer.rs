//! The kernels that bring columns into a network's workspace, and its results out.

use std::sync::Arc;

use beamfence::device::{DevicePtr, View, ViewMut};
use beamfence::prelude::*;
use beamfence::table::{ColumnType, DeviceTableView};
use beamfence_onnx::Program;
use beamfence_onnx::cuda::{self, Frame};

use crate::onnx::columns::Input;

/// The columns of one launch.
const COLUMNS: usize = 32;

/// As in transfer.cu.
#[derive(Clone, Copy)]
#[repr(C)]
struct Sources {
    columns: [DevicePtr<u8>; COLUMNS],
    kinds: [u8; COLUMNS],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Targets([DevicePtr<f32>; COLUMNS]);

/// One column on the device.
pub(super) struct Source<'a> {
    bytes: View<'a, u8>,
    /// As `Kind` in transfer.cu.
    kind: u8,
}

macro_rules! kinds {
    ($($kind:literal $variant:ident $type:ty, $stored:ty;)*) => {
        impl<'a> Source<'a> {
            pub fn column(table: &DeviceTableView<'a>, Input { name, kind, .. }: &Input) -> Result<Self> {
                match kind {
                    $(ColumnType::$variant => Ok(Self { bytes: table.column::<$type>(name)?.cast()?, kind: $kind }),)*
                    _ => bail!("a network cannot take a column of type {kind}"),
                }
            }
        }

        /// # Safety
        /// The column has at least so many rows of that kind, and nothing writes it.
        unsafe fn floats_of(column: DevicePtr<u8>, kind: u8, rows: usize) -> Vec<f32> {
            match kind {
                $($kind => {
                    // SAFETY: the caller vouches for the rows.
                    let bytes = unsafe { column.as_slice(rows * size_of::<$stored>()) };
                    let values = bytes.as_chunks().0.iter().map(|&it| <$stored>::from_ne_bytes(it) as f32);
                    values.map(|it| if $kind == BOOL { f32::from(it != 0.0) } else { it }).collect()
                })*
                _ => unreachable!("all kinds are listed"),
            }
        }
    };
}

const F32: u8 = 0;
const BOOL: u8 = 2;

kinds! {
    0 F32 f32, f32;
    1 F64 f64, f64;
    2 Bool bool, u8;
    3 U8 u8, u8;
    4 U16 u16, u16;
    5 U32 u32, u32;
    6 U64 u64, u64;
    7 I8 i8, i8;
    8 I16 i16, i16;
    9 I32 i32, i32;
    10 I64 i64, i64;
}

impl<'a> Source<'a> {
    pub fn floats(values: View<'a, f32>) -> Result<Self> {
        Ok(Self { bytes: values.cast()?, kind: F32 })
    }
}

type Load = (Out<f32>, In<u32>, Value<Frame>, Value<Sources>);
type Store = (In<u32>, In<f32>, In<u32>, Value<Frame>, Value<Targets>);

pub(super) struct Transfer {
    program: Arc<Program>,
    load: Kernel<Load>,
    store: Kernel<Store>,
}

impl Transfer {
    pub fn new(program: &Arc<Program>, setup: &mut Setup) -> Self {
        let source = || cuda!("transfer.cu").header("frame.cuh", cuda::FRAME);
        let own = program.clone();
        let load = move |workspace: &mut [f32], count: &[u32], frame: Frame, sources: Sources| {
            for (at, column) in frame.range().enumerate() {
                // SAFETY: `load` has declared these columns, which have room for the frame's rows.
                let values =
                    unsafe { floats_of(sources.columns[at], sources.kinds[at], frame.rows(count)) };
                own.load_column(workspace, column, &values);
            }
        };
        let own = program.clone();
        let store =
            move |_: &[u32], workspace: &[f32], count: &[u32], frame: Frame, targets: Targets| {
                for (target, column) in targets.0.into_iter().zip(frame.range()) {
                    // SAFETY: `store` has declared these columns, which are apart, and have room for the frame's rows.
                    own.store_column(workspace, column, unsafe {
                        target.as_mut_slice(frame.rows(count))
                    });
                }
            };
        // SAFETY: each thread takes its own row of its own columns, within the rows that those have room
        // for, and within the tiles of a workspace for as many. The methods below declare the columns.
        let (load, store) = unsafe {
            (
                setup.kernel(source(), "network_load", load),
                setup.kernel(source(), "network_store", store),
            )
        };
        Self { program: program.clone(), load, store }
    }

    pub fn load(
        &self,
        queue: &mut Queue,
        all: &[Source],
        rows: &Rows,
        workspace: &mut Buffer<f32>,
    ) -> Result {
        for (index, some) in all.chunks(COLUMNS).enumerate() {
            let mut sources =
                Sources { columns: [DevicePtr::NULL; COLUMNS], kinds: [F32; COLUMNS] };
            for (at, source) in some.iter().enumerate() {
                (sources.columns[at], sources.kinds[at]) =
                    (queue.address(source.bytes)?, source.kind);
            }
            let frame = self
                .program
                .frame(rows.capacity() as u32, index * COLUMNS..index * COLUMNS + some.len());
            let grid = Grid::new(frame.blocks_to_load(), cuda::THREADS);
            queue.launch(&self.load, grid, (&mut *workspace, rows.count(), frame, sources))?;
        }
        Ok(())
    }

    /// `rows` are those of the results.
    pub fn store<'a>(
        &self,
        queue: &mut Queue,
        (image, workspace): (&Buffer<u32>, &Buffer<f32>),
        rows: &Rows,
        mut columns: impl Iterator<Item = ViewMut<'a, u8>>,
    ) -> Result {
        let count = self.program.output_columns();
        for first in (0..count).step_by(COLUMNS) {
            let mut targets = Targets([DevicePtr::NULL; COLUMNS]);
            for (target, column) in targets.0.iter_mut().zip(&mut columns) {
                *target = queue.address_mut(column.cast()?)?;
            }
            let frame =
                self.program.frame(rows.capacity() as u32, first..count.min(first + COLUMNS));
            let grid = Grid::new(frame.blocks_to_store(), cuda::THREADS);
            queue.launch(&self.store, grid, (image, workspace, rows.count(), frame, targets))?;
        }
        Ok(())
    }
}
