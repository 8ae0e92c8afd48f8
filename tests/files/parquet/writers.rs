//! Files that other programs wrote, against what those programs read from them.

use crate::scratch::Scratch;
use crate::support;

/// `copy(file, products)` runs a job that writes them to Parquet, and returns that as pyarrow reads it.
fn prelude() -> String {
    format!(
        r#"
import json, subprocess, numpy as np, pyarrow as pa, pyarrow.parquet as pq
def copy(files, products, *options):
    open("copy.toml", "w").write(f"""source = {{{{ type = 'Parquet', files = {{json.dumps(files)}} }}}}
outputs.o = {{{{ type = 'Parquet', file = 'copy.parquet', products = {{json.dumps(products)}} }}}}""")
    subprocess.run([{:?}, "run", "copy.toml", "--force", "--backend", "cpu", *options], check=True)
    return pq.read_table("copy.parquet")
"#,
        support::binary()
    )
}

#[test]
fn every_type_codec_encoding_and_page_layout_is_read_exactly() {
    let script = r#"
rng = np.random.default_rng(1)
lengths = rng.choice([0, 0, 1, 2, 9, 40], 1500)
lengths[700] = 20_000
offsets = np.concatenate([[0], np.cumsum(lengths)])
def values(kind, count):
    if kind.startswith("float"): return rng.normal(size=count).astype(kind)
    if kind == "bool": return rng.random(count) < 0.5
    return rng.integers(np.iinfo(kind).min, np.iinfo(kind).max, count, kind, endpoint=True)
kinds = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64".split()
is_null = pa.array((lengths == 0) & (rng.random(len(lengths)) < 0.5))
columns = {f"L_{k}": pa.ListArray.from_arrays(offsets, values(k, offsets[-1]), mask=is_null) for k in kinds}
columns |= {f"S_{k}": values(k, len(lengths)) for k in kinds}
table = pa.table(columns)
plain = dict(use_dictionary=False)
paths = [(f"L_{k}.list.element", k) for k in kinds] + [(f"S_{k}", k) for k in kinds]
packed = {p: "DELTA_BINARY_PACKED" if "int" in k else "BYTE_STREAM_SPLIT" for p, k in paths if k != "bool"}
settings = [dict(compression=codec) for codec in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]] + [
    dict(data_page_version="2.0", data_page_size=500, write_page_checksum=True),
    dict(row_group_size=333, data_page_size=100, write_batch_size=7, use_compliant_nested_type=False, **plain),
    dict(column_encoding=packed, data_page_version="2.0", compression="zstd", **plain),
]
for index, setting in enumerate(settings):
    pq.write_table(table, f"{index}.parquet", **setting)
copied = copy([f"{index}.parquet" for index in range(len(settings))], ["source:L", "source:S"])
for name in columns:
    found = copied[f"source_{name}"].combine_chunks()
    given = table[name].combine_chunks()
    flat, counts = (given.flatten(), lengths) if name[0] == "L" else (given, np.ones(len(lengths)))
    flat = flat.to_numpy(zero_copy_only=False)
    assert found.type.value_type == pa.from_numpy_dtype(np.float32 if flat.dtype == np.float16 else flat.dtype)
    assert np.array_equal(found.value_lengths(), np.tile(counts, len(settings))), name
    assert np.array_equal(found.flatten().to_numpy(zero_copy_only=False), np.tile(flat, len(settings))), name
"#;
    Scratch::new("").python("numpy, pyarrow", &(prelude() + script));
}

#[test]
fn files_may_differ_in_order_nullability_shape_of_records_and_number_types() {
    let script = r#"
required = pa.list_(pa.field("element", pa.float32(), nullable=False))
pq.write_table(pa.table({"Jet_pt": pa.array([[0.5]], required), "Jet_id": pa.array([[255]], pa.list_(pa.uint8())),
                         "run": pa.array([3], pa.uint32())}), "a.parquet")
pq.write_table(pa.table({"note": ["x"], "run": [4.0], "Jet_id": [[-2**40]], "Jet_pt": [[0.1]]}), "b.parquet")
pq.write_table(pa.table({"Jet": [[{"id": 7, "pt": 2.0}]], "run": [5]}), "c.parquet")
pq.write_table(pa.table({"Jet": [{"id": [8], "pt": [3.0]}], "run": [6]}), "d.parquet")
found = copy([f"{name}.parquet" for name in "abcd"], ["source:Jet"]).to_pydict()
assert found["source_Jet_pt"] == [[0.5], [0.1], [2.0], [3.0]], found
assert found["source_Jet_id"] == [[255], [-2**40], [7], [8]], found
assert found["run"] == [3, 4, 5, 6] and found["event"] == [1, 2, 3, 4]
"#;
    Scratch::new("").python("numpy, pyarrow", &(prelude() + script));
}

