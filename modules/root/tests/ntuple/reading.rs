//! Reads whole columns, and checks on the way all that the reading interface promises.

use beamfence_root::{Chunk, Column, Result, Tree, Values};

/// Each entry's numbers.
pub type Rows = Vec<Vec<f64>>;

pub fn rows(tree: &dyn Tree, index: usize) -> Result<Rows> {
    let (column, stored) = (&tree.schema().columns[index], tree.column(index)?);
    let mut rows = Rows::new();
    for unit in stored.units(0..tree.entries())? {
        assert_eq!(unit.entries.start, rows.len() as u64);
        rows.extend(rows_of(column, &stored.decode(&unit)?));
        assert_eq!(unit.entries.end, rows.len() as u64);
    }
    assert_eq!(rows.len() as u64, tree.entries());
    Ok(rows)
}

pub fn all_rows(tree: &dyn Tree) -> Result<Vec<Rows>> {
    (0..tree.schema().columns.len()).map(|index| rows(tree, index)).collect()
}

pub fn rows_of(column: &Column, chunk: &Chunk) -> Rows {
    assert_eq!((chunk.values.kind(), chunk.offsets.is_some()), (column.kind, column.shape.is_list));
    let (numbers, width) = (widened(&chunk.values), column.shape.width());
    let Some(offsets) = &chunk.offsets else {
        assert_eq!(numbers.len() % width, 0);
        return numbers.chunks(width).map(<[f64]>::to_vec).collect();
    };
    let at = |offset: u32| offset as usize * width;
    assert_eq!((offsets[0], at(offsets[offsets.len() - 1])), (0, numbers.len()));
    offsets.windows(2).map(|ends| numbers[at(ends[0])..at(ends[1])].to_vec()).collect()
}

fn widened(values: &Values) -> Vec<f64> {
    macro_rules! widen {
        ($($kind:ident)*) => {
            match values {
                Values::Bool(values) => values.iter().map(|&value| value.into()).collect(),
                Values::F64(values) => values.clone(),
                $(Values::$kind(values) => values.iter().map(|&value| value as f64).collect(),)*
            }
        };
    }
    widen!(U8 U16 U32 U64 I8 I16 I32 I64 F32)
}
