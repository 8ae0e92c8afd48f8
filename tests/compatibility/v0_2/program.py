"""A program written against the Python package of release 0.2.0. It runs in a copy of its folder."""

import json

import awkward as ak
import beamfence
import beamfence.dask  # noqa: F401
import numpy as np

stored = json.load(open("stored/plots.json"))
unset = dict.fromkeys(["outputs.skim", "outputs.named", "outputs.plots.file"])
result = beamfence.run("job.toml", threads=2, backend="cpu", force=True, progress=False, set=unset)
assert result.histograms["plots:mass"].values(flow=True).tolist() == stored["mass"]["storage"]["values"]
assert sorted(result.histograms)[:2] == ["ht", "ht@hard"]
assert result.summary["events"] == json.load(open("stored/summary.json"))["events"]
assert "Path dimuon" in result.cut_flow("di*") and "Processed" in result.timing()


def hard(muons, met, id, least):
    assert isinstance(muons, beamfence.Table) and isinstance(met, beamfence.Row)
    kept = muons[muons["pt"] > least]
    return {"ratio": kept.pt / met.pt, "event": [id.event] * len(kept)}


twice = "__global__ void twice(const float* x, float* y, unsigned n) { if (threadIdx.x < n) y[threadIdx.x] = 2 * x[threadIdx.x]; }"
config: beamfence.Config = {
    "modules": {
        "hard": {"type": "PythonProducer", "function": hard, "src": {"muons": "source:Muon", "met": "source:MET"}, "columns": {"muons": ["pt"]}, "id": True, "parameters": {"least": 5}, "out": {"ratio": "f32", "event": "u64"}},
        "count": {"type": "PythonProducer", "function": "awkward:num", "src": "hard", "arrays": "awkward", "max_events": 2, "out": {"n": "u8"}, "one_row": True},
        "some": {"type": "PythonFilter", "file": "cuts.py", "function": "some", "src": "count", "arrays": "numpy"},
        "twice": {"type": "Kernel", "src": "hard", "code": twice, "kernel": "twice", "args": [{"in": "ratio"}, {"out": "y:f32"}, "rows"]},
    },
    "paths": {"p": ["some"]},
    "outputs": {"kept": {"type": "Arrays", "products": ["hard", "count", "twice", "source:event"], "select": ["p"]}},
}
source = {"Muon_pt": ak.Array([[8.0, 2.0], [], [6.0, 12.0]]), "MET": ak.Array({"pt": [2.0, 1.0, 3.0]}), "w": np.arange(3)}
options: beamfence.Options = {"source": source, "backend": "cpu"}
expected = [
    {"run": 1, "lumi": 1, "event": 1, "hard": [{"ratio": 4, "event": 1}], "count": {"n": 1}, "twice": [{"y": 8}], "w": 0},
    {"run": 1, "lumi": 1, "event": 3, "hard": [{"ratio": 2, "event": 3}, {"ratio": 4, "event": 3}], "count": {"n": 2}, "twice": [{"y": 4}, {"y": 8}], "w": 2},
]
assert beamfence.run(config, **options).arrays["kept"].to_list() == expected
with beamfence.iterate(config, "kept", step=1, **options) as pieces:
    assert [piece.to_list()[0] for piece in pieces] == expected
assert pieces.result.summary["paths"]["p"]["passed"] == 2
assert beamfence.check(config, **options).svg.startswith("<svg")

scan = beamfence.scan(config, threads=[1], streams="1x", repeat=1, events=30, out="scan", **options)
assert scan.recommended["process.threads"] == 1 and scan.record["format"] == 1 and "<svg" in scan.report

try:
    beamfence.run(config, threads=0)
    raise AssertionError
except beamfence.ConfigError as error:
    assert isinstance(error, beamfence.Error) and error.summary is None
assert issubclass(beamfence.DeviceError, beamfence.JobError) and issubclass(beamfence.JobTimeoutError, beamfence.JobError)
