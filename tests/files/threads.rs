//! Files that many threads have formatted, encoded and filled.

use crate::scratch::Scratch;

#[test]
fn no_file_depends_on_threads_or_streams() {
    // Several batches of Parquet, and a histogram too large for each thread to have its own.
    let job = Scratch::new(
        "source.type = 'Empty'
        modules.r.type = 'Random'
        outputs.text = { type = 'Csv', file = 'r.csv', products = ['r'] }
        outputs.columns = { type = 'Parquet', file = 'r.parquet', products = ['r'] }
        [outputs.bins]
        type = 'Histogram'
        file = 'r.json'
        weight = { src = 'r', column = 'value' }
        histograms.few = { src = 'r', axes = [{ column = 'value', bins = 3, range = [0, 1] }] }
        histograms.many = { src = 'r', axes = [{ column = 'value', bins = 70000, range = [0, 1] }] }",
    );
    let run = |options: &str| {
        job.succeeds(&format!("run job.toml -n 15000 --force {options}"));
        // The footer has the configuration.
        let mut parquet = job.bytes("r.parquet");
        let footer = u32::from_le_bytes(parquet[parquet.len() - 8..][..4].try_into().unwrap());
        parquet.truncate(parquet.len() - 8 - footer as usize);
        [job.bytes("r.csv"), parquet, job.bytes("r.json")]
    };
    assert!(run("-t 1 -s 1") == run("-t 4 -s 9"));
    assert_eq!(job.dump("r.parquet", "source:r"), job.text("r.csv"));
    let (sums, rows) = (job.json("r.json"), job.numbers("r.csv"));
    for name in ["few", "many"] {
        let values = sums[name]["storage"]["values"].as_array().unwrap();
        let total: f64 = values.iter().map(|it| it.as_f64().unwrap()).sum();
        assert!((total - rows.iter().map(|row| row[3]).sum::<f64>()).abs() < 1e-6, "{name}");
    }
}

#[test]
fn a_row_groups_statistics_cover_all_of_its_batches() {
    let job = Scratch::new(
        "source = { type = 'Parquet', files = ['in.parquet'] }
        outputs.out = { type = 'Parquet', file = 'out.parquet', products = ['source:t'] }",
    );
    // Each event is large enough to be a batch of its own, and to be split by columns.
    let write = r#"
import pyarrow as pa, pyarrow.parquet as pq
nan = float("nan")
def lists(kind, *values):
    return pa.array([[value] * 80_000 for value in values] + [[]], pa.list_(kind))
pq.write_table(pa.table({
    "t_u32": lists(pa.uint32(), 5, 2**32 - 1, 1), "t_u64": lists(pa.uint64(), 2**63, 7, 9),
    "t_i8": lists(pa.int8(), 5, -3, 6), "t_i64": lists(pa.int64(), -1, 2**40, 0),
    "t_f32": lists(pa.float32(), nan, 2, -1), "t_f64": lists(pa.float64(), 3, -4, nan),
    "t_flag": lists(pa.bool_(), True, False, True),
}), "in.parquet")
"#;
    if !job.python("pyarrow", write) {
        return;
    }
    job.succeeds("run job.toml -t 3");
    let check = r#"
import pyarrow.parquet as pq
given, file = pq.read_table("in.parquet"), pq.ParquetFile("out.parquet")
assert file.num_row_groups == 1
written, group = file.read(), file.metadata.row_group(0)
for index, name in enumerate(given.column_names):
    values = given[name].to_pylist()
    assert repr(written["source_" + name].to_pylist()) == repr(values), name
    numbers = [value for row in values for value in row[:1] if value == value]
    column = group.column(3 + index)
    assert column.num_values == 240_001 and column.statistics.null_count == 1, name
    # pyarrow does not show the bounds of floats.
    if name not in ["t_f32", "t_f64"]:
        assert (column.statistics.min, column.statistics.max) == (min(numbers), max(numbers)), name
"#;
    job.python("pyarrow", check);
}
