"""Running beamfence and its baselines in turn, and keeping what was measured."""

import argparse
import functools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CORES = len(os.sched_getaffinity(0))
CHAIN = "configs/chain.toml"
REPLAY = ("source.replay=true", "source.replay_events=32")

Figures = dict[str, float]
Grid = Sequence[tuple[int, int]]


class Unavailable(Exception):
    """This machine lacks something that a section needs."""


@dataclass(frozen=True)
class Point:
    """One program at one setting."""

    name: str
    measure: Callable[[], Figures]


def execute(*command: object, timeout: float = 120) -> str:
    """Runs a command in the repository's root, and returns its output and its log."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, cwd=ROOT, capture_output=True, text=True, timeout=timeout, check=False
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)}: status {done.returncode}\n{done.stderr[-1500:]}")
    return done.stdout + done.stderr


def parse(text: str, pattern: str) -> Figures:
    """The numbers that the named groups of `pattern` find."""
    found = re.search(pattern, text)
    if not found:
        raise RuntimeError(f"expected /{pattern}/ in: {text[-500:]}")
    return {name: float(value) for name, value in found.groupdict().items()}


def find_nvcc() -> str:
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not nvcc:
        raise Unavailable("nvcc is not on PATH")
    return nvcc


def fitted(grid: Grid) -> Grid:
    """The points, with no more threads than this machine has cores."""
    return list(dict.fromkeys((min(threads, CORES), streams) for threads, streams in grid))


class Bench:
    """The programs under test, and what has been measured so far."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.seconds: float = options.seconds
        self.repeats = 1 if options.quick else 3
        self.section = ""
        self.results: dict[str, Any] = {"format": 1, "cores": CORES, "seconds": self.seconds}
        self.results |= {"devices": [], "claims": [], "medians": [], "runs": [], "problems": {}}

    @functools.cached_property
    def binary(self) -> Path:
        if self.options.binary:
            return Path(self.options.binary).resolve()
        execute("cargo", "build", "--release", timeout=3600)
        return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/beamfence"

    @functools.cached_property
    def floor_binary(self) -> Path:
        out, flags = self.scratch / "floor", ("-O2", "-std=c++17", "-arch=native")
        execute(find_nvcc(), *flags, "benches/floor.cu", "-o", out, "-lcuda")
        return out

    @functools.cached_property
    def taskflow_binary(self) -> Path:
        include = Path(self.options.taskflow).resolve()
        if not (include / "taskflow/taskflow.hpp").exists():
            raise Unavailable(f"{include} has no taskflow/taskflow.hpp; see --taskflow")
        out = self.scratch / "taskflow"
        flags = ("-O2", "-DNDEBUG", "-std=c++20", "-pthread", f"-I{include}")
        execute("g++", *flags, "benches/taskflow.cpp", "-o", out)
        return out

    def data(self, name: str) -> Path:
        path = Path(self.options.data).resolve() / name
        if not path.exists():
            raise Unavailable(f"{path} is missing; see --data")
        return path

    def job(self, binary: Path, config: object, settings: Sequence[str]) -> Figures:
        """Runs beamfence once. Later settings win."""
        path = self.scratch / f"summary-{threading.get_ident()}.json"
        usual = ["device.backend=cuda", "process.discard_outputs=true", "process.settle=150ms"]
        usual += [f"process.events={10**12}", f"process.duration={self.seconds + 0.15:.3f}s"]
        merged = dict(each.split("=", 1) for each in (*usual, *settings, *self.options.set))
        sets = [word for key, value in merged.items() for word in ("--set", f"{key}={value}")]
        log = execute(binary, "run", config, "--force", "--summary", path, *sets)
        summary = json.loads(path.read_text())
        steady, device = summary.get("steady") or summary, summary["device"]
        if summary["backend"] == "cuda":
            self.results["devices"] = device["names"]
        events = max(summary["events"]["completed"], 1)
        figures = {
            "rate": steady["throughput"],
            "cores": steady["cpu_seconds"] / steady["seconds"],
            "p50": summary["latency_us"]["p50"],
            "p99": summary["latency_us"]["p99"],
            "kernels": device["kernels"] / events,
            "batch": device["event_submissions"] / max(device["submissions"], 1),
            "graphs_built": device["graphs_built"],
            "synchronizing_calls": device["synchronizing_calls"],
            "host_bytes": summary["peak_host_bytes"],
            "device_bytes": device["peak_bytes"],
            "pinned_bytes": device["peak_pinned_bytes"],
        }
        if choice := summary.get("choice"):
            figures |= {"chosen_streams": summary["streams"], "chosen_batch": summary["batch"]}
            figures["settled"] = choice["settled_seconds"] or summary["seconds"]
        if "launch to produce" in log:
            figures |= parse(log, r"launch to produce: p50 (?P<p50>\S+) us, p99 (?P<p99>\S+) us")
        return figures

    def ours(self, config: object, grid: Grid, *settings: str) -> list[Point]:
        return self.points(self.binary, "", config, grid, settings)

    def released(self, config: object, grid: Grid, *settings: str) -> list[Point]:
        if not self.options.released:
            raise Unavailable("there is no earlier release to compare with; see --released")
        binary = Path(self.options.released).resolve()
        return self.points(binary, "released ", config, grid, settings)

    def points(
        self, binary: Path, prefix: str, config: object, grid: Grid, settings: Sequence[str]
    ) -> list[Point]:
        shown = [each.split(".", 1)[1] for each in settings if each.startswith("device.")]
        name = prefix + " ".join([Path(str(config)).stem, *shown])

        def point(threads: int, streams: int) -> Point:
            fixed = [f"process.threads={threads}", f"process.streams={streams}", "device.batch=1"]
            fixed += [f"process.warmup={2 * streams}", *settings]
            measure = functools.partial(self.job, binary, config, fixed)
            return Point(f"{name} {threads}x{streams}", measure)

        return [point(threads, streams) for threads, streams in fitted(grid)]

    def chosen(self, config: object, *settings: str) -> list[Point]:
        """With no threads, streams or batch set. The rate is that after the first second."""
        timed = ("process.settle=1s", f"process.duration={self.seconds + 1:.3f}s", *settings)
        measure = functools.partial(self.job, self.binary, config, timed)
        return [Point(f"{Path(str(config)).stem}, no flags", measure)]

    def floor(self, submit: str, batch: int, grid: Grid) -> list[Point]:
        def measure(threads: int, streams: int) -> Figures:
            log = execute(self.floor_binary, submit, "query", threads, streams, batch, self.seconds)
            return parse(log, r"(?P<rate>\d+) events/s, (?P<cores>\S+) cores")

        name = f"floor {submit} query batch={batch}"
        return [Point(f"{name} {t}x{s}", functools.partial(measure, t, s)) for t, s in fitted(grid)]

    def taskflow(self, grid: Grid) -> list[Point]:
        def measure(threads: int, streams: int) -> Figures:
            log = execute(self.taskflow_binary, threads, streams, self.seconds)
            return parse(log, r"(?P<rate>\d+) events/s")

        return [
            Point(f"taskflow {t}x{s}", functools.partial(measure, t, s)) for t, s in fitted(grid)
        ]

    def record(self, kind: str, point: Point, figures: Figures) -> Figures:
        self.results[kind].append({"section": self.section, "point": point.name, **figures})
        units = {"rate": "{:,.1f} events/s", "cores": "{:.2f} cores"}
        units |= {"p50": "p50 {:.1f} us", "p99": "p99 {:.1f} us"}
        units |= {"seconds": "{:.2f} s", "megabytes": "{:.0f} MB"}
        units |= {"chosen_streams": "chose {:.0f} streams", "chosen_batch": "batch {:.0f}"}
        units |= {"settled": "in {:.2f} s"}
        text = ", ".join(form.format(figures[k]) for k, form in units.items() if k in figures)
        # The points of the pixeltrack scan are a result in themselves.
        if kind == "medians" or self.options.verbose or self.section == "pixeltrack":
            print(f"  {'' if kind == 'medians' else '  run '}{point.name}: {text}")
        return figures

    def best(self, *sides: Sequence[Point], repeats: int | None = None) -> list[Figures]:
        """The median figures of each side, at its fastest point."""
        chosen: list[tuple[Point, list[Figures]]] = []
        for points in sides:
            if len(points) == 1:
                chosen.append((points[0], []))
                continue
            tried = [(point, self.record("runs", point, point.measure())) for point in points]
            point, figures = max(tried, key=lambda each: each[1]["rate"])
            # The winning run was selected for being lucky, so only a quick look keeps it.
            chosen.append((point, [figures] if self.options.quick else []))
        for turn in range(repeats or self.repeats):
            for point, runs in chosen:
                if len(runs) <= turn:
                    runs.append(self.record("runs", point, point.measure()))
        medians = []
        for point, runs in chosen:
            median = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
            medians.append(self.record("medians", point, median))
        return medians

    def claim(self, what: str, value: float, relation: str, target: float) -> None:
        met = value >= target if relation == ">=" else value <= target
        print(
            f"{'met   ' if met else 'MISSED'} {what}: {value:,.3f} (target {relation} {target:g})"
        )
        claim = {"what": what, "value": value, "relation": relation, "target": target, "met": met}
        self.results["claims"].append({"section": self.section, **claim})

    def ratio(self, what: str, ours: list[Point], baseline: list[Point], least: float) -> Figures:
        mine, theirs = self.best(ours, baseline)
        self.claim(what, mine["rate"] / theirs["rate"], ">=", least)
        return mine

    def run(self, sections: Mapping[str, Callable[["Bench"], None]]) -> int:
        """Runs each, also after one has failed. Returns the exit status."""
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        start, status = time.monotonic(), 0
        for name, section in sections.items():
            print(f"== {name} (at {time.monotonic() - start:.0f} s)")
            self.section = name
            try:
                section(self)
            except Unavailable as reason:
                print(f"skipped: {reason}")
                self.results["problems"][name] = f"skipped: {reason}"
            except (RuntimeError, OSError, ArithmeticError, subprocess.SubprocessError) as error:
                print(f"FAILED: {error}")
                self.results["problems"][name], status = f"failed: {error}", 1
            if self.options.out:
                self.options.out.write_text(json.dumps(self.results, indent=1) + "\n")
        claims = self.results["claims"]
        print(f"{sum(claim['met'] for claim in claims)} of {len(claims)} targets met")
        return status
