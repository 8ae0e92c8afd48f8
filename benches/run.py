#!/usr/bin/env python3
"""Builds the baselines, runs beamfence beside them, and prints each ratio beside its target.

Each side is tried once at a few thread and stream counts. The best point of each is then measured
afresh, the sides taking turns, and the median is reported. The exit status is 1 if a section could
not be measured; a missed target is only printed. The CPU sections are grid100, menu, atlas, jets,
light, networks-cpu, networks-gathered, python-cpu, python-nothing and python-awkward.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import from_python
import networks
import no_flags
import plugins
from harness import (
    CHAIN,
    CORES,
    REPLAY,
    ROOT,
    Bench,
    Figures,
    Point,
    Unavailable,
    execute,
    fitted,
    parse,
)

EAGER, GRAPH = "device.submit=eager", "device.submit=graph"
CMSSW = (EAGER, "device.completion=callback", "device.fence=blocking")


def eager(b: Bench) -> None:
    grid = [(4, 16), (8, 16), (8, 32)]
    b.ratio("chain, eager / floor", b.ours(CHAIN, grid, EAGER), b.floor("eager", 1, grid), 0.85)


def latency(b: Bench) -> None:
    pattern = r"latency query +p50 (?P<p50>\S+) us +p99 (?P<p99>\S+) us"
    bare = Point("floor latency query", lambda: parse(execute(b.floor_binary, "latency"), pattern))
    polled = b.ours("benches/latency.toml", [(1, 1)], "device.completion=poll")
    mine, floor = b.best(polled, [bare])
    b.claim("launch to produce, p50 - floor's, us", mine["p50"] - floor["p50"], "<=", 5)
    b.claim("launch to produce, p99 / floor's", mine["p99"] / floor["p99"], "<=", 2)


def idle(b: Bench) -> None:
    [mine] = b.best(b.ours("benches/idle.toml", [(8, 4)], "process.duration=1s"))
    b.claim("cores used while waiting for 100 ms kernels", mine["cores"], "<=", 0.1)


def graph(b: Bench) -> None:
    ours = b.ours(CHAIN, [(4, 16), (8, 16), (8, 32)])
    b.ratio("chain / floor", ours, b.floor("table", 1, [(4, 16), (8, 16), (8, 32)]), 0.9)
    grid = [(1, 8), (1, 16)]
    mine = b.ratio(
        "chain / floor, one thread", b.ours(CHAIN, grid), b.floor("table", 1, grid), 0.85
    )
    b.claim("cores used by one thread", mine["cores"], "<=", 1.2)


def cmssw(b: Bench) -> None:
    theirs, defaults, batched = b.best(
        b.ours(CHAIN, [(4, 8), (8, 8), (8, 16), (16, 16)], *CMSSW),
        b.ours(CHAIN, [(8, 32)]),
        b.ours(CHAIN, [(8, 256), (16, 512)], "device.batch=32", "process.warmup=2000"),
    )
    b.claim("chain / CMSSW's way", defaults["rate"] / theirs["rate"], ">=", 10)
    b.claim("chain, batch 32 / CMSSW's way", batched["rate"] / theirs["rate"], ">=", 10)


def long_kernels(b: Bench) -> None:
    config, grid = "benches/long-kernels.toml", [(2, 4)]
    b.ratio("long kernels, auto / eager", b.ours(config, grid), b.ours(config, grid, EAGER), 0.97)


def graph_latency(b: Bench) -> None:
    replayed, issued = b.best(b.ours(CHAIN, [(1, 1)], GRAPH), b.ours(CHAIN, [(1, 1)], EAGER))
    for key in ("p50", "p99"):
        b.claim(f"event latency {key}, graph / eager", replayed[key] / issued[key], "<=", 1)


def grid100(b: Bench) -> None:
    for threads in (1, min(16, CORES)):
        grid = [(threads, threads * factor) for factor in (1, 2, 4)]
        ours = b.ours("configs/grid100.toml", grid, "device.backend=cpu")
        b.ratio(f"grid100 / Taskflow, {threads} threads", ours, b.taskflow(grid), 1.5)


def menu(b: Bench) -> None:
    written, fitting = b.scratch / "menu.toml", b.scratch / "menu-fit.toml"
    oracle = (sys.executable, b.data("../oracles/menu.py"), b.data("menu/cms_hlt_2022.json"))
    written.write_text(execute(*oracle))
    fitting.write_text(execute(*oracle, "--fit"))
    cpu, threads = "device.backend=cpu", min(16, CORES)

    def separately() -> Figures:
        """What the cores can do when nothing is shared: on a busy host, less than each alone."""
        [job] = b.ours(written, [(1, 1)], cpu, "process.duration=2s", "process.settle=1s")
        with ThreadPoolExecutor(threads) as pool:
            return {"rate": sum(pool.map(lambda _: job.measure()["rate"], range(threads)))}

    one, many, separate = b.best(
        b.ours(written, [(1, 1)], cpu),
        b.ours(written, [(threads, threads * factor) for factor in (1, 2, 4)], cpu),
        [Point(f"menu, {threads} separate jobs", separately)],
    )
    b.claim("menu, one job / separate jobs", many["rate"] / separate["rate"], ">=", 0.9)
    b.claim(f"menu, {threads} threads / one", many["rate"] / one["rate"], ">=", 0.75 * threads)
    ours, released = b.ours(written, [(1, 1)], cpu), b.released(fitting, [(1, 1)], cpu)
    b.ratio("menu / release on the reordered copy", ours, released, 4)

    def set_up(binary: Path, config: Path) -> Callable[[], Figures]:
        def measure() -> Figures:
            summary, start = b.scratch / "summary.json", time.monotonic()
            execute(binary, config, "-t", 1, "-s", 256, "-n", 256, "--force", "--summary", summary)
            seconds = time.monotonic() - start
            size = json.loads(summary.read_text())["peak_host_bytes"]
            return {"seconds": seconds, "megabytes": size / 1e6}

        return measure

    mine, theirs = b.best(
        [Point("menu, 256 streams", set_up(b.binary, written))],
        [Point("released menu, 256 streams", set_up(Path(b.options.released).resolve(), fitting))],
    )
    for key in mine:
        b.claim(f"menu, 256 streams, {key} / release", mine[key] / theirs[key], "<=", 1 / 3)


def atlas(b: Bench) -> None:
    config, scale, threads = b.scratch / "atlas.toml", 0.01, min(16, CORES)
    graphml = b.data("graphs/atlas_q449.graphml")
    command = [str(word) for word in (b.binary, "import", graphml, "--scale", scale)]
    config.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    work, critical_path = 5.205 * scale, 2.144 * scale
    for streams, least in ((2 * threads, 0.95), (1, 0.9)):
        settings = ("device.backend=cpu", "process.duration=1.2s", "process.warmup=0")
        [mine] = b.best(b.ours(config, [(threads, streams)], *settings))
        bound = min(threads / work, streams / critical_path)
        b.claim(f"atlas_q449 / bound, {threads}x{streams}", mine["rate"] / bound, ">=", least)


def profiling(b: Bench) -> None:
    for config in ("configs/profiling.toml", "configs/profiling-transfers.toml"):
        ratios = []
        for point in fitted([(n, n) for n in (1, 2, 4, 8, 16)]):
            sides = [b.ours(config, [point], f"device.fence={f}") for f in ("async", "blocking")]
            parked, blocked = b.best(*sides)
            ratios.append(parked["rate"] / blocked["rate"])
        b.claim(f"{Path(config).stem}, least async / blocking", min(ratios), ">=", 0.97)


def pixeltrack(b: Bench) -> None:
    counts = (1, 2, 4, 8, 16)
    for config in ("configs/pixeltrack-transfers.toml", "configs/pixeltrack-device.toml"):
        grid = [(n, n) for n in counts]
        cmssw, defaults, batched = b.best(
            b.ours(config, grid, *REPLAY, *CMSSW),
            b.ours(config, [*grid, (16, 32)], *REPLAY),
            b.ours(config, [(n, 8 * n) for n in counts], *REPLAY, "device.batch=8"),
        )
        gain = max(defaults["rate"], batched["rate"]) / cmssw["rate"]
        what = f"{Path(config).stem} ({defaults['kernels']:.0f} kernels an event) / CMSSW's way"
        b.claim(what, gain, ">=", 3)


def jets(b: Bench) -> None:
    for header in ("fastjet/ClusterSequence.hh", "HepMC3/GenEvent.h"):
        try:
            execute("g++", "-E", "-x", "c++", "-include", header, os.devnull, "-o", os.devnull)
        except (RuntimeError, OSError) as error:
            raise Unavailable(f"g++ does not find {header}") from error
    events = b.data("hepmc/ttbar.hepmc3.zst")
    b.results["jets"] = execute(sys.executable, "benches/jets/run.py", b.binary, events)
    print(b.results["jets"], end="")


SECTIONS = {
    section.__name__.replace("_", "-"): section
    for section in (eager, latency, idle, graph, long_kernels, graph_latency)
    + (cmssw, grid100, menu, atlas, profiling, pixeltrack, jets)
    + no_flags.SECTIONS
    + plugins.SECTIONS
    + networks.SECTIONS
    + from_python.SECTIONS
}


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    shared = Path(os.environ.get("BEAMFENCE_SHARED", ROOT.parent / "shared"))
    include = os.environ.get("TASKFLOW_INCLUDE", "/usr/include")
    add("sections", nargs="*", help=f"default: all of {', '.join(SECTIONS)}")
    add("--binary", help="the beamfence to measure; default: cargo build --release")
    add("--released", help="an earlier release's beamfence, for the sections that compare with it")
    add("--taskflow", default=include, help="Taskflow's include folder, or $TASKFLOW_INCLUDE")
    add("--plugins", help="a folder in which benches/plugin/Makefile has run; default: run it")
    add("--data", default=shared / "data", help="the folder with clue/, graphs/, hepmc/ and menu/")
    add("--out", type=Path, help="a JSON file for every run, median and ratio")
    add("--seconds", type=float, default=0.4, help="the length of one measurement")
    add("--quick", action="store_true", help="one run of each point, not a median of three")
    add("--verbose", action="store_true", help="print every run")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="for every beamfence run")
    parsed = parser.parse_args()
    for name in parsed.sections:
        if name not in SECTIONS:
            parser.error(f"no section `{name}`; choose from {', '.join(SECTIONS)}")
    if not all("=" in each for each in parsed.set):
        parser.error("--set takes KEY=VALUE")
    return parsed


def main() -> int:
    chosen = options()
    with tempfile.TemporaryDirectory() as scratch:
        sections = {name: SECTIONS[name] for name in chosen.sections or SECTIONS}
        return Bench(chosen, Path(scratch)).run(sections)


if __name__ == "__main__":
    sys.exit(main())
