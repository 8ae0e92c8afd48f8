"""Modules in Python, and kernels in strings."""

import gc
import json
import threading
from pathlib import Path

import awkward as ak
import beamfence
import numpy as np
import pytest
from conftest import ROOT, arrays_of, command, events

HARD = {
    "numpy": lambda muons, least: {
        "pt": muons.pt[muons.pt > least],
        "n": np.flatnonzero(muons["pt"] > least),
    },
    "awkward": lambda muons, least: ak.zip({"pt": muons.pt, "n": ak.local_index(muons)})[
        muons.pt > least
    ],
}
TWO = {
    "numpy": lambda hard, met: len(hard) >= 2 or met.pt > 60,
    "awkward": lambda hard, met: (ak.num(hard) >= 2) | (met.pt > 60),
}


def module(kind, function, arrays="numpy", **keys):
    return {"type": f"Python{kind}", "function": function, "arrays": arrays, **keys}


def selection(arrays):
    out = {"out": {"pt": "f32", "n": "u8"}, "parameters": {"least": 20}}
    axes = [{"value": "pt", "bins": 20, "range": [0, 200]}]
    return {
        "modules": {
            "some": {"type": "Cut", "when": "weight > 0.7"},
            "hard": module(
                "Producer", HARD[arrays], arrays, src="source:Muon", columns=["pt"], **out
            ),
            "two": module("Filter", TWO[arrays], arrays, src={"met": "source:MET", "hard": "hard"}),
        },
        "paths": {"p": ["some", "two"]},
        "outputs": {
            "kept": arrays_of("hard", select=["p"]),
            "plots": {
                "type": "Histogram",
                "select": ["p"],
                "histograms": {"pt": {"src": "hard", "axes": axes}},
            },
        },
    }


def of_one(kind, function, arrays="numpy", **keys):
    """A pipeline of one module, on the muons."""
    modules = {"m": module(kind, function, arrays, src="source:Muon", **keys)}
    output = arrays_of("m") if kind == "Producer" else arrays_of(select=["p"])
    return {"modules": modules, "paths": {"p": ["m"]}, "outputs": {"o": output}}


@pytest.mark.parametrize("threads", [1, 3])
def test_a_selection_gives_what_plain_awkward_does(arrays, pace, threads):
    given = events(300 if pace else 9000)
    config = selection(arrays) | {"variations": {"tight": {"modules.hard.parameters.least": 40}}}
    result = beamfence.run(config, source=given, threads=threads, set=pace)
    for suffix, least in [("", 20), ("@tight", 40)]:
        hard = HARD["awkward"](given.Muon, least)
        passes = (given.weight > 0.7) & TWO["awkward"](hard, given.MET)
        found = result.arrays["kept" + suffix]
        assert found.event.to_list() == given.event[passes].to_list()
        assert found.hard.to_list() == hard[passes].to_list()
        assert result.summary["paths"]["p" + suffix]["passed"] == ak.sum(passes) > 0
        assert result.histograms["pt" + suffix].sum(flow=True) == ak.count(hard.pt[passes])


def test_a_function_gets_each_event_once_and_awkward_many_from_any_block(arrays, dimuon):
    calls = []

    def note(muons, id):
        calls.append(np.atleast_1d(id.event).tolist())
        return muons

    given = events(9000)
    config = of_one("Producer", note, arrays, id=True, out={"pt": "f32"}, max_events=3000)
    found = beamfence.run(config, source=given, threads=2).arrays["o"]
    assert found.m.pt.to_list() == given.Muon.pt.to_list()
    assert sorted(np.concatenate(calls)) == given.event.to_list()
    assert arrays == "numpy" or 200 < max(map(len, calls)) <= 3000
    calls.clear()
    beamfence.run(config | {"source": {"type": "Root", "files": ["data/*.root"]}})
    assert sum(map(len, calls)) == 2000 and (arrays == "numpy" or len(calls) < 20)


def test_an_exception_fails_its_event_with_the_traceback(arrays, pace, caplog):
    def picky(muons, id):
        if np.isin(np.asarray(id.event), [1007, 1250]).any():
            raise ValueError("not that one")
        return id.event % 2 == 0

    config, given = of_one("Filter", picky, arrays, id=True), events(400)
    with pytest.raises(beamfence.JobError, match="`m`.* event (1007|1250)") as raised:
        beamfence.run(config, source=given, set=pace)
    assert 'in picky\n    raise ValueError("not that one")' in str(raised.value)
    assert "_functions.py" not in str(raised.value)
    assert isinstance(raised.value.__cause__, ValueError)

    result = beamfence.run(config, source=given, set=pace | {"process.on_error": "skip"})
    assert result.summary["events"] == {"read": 400, "completed": 398, "failed": 2}
    assert result.arrays["o"].event.to_list() == [it for it in range(1000, 1400, 2) if it != 1250]
    assert caplog.text.count("in picky") == 2


