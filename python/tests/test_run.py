"""`run`, `check` and `scan`, beside the command line."""

import json
import logging
import os
import sysconfig
import tomllib
from pathlib import Path

import beamfence
import hist
import numpy as np
import pytest
import uhi.io.json
from conftest import arrays_of, command, events, lacking

DICE = {
    "process": {"events": 500},
    "source": {"type": "Empty"},
    "modules": {"random": {"type": "Random"}},
}


def plots(*names):
    axes = [{"column": "value", "bins": 10, "range": [0, 1]}]
    return {
        "type": "Histogram",
        "histograms": {it: {"src": "random", "axes": axes} for it in names},
    }


def test_the_dimuon_job_gives_the_command_lines_histogram(native, dimuon):
    command(dimuon, "--summary", "summary.json", program=native)
    written = Path("dimuon.json").read_bytes()
    expected = hist.Hist(json.loads(written, object_hook=uhi.io.json.object_hook)["mass"])
    assert expected.sum().value > 0

    command(dimuon, "--force")
    assert Path("dimuon.json").read_bytes() == written
    result = beamfence.run(dimuon, threads=2, force=True)
    assert Path("dimuon.json").read_bytes() == written
    assert result.histograms["mass"] == expected
    assert result.histograms["mass"].axes[0].label == "Dimuon mass [GeV]"
    summary = json.loads(Path("summary.json").read_text())
    assert all(result.summary[key] == summary[key] for key in ("events", "paths", "fingerprint"))
    printed = command(dimuon, "--force", "--cut-flow").stdout
    assert printed.startswith(result.cut_flow()) and "Processed 2000 events" in repr(result)

    as_dict = beamfence.run(tomllib.loads(Path(dimuon).read_text()), force=True)
    assert Path("dimuon.json").read_bytes() == written
    assert as_dict.histograms["mass"] == expected


def test_results_need_no_file(dimuon):
    before = sorted(os.listdir())
    result = beamfence.run(dimuon, set={"outputs.skim": None, "outputs.plots.file": None})
    assert result.histograms["mass"].sum().value > 0 and sorted(os.listdir()) == before
    assert (
        "missing parameter `file`" in command(dimuon, "--unset=outputs.plots.file", status=2).stderr
    )


def test_histograms_are_named_by_output_and_variation_where_they_must_be():
    outputs = {"a": plots("own", "both"), "b": plots("both")}
    varied = {"few": {"outputs": {"a": {"weight": "2"}}}}
    found = beamfence.run(DICE | {"outputs": outputs, "variations": varied}).histograms
    assert sorted(found) == ["a:both", "a:both@few", "b:both", "own", "own@few"]
    assert found["a:own@few"] is found["own@few"]
    assert (found["own"].sum(), found["own@few"].sum().value) == (500, 1000)


def test_a_dict_may_hold_what_python_programs_have():
    axes = ({"column": "value", "edges": np.linspace(0, 1, 3), "label": 'a "b"\n\u00a0é'},)
    output = {"type": "Histogram", "file": Path("h.json"), "page": None}
    output["histograms"] = {"a.b": {"src": "random", "axes": axes}}
    result = beamfence.run(DICE | {"outputs": {"h": output}}, events=np.int64(7), force=False)
    assert result.histograms["a.b"].sum() == 7 and os.listdir() == ["h.json"]
    assert result.histograms["a.b"].axes[0].label == axes[0]["label"]


@pytest.mark.parametrize(
    ("change", "kind", "status"),
    [
        (("abs(eta)", "abs(etta)"), beamfence.ConfigError, 2),
        (("toy-nanoaod", "missing"), beamfence.ConfigError, 2),
        (("[paths]", "[paths"), beamfence.ConfigError, 2),
        (('weight = "genWeight"  ', 'weight = "0 / 0.0 * z[0].pt" '), beamfence.JobError, 1),
    ],
)
def test_errors_have_the_command_lines_text(dimuon, change, kind, status):
    Path(dimuon).write_text(Path(dimuon).read_text().replace(*change))
    printed = command(dimuon, "-q", "-t1", status=status).stderr
    with pytest.raises(kind) as raised:
        beamfence.run(dimuon, threads=1)
    assert printed == f"error: {raised.value}\n"
    assert (raised.value.summary is None) == (status == 2)