#[test]
fn files_without_rows_or_with_only_empty_lists_need_no_types() {
    let script = r#"
floats = pa.list_(pa.float32())
for name, columns in dict(
    full={"event": [1], "Jet_pt": pa.array([[0.5]], floats)},
    records={"event": [2], "Jet": pa.array([[{"pt": 2}]], pa.list_(pa.struct({"pt": pa.float32()})))},
    no_jets={"event": [3, 4], "Jet_pt": [[], None]},
    no_records={"event": [5], "Jet": [[]]},
    null_jet={"event": [6], "Jet_pt": [[None]]},
    no_rows={"event": [], "Jet_pt": []},
    no_columns={},
).items():
    pq.write_table(pa.table(columns), name)
found = copy(["no_rows", "no_jets", "no_columns", "full", "null_jet"], ["source:Jet"], "--set", "process.on_error=skip")
assert found["event"].to_pylist() == [3, 4, 1] and found["source_Jet_pt"].to_pylist() == [[], [], [0.5]], found
assert found["source_Jet_pt"].type.value_type == pa.float32()
assert copy(["records", "no_records", "no_rows"], ["source:Jet"])["source_Jet_pt"].to_pylist() == [[2.0], []]
"#;
    Scratch::new("").python("numpy, pyarrow", &(prelude() + script));
}

#[test]
fn an_integer_is_not_rounded_because_another_file_has_floats() {
    let script = r#"
pq.write_table(pa.table({"id": [[2**53 + 1], [2**60], [2**63 - 1]]}), "a.parquet")
pq.write_table(pa.table({"id": [[0.5]]}), "b.parquet")
found = copy(["a.parquet", "b.parquet"], ["source"], "--set", "process.on_error=skip").to_pydict()
assert found["event"] == [2, 4] and found["source_id"] == [[2**60], [0.5]], found
"#;
    Scratch::new("").python("numpy, pyarrow", &(prelude() + script));
}

#[test]
fn the_log_says_what_is_not_used() {
    let job = Scratch::new("source = { type = 'Parquet', files = ['a.parquet'] }");
    let script = r#"
pq.write_table(pa.table({"event": [{"run": 5}], "Jet": [[{"pt": 1, "tag": "b"}]], "Tau_pt": [[]]}), "a.parquet")
"#;
    if job.python("numpy, pyarrow", &(prelude() + script)) {
        let words = ["`event` is a record", "some members of `Jet`", "`Tau_pt`: no file gives"];
        job.fails("run job.toml", 0, &words);
    }
}

#[test]
fn a_null_at_any_level_or_a_bad_number_fails_only_its_event() {
    let script = r#"
good = {"p": {"x": 1.0}}
pq.write_table(pa.table({
    "event": [1, 2, 3, 4, 5, None, -7, 8, 9, 10],
    "run": [2, 2, 2, 2, 2, 2, 2, 2**32, 2, 2],
    "Jet": [[good], [{"p": None}], [good, {"p": {"x": None}}], None] + [[good]] * 6,
    "MET": [{"pt": 1.0}] * 4 + [None] + [{"pt": 1.0}] * 5,
    "Mu": [{"pt": [1.0]}] * 8 + [None, {"pt": None}],
}), "a.parquet")
found = copy(["a.parquet"], ["source:Jet", "source:MET", "source:Mu"], "--set", "process.on_error=skip").to_pydict()
assert found["event"] == [1, 4, 10], found
assert found["source_Jet_p_x"] == [[1.0], [], [1.0]] and found["source_Mu_pt"] == [[1.0], [1.0], []], found
"#;
    Scratch::new("").python("numpy, pyarrow", &(prelude() + script));
}

#[test]
fn whole_nanoaod_files_that_uproot_has_converted_are_read_as_it_reads_them() {
    let Some(shared) = support::shared() else { return };
    let script = format!(
        r#"
import os, awkward as ak, uproot
for name, tables in [("nano_dy", "Jet MET LHEPdfWeight PSWeight event"), ("pfnano", "PFCands HLT"),
                     ("nanoAOD_2015_CMS_Open_Data_ttbar", "Muon LHEScaleWeight"), ("NanoAODv5_sample", "Electron")]:
    os.symlink(os.path.join({:?}, name + ".root"), "nano.root")
    whole = uproot.open("nano.root:Events").arrays()
    pq.write_table(ak.to_arrow_table(whole, extensionarray=False), "nano.parquet")
    tree, tables = uproot.open("nano.root:Events"), tables.split()
    assert len(pq.read_schema("nano.parquet")) == len(tree.keys())
    found = copy(["nano.parquet"], [f"source:{{table}}" for table in tables])
    assert found["event"].to_pylist() == tree["event"].array().tolist()
    products = json.loads(found.schema.metadata[b"beamfence.products"])
    for table in tables:
        for column in products[f"source:{{table}}"]:
            given = tree[column if table in ("event", column) else f"{{table}}_{{column}}"].array()
            copied = ak.from_arrow(found[f"source_{{table}}_{{column}}"])
            assert ak.array_equal(copied, given if given.ndim == 2 else given[:, None], equal_nan=True, same_content_types=False, check_regular=False), column
    os.remove("nano.root")
"#,
        std::fs::canonicalize(shared.join("data/root")).unwrap()
    );
    Scratch::new("").python("awkward, pyarrow, uproot", &(prelude() + &script));
}