def test_a_function_of_one_event_is_never_called_again(pace):
    calls = []

    def flaky(muons, id):
        calls.append(id.event)
        assert len(calls) % 500
        return True

    config = of_one("Filter", flaky, id=True)
    config["modules"]["after"] = module("Filter", lambda id: id.event % 700 > 0 or None, id=True)
    config["paths"]["q"] = ["m", "after"]
    result = beamfence.run(config, source=events(3000), set=pace | {"process.on_error": "skip"})
    assert sorted(calls) == list(range(1000, 4000))
    assert result.summary["paths"]["p"]["errors"] == 6 < result.summary["paths"]["q"]["errors"]


def test_a_result_of_the_wrong_length_ends_the_job_even_under_skip():
    config = of_one("Producer", lambda it: ak.flatten(it.pt), "awkward", out={"pt": "f32"})
    with pytest.raises(beamfence.JobError, match="entries for .* events"):
        beamfence.run(config, source=events(2000), set={"process.on_error": "skip"})


def test_an_error_that_does_not_come_again_gets_a_warning(caplog):
    def small(muons):
        assert len(muons) < 30
        return ak.num(muons) > 0

    beamfence.run(of_one("Filter", small, "awkward"), source=events(100), threads=1)
    assert "but not for fewer: raised AssertionError" in caplog.text


def test_the_rows_of_one_event_can_be_masked_indexed_and_looped_over():
    def pick(muons):
        hard = muons[muons.pt > 20]
        assert [it.pt for it in hard] == [hard[row]["pt"] for row in range(len(hard))]
        assert not hard or hard[-1].pt == hard.pt[-1]
        return hard[::-1]

    given = events(50)
    found = beamfence.run(of_one("Producer", pick, out={"pt": "f32"}), source=given).arrays["o"]
    assert found.m.pt.to_list() == given.Muon.pt[given.Muon.pt > 20][:, ::-1].to_list()


def test_parts_and_attempts_of_other_code_are_refused(monkeypatch):
    rows = {"o": {"type": "Csv", "file": "o.csv", "products": ["paths"]}}
    for shard, function in enumerate([lambda it: len(it) > 0, lambda it: len(it) > 1]):
        beamfence.run(
            of_one("Filter", function) | {"outputs": rows}, source=events(9), shard=f"{shard}/2"
        )
    assert (
        "different configurations"
        in command("merge", "-o=o.csv", "o.0-of-2.csv", "o.1-of-2.csv", status=2).stderr
    )

    monkeypatch.setenv("PYTHONPATH", ".")
    Path("cuts.py").write_text("def f(): return True")
    Path("job.toml").write_text("""source.type = "Empty"
        modules.f = { type = "PythonFilter", function = "cuts:f" }
        paths.p = ["f"]
        outputs.o = { type = "Csv", file = "o.csv", products = ["paths"] }""")
    command("job.toml", "--duration=10ms")
    Path("cuts.py").write_text("def f(): return False")
    assert "cuts.py" in command("job.toml", "--resume", "--duration=10ms", status=2).stderr


def test_a_bad_event_among_many_is_found_in_few_calls():
    calls = []

    def picky(muons, id):
        calls.append(len(muons))
        assert not ak.any(id.event == 7000)
        return ak.num(muons) > 5

    config = of_one("Filter", picky, "awkward", id=True)
    result = beamfence.run(config, source=events(9000), set={"process.on_error": "skip"})
    assert result.summary["events"]["failed"] == 1 and len(calls) < 100


@pytest.mark.parametrize("kind", [StopIteration, SystemExit, KeyboardInterrupt])
def test_no_exception_ends_anything_but_its_event(kind, arrays):
    def raises(_):
        raise kind

    with pytest.raises(beamfence.JobError, match=kind.__name__):
        beamfence.run(of_one("Filter", raises, arrays), source=events(20))


