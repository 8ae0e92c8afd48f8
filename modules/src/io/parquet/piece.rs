//! The compressed pages of some rows of one column. Pieces are made side by side, and then joined.

use std::cmp::Ordering;
use std::sync::Arc;

use beamfence::{Result, bail};
use bytemuck::Pod;
use parking_lot::Mutex;
use parquet::column::page::{CompressedPage, PageWriteSpec, PageWriter};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::file::metadata::{ColumnChunkMetaData, LevelHistogram};
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::row::Row;

pub(super) struct Piece {
    pub pages: Vec<Vec<u8>>,
    pub closed: ColumnCloseResult,
}

impl Piece {
    /// Of the column at `index` in each of `rows`.
    pub fn encode(
        rows: &[Row],
        (index, column): (usize, ColumnDescPtr),
        properties: WriterPropertiesPtr,
    ) -> Result<Self> {
        let cells = rows.iter().map(|row| row.column(index));
        let runs = cells.clone().flat_map(|(runs, _)| runs);
        let entries = runs.clone().map(|run| run.entries).sum();
        let [mut definitions, mut repetitions] = [(); 2].map(|()| Vec::with_capacity(entries));
        for run in runs {
            definitions.resize(definitions.len() + run.entries, run.definition);
            repetitions.resize(repetitions.len() + run.entries, run.repetition);
        }
        let [def, rep] = [&definitions, &repetitions].map(|it| (entries > 0).then_some(&it[..]));
        let (bytes, pages) = (cells.map(|(_, bytes)| bytes), Pages::default());
        let mut writer = get_column_writer(column, properties, Box::new(pages.clone()));
        match &mut writer {
            ColumnWriter::BoolColumnWriter(it) => {
                it.write_batch(&Vec::from_iter(bytes.flatten().map(|&byte| byte != 0)), def, rep)
            }
            ColumnWriter::Int32ColumnWriter(it) => it.write_batch(&gather(bytes), def, rep),
            ColumnWriter::Int64ColumnWriter(it) => it.write_batch(&gather(bytes), def, rep),
            ColumnWriter::FloatColumnWriter(it) => it.write_batch(&gather(bytes), def, rep),
            ColumnWriter::DoubleColumnWriter(it) => it.write_batch(&gather(bytes), def, rep),
            _ => bail!("a column holds no numbers"),
        }?;
        let closed = writer.close()?;
        let pages = Arc::into_inner(pages.0).expect("the column's writer is closed").into_inner();
        Ok(Self { pages: vec![pages.into_inner()?], closed })
    }

    /// Adds the rows that follow its own.
    pub fn join(&mut self, later: Self) -> Result {
        self.pages.extend(later.pages);
        self.closed.bytes_written += later.closed.bytes_written;
        self.closed.rows_written += later.closed.rows_written;
        self.closed.metadata = join_metadata(&self.closed.metadata, &later.closed.metadata)?;
        Ok(())
    }
}

fn gather<'r, T: Pod>(cells: impl Iterator<Item = &'r [u8]> + Clone) -> Vec<T> {
    let length = cells.clone().map(<[u8]>::len).sum::<usize>() / size_of::<T>();
    let mut values = vec![T::zeroed(); length];
    let mut room: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
    for cell in cells {
        room.split_off_mut(..cell.len()).expect("they hold whole values").copy_from_slice(cell);
    }
    values
}

