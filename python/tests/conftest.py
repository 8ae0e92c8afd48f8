"""These tests run on the installed wheel, each in an empty folder."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

ROOT = Path(os.environ.get("BEAMFENCE_ROOT", Path(__file__).resolve().parents[2]))
COMMAND = Path(sys.executable).with_name("beamfence")
# The program that cargo builds.
NATIVE = Path(os.environ.get("BEAMFENCE_BINARY", ROOT / "target/debug/beamfence"))
PATIENCE = 120


def lacking(what):
    assert "CI" not in os.environ, f"CI must provide {what}"
    pytest.skip(f"needs {what}")


def command(*words, program=COMMAND, status=0):
    done = subprocess.run(
        [program, *map(str, words)], capture_output=True, text=True, timeout=PATIENCE, check=False
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def script(text):
    """Starts a program of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-uc", textwrap.dedent(text)], **pipes)


def events(count, per_block=70):
    """Muons, of which an event has from none to three, and a single value."""
    random = np.random.default_rng(count)
    counts, numbers = random.integers(0, 4, count), np.arange(count)
    muons = {
        "pt": random.exponential(30, counts.sum()).astype("f4"),
        "charge": random.choice([-1, 1], counts.sum()).astype("i4"),
    }
    return ak.Array({
        "run": 1 + numbers // 4000,
        "lumi": 1 + numbers // per_block,
        "event": 1000 + numbers,
        "Muon": ak.unflatten(ak.Array(muons), counts),
        "MET": ak.Array({"pt": random.exponential(20, count)}),
        "weight": random.normal(1, 0.3, count),
    })  # fmt: skip


def arrays_of(*products, **keys):
    return {"type": "Arrays", "products": list(products), **keys}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def native():
    return NATIVE if NATIVE.exists() else lacking(f"{NATIVE}, from `cargo build`")


@pytest.fixture
def dimuon():
    command("init", "dimuon")
    return "dimuon.toml"


@pytest.fixture
def shared():
    found = Path(os.environ.get("BEAMFENCE_SHARED", ROOT.parent / "shared"))
    return found if (found / "data").is_dir() else lacking("the reference data in ../shared")


@pytest.fixture
def gpu():
    if "BEAMFENCE_REQUIRE_GPU" not in os.environ and not os.path.exists("/dev/nvidiactl"):
        pytest.skip("needs a GPU")


@pytest.fixture(params=["numpy", "awkward"])
def arrays(request):
    return request.param


@pytest.fixture(params=[{}, {"process.max_latency": "1h"}], ids=["together", "one_by_one"])
def pace(request):
    """A bound on latency keeps a job from running many events at once."""
    return request.param


def pytest_sessionstart():
    # A shell's background job ignores Ctrl-C, and so would the programs that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
