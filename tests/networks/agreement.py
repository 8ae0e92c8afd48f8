"""Whole networks against ONNX Runtime, and one back end against another."""

import json
import os
import shutil
from pathlib import Path

import jobs
import numpy as np
import onnx
import operators
import pyarrow as pa
import pyarrow.parquet as pq
import zoo
from models import Case, Net

LENGTHS = (0, 1, 2, 3, 8, 25, 32, 33, 0, 129, 200, 1, 7, 64)
MODES = ("submit=eager", "submit=graph", "submit=auto", "batch=4")
CONFIGS = Path(os.environ["ROOT"]) / "configs"


def on(backend: str, *settings: str) -> list[str]:
    sets = [word for it in settings for word in ("--set", f"device.{it}")]
    return ["--backend", backend, "-t", "2", "-s", "8", *sets]


def in_every_mode(backend: str, cases: dict[str, Case], lengths: tuple[int, ...]) -> None:
    events, modules = jobs.made_up(*lengths), jobs.modules_of(cases)
    jobs.write_job(modules)
    reference = jobs.run(modules, *on("cpu"))
    jobs.assert_right(cases, events, reference)
    for mode in MODES:
        jobs.assert_same(jobs.run(modules, *on(backend, mode)), reference, mode)
        device = jobs.summary()["device"]
        assert device["kernels"] >= 3 * len(cases) * len(events)
        assert mode != "submit=graph" or device["replayed_commands"] >= device["kernels"]


def models_equal_onnx_runtime_and_give_the_same_bits_in_every_mode() -> None:
    in_every_mode("sim", zoo.everything(), (*LENGTHS, 10_000))


def gpu_gives_the_same_bits_in_every_mode() -> None:
    in_every_mode("cuda", zoo.everything(), (*LENGTHS, 10_000, *LENGTHS))
    in_every_mode("cuda", operators.cases(), operators.LENGTHS)


def from_source() -> None:
    """The CUDA code itself, on the CPU, with each access checked."""
    cases = zoo.everything() | operators.cases()
    modules = jobs.modules_of(cases)
    jobs.made_up(0, 3, 33)
    jobs.write_job(modules)
    reference = jobs.run(modules, *on("cpu"))
    jobs.assert_same(jobs.run(modules, *on("sim", "kernels=source")), reference, "source")

    modules = {name: modules[name] for name in ("wide", "attending_set", "leading")}
    jobs.made_up(0, 130)
    jobs.write_job(modules)
    reference = jobs.run(modules, *on("cpu"))
    checked = jobs.run(modules, *on("sim", "kernels=source", "debug=true"))
    jobs.assert_same(checked, reference, "debug")
    typed_columns(on("sim", "kernels=source"))


def a_row_gives_the_same_bits_in_any_event() -> None:
    cases = zoo.everything()
    modules = jobs.modules_of({name: cases[name] for name in ("seeds", "experts", "wide")})
    (rows,) = jobs.made_up(300)
    jobs.write_job(modules)
    together = jobs.run(modules, *on("cpu"))
    jobs.write_events(np.split(rows, [1, 2, 4, 7, 20, 45, 78, 79]))
    apart = {name: [np.vstack(it)] for name, it in jobs.run(modules, *on("cpu")).items()}
    jobs.assert_same(apart, together, "in small events")


def many_events_at_once_give_what_single_ones_do() -> None:
    cases = {"rows": zoo.experts(), "set": zoo.deep_set(), "again": zoo.attending_set()}
    modules = jobs.modules_of(cases) | jobs.modules_of(
        {"runtime": zoo.experts()}, engine="onnxruntime"
    )
    # So the events of a call have gaps between their rows.
    modules["some"] = {"type": "Cut", "when": "count(source.c0) != 3"}
    axes = [{"value": "o0", "bins": 4, "range": [-1, 1]}]
    sums = {name: {"src": name, "weight": "o1", "axes": axes} for name in (*cases, "runtime")}
    sums["beside"] = {"src": "again", "weight": "set.o2", "axes": axes}
    jobs.made_up(*LENGTHS * 5)
    output = {"type": "Histogram", "file": "sums.json", "select": ["p"], "histograms": sums}
    jobs.write_job(modules, outputs={"out": output}, paths={"p": ["some"]})
    results = []
    for backend, way in (("cpu", "many at once"), ("sim", "one at a time")):
        assert f"Events: {way}" in jobs.succeeds(
            "check", "job.toml", "--backend", backend, library=jobs.LIBRARY
        )
        jobs.succeeds("run", "job.toml", "--force", *on(backend), library=jobs.LIBRARY)
        results.append(
            {name: it["storage"] for name, it in json.loads(Path("sums.json").read_text()).items()}
        )
    assert results[0] == results[1] and all(any(it["values"]) for it in results[0].values())