fn join_metadata(
    first: &ColumnChunkMetaData,
    second: &ColumnChunkMetaData,
) -> Result<ColumnChunkMetaData> {
    let histogram = |of: fn(&ColumnChunkMetaData) -> Option<&LevelHistogram>| {
        let mut sum = of(first)?.clone();
        sum.add(of(second)?);
        Some(sum)
    };
    let mut pages = first.page_encoding_stats().cloned().unwrap_or_default();
    for more in second.page_encoding_stats().into_iter().flatten() {
        let kind = (more.page_type, more.encoding);
        match pages.iter_mut().find(|it| (it.page_type, it.encoding) == kind) {
            Some(same) => same.count += more.count,
            None => pages.push(more.clone()),
        }
    }
    let joined = (first.clone().into_builder())
        .set_total_compressed_size(first.compressed_size() + second.compressed_size())
        .set_total_uncompressed_size(first.uncompressed_size() + second.uncompressed_size())
        .set_num_values(first.num_values() + second.num_values())
        .set_page_encoding_stats(pages)
        .set_definition_level_histogram(histogram(|it| it.definition_level_histogram()))
        .set_repetition_level_histogram(histogram(|it| it.repetition_level_histogram()));
    let is_signed = first.column_descr().sort_order().is_signed();
    let statistics = match first.statistics().zip(second.statistics()) {
        Some((Statistics::Boolean(a), Statistics::Boolean(b))) => join(a, b, Ord::cmp).into(),
        Some((Statistics::Int32(a), Statistics::Int32(b))) if is_signed => {
            join(a, b, Ord::cmp).into()
        }
        Some((Statistics::Int64(a), Statistics::Int64(b))) if is_signed => {
            join(a, b, Ord::cmp).into()
        }
        Some((Statistics::Int32(a), Statistics::Int32(b))) => {
            join(a, b, |a, b| a.cast_unsigned().cmp(&b.cast_unsigned())).into()
        }
        Some((Statistics::Int64(a), Statistics::Int64(b))) => {
            join(a, b, |a, b| a.cast_unsigned().cmp(&b.cast_unsigned())).into()
        }
        Some((Statistics::Float(a), Statistics::Float(b))) => join(a, b, f32::total_cmp).into(),
        Some((Statistics::Double(a), Statistics::Double(b))) => join(a, b, f64::total_cmp).into(),
        _ => return Ok(joined.clear_statistics().build()?),
    };
    Ok(joined.set_statistics(statistics).build()?)
}

/// What one writer would have found for both. NaN is a bound only where there is no other value.
fn join<T: Copy + PartialOrd>(
    first: &ValueStatistics<T>,
    second: &ValueStatistics<T>,
    order: impl Fn(&T, &T) -> Ordering + Copy,
) -> ValueStatistics<T> {
    let all = [first.min_opt(), first.max_opt(), second.min_opt(), second.max_opt()];
    let all = all.into_iter().flatten().copied();
    let is_number = |value: &T| value.partial_cmp(value).is_some();
    let has_number = all.clone().any(|value| is_number(&value));
    let bounds = all.filter(|value| is_number(value) == has_number);
    let (min, max) = (bounds.clone().min_by(order), bounds.max_by(order));
    let sum = |counts: [Option<u64>; 2]| counts.into_iter().flatten().reduce(|a, b| a + b);
    ValueStatistics::new(min, max, None, sum([first, second].map(|it| it.null_count_opt())), false)
        .with_nan_count(sum([first, second].map(|it| it.nan_count_opt())))
        .with_backwards_compatible_min_max(first.is_min_max_backwards_compatible())
}

/// Where a column's writer puts its pages.
#[derive(Clone)]
struct Pages(Arc<Mutex<TrackedWrite<Vec<u8>>>>);

impl Default for Pages {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(TrackedWrite::new(Vec::new()))))
    }
}

impl PageWriter for Pages {
    fn write_page(&mut self, page: CompressedPage) -> parquet::errors::Result<PageWriteSpec> {
        SerializedPageWriter::new(&mut self.0.lock()).write_page(page)
    }

    fn close(&mut self) -> parquet::errors::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use beamfence::table::{Column, ColumnType};

    use super::super::fields::list_field;
    use super::super::groups::Groups;
    use super::*;

    #[test]
    fn joined_pieces_have_the_statistics_of_one_piece_with_all_their_rows() {
        let fields = [ColumnType::F32, ColumnType::F64].map(|it| list_field("x", it).unwrap());
        let groups = Groups::new(tempfile::tempfile().unwrap(), fields.into()).unwrap();
        let lists: [&[f32]; 6] =
            [&[], &[f32::NAN], &[0.0], &[-0.0], &[2.0, f32::NAN], &[-3.0, 1.0]];
        let row = |values: &[f32]| {
            let mut row = Row::default();
            row.push_list(Column::F32(values));
            row.push_list(Column::F64(&Vec::from_iter(values.iter().map(|&it| it.into()))));
            row
        };
        for rows in lists.iter().flat_map(|first| lists.map(|second| [row(first), row(second)])) {
            for column in groups.columns().iter().cloned().enumerate() {
                let encode = |rows| {
                    Piece::encode(rows, column.clone(), groups.properties().clone()).unwrap()
                };
                let mut joined = encode(&rows[..1]);
                joined.join(encode(&rows[1..])).unwrap();
                // As text, in which NaN equals itself and zero has a sign.
                let [joined, whole] = [joined, encode(&rows)].map(|Piece { closed, .. }| {
                    let it = closed.metadata;
                    let levels = [it.definition_level_histogram(), it.repetition_level_histogram()];
                    format!("{:?}", (closed.rows_written, it.num_values(), it.statistics(), levels))
                });
                assert_eq!(joined, whole);
            }
        }
    }
}
