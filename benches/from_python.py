"""The installed Python package: beside the command line, and beside plain Awkward."""

import functools
import importlib.util
import json
import sys
import time
from collections.abc import Callable
from typing import Any

from harness import CHAIN, CORES, Bench, Figures, Point, Unavailable, execute

# In a process of its own, like the command.
RUN = """
import beamfence, json, sys
result = beamfence.run(sys.argv[1], set=json.loads(sys.argv[2]))
print("rate", result.summary["steady"]["throughput"])
"""
EVENTS, FEWER_EVENTS = 2_000_000, 500_000


def package(name: str) -> Any:  # noqa: ANN401
    if importlib.util.find_spec(name) is None:
        raise Unavailable(f"Python lacks {name}")
    return importlib.import_module(name)


def beside_the_command(b: Bench, config: str, backend: str) -> None:
    package("beamfence")
    settings = {"device.backend": backend, "process.discard_outputs": True}
    settings |= {"process.events": 10**12, "process.settle": 1, "process.duration": 1 + b.seconds}

    def measure() -> Figures:
        printed = execute(sys.executable, "-P", "-c", RUN, config, json.dumps(settings))
        return {"rate": float(printed.split()[1])}

    command = b.chosen(config, f"device.backend={backend}")
    b.ratio(f"{config} from Python / the command", [Point("from Python", measure)], command, 0.95)


def python_cpu(b: Bench) -> None:
    beside_the_command(b, "benches/light.toml", "cpu")


def python_gpu(b: Bench) -> None:
    beside_the_command(b, CHAIN, "cuda")


def timed(name: str, events: int, work: Callable[[], object]) -> list[Point]:
    """By the wall clock around the whole call, after a first one that imports what it needs."""
    work()

    def measure() -> Figures:
        start = time.perf_counter()
        work()
        return {"rate": events / (time.perf_counter() - start)}

    return [Point(name, measure)]


def muons() -> Any:  # noqa: ANN401
    """Two in an event on average, in blocks of 1,000 events."""
    ak, np = package("awkward"), package("numpy")
    random = np.random.default_rng(1)
    counts = random.poisson(2, EVENTS)
    rows = counts.sum()
    columns = {"pt": random.exponential(25, rows), "eta": random.normal(0, 1.5, rows)}
    columns |= {"phi": random.uniform(-3.14, 3.14, rows), "charge": random.choice([-1, 1], rows)}
    table = ak.zip({name: values.astype("f4") for name, values in columns.items()})
    return ak.Array({"Muon": ak.unflatten(table, counts), "lumi": 1 + np.arange(EVENTS) // 1000})


def filtering(function: Callable[..., object], **keys: object) -> dict[str, Any]:
    module = {"type": "PythonFilter", "function": function, **keys}
    return {"modules": {"f": module}, "paths": {"p": ["f"]}, "device": {"backend": "cpu"}}


def python_nothing(b: Bench) -> None:
    """The figure is the whole job's time, with its source and the framework."""
    run, source = package("beamfence").run, muons()[:FEWER_EVENTS]
    empty = filtering(lambda: True) | {"source": {"type": "Empty"}}
    jobs = {
        "one event at a time": lambda threads: run(empty, events=FEWER_EVENTS, threads=threads),
        "many at once, with a table": lambda threads: run(
            filtering(lambda muons: True, src="source:Muon"), source=source, threads=threads
        ),
    }
    for name, job in jobs.items():
        for threads in sorted({1, CORES}):
            what = f"a function that does nothing, {name}, {threads} threads"
            [mine] = b.best(timed(what, FEWER_EVENTS, functools.partial(job, threads)))
            b.claim(f"{what}, us an event", 1e6 / mine["rate"], "<=", 5)


def python_awkward(b: Bench) -> None:
    run, source, ak, np = package("beamfence").run, muons(), package("awkward"), package("numpy")

    def two_good(muons: Any) -> Any:  # noqa: ANN401
        return ak.num(muons[(muons.pt > 20) & (abs(muons.eta) < 2.4)]) >= 2

    def near_the_z(muons: Any) -> Any:  # noqa: ANN401
        a, b = ak.unzip(ak.combinations(muons[(muons.pt > 20) & (abs(muons.eta) < 2.4)], 2))
        mass = np.sqrt(2 * a.pt * b.pt * (np.cosh(a.eta - b.eta) - np.cos(a.phi - b.phi)))
        return ak.any((a.charge != b.charge) & (abs(mass - 91.2) < 15), axis=1)

    for function, columns in ((two_good, ["pt", "eta"]), (near_the_z, None)):
        config = filtering(function, src="source:Muon", columns=columns, arrays="awkward")
        passed = run(config, source=source).summary["paths"]["p"]["passed"]
        if passed != ak.sum(function(source.Muon)):
            raise RuntimeError(f"{function.__name__} passes other events than in plain Awkward")
        plain = timed("plain Awkward", EVENTS, functools.partial(function, source.Muon))
        for threads in sorted({1, CORES}):
            what = f"{function.__name__}, {threads} threads"
            job = functools.partial(run, config, source=source, threads=threads)
            b.ratio(f"{what} / plain Awkward", timed(what, EVENTS, job), plain, 0.5)


SECTIONS = (python_cpu, python_gpu, python_nothing, python_awkward)