def typed_columns(options: list[str]) -> None:
    """Each column is passed through a network as it is, from the host and from the device."""
    types = ["bool", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64", "f32", "f64"]
    arrays = {"bool": np.array([True, False, True])}
    for name in types[1:]:
        kind = np.dtype(f"{name[0]}{int(name[1:]) // 8}")
        limits = np.finfo("f4") if name[0] == "f" else np.iinfo(kind)
        arrays[name] = np.array([limits.min, 3, limits.max], kind)
    lists = {f"rows_{name}": pa.ListArray.from_arrays([0, 3], it) for name, it in arrays.items()}
    pq.write_table(pa.table(lists), "in.parquet")
    spelled = ["unsigned char", "unsigned char", "unsigned short", "unsigned", "unsigned long long"]
    spelled += ["signed char", "short", "int", "long long", "float", "double"]
    parameters = "".join(f"const {it}* a{at}, {it}* b{at}, " for at, it in enumerate(spelled))
    body = "".join(f"b{at}[threadIdx.x] = a{at}[threadIdx.x];" for at in range(len(types)))
    Path("copy.cu").write_text(
        f"__global__ void copy({parameters} unsigned n) {{ if (threadIdx.x < n) {{ {body} }} }}"
    )
    arguments = [it for name in types for it in ({"in": name}, {"out": f"{name}:{name}"})]
    net = Net()
    onnx.save(net.model(net.Identity(net.input("rows", len(types)))), "same.onnx")
    host = jobs.module("same.onnx", 0, len(types)) | {"inputs": types}
    modules = {"host": host, "device": host | {"src": "copy"}}
    jobs.write_job(modules)
    listed = ", ".join(map(jobs.toml, [*arguments, "rows"]))
    keys = f'type = "Kernel", src = "source:rows", file = "copy.cu", kernel = "copy", args = [{listed}]'
    found = jobs.run(modules, *options, "--set", f"modules.copy={{ {keys} }}")
    expected = [np.column_stack([it.astype("f4") for it in arrays.values()])]
    jobs.assert_same(found, {"host": expected, "device": expected}, options)


def lengths_on_the_device(backend: str) -> None:
    """Only the device knows how many pixel tracks there are. It has room for 2,048."""
    cases = zoo.everything()
    cases = {name: cases[name] for name in ("deep_set", "attending_set", "leading")}
    names = ["eta", "phi", "charge", "d0", "z0_error", "chi2"]
    modules = jobs.modules_of(cases, src="tracks")
    for name, case in cases.items():
        modules[name]["inputs"] = names[: case.columns]
    shutil.copy(CONFIGS / "pixeltrack-device.toml", ".")
    output = {"type": "Parquet", "file": "out.parquet", "products": [*modules, "tracks"]}
    more = {"include": ["pixeltrack-device.toml"], "source": {"pileup": 5, "replay": False}}
    jobs.write_config(**more, modules=modules, outputs={"out": output})
    reference = jobs.run(modules, "-n", 6, *on("cpu"))
    tracks = jobs.read("tracks", names, pq.read_table("out.parquet"))
    assert all(10 < len(event) < 1000 for event in tracks)
    jobs.assert_right(cases, [event.astype("f4") for event in tracks], reference)
    assert "tracks@" not in jobs.succeeds(
        "graph", "job.toml", "--backend", backend, "--ancestors", "deep_set"
    )
    for mode in MODES:
        jobs.assert_same(jobs.run(modules, "-n", 6, *on(backend, mode)), reference, mode)


def columns_of_every_type_and_lengths_on_the_device() -> None:
    typed_columns(on("sim"))
    lengths_on_the_device("sim")


def gpu_takes_columns_of_every_type_and_lengths_on_the_device() -> None:
    typed_columns(on("cuda"))
    lengths_on_the_device("cuda")


def weights_go_to_each_device_once() -> None:
    net = Net()
    modules = jobs.modules_of(
        {"net": Case(net.model(net.dense(net.input("rows", 1), 1, 1000, 1000, 1)), 1)}
    )
    size = os.path.getsize("net.onnx")
    jobs.made_up(*[1] * 12)
    jobs.write_job(modules)
    reference = jobs.run(modules, *on("cpu"))
    for devices in (1, 3):
        found = jobs.run(modules, *on("sim", f"devices={list(range(devices))}"))
        jobs.assert_same(found, reference, devices)
        device = jobs.summary()["device"]
        assert len(device["names"]) == devices
        assert size < device["peak_bytes"] < 2 * size, device


def the_kernels_compile_and_can_be_replayed() -> None:
    jobs.made_up(1)
    jobs.write_job(jobs.modules_of({"wide": zoo.wide()}))
    text = jobs.succeeds("check", "job.toml", "--backend", "sim", "--compile", "sm_75")
    assert text.count("compiles, and can be replayed") == 5, text
    assert "`wide` (Onnx): a result for each row, from kernels on the device\n" in text


def the_bundled_network_tells_fake_tracks() -> None:
    jobs.succeeds("init", "pixeltrack-score")
    output = {"type": "Parquet", "file": "out.parquet", "products": ["scored", "good", "truth"]}
    more = {"include": ["pixeltrack-score.toml"], "source": {"replay": False}}
    jobs.write_config(**more, modules={"truth": {"type": "TrackTruth"}}, outputs={"out": output})
    jobs.succeeds("run", "job.toml", "-n", 30, *on("cpu"))
    table = pq.read_table("out.parquet")
    genuine = np.vstack(jobs.read("truth", ["genuine"], table))[:, 0]
    scores = np.vstack(jobs.read("scored", ["score"], table))[:, 0]
    kept = np.vstack(jobs.read("good", ["score"], table))[:, 0]
    passes = scores >= kept.min()
    assert passes.sum() == len(kept)
    assert passes[genuine].mean() > 0.995 and passes[~genuine].mean() < 0.85
