//! Branches that no reference file has, or that uproot cannot read.

use beamfence_root::{Column, File, Kind, Tree};

use crate::support::{TREES, Whole, open, read_whole, saved, shared};

fn tree(path: &str) -> Box<dyn Tree> {
    open(&saved(TREES).unwrap(), path).unwrap()
}

fn describe(column: &Column) -> String {
    let Column { name, path, kind, shape } = column;
    let list = if shape.is_list { "[]" } else { "" };
    let dimensions: String = shape.dimensions.iter().map(|size| format!("[{size}]")).collect();
    format!("{name} {} {kind}{list}{dimensions}", path.join("/"))
}

fn left_out(tree: &dyn Tree) -> Vec<String> {
    tree.schema()
        .left_out
        .iter()
        .map(|branch| format!("{}: {}", branch.name, branch.reason))
        .collect()
}

/// What trees.C wrote.
fn expected(column: &Column, entries: u64) -> Whole {
    let is_length = ["n", "size", "length"].contains(&&**column.path.last().unwrap());
    let mut whole = Whole::default();
    for entry in 0..entries {
        let items = if column.shape.is_list { entry % 4 } else { 1 };
        whole.lengths.extend(column.shape.is_list.then_some(items as u32));
        for place in 0..items * column.shape.width() as u64 {
            let value = if is_length { entry % 4 } else { (entry + place) % 100 };
            match column.kind {
                Kind::Bool => whole.bytes.push((value != 0).into()),
                Kind::F32 => whole.bytes.extend((value as f32).to_le_bytes()),
                Kind::F64 => whole.bytes.extend((value as f64).to_le_bytes()),
                integer => whole.bytes.extend(&value.to_le_bytes()[..integer.size()]),
            }
        }
    }
    whole
}

#[test]
fn every_column_has_what_was_written() {
    for tree in ["offsets", "no_offsets", "ntuple", "uneven"].map(tree) {
        assert!(tree.entries() > 0 && !tree.schema().columns.is_empty());
        for (index, column) in tree.schema().columns.iter().enumerate() {
            let (whole, expected) =
                (read_whole(&*tree, index).unwrap(), expected(column, tree.entries()));
            assert_eq!(whole.lengths, expected.lengths, "{}", column.name);
            // ROOT chooses the values of TObject's members.
            if !["tracks.fUniqueID", "tracks.fBits"].contains(&&*column.name) {
                assert_eq!(whole.bytes, expected.bytes, "{}", column.name);
            }
        }
    }
}

#[test]
fn columns_have_their_names_paths_and_shapes() {
    let tree = tree("offsets");
    let columns: Vec<_> = tree.schema().columns.iter().map(describe).collect();
    let expected = [
        "n n u8",
        "grid grid f32[2][3]",
        "rows rows f32[][2]",
        "wide wide i64",
        "halves halves f32[]",
        "list.first list/first i32",
        "list.size list/size i32",
        "list.values list/values i32[]",
        "flags flags bool[]",
        "rvec rvec f32[]",
        "set set i32[]",
        "hits.inherited hits/inherited i16[]",
        "hits.at.x hits/at/x f32[]",
        "hits.good hits/good bool[]",
        "hits.cov hits/cov f64[][2][3]",
        "hits.narrow hits/narrow f64[]",
        "hits.scaled hits/scaled f64[]",
        "hits.half hits/half f32[]",
        "inherited one/inherited i16",
        "length one/length i32",
        "counted one/counted f32[]",
        "pair one/pair u32[2]",
        "colors one/colors u32[]",
        "narrow one/narrow f64[]",
        "color one/color i32",
        "two.Base.inherited two/inherited i16",
        "two.length two/length i32",
        "two.counted two/counted f32[]",
        "two.pair two/pair u32[2]",
        "two.colors two/colors u32[]",
        "two.narrow two/narrow f64[]",
        "two.color two/color i32",
        "tracks.fUniqueID tracks/fUniqueID u32[]",
        "tracks.fBits tracks/fBits u32[]",
        "tracks.id tracks/id i64[]",
    ];
    assert_eq!(columns, expected);
    assert_eq!(left_out(&*tree), ["hits.nested: a list of `vector<int>` is not supported"]);
}

#[test]
fn a_branch_that_is_short_or_in_another_file_is_left_out() {
    let reasons = [
        "elsewhere: it is stored in another file, `elsewhere.root`",
        "late: it has 5 entries, and the tree has 20",
    ];
    assert_eq!(left_out(&*tree("uneven")), reasons);
}

#[test]
fn clusters_change_their_size_where_the_tree_says() {
    assert_eq!(tree("uneven").clusters(), [0..4, 4..8, 8..13, 13..18, 18..20]);
}

/// uproot cannot read these. The figures are from ROOT's `TTree::Draw`.
#[test]
fn lists_without_tables_equal_roots() {
    let Some(folder) = shared() else { return };
    let file = File::open(folder.join("uproot-small-dy-nooffsets.root")).unwrap();
    let tree = open(&file, "tree").unwrap();
    let count_and_sum = |name: &str, number: fn([u8; 4]) -> f64| {
        let index = tree.schema().columns.iter().position(|column| column.name == name).unwrap();
        let bytes = read_whole(&*tree, index).unwrap().bytes;
        let values = bytes.as_chunks().0.iter().map(|&four| number(four));
        let weighted = values.enumerate().map(|(place, value)| value * (place % 7 + 1) as f64);
        (weighted.len(), weighted.sum::<f64>())
    };
    assert_eq!(count_and_sum("Jet_pt", |four| f32::from_le_bytes(four).into()), (2165, 270526.5));
    assert_eq!(count_and_sum("Jet_jetId", |four| i32::from_le_bytes(four).into()), (2165, 24998.0));
}
