"""configs/dimuon.toml, and docs/examples/dimuon.md, which walks through it."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import awkward as ak
import numpy as np
import uproot
from jobs import DATA, beamfence

PAGE = Path(__file__).parents[3] / "docs/examples/dimuon.md"
TOY = Path("data/toy-nanoaod.root")
COMPARED = ["event", "genWeight", "nJet", "Muon_pt", "MET_pt"]
MUON = ("pt", "eta", "phi", "mass", "charge", "tightId", "pfRelIso04_all")


def selection(path: Path, isolation: float = 0.15) -> ak.Array:
    """The events that pass, each with its pair's mass and its good muons' eta."""
    tree = uproot.open(path)["Events"]
    mu = ak.zip({it: ak.values_astype(tree[f"Muon_{it}"].array(), "f8") for it in MUON})
    mu = mu[(mu.pt > 20) & (abs(mu.eta) < 2.4) & (mu.tightId > 0) & (mu.pfRelIso04_all < isolation)]
    mu["e"] = np.hypot(mu.pt * np.cosh(mu.eta), mu.mass)
    a, b = ak.unzip(ak.combinations(mu, 2))
    dot = a.e * b.e - a.pt * b.pt * (np.cos(a.phi - b.phi) + np.sinh(a.eta) * np.sinh(b.eta))
    mass = np.sqrt(a.mass**2 + b.mass**2 + 2 * dot)[a.charge != b.charge]
    events = tree.arrays(filter_name=COMPARED)
    events["mass"] = ak.firsts(mass[ak.argmin(abs(mass - 91.2), axis=1, keepdims=True)])
    events["etas"] = mu.eta
    events = events[tree["HLT_IsoMu24"].array() & (ak.num(mass) > 0)]
    assert len(events) > 0, path
    return events


def assert_histogram(file: str, events: ak.Array, weights: ak.Array) -> None:
    storage = json.loads(Path(file).read_text())["mass"]["storage"]
    edges, weights = [-np.inf, *range(40, 141, 2), np.inf], np.asarray(weights, "f8")
    bins = np.digitize(np.asarray(events.mass), edges) - 1
    for key, power in (("values", 1), ("variances", 2)):
        expected = np.bincount(bins, weights**power, minlength=len(edges) - 1)
        np.testing.assert_allclose(storage[key], expected, rtol=1e-12, err_msg=file)


def the_example_equals_awkwards_selection() -> None:
    assert beamfence("init", "dimuon", "--out", "example").returncode == 0
    written = sorted(Path("example").rglob("*"))
    for index, path in enumerate(["example" / TOY, Path("skim-0.root"), DATA / "nano_dy.root"]):
        plots, skim = f"plots-{index}.json", f"skim-{index}.root"
        settings = [f"source.files=['{path}']"]
        settings += [f"outputs.plots.file={plots}", f"outputs.skim.file={skim}"]
        done = beamfence("example/dimuon.toml", *(f"--set={it}" for it in settings))
        assert done.returncode == 0, done.stderr

        events, kept = selection(path), uproot.open(skim)
        assert_histogram(plots, events, events.genWeight)
        skimmed = kept["Events"].arrays(COMPARED)
        assert all(skimmed[it].tolist() == events[it].tolist() for it in COMPARED), path
        sums = uproot.open(path)["Runs"].arrays(filter_name=["genEventSumw", "genEventSumw_"])
        assert kept["Runs"]["genEventSumw"].array().tolist() == ak.unzip(sums)[0].tolist()
    assert sorted(Path("example").rglob("*")) == written, "a file that scripts cannot redirect"


def is_part(part: object, whole: object) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(is_part(value, whole.get(key)) for key, value in part.items())
    return part == whole


def follow(before: str, language: str, block: str) -> None:
    """Does what a reader does with a block of the page."""
    if language == "sh":
        for line in block.splitlines():
            done = beamfence(*shlex.split(line)[1:])
            assert done.returncode == 0, (line, done.stderr)
    elif language == "console":
        line, shown = block.split("\n", 1)
        done = beamfence(*shlex.split(line)[2:])
        pattern = ".*".join(re.escape(it.strip("\n")) for it in shown.split("..."))
        assert re.match(pattern, done.stdout + done.stderr, re.DOTALL), done
    elif language == "python":
        subprocess.run([sys.executable, "-c", block], check=True, timeout=120)
    elif name := re.search(r"Save this as (\w+\.toml)", before):
        Path(name[1]).write_text(block)
    else:
        assert is_part(tomllib.loads(block), tomllib.loads(Path("dimuon.toml").read_text())), block


def the_walk_through_works_in_order() -> None:
    simulated, recorded = DATA / "nano_dy.root", DATA / "Run2012B_SingleMu_1000.root"
    for folder, file in (("DY", simulated), ("SingleMuon", recorded)):
        Path(folder).mkdir()
        shutil.copy(file, folder)
    runs = set(uproot.open(recorded)["Events"]["run"].array().tolist())
    Path("golden.json").write_text(json.dumps({run: [[1, 10_000]] for run in runs}))

    for before, language, block in re.findall(
        r"(.*?)```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL
    ):
        follow(before, language, block)

    for file, isolation, barrel, endcap in (
        ("dimuon.json", 0.15, 0.98, 0.95),
        ("dimuon.sf_up.json", 0.15, 0.99, 0.98),
        ("dimuon.loose.json", 0.25, 0.98, 0.95),
    ):
        events = selection(TOY, isolation=isolation)
        factors = ak.prod(ak.where(abs(events.etas) < 1.2, barrel, endcap), axis=1)
        assert_histogram(file, events, events.genWeight * factors)
    events = selection(recorded)
    assert_histogram("data.json", events, np.ones(len(events)))
    assert all(it in Path("dimuon.html").read_text() for it in ("Dimuon mass", "sf_up", "loose"))
    assert "dy.json" in Path("both.html").read_text()