@pytest.mark.parametrize(
    ("config", "options", "kind", "text"),
    [
        (DICE, {"thread": 2}, TypeError, "no option `thread`"),
        (DICE, {"threads": 0}, beamfence.ConfigError, "process.threads"),
        (DICE, {"threads": 2**70}, beamfence.ConfigError, "process.threads"),
        (DICE, {"set": {"modules.randon": None}}, beamfence.ConfigError, "did you mean `random`"),
        (DICE | {"paths": {"p": [object()]}}, {}, beamfence.ConfigError, "`paths.p.0` is object"),
        (DICE | {"paths": {1: []}}, {}, beamfence.ConfigError, "the key 1"),
        (DICE | {"paths": {"p": ["\ud800"]}}, {}, beamfence.ConfigError, "`paths.p.0`"),
        (DICE | {"outputs": {"o": arrays_of("randon")}}, {}, beamfence.ConfigError, '"randon"'),
        ([DICE], {}, TypeError, "not list"),
        ("missing.toml", {}, beamfence.ConfigError, "cannot read missing.toml"),
    ],
)
def test_what_is_wrong_is_named(config, options, kind, text):
    for function in (beamfence.run, beamfence.check):
        with pytest.raises(kind, match=text):
            function(config, **options)


def test_a_value_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    for config, changes in ((DICE | {"paths": {"p": loop}}, {}), (DICE, {"paths.p": loop})):
        with pytest.raises(beamfence.ConfigError, match="holds itself"):
            beamfence.check(config, set=changes)


def test_warnings_go_to_logging(caplog):
    with caplog.at_level(logging.WARNING, "beamfence"):
        beamfence.run(DICE, source={"x": np.arange(3)}, warmup=5)
    assert [it.message[:30] for it in caplog.records] == ["the input ended after 3 events"]


def test_check_says_what_the_command_does_and_draws_the_plan(dimuon):
    plan = beamfence.check(dimuon)
    assert f"{plan}\n" == command("check", dimuon).stdout
    assert plan.svg == command("graph", dimuon, "--format=svg").stdout
    assert not Path("dimuon.json").exists()
    Path("<b>.toml").write_text(Path(dimuon).read_text())
    assert "<b>" not in beamfence.check("<b>.toml")._repr_html_()


def test_a_scan_has_the_functions_and_arrays_of_its_caller():
    Path("mask.json").write_text('{"1": [[1, 3]]}')
    least = 10

    def hard(muons):
        Path("called").touch()
        return bool((muons.pt > least).any())

    config = {
        "input": {"lumi_mask": "mask.json"},
        "modules": {"hard": {"type": "PythonFilter", "function": hard, "src": "source:Muon"}},
        "paths": {"p": ["hard"]},
        "outputs": {"kept": arrays_of("source:Muon", select=["p"])},
    }
    grid = {"threads": [1], "duration": 0.2, "repeat": 1, "vary": {"process.seed": [1, 2]}}
    scan = beamfence.scan(config, source=events(300), **grid)
    assert sorted(os.listdir()) == ["called", "mask.json"]
    assert len(scan.record["results"]) == 2 and not scan.record["failures"]
    assert "events/s" in repr(scan) and "&lt;svg" in scan._repr_html_()
    assert scan.recommended["process.seed"] in (1, 2)
    assert beamfence.run(config, source=events(300), set=scan.recommended).summary["threads"] == 1
    with pytest.raises(beamfence.ConfigError, match="unknown key `sauce`"):
        beamfence.scan({"sauce": {}})
    config["modules"]["hard"]["function"] = lambda muons: 1 / 0
    config["modules"]["cut"] = {"type": "Cut"}
    grid["vary"] = {"modules.cut.when": ["max(MET.pt, 3) > 5"]}
    with pytest.raises(beamfence.JobError, match="no point could be measured: .*ZeroDivisionError"):
        beamfence.scan(config, source=events(300), **grid)


def test_the_command_stands_in_for_nvccs_steps():
    nvcc = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin/nvcc")
    if not nvcc.exists():
        lacking("nvcc")
    Path("k.cu").write_text("__global__ void k(int* x) { x[threadIdx.x] = 1; }")
    command("nvcc", nvcc, "-ptx", "k.cu", "-o", "ours.ptx")
    command("-ptx", "k.cu", "-o", "plain.ptx", program=nvcc)
    entries = [Path(name).read_text().count(".entry") for name in ("plain.ptx", "ours.ptx")]
    assert entries[0] == 1 < entries[1]


def test_nvrtc_is_found_in_the_environment(monkeypatch):
    if not Path(sysconfig.get_path("purelib"), "nvidia/cu13").is_dir():
        lacking("the extra `cuda`")
    monkeypatch.delenv("CUDA_HOME", raising=False)
    assert "Compiler: NVRTC" in command("devices").stdout
