//! Finding the reference files, and reading a whole column.

use std::io::Write;
use std::path::{Path, PathBuf};

use beamfence_root::{File, Result, Tree, Values};

/// Not compressed. trees.C says what it holds.
pub const TREES: &[u8] = include_bytes!("../data/trees.root");

/// Opens a file that has these bytes.
pub fn saved(bytes: &[u8]) -> Result<File> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    File::open(file.path())
}

pub fn open(file: &File, path: &str) -> Result<Box<dyn Tree>> {
    file.trees()?.iter().find(|key| key.path == path).expect("the file has the tree").open()
}

/// Says that the calling test is skipped for want of `missing`. In CI that is a failure.
pub fn skip(missing: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI must provide {missing}");
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: needs {missing}");
}

/// The folder of reference ROOT files, or `None` after saying that the test is skipped.
pub fn shared() -> Option<PathBuf> {
    let beside = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    let folder =
        std::env::var_os("BEAMFENCE_SHARED").map_or(beside, PathBuf::from).join("data/root");
    if !folder.is_dir() {
        skip("the reference data in ../shared");
        return None;
    }
    Some(folder)
}

/// All of a column, in a form that compares bit for bit.
#[derive(Debug, Default, PartialEq)]
pub struct Whole {
    /// Of each entry's list.
    pub lengths: Vec<u32>,
    /// The values, little-endian.
    pub bytes: Vec<u8>,
}

/// Reads cluster by cluster, and asserts what the interface promises of units and chunks.
pub fn read_whole(tree: &dyn Tree, index: usize) -> Result<Whole> {
    let column = &tree.schema().columns[index];
    let stored = tree.column(index)?;
    let mut units = Vec::new();
    for cluster in tree.clusters() {
        assert!(!cluster.is_empty());
        units.extend(stored.units(cluster)?);
    }
    units.dedup();
    assert_eq!(units, stored.units(0..tree.entries())?, "{}", column.name);

    let (mut whole, mut next) = (Whole::default(), 0);
    for unit in units {
        assert!(unit.entries.start == next && unit.entries.end > next, "{}", column.name);
        let entries = (unit.entries.end - next) as usize;
        next = unit.entries.end;
        let chunk = stored.decode(&unit)?;
        assert_eq!(
            (chunk.values.kind(), chunk.offsets.is_some()),
            (column.kind, column.shape.is_list)
        );
        let mut items = entries;
        if let Some(offsets) = chunk.offsets {
            assert!(offsets.len() == entries + 1 && offsets[0] == 0 && offsets.is_sorted());
            whole.lengths.extend(offsets.windows(2).map(|pair| pair[1] - pair[0]));
            items = offsets[entries] as usize;
        }
        assert_eq!(chunk.values.len(), items * column.shape.width(), "{}", column.name);
        append(&mut whole.bytes, &chunk.values);
    }
    assert_eq!(next, tree.entries(), "{}", column.name);
    Ok(whole)
}

fn append(bytes: &mut Vec<u8>, values: &Values) {
    macro_rules! each {
        ($($variant:ident)*) => {
            match values {
                Values::Bool(values) => bytes.extend(values.iter().map(|&value| u8::from(value))),
                $(Values::$variant(values) => {
                    values.iter().for_each(|value| bytes.extend_from_slice(&value.to_le_bytes()))
                })*
            }
        };
    }
    each!(U8 U16 U32 U64 I8 I16 I32 I64 F32 F64)
}