def test_an_array_that_is_kept_stays_valid_and_cannot_be_written(arrays, pace):
    kept = []

    def keep(muons, id):
        kept.append((np.atleast_1d(id.event)[0], muons.pt))
        return id.event > 0

    given = events(500)
    beamfence.run(of_one("Filter", keep, arrays, id=True), source=given, set=pace)
    beamfence.run(selection("numpy"), source=events(600))
    gc.collect()
    kept.sort(key=lambda it: it[0])
    if arrays == "numpy":
        assert [pt.tolist() for _, pt in kept] == given.Muon.pt.to_list()
        assert not kept[0][1].flags.writeable
    else:
        found = ak.concatenate([ak.flatten(pt) for _, pt in kept])
        assert sorted(found.to_list()) == sorted(ak.flatten(given.Muon.pt).to_list())


def test_results_are_converted_for_each_event_by_itself():
    reused = np.zeros(1)
    results = [[2**64 - 1, 1], [], None, 2.0, np.array([True]), reused, reused]

    def give(_, id):
        reused[0] = id.event
        return results[id.event - 1000]

    found = beamfence.run(of_one("Producer", give, id=True, out={"x": "u64"}), source=events(7))
    assert found.arrays["o"].m.x.to_list() == [[2**64 - 1, 1], [], [], [2], [1], [1005], [1006]]


@pytest.mark.parametrize(
    ("arrays", "out", "function", "text"),
    [
        ("numpy", None, lambda it: None, "True or False, not NoneType"),
        ("numpy", None, lambda it: it.pt > 0, "True or False, not ndarray"),
        ("numpy", None, lambda it: it.ptt, "no column 'ptt'; the module gets pt, charge"),
        ("numpy", {"x": "u8"}, lambda it: 256, "`x` has 256, which is no u8"),
        ("numpy", {"x": "i64"}, lambda it: 2.0**63, "which is no i64"),
        ("numpy", {"x": "u64"}, lambda it: [-1], "`x` has -1, which is no u64"),
        ("numpy", {"x": "i32"}, lambda it: np.nan, "`x` has nan"),
        ("numpy", {"x": "bool"}, lambda it: 0.5, "`x` has 0.5"),
        ("numpy", {"x": "f32"}, lambda it: "1", "must be a number"),
        ("numpy", {"x": "f32"}, lambda it: [[1], [2, 3]], "must be a number"),
        ("numpy", {"x": "f32"}, lambda it: np.ma.array([1], mask=[1]), "masked"),
        ("numpy", {"x": "f32", "y": "f32"}, lambda it: {"x": 1}, "`out` has the column `y`"),
        ("numpy", {"x": "f32", "y": "f32"}, lambda it: {"x": 1, "y": [1, 2]}, "`y` has 2 rows"),
        ("awkward", None, lambda it: True, "must be an array over the events"),
        ("awkward", None, lambda it: it.pt > 0, "reduce it with ak.any"),
        ("awkward", None, lambda it: ak.firsts(it.pt) > 0, "ak.fill_none"),
        ("awkward", {"x": "f32"}, lambda it: it.pt[ak.num(it) > 0], "each event needs one"),
        ("awkward", {"x": "f32"}, lambda it: ak.mask(it.pt, ak.num(it) > 0), "ak.fill_none"),
        ("awkward", {"x": "u8"}, lambda it: it.charge, "`x` has -1, which is no u8"),
        ("awkward", {"x": "f32", "y": "f32"}, lambda it: {"x": it.pt, "y": ak.num(it)}, "differ"),
    ],
)
def test_a_wrong_result_fails_its_event(arrays, out, function, text):
    config = of_one("Producer" if out else "Filter", function, arrays, out=out)
    with pytest.raises(beamfence.JobError, match=text):
        beamfence.run(config, source=events(30))


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({"function": lambda: True}, "cannot be called with .TABLE."),
        ({"function": "nowhere"}, "give its `file`"),
        ({"function": "nowhere:f"}, "No module named 'nowhere'"),
        ({"function": "os:nothing"}, "which os does not have"),
        ({"function": "os:sep"}, "cannot be called"),
        ({"function": "f", "file": "missing.py"}, "missing.py, which cannot be read"),
        ({"columns": ["ptt"]}, "did you mean `pt`"),
        ({"src": {"a": "source:Muon"}, "columns": {"b": ["pt"]}}, "has `b`, but `src` does not"),
        ({"src": {"id": "source:Muon"}, "id": True}, "`id` twice"),
        ({"parameters": {"least": None}}, "least` is NoneType"),
        ({"parameters": {"function": abs}}, "a pipeline cannot hold"),
        ({"out": {"x": np.float32}}, "a column type is a string"),
        ({"src": 3}, "`src` must be"),
        ({"out": {"x": "f32"}}, "is for a PythonProducer"),
        ({"type": "PythonProducer"}, "`out` must name"),
        ({"type": "PythonProducer", "out": {"x": "float"}}, "`float` is no column type"),
        ({"colums": []}, "did you mean `columns`"),
    ],
)
def test_a_wrong_module_is_refused_at_load(keys, text):
    config = of_one("Filter", lambda muons: True)
    config["modules"]["m"] |= keys
    with pytest.raises(beamfence.ConfigError, match=text):
        beamfence.check(config, source=events(3))


