"""Models that need ONNX Runtime."""

import json
from pathlib import Path

import jobs
import numpy as np
import pyarrow.parquet as pq
import zoo
from models import Case, Net, padded, weights
from onnx import TensorProto

SHARED, ALONE = "with several events in a call", "with one event in a call"


def cases() -> dict[str, tuple[Case, str]]:
    made = {}
    n = Net()
    x = n.dense(n.Atan(n.input("rows", 5)), 5, 33, 3, last="Softmax")
    made["arc"] = Case(n.model(x, n.ArgMax(x, axis=1)), 5), SHARED

    n = Net()
    made["running_sum"] = Case(n.model(n.CumSum(n.input("rows", 2), 0)), 2), ALONE

    n = Net()
    x = n.input(1, "rows", 4)
    x = n.MatMul(n.Softmax(n.MatMul(x, n.Transpose(x, perm=[0, 2, 1]))), x)
    made["attention"] = Case(n.model(x), 4, lambda it: [it[None]]), ALONE

    n = Net()
    x = n.ReduceSum(n.Asinh(n.input("events", "rows", 3)), [1])
    made["set"] = Case(n.model(x), 3, lambda it: [it[None]], is_per_row=False), ALONE

    n = Net()
    made["rows_last"] = (
        Case(n.model(n.Atan(n.input(3, "rows"))), 3, lambda it: [it.T], np.transpose),
        SHARED,
    )

    n = Net()
    made["of_one_event"] = (
        Case(n.model(n.Atan(n.input(1, "rows", 2))), 2, lambda it: [it[None]]),
        ALONE,
    )

    n = Net()
    made["one_row"] = Case(n.model(n.Atan(n.input(1, 3))), 3, takes_one_row=True), ALONE

    n = Net()
    x = n.MatMul(n.input("rows", 3, element=TensorProto.DOUBLE), weights(3, 2).astype("f8"))
    made["doubles"] = Case(n.model(x), 3, lambda it: [it.astype("f8")]), "ONNX Runtime"

    n = Net()
    x = n.CumSum(n.input("events", 6, 2), 1)
    feed = lambda it: [padded(it, 6, 9)[None]]
    made["padded"] = Case(n.model(x), 2, feed, is_per_row=False, keys={"pad": 9}), SHARED

    # Its rows depend on each other, though none of those of the trial shows it.
    n = Net()
    x = n.input("rows", 1)
    x = n.Floor(n.Atan(n.Div(n.ReduceMin(n.Abs(x), [0]), n.Add(n.Abs(x), 1e6))))
    made["flat"] = Case(n.model(x), 1), ALONE

    for name, rows in (("fixed_16", 16), ("fixed_5", 5)):
        n = Net()
        model = n.model(n.Atan(n.dense(n.input(rows, 2), 2, 3)))
        feed = lambda it, rows=rows: [np.repeat(it, rows, axis=0)]
        case = Case(model, 2, feed, lambda result: result[:1], takes_one_row=True)
        made[name] = case, SHARED if rows == 16 else ALONE

    # These functions round differently at the end of a vector, but too seldom for a trial to see.
    for name in ("Sin", "Tan", "Log", "Elu"):
        n = Net()
        x = n.Asinh(n.dense(n.input("rows", 4), 4, 9, 1, last="Abs"))
        made[f"rounding_{name}"] = Case(n.model(getattr(n, name)(n.Add(x, 1.1))), 4), SHARED

    n = Net()
    made["flattened"] = Case(n.model(n.Reshape(n.Atan(n.input("rows", 3)), [-1])), 3), SHARED
    return made


def other_models_run_in_onnx_runtime_and_never_mix_events() -> None:
    made = cases()
    models = {name: case for name, (case, _) in made.items()}
    modules = jobs.modules_of(models)
    asked = {name: zoo.public()[name] for name in ("seeds", "leading")}
    modules |= jobs.modules_of(asked, engine="onnxruntime")
    events = jobs.made_up(*[0, 1, 2, 3, 17, 40] * 10, 300)
    jobs.write_job(modules)

    lines = jobs.succeeds("check", "job.toml", library=jobs.LIBRARY).splitlines()
    lines = {line.split("`")[1]: line for line in lines if "(Onnx)" in line}
    assert all(way in lines[name] for name, (_, way) in made.items()), lines
    assert "since operator `Atan` (which makes `t0_0`) has no kernel" in lines["arc"]
    assert "a result for each event" in lines["set"] and "`engine` asks" in lines["seeds"]

    alone = jobs.run(modules, "--backend", "cpu", "-t", 1, "-s", 1, library=jobs.LIBRARY)
    jobs.assert_right(models | asked, events, alone)
    assert pq.read_schema("out.parquet").field("arc_o3").type.value_type == "int64"
    for backend, threads in (("cpu", 1), ("sim", 2)):
        options = ("--backend", backend, "-t", threads, "-s", 16, "--trace", "trace.json")
        jobs.assert_same(jobs.run(modules, *options, library=jobs.LIBRARY), alone, options)
        spans = json.loads(Path("trace.json").read_text())["traceEvents"]
        calls = [it for it in spans if it["name"] == "arc" and it.get("args", {}).get("event") == 0]
        assert 0 < len(calls) <= (len(events) / 4 if threads == 1 else len(events))


def an_event_that_the_model_refuses_fails_alone() -> None:
    n = Net()
    kind = n.Cast(n.Sub(n.input("rows", 1), n.Atan(0.0)), to=TensorProto.INT64)
    table = np.arange(200, dtype="f4")
    modules = jobs.modules_of({"net": Case(n.model(n.Gather(table, kind)), 1)})
    jobs.write_events([np.array([[it]], "f4") for it in (1, 2, 500, 3, 4, 5)])
    jobs.write_job(modules, process={"on_error": "skip"})
    done = jobs.beamfence("run", "job.toml", "-t", 1, "-s", 6, library=jobs.LIBRARY)
    assert "event 3" in done.stderr and "out of data bounds" in done.stderr, done.stderr
    found = jobs.read("net", ["o0"], pq.read_table("out.parquet"))
    assert np.vstack(found).ravel().tolist() == [1, 2, 3, 4, 5]

    n = Net()
    x = n.ReduceSum(n.Conv(n.input(1, 2, "rows"), weights(1, 2, 3), pads=[1, 1]), [2])
    case = Case(n.model(x), 2, lambda it: [it.T[None]], is_per_row=False)
    jobs.made_up(4, 0)
    jobs.write_job(jobs.modules_of({"net": case}))
    done = jobs.beamfence("run", "job.toml", "--force", library=jobs.LIBRARY)
    assert "event 2" in done.stderr and "an event with no rows" in done.stderr, done.stderr
