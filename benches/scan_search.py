"""Checks that the default scan recommends a setting within 10% of the best that is known by hand.

Usage: python3 benches/scan_search.py BEAMFENCE_BINARY [PIPELINE...] [--keep FOLDER]

The points below are for a GPU and 16 cores. Each pipeline takes about two minutes.
"""

import argparse
import functools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

CONFIGS = Path(__file__).resolve().parent.parent / "configs"
LEAST_RATIO = 0.9
REPEATS = 3


class Point(NamedTuple):
    threads: int
    streams: int
    batch: int

    def __str__(self) -> str:
        return f"{self.threads} x {self.streams}, batch {self.batch}"


LAUNCH_BOUND = [(16, 256, 16), (16, 512, 32), (16, 1024, 64), (12, 512, 32)]
HEAVIER = [(16, 128, 8), (16, 256, 16), (16, 512, 32), (12, 128, 8)]
WITH_OUTPUT = [(16, 64, 4), (16, 128, 8), (16, 256, 16), (16, 512, 32)]
CPU_BOUND = [(16, 16, 1), (16, 32, 1), (16, 64, 4), (16, 128, 8)]
BY_HAND = {
    "chain": LAUNCH_BOUND,
    "clue": WITH_OUTPUT,
    "profiling": HEAVIER,
    "profiling-transfers": HEAVIER,
    "pixeltrack-device": HEAVIER,
    "pixeltrack-transfers": HEAVIER,
    "pixeltrack": WITH_OUTPUT,
    "pixeltrack-score": WITH_OUTPUT,
    "pixeltrack-hepmc": CPU_BOUND,
    "pixeltrack-validation": CPU_BOUND,
    "trigger": [(16, 32, 1), *WITH_OUTPUT],
}


def scan(binary: str, config: Path, folder: Path) -> dict[str, Any]:
    """The record of a scan. What it printed is left beside that."""
    command = [binary, "scan", str(config), "--force", "--out", str(folder)]
    ended = subprocess.run(command, check=False, capture_output=True, text=True)
    if not (folder / "scan.json").exists():
        sys.exit(ended.stderr)
    (folder / "printed.txt").write_text(ended.stderr + ended.stdout)
    record: dict[str, Any] = json.loads((folder / "scan.json").read_text())
    return record


def rate(binary: str, config: Path, method: dict[str, Any], point: Point) -> float:
    """Of one run of its own by the scan's `method`, or 0 if that fails."""
    settings = [f"device.batch={point.batch}", "process.discard_outputs=true"]
    settings += ["process.settle=250ms", "process.duration=750ms", f"process.events={10**12}"]
    if method["preload"]:
        settings += ["source.replay=true", f"source.replay_events={method['preload']}"]
    with tempfile.TemporaryDirectory() as folder:
        summary = Path(folder) / "summary.json"
        command = [binary, "run", str(config), "--summary", str(summary)]
        command += [f"-t{point.threads}", f"-s{point.streams}"]
        command += [f"--set={setting}" for setting in settings]
        if subprocess.run(command, check=False, capture_output=True).returncode:
            return 0.0
        steady = json.loads(summary.read_text())["steady"]
    return float(steady["throughput"]) if steady else 0.0


def check(binary: str, name: str, folder: Path) -> float:
    """Prints what the scan of one pipeline found, and returns its share of the best by hand."""
    config = CONFIGS / f"{name}.toml"
    started = time.monotonic()
    record = scan(binary, config, folder / name)
    seconds = time.monotonic() - started
    found = record["recommended"]
    if found is None:
        sys.exit(f"{name}: {record['failures'][0]['error']}")
    chosen = Point(found["threads"], found["streams"], int(found["vary"].get("device.batch", 1)))

    # One run of each picks the rival. Fresh runs compare the two, so that neither is a lucky draw.
    measure = functools.partial(rate, binary, config, record["method"])
    first = {Point(*point): measure(Point(*point)) for point in BY_HAND[name]}
    rival = max(first, key=lambda point: first[point])
    runs: dict[Point, list[float]] = {chosen: [], rival: []}
    for _ in range(REPEATS if rival != chosen else 1):
        for point, rates in runs.items():
            rates.append(measure(point))
    ours, theirs = statistics.median(runs[chosen]), statistics.median(runs[rival])

    print(f"{name}: {ours / theirs:.2f}, after {seconds:.0f} s and {len(record['trials'])} runs")
    print(
        f"  recommended   {ours:10,.0f}  {chosen} (in the scan {found['throughput']['mean']:,.0f})"
    )
    print(f"  best by hand  {theirs:10,.0f}  {rival}")
    if no_flags := [run["throughput"] for run in record.get("no_flags", [])]:
        print(f"  no flags      {statistics.median(no_flags):10,.0f}  in the scan")
    print("  " + "; ".join(f"{point}: {first[point]:,.0f}" for point in first), flush=True)
    return ours / theirs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("pipelines", nargs="*", help=f"any of {', '.join(BY_HAND)}; default: all")
    parser.add_argument("--keep", type=Path, help="a folder for the scans and their reports")
    arguments = parser.parse_args()
    if unknown := set(arguments.pipelines) - set(BY_HAND):
        parser.error(f"there are no points for {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        worst = min(
            check(arguments.binary, name, folder) for name in arguments.pipelines or BY_HAND
        )
    print(f"Lowest ratio: {worst:.2f}, of {LEAST_RATIO} needed")
    return int(worst < LEAST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
