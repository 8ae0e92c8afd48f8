"""A local cluster on loopback gives what one process does."""

import os
import signal
from pathlib import Path

import awkward as ak
import beamfence
import beamfence.dask
import distributed
import pytest
import uproot
from conftest import arrays_of, command, events


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "n_workers": 2,
        "threads_per_worker": 1,
    }
    with (
        pytest.MonkeyPatch.context() as patch,
        (
            patch.chdir(tmp_path_factory.mktemp("elsewhere"))
            or distributed.LocalCluster(**settings)
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def skim():
    return uproot.open("skim.root")["Events"].arrays().to_list(), uproot.open("skim.root")[
        "Runs"
    ].arrays().to_list()


def test_the_dimuon_job_gives_the_command_lines_files(client, native, dimuon):
    command(dimuon, program=native)
    written, skimmed, names = Path("dimuon.json").read_bytes(), skim(), sorted(os.listdir())
    with pytest.raises(beamfence.ConfigError, match="exists; give --force"):
        beamfence.dask.run(dimuon, client)
    alone = beamfence.run(dimuon, force=True)
    for name in ("dimuon.json", "skim.root"):
        os.remove(name)
    result = beamfence.dask.run(dimuon, client, shards=5)
    assert (Path("dimuon.json").read_bytes(), skim(), sorted(os.listdir())) == (
        written,
        skimmed,
        names,
    )
    assert result.histograms == alone.histograms
    assert all(result.summary[key] == alone.summary[key] for key in ("events", "cut_flows"))


@pytest.mark.parametrize("page", ["plots.html", "plots.HTML", "plots"])
def test_a_page_of_any_name_is_left_out(client, dimuon, page, caplog):
    beamfence.dask.run(dimuon, client, shards=2, set={"outputs.plots.page": page})
    assert Path("dimuon.json").exists() and not Path(page).exists()
    assert f"{page} is not written" in caplog.text


def test_a_killed_worker_changes_nothing(client, native, dimuon, folder):
    command(dimuon, program=native)
    written, skimmed = Path("dimuon.json").read_bytes(), skim()
    names, calls = sorted([*os.listdir(), "killed"]), []

    def two(muons):
        calls.append(None)
        if len(calls) == 200:
            try:
                (folder / "killed").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
            except FileExistsError:
                pass
        return len(muons) >= 2

    module = {"type": "PythonFilter", "function": two, "src": "muons"}
    result = beamfence.dask.run(dimuon, client, force=True, set={"modules.two_muons": module})
    assert sorted(os.listdir()) == names and skim() == skimmed
    assert (
        Path("dimuon.json").read_bytes().partition(b'"axes"')[2] == written.partition(b'"axes"')[2]
    )
    assert result.summary["events"]["completed"] == 2000


@pytest.mark.parametrize(("count", "split"), [(3000, None), (3000, "interleaved"), (2, None)])
def test_arrays_and_variations_are_merged_in_order(client, count, split):
    total = {
        "type": "PythonProducer",
        "src": "source:Muon",
        "arrays": "awkward",
        "out": {"x": "f32"},
    }
    total["function"] = lambda muons, scale=1: scale * ak.sum(muons.pt, axis=1)
    histograms = {"x": {"src": "total", "axes": [{"value": "x", "bins": 9, "range": [0, 99]}]}}
    config = {
        "input": {"split": split},
        "modules": {"total": total},
        "outputs": {
            "o": arrays_of("total"),
            "h": {"type": "Histogram", "weight": "weight", "histograms": histograms},
        },
        "variations": {"up": {"modules.total.parameters": {"scale": 1.1}}},
    }
    alone = beamfence.run(config, source=events(count))
    result = beamfence.dask.run(config, client, source=events(count))
    assert result.histograms == alone.histograms and sorted(result.histograms) == ["x", "x@up"]
    assert all(result.arrays[it].to_list() == alone.arrays[it].to_list() for it in ("o", "o@up"))
    assert os.listdir() == []


def test_a_failure_is_raised_here_and_leaves_no_file(client):
    def picky(id):
        assert id.event != 90
        return True

    config = {
        "source": {"type": "Empty"},
        "modules": {"picky": {"type": "PythonFilter", "function": picky, "id": True}},
        "paths": {"p": ["picky"]},
        "outputs": {"o": {"type": "Csv", "file": "o.csv", "products": ["paths"]}},
    }
    with pytest.raises(beamfence.JobError, match="(?s)event 90.*in picky"):
        beamfence.dask.run(config, client, events=100)
    assert os.listdir() == []


def test_workers_use_their_gpu(gpu, client):
    command("init", "clue")
    beamfence.run("clue.toml", backend="cuda")
    written = Path("clue.csv").read_bytes()
    result = beamfence.dask.run(
        "clue.toml", client, force=True, shards=2, set={"input.split": "interleaved"}
    )
    assert result.summary["backend"] == "cuda" and Path("clue.csv").read_bytes() == written
