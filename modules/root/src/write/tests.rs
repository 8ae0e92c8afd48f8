use std::io::{Seek, SeekFrom};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::{File, Kind};

/// For each field, its lists. A field of less depth has just one, or one of one number.
type Row = Vec<Vec<Vec<u8>>>;

fn entry(layout: &Layout, row: &Row) -> Entry {
    let mut entry = Entry::default();
    for (field, lists) in layout.fields().iter().zip(row) {
        let ends = lists.iter().scan(0, |end, list| {
            *end += (list.len() / field.kind.size()) as u32;
            Some(end.to_le_bytes())
        });
        if field.depth == 2 {
            entry.push(&Vec::from_iter(ends.flatten()));
        }
        entry.push(&lists.concat());
    }
    entry
}

fn tables() -> impl Strategy<Value = (Layout, Vec<Vec<Row>>)> {
    let field = (prop::sample::select(&layout::KINDS[..]), 0..3usize);
    prop::collection::vec(field, 1..6).prop_flat_map(|fields| {
        let lists = |&(kind, depth): &(Kind, usize)| {
            let byte = 0..=if kind == Kind::Bool { 1 } else { u8::MAX };
            let number = prop::collection::vec(byte, kind.size());
            let list = prop::collection::vec(number, if depth == 0 { 1..2 } else { 0..3 });
            prop::collection::vec(
                list.prop_map(|it| it.concat()),
                if depth < 2 { 1..2 } else { 0..3 },
            )
        };
        let cluster = prop::collection::vec(Vec::from_iter(fields.iter().map(lists)), 0..12);
        let named = fields.iter().zip('a'..);
        let named = named.map(|(&(kind, depth), name)| Field { name: name.into(), kind, depth });
        (Just(Layout::new(named.collect()).unwrap()), prop::collection::vec(cluster, 0..8))
    })
}

fn written(layout: &Layout, fill: impl FnOnce(&mut NtupleWriter)) -> Written {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut ntuple = FileWriter::new(file.reopen().unwrap()).unwrap().ntuple("t", layout).unwrap();
    fill(&mut ntuple);
    ntuple.finish().unwrap().finish().unwrap();
    Written::open(&File::open(file.path()).unwrap(), "t").unwrap().unwrap()
}

fn read(ntuple: &Written) -> Vec<Entry> {
    let mut entries = ntuple.entries(0..ntuple.layout().fields().len());
    std::iter::from_fn(|| entries.next_entry().unwrap()).collect()
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn entries_come_back_as_they_were_written_or_copied((layout, clusters) in tables()) {
        let count = layout.fields().len();
        let entries = |rows: &Vec<Row>| Vec::from_iter(rows.iter().map(|row| entry(&layout, row)));
        let first = written(&layout, |ntuple| {
            for (rows, split) in clusters.iter().zip((1..=count).cycle()) {
                for fields in [0..split, split..count].into_iter().filter(|it| !it.is_empty()) {
                    ntuple.append(layout.encode(&entries(rows), fields).unwrap()).unwrap();
                }
            }
        });
        let copy = written(&layout, |ntuple| {
            (0..first.clusters()).for_each(|it| ntuple.append(first.pages(it, 0..count).unwrap()).unwrap());
        });
        let expected = Vec::from_iter(clusters.iter().flat_map(entries));
        prop_assert_eq!(copy.layout(), &layout);
        prop_assert_eq!((&read(&first), &read(&copy)), (&expected, &expected));
    }
}

#[test]
fn a_file_past_4_gb_is_read_back() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let layout = Layout::new(vec![Field { name: "x".into(), kind: Kind::U8, depth: 1 }]).unwrap();
    let entries = [entry(&layout, &vec![vec![vec![3, 1, 4]]])];
    let mut writer = FileWriter::new(file.reopen().unwrap()).unwrap();
    // The hole takes no room on disk.
    writer.end = writer.file.seek(SeekFrom::Start(5 << 30)).unwrap();
    let mut ntuple = writer.ntuple("t", &layout).unwrap();
    ntuple.append(layout.encode(&entries, 0..1).unwrap()).unwrap();
    let (mut writer, long) = (ntuple.finish().unwrap(), "more than one block ".repeat(1 << 20));
    writer.text("note", &long).unwrap();
    writer.finish().unwrap();
    let file = File::open(file.path()).unwrap();
    assert_eq!(read(&Written::open(&file, "t").unwrap().unwrap()), entries);
    assert!(texts(&file, "no").unwrap() == [("note".to_owned(), long)] && is_ours(&file));
}
