//! The device converts every type of number to every other exactly as the host does.

use beamfence::Upload;
use beamfence::device::Rows;
use beamfence::table::{
    Column, ColumnData, ColumnType, DeviceDynTable, DeviceJagged, DynTable, Element, Schema,
};

use crate::pipeline::{Log, Pipeline, assert_mentions};

on_sim_and_gpu!(
    every_pair_of_types_converts_as_on_the_host,
    the_first_misfit_is_named,
    a_table_with_no_rows_has_no_misfit,
);

/// Each type's limits and their neighbours, and what only a float can be.
fn edges<T: Element>() -> Vec<T> {
    let bits = [0, 1, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64];
    let limits = bits.into_iter().flat_map(|bits| [1i128 << bits, -1 << bits]);
    let (mut values, mut floats) = (Vec::new(), vec![-0.0, 0.5, -0.5, 1e-40, 1e300, 0.1]);
    for integer in limits.flat_map(|limit| [limit - 1, limit, limit + 1]) {
        match (i64::try_from(integer), u64::try_from(integer)) {
            (Ok(signed), _) => values.extend(Column::I64(&[signed]).convert::<T>().ok()),
            (_, Ok(unsigned)) => values.extend(Column::U64(&[unsigned]).convert().ok()),
            _ => floats.push(integer as f64),
        }
    }
    floats.extend([f64::INFINITY, f64::NEG_INFINITY, f64::NAN]);
    values.extend(floats.into_iter().filter_map(|float| Column::F64(&[float]).convert().ok()));
    values.concat()
}

/// For a type: the module that consumes `made` as a table of it, and what the host makes of a column.
struct Target {
    kind: ColumnType,
    /// Only a consumer that succeeds logs anything.
    consume: fn(&mut Pipeline, &Log<(u64, String)>),
    on_host: fn(Column<'_>) -> Option<String>,
    values: Vec<ColumnData>,
}

macro_rules! targets {
    ($($type:ident)*) => {[$({
        beamfence::table! { struct Host / Device { x: $type } }
        Target {
            kind: <$type as Element>::TYPE,
            consume: |pipeline, seen| {
                let show = |it: Host| format!("{} {:?}", stringify!($type), it.x);
                pipeline.fetch_as::<Device, _>(stringify!($type), "made", seen, show);
            },
            on_host: |column| column.convert::<$type>().ok().map(|values| format!("{values:?}")),
            values: edges::<$type>().into_iter().map(|value| vec![value].into()).collect(),
        }
    }),*]};
}

#[test]
fn the_kernel_converts_alike_from_its_source() {
    for backend in ["cpu device.kernels=source", "sim device.kernels=source device.debug=true"] {
        every_pair_of_types_converts_as_on_the_host(backend);
        the_first_misfit_is_named(backend);
    }
}

/// Event `n` has the `n`th column, on the device.
fn putting(backend: &str, columns: &[ColumnData]) -> Pipeline {
    let mut pipeline = Pipeline::new(backend).with(&format!("process.events={}", columns.len()));
    let columns = columns.to_vec();
    pipeline.producer("made", move |setup| {
        let schema = Schema::from_iter([("x", columns[0].as_column().kind())]);
        let (out, columns) = (setup.produces_device_table("", &schema), columns.clone());
        move |event| {
            let column = columns[event.id().event as usize - 1].clone();
            let table = DynTable::new(&schema, vec![column])?;
            let table = DeviceDynTable::upload(&table, event.queue())?;
            event.put(&out, table)
        }
    });
    pipeline
}

fn every_pair_of_types_converts_as_on_the_host(backend: &str) {
    let targets = targets!(bool u8 u16 u32 u64 i8 i16 i32 i64 f32 f64);
    for from in &targets {
        let (seen, mut expected) = (Log::new(), Vec::new());
        let mut pipeline = putting(backend, &from.values).with("process.on_error=skip");
        for to in &targets {
            (to.consume)(&mut pipeline, &seen);
            for (event, column) in (1..).zip(&from.values) {
                let converted = (to.on_host)(column.as_column());
                expected.extend(converted.map(|values| (event, format!("{} {values}", to.kind))));
            }
        }
        expected.sort();
        let submit = if from.kind == ColumnType::F64 { "graph" } else { "eager" };
        pipeline.with(&format!("device.submit={submit}")).run();
        assert_eq!(seen.sorted(), expected, "from {}", from.kind);
    }
}

beamfence::table! { struct Small / DeviceSmall { x: u8 } }
beamfence::table! { struct Lists / DeviceLists { x: [i32] } }
beamfence::table! { struct SmallLists / DeviceSmallLists { x: [u8] } }

fn the_first_misfit_is_named(backend: &str) {
    // Misfits in many blocks of threads, of which later ones have the smaller bits.
    let value = |row| if row < 700 || row % 100 != 3 { 1.0 } else { 1e6 - f64::from(row) + 0.1 };
    let flat = putting(backend, &[Vec::from_iter((0..5000).map(value)).into()]);
    let mut jagged = Pipeline::new(backend).with("process.events=1");
    jagged.put(|queue, _| {
        let mut table = Lists::default();
        [&[1, 2][..], &[], &[3, -4, 500]].iter().for_each(|row| table.x.push(row.iter().copied()));
        DeviceLists::upload(&table, queue)
    });
    let in_flat = "Small`: column `x`: 999297.1 in row 703 is no u8";
    let in_lists = "SmallLists`: column `x`: -4 at position 3 of its lists is no u8";
    for (pipeline, message) in [
        (flat.clone().read::<Small>("made", &Log::new()), in_flat),
        (flat.clone().fetch::<DeviceSmall>("made", &Log::new()), in_flat),
        (jagged.clone().read::<SmallLists>("made", &Log::new()), in_lists),
        (jagged.clone().fetch::<DeviceSmallLists>("made", &Log::new()), in_lists),
    ] {
        assert_mentions(&pipeline.fail().1, &["`made@columns`", "event 1 ", message]);
    }
}

fn a_table_with_no_rows_has_no_misfit(backend: &str) {
    let (seen, mut pipeline) = (Log::new(), Pipeline::new(backend).with("process.events=1"));
    pipeline.put(|queue, _| {
        // What an earlier user of the memory has left.
        let (offsets, values) = (queue.upload(&[2, 2])?, queue.upload(&[-1, -1])?);
        let x = DeviceJagged { offsets, values, total: Rows::exactly(2) };
        Ok(DeviceLists { x, rows: Rows::on_device(queue.zeros(1)?, 1) })
    });
    pipeline.read::<SmallLists>("made", &seen).fetch::<DeviceSmallLists>("made", &seen).run();
    assert_eq!(seen.take(), [(1, SmallLists::default()), (1, SmallLists::default())]);
}
