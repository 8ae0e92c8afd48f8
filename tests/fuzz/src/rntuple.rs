//! Reads every RNTuple of a file whose checksums have been made right, so that changes get past them.

#[path = "../../../modules/root/tests/ntuple/seal.rs"]
mod seal;

use beamfence_root::{File, Result, Tree};

/// A late field's zeros take no room in a file, so a valid one can hold hours of them.
const MOST_ENTRIES: u64 = 1000;
const MOST_BYTES: u64 = 1 << 20;

pub fn read(input: &[u8]) {
    let mut bytes = input.to_vec();
    seal::seal(&mut bytes);
    std::fs::write("input", bytes).expect("the folder has room");
    let keys = File::open("input").and_then(|file| file.trees()).unwrap_or_default();
    for tree in keys.iter().filter_map(|key| key.open().ok()) {
        for index in 0..tree.schema().columns.len() {
            _ = read_column(&*tree, index);
        }
    }
}

fn read_column(tree: &dyn Tree, index: usize) -> Result<()> {
    let (shape, stored) = (&tree.schema().columns[index].shape, tree.column(index)?);
    let units = stored.units(0..tree.entries().min(MOST_ENTRIES))?;
    let mut next = 0;
    for unit in units.iter().take_while(|unit| unit.bytes <= MOST_BYTES) {
        assert!(unit.entries.start == next && unit.entries.end > next);
        let (chunk, entries) = (stored.decode(unit)?, (unit.entries.end - next) as usize);
        let items = chunk.offsets.map_or(entries, |offsets| {
            assert!(offsets.len() == entries + 1 && offsets[0] == 0 && offsets.is_sorted());
            offsets[entries] as usize
        });
        assert_eq!(chunk.values.len(), items * shape.width());
        next = unit.entries.end;
    }
    Ok(())
}