def test_the_command_runs_functions_from_a_file(dimuon):
    Path("job").mkdir()
    text = "# é\r\nLEAST = 2\r\ndef two(muons):\r\n    return len(muons) >= LEAST\r\n"
    Path("job/cuts.py").write_text(text, "utf-8-sig")
    keys = 'type = "PythonFilter"\nfile = "job/cuts.py"\nfunction = "two"\nsrc = "muons"'
    expected = beamfence.run(dimuon).summary["paths"]
    changed = Path(dimuon).read_text().replace('type = "Cut"\nwhen = "count(muons) >= 2"', keys)
    assert "cuts.py" in changed
    Path(dimuon).write_text(changed)
    command(dimuon, "--force", "--summary", "summary.json")
    assert json.loads(Path("summary.json").read_text())["paths"] == expected
    command("scan", dimuon, "-t1", "--duration=0.2", "--repeat=1")
    assert json.loads(Path("scan-dimuon/scan.json").read_text())["recommended"]["threads"] == 1
    assert "Awkward arrays of many" in command("modules", "PythonFilter").stdout
    Path("job/cuts.py").write_text("def two(muons):\n    return False")
    assert beamfence.run(dimuon, force=True).summary["paths"]["dimuon"]["passed"] == 0


def test_rust_modules_and_the_device_go_on_while_python_is_busy():
    """On one thread, the function does not return until later events have been to the device."""
    waited, reached = [], threading.Event()

    def wait(id):
        waited.append(id.event != 1 or reached.wait(60))
        return True

    modules = {"wait": module("Filter", wait, id=True)}
    config = {"include": str(ROOT / "configs/chain.toml"), "modules": modules}
    config["modules"]["first_only"] = {"type": "Cut", "when": "event == 1"}
    config["paths"] = {"p": ["first_only", "wait"]}

    def watch(done, _):
        if done >= 19:
            reached.set()

    beamfence.run(config, threads=1, streams=2, events=20, backend="sim", progress=watch)
    assert waited == [True]


def squares(backend):
    code = """__global__ void square(const float* pt, double* out, unsigned n) {
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) out[i] = double(pt[i]) * pt[i];
    }"""
    config = selection("numpy")
    arguments = [{"in": "pt"}, {"out": "square:f64"}, "rows"]
    config["modules"] |= {
        "squares": {
            "type": "Kernel",
            "code": code,
            "kernel": "square",
            "src": "hard",
            "args": arguments,
        },
        "sum": module(
            "Producer",
            lambda it: ak.sum(it.square, axis=1),
            "awkward",
            src="squares",
            out={"x": "f64"},
            one_row=True,
        ),
    }
    config["outputs"] = {"o": arrays_of("sum")}
    given = events(200)
    found = beamfence.run(config, source=given, backend=backend)
    pt = ak.values_astype(given.Muon.pt[given.Muon.pt > 20], "f8")
    assert found.arrays["o"]["sum"].x.to_list() == ak.sum(pt * pt, axis=1).to_list()
    return config, found.summary


def test_a_kernel_can_be_a_string():
    config, _ = squares("sim")
    assert "`square` in code.cu compiles" in repr(
        beamfence.check(config, source=events(3), compile="sm_90")
    )
    config["modules"]["squares"]["code"] = "\n__global__ void square() { slip; }"
    with pytest.raises(beamfence.ConfigError, match=r"code\.cu.2.*slip"):
        beamfence.check(config, source=events(3), compile="sm_90")


def test_a_kernel_between_python_modules_runs_on_the_gpu(gpu):
    _, summary = squares("cuda")
    assert summary["backend"] == "cuda" and summary["device"]["kernels"] > 100
