"""Interrupts, exits, time-outs and threads."""

import json
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import beamfence
import pytest
from conftest import COMMAND, PATIENCE, arrays_of, events, script

ENDLESS = """
import beamfence, sys, threading, time
began = threading.Event()
def function():
    if not began.is_set():
        print("running")
        began.set()
        time.sleep(STUCK)
    return True
axes = [{"column": "value", "bins": 10, "range": [0, 1]}]
config = {
    "source": {"type": "Empty"},
    "modules": {"random": {"type": "Random"}, "f": {"type": "PythonFilter", "function": function}},
    "paths": {"p": ["f"]},
    "outputs": {
        "h": {"type": "Histogram", "file": "h.json", "histograms": {"v": {"src": "random", "axes": axes}}},
        "a": {"type": "Arrays", "products": ["random"]},
    },
}
"""


def endless(rest, stuck=0):
    process = script(ENDLESS.replace("STUCK", str(stuck)) + rest)
    assert process.stdout.readline() == "running\n", process.stderr.read()
    return process


AGAIN = """
try:
    beamfence.run(config)
except KeyboardInterrupt:
    del config["outputs"]["h"]
    print(len(beamfence.run(config, events=5).arrays["a"]))
"""


def test_ctrl_c_stops_a_job_in_good_order_and_the_interpreter_goes_on():
    with endless(AGAIN) as process:
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE)[0] == "5\n" and process.returncode == 0
    stored = json.loads(Path("h.json").read_text())["v"]
    assert stored["metadata"]["interrupted"] and sum(stored["storage"]["values"]) > 0


def test_a_second_ctrl_c_does_not_wait_for_a_function():
    with endless(AGAIN, stuck=1000) as process:
        process.send_signal(signal.SIGINT)
        assert "stopping after the events in flight" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE)[0] == "5\n"
    assert os.listdir() == []


@pytest.mark.parametrize("stuck", [0, 1000])
@pytest.mark.parametrize(
    "start",
    [
        "threading.Thread(target=beamfence.run, args=[config], daemon=True).start()",
        "it = beamfence.iterate(config, step=5); threading.Thread(target=next, args=[it], daemon=True).start()",
    ],
)
def test_exiting_with_a_job_running_neither_hangs_nor_aborts(start, stuck):
    with endless(f"{start}\nbegan.wait(); time.sleep(0.3); sys.exit(7)", stuck) as process:
        assert process.communicate(timeout=PATIENCE)[1] == "" and process.returncode == 7
    assert os.listdir() == []


def test_a_forked_child_leaves_its_parents_job_alone():
    forking = """
import os
pieces = beamfence.iterate(config, step=5)
next(pieces)
for _ in range(4):
    if not os.fork():
        sys.exit(0)
    assert os.wait()[1] == 0
print(len(next(pieces)))
"""
    with endless(forking) as process:
        assert process.communicate(timeout=PATIENCE)[0] == "5\n" and process.returncode == 0


def test_the_command_stops_at_a_signal():
    Path("f.py").write_text("def f():\n    print(flush=True)\n    return True")
    modules = 'modules.f = { type = "PythonFilter", file = "f.py", function = "f" }'
    Path("job.toml").write_text(f'source.type = "Empty"\n{modules}\npaths.p = ["f"]')
    with subprocess.Popen(
        [COMMAND, "job.toml"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 130


def test_a_function_that_hangs_times_out(pace):
    release = threading.Event()
    hang = {"type": "PythonFilter", "function": lambda: release.wait(), "arrays": "awkward"}
    config = {"modules": {"hang": hang}, "paths": {"p": ["hang"]}}
    with pytest.raises(beamfence.JobTimeoutError, match="`hang`"):
        beamfence.run(config, source=events(50), set=pace | {"process.timeout": 0.3})
    release.set()


def job(number):
    def function(muons):
        assert number % 10 != 3
        return len(muons) > 0

    modules = {"f": {"type": "PythonFilter", "function": function, "src": "source:Muon"}}
    config = {"modules": modules, "paths": {"p": ["f"]}, "outputs": {"o": arrays_of(select=["p"])}}
    given = {"Muon_pt": [[1.0]] * number + [[]] * 30}
    try:
        if number % 10 == 5:
            return len(next(beamfence.iterate(config, source=given, step=1))) * number
        return len(beamfence.run(config, source=given, threads=3).arrays["o"])
    except beamfence.JobError:
        return number


def test_a_hundred_jobs_leak_no_thread_and_no_file():
    def own():
        return {(kind, it) for kind in ("task", "fd") for it in os.listdir(f"/proc/self/{kind}")}

    job(1)
    before = own()
    assert [job(number) for number in range(1, 101)] == list(range(1, 101))
    # A thread that has been joined can still be listed for a moment.
    deadline = time.monotonic() + 10
    while own() - before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not own() - before


def test_jobs_run_side_by_side():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(1, 13))) == list(range(1, 13))
