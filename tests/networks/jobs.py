"""Running models on made-up events, and comparing what comes out."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
from models import Case

LIBRARY = next((Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.so*"))
COLUMNS = 48
# Each event's rows, as [row][column].
Events = list[np.ndarray]


def beamfence(*words: object, library: object = "/nowhere.so") -> subprocess.CompletedProcess[str]:
    """ONNX Runtime is out of its reach unless `library` is given."""
    command = [os.environ["BINARY"], *map(str, words)]
    environment = os.environ | {"ORT_DYLIB_PATH": str(library)}
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=240, env=environment, check=False
    )
    assert "panicked" not in done.stderr and done.returncode >= 0, done.stderr
    return done


def succeeds(*words: object, **keys: object) -> str:
    done = beamfence(*words, **keys)
    assert done.returncode == 0, done.stderr
    return done.stdout


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(it)}" for k, it in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value)


def write_config(**tables: object) -> None:
    Path("job.toml").write_text("".join(f"{key} = {toml(it)}\n" for key, it in tables.items()))


def write_events(events: Events) -> None:
    offsets, rows = np.cumsum([0, *map(len, events)]), np.vstack(events)
    lists = [pa.ListArray.from_arrays(offsets, column) for column in rows.T.copy()]
    pq.write_table(pa.table({f"rows_c{at}": it for at, it in enumerate(lists)}), "in.parquet")


def made_up(*lengths: int) -> Events:
    rng = np.random.default_rng(len(lengths))
    events = [rng.normal(size=(length, COLUMNS)).astype("f4") for length in lengths]
    write_events(events)
    return events


def module(file: str, inputs: int, outputs: int) -> dict[str, Any]:
    names = {"inputs": [f"c{at}" for at in range(inputs)]}
    names["outputs"] = [f"o{at}" for at in range(outputs)]
    return {"type": "Onnx", "model": file, "src": "source:rows", **names}


def write_job(modules: dict[str, Any], **more: object) -> None:
    output = {"type": "Parquet", "file": "out.parquet", "products": list(modules)}
    tables = {"source": {"type": "Parquet", "files": ["in.parquet"]}, "outputs": {"out": output}}
    write_config(**tables | {"modules": modules} | more)


def modules_of(cases: dict[str, Case], **keys: object) -> dict[str, Any]:
    for name, case in cases.items():
        onnx.save(case.model, f"{name}.onnx")
    return {
        name: module(f"{name}.onnx", case.columns, case.width) | case.keys | keys
        for name, case in cases.items()
    }


def read(label: str, names: list[str], table: pa.Table) -> Events:
    columns = [table[f"{label}_{name}"].combine_chunks() for name in names]
    rows = np.column_stack([it.flatten().to_numpy(zero_copy_only=False) for it in columns])
    return np.split(rows, np.cumsum(columns[0].value_lengths())[:-1])


def run(modules: dict[str, Any], *options: object, **keys: object) -> dict[str, Events]:
    """The job is written already."""
    succeeds("run", "job.toml", "--force", "--summary", "summary.json", *options, **keys)
    table = pq.read_table("out.parquet")
    return {name: read(name, it["outputs"], table) for name, it in modules.items()}


def summary() -> dict[str, Any]:
    return json.loads(Path("summary.json").read_text())


def assert_near(name: str, found: Events, expected: Events) -> None:
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape, (name, ours.shape, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, err_msg=name)


def assert_right(cases: dict[str, Case], events: Events, found: dict[str, Events]) -> None:
    for name, case in cases.items():
        assert_near(name, found[name], [case.expected(event) for event in events])


def assert_same(found: dict[str, Events], expected: dict[str, Events], how: object) -> None:
    for name, events in expected.items():
        assert list(map(len, found[name])) == list(map(len, events)), (name, how)
        np.testing.assert_array_equal(np.vstack(found[name]), np.vstack(events), f"{name} {how}")
