//! Each column has what the macro put there.

use beamfence_root::{Column, Tree};

use crate::reading::{Rows, all_rows, rows, rows_of};
use crate::{COMPRESSED, PLAIN, open};

/// A column as in `tracks.cov: f32[][3]`, and the numbers of entry `i`.
type Expected = (&'static str, fn(i32) -> Vec<f64>);

fn signature(Column { name, kind, shape, .. }: &Column) -> String {
    let sizes: String = shape.dimensions.iter().map(|size| format!("[{size}]")).collect();
    format!("{name}: {kind}{}{sizes}", if shape.is_list { "[]" } else { "" })
}

#[track_caller]
fn assert_columns(tree: &dyn Tree, entries: i32, expected: &[Expected]) {
    let found: Vec<String> = tree.schema().columns.iter().map(signature).collect();
    assert_eq!(found, expected.iter().map(|(name, _)| *name).collect::<Vec<_>>());
    for (index, (name, row)) in expected.iter().enumerate() {
        assert_eq!(rows(tree, index).unwrap(), (0..entries).map(row).collect::<Rows>(), "{name}");
    }
}

fn of<T: Into<f64>>(numbers: impl IntoIterator<Item = T>) -> Vec<f64> {
    numbers.into_iter().map(Into::into).collect()
}

/// Entry `i` has `i % 4` items, numbered from `10 * i`.
fn items<T: Into<f64>, const N: usize>(i: i32, item: fn(i32) -> [T; N]) -> Vec<f64> {
    of((10 * i..10 * i + i % 4).flat_map(item))
}

#[test]
fn records_arrays_and_collections_are_columns() {
    let expected: &[Expected] = &[
        ("tracks.tag: u16[]", |i| items(i, |n| [n])),
        ("tracks.at.x: f32[]", |i| items(i, |n| [f64::from(n) + 0.5])),
        ("tracks.at.y: f64[]", |i| items(i, |n| [f64::from(-n) - 0.25])),
        ("tracks.cov: f32[][3]", |i| items(i, |n| [n, n + 1, n + 2])),
        ("tracks.charge: i16[]", |i| items(i, |n| [1 - 2 * (n % 2)])),
        ("tracks.good: bool[]", |i| items(i, |n| [n % 3 == 0])),
        ("points.x: f32[2]", |i| of([i, i + 1])),
        ("points.y: f64[2]", |i| of([f64::from(i) + 0.5, f64::from(i) + 1.5])),
        ("matrix: i32[2][3]", |i| of(i..i + 6)),
        ("pairs: f32[][2]", |i| items(i, |n| [n, n + 1])),
        ("set: i32[]", |i| items(i, |n| [n - 100])),
        ("map._0: i32[]", |i| items(i, |n| [n])),
        ("map._1: i32[]", |i| items(i, |n| [-n])),
        ("maybe: f32[]", |i| of((i % 2 == 1).then_some(i))),
        ("flags: bool[5]", |i| of((0..5).map(|bit| i >> bit & 1))),
        ("atomic: u32", |i| of([4e9 + f64::from(i)])),
        ("n_tracks: u64", |i| of([i % 4])),
        ("xs: f32[]", |i| items(i, |n| [f64::from(n) + 0.5])),
    ];
    for file in [COMPRESSED, PLAIN] {
        let tree = open(file, "shapes").unwrap();
        assert_columns(&*tree, 60, expected);
    }
}

#[test]
fn the_rest_is_left_out_with_its_type() {
    let tree = open(COMPRESSED, "shapes").unwrap();
    let left_out = tree.schema().left_out.iter().map(|it| format!("{}: {}", it.name, it.reason));
    let nested = "makes lists of lists, which are not supported";
    let expected = [
        format!("tracks.hits: `std::vector<std::int32_t>` {nested}"),
        "tracks.name: `std::string` is not supported".into(),
        format!("lists: `std::array<std::vector<float>,2>` {nested}"),
        "either: `std::variant<std::int32_t,float>` is not supported".into(),
    ];
    assert_eq!(left_out.collect::<Vec<_>>(), expected);
}

#[test]
fn every_encoding_and_late_fields_are_read() {
    let real = |i| of([f64::from(i) - 30.5]);
    let shorts = |i: i32| of(vec![-i; i as usize % 4]);
    let expected: &[Expected] = &[
        ("half: f32", real),
        ("wide_half: f64", real),
        ("narrow: f64", real),
        ("truncated: f64", real),
        ("quantized: f64", real),
        ("plain: i64", |i| of([i - 30])),
        ("index32: i16[]", shorts),
        ("split32: i16[]", shorts),
        ("letter: i8", |i| of([i - 30])),
        ("byte: u8", |i| of([i + 190])),
        ("late_array: i32[2]", |i| of(if i < 35 { [0, 0] } else { [i, -i] })),
        ("late_list: f32[]", |i| of(vec![i; if i < 35 { 0 } else { i as usize % 4 }])),
    ];
    for file in [COMPRESSED, PLAIN] {
        assert_columns(&*open(file, "encodings").unwrap(), 60, expected);
    }
}

#[test]
fn blobs_are_joined_from_their_keys() {
    let hash = |i| of([(i as u32 % 50).wrapping_mul(2654435761)]);
    for name in ["raw_blobs", "blobs"] {
        assert_columns(&*open(COMPRESSED, name).unwrap(), 601, &[("hash: u32", hash)]);
    }
}

#[test]
fn units_are_the_same_in_any_range_and_order_and_on_any_thread() {
    let tree = open(COMPRESSED, "shapes").unwrap();
    assert_eq!(tree.clusters(), (0..6).map(|at| 10 * at..10 * at + 10).collect::<Vec<_>>());
    let (columns, expected) = (&tree.schema().columns, all_rows(&*tree).unwrap());
    let stored: Vec<_> = (0..columns.len()).map(|index| tree.column(index).unwrap()).collect();
    let read = |entries: &mut dyn Iterator<Item = u64>| {
        for entry in entries {
            for (index, column) in stored.iter().enumerate() {
                let [unit] = &column.units(entry..entry + 1).unwrap()[..] else { panic!() };
                assert!(column.units(0..60).unwrap().contains(unit));
                let range = unit.entries.start as usize..unit.entries.end as usize;
                let found = rows_of(&columns[index], &column.decode(unit).unwrap());
                assert_eq!(found, expected[index][range]);
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| read(&mut (0..60)));
        scope.spawn(|| read(&mut (0..60).rev()));
        scope.spawn(|| read(&mut (0..60).map(|entry| entry * 37 % 60)));
    });
}

/// Spoiling the index in the file, once one member has read it, shows whether the next reads it again.
#[test]
fn a_collection_s_members_share_its_index() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, PLAIN).unwrap();
    let tree = beamfence_root::File::open(&file).unwrap().trees().unwrap()[0].open().unwrap();
    let [tag, x] = [0, 1].map(|index| tree.column(index).unwrap());
    let first = |column: &dyn beamfence_root::StoredColumn| column.decode(&column.units(0..1)?[0]);
    let expected = first(&*x).unwrap();
    drop((tag, x));
    let [tag, x] = [0, 1].map(|index| tree.column(index).unwrap());
    first(&*tag).unwrap();

    let index: Vec<u8> = [0u64, 1, 3, 6].iter().flat_map(|end| end.to_le_bytes()).collect();
    let mut changed = PLAIN.to_vec();
    for at in memchr::memmem::find_iter(PLAIN, &index) {
        changed[at..at + index.len()].fill(0xff);
    }
    std::fs::write(&file, changed).unwrap();
    assert_eq!(first(&*x).unwrap(), expected);
    drop((tag, x));
    assert!(first(&*tree.column(1).unwrap()).is_err());
}
