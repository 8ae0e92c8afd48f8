#!/usr/bin/env python3
"""Times beamfence's HepMC source against HepMC3's reader, and its anti-kt against FastJet's.

Both sides run on one thread, in turn, on the same uncompressed file. Times are CPU time; for
beamfence they are those of a whole job, so they include the scheduler. Needs g++, zstd,
libfastjet-dev and libhepmc3-dev.
"""

import argparse
import csv
import json
import math
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

PASSES = 4
JETS = '[modules.jets]\ntype = "Jets"\nsrc = "source"\nalgorithm = "antikt"\nr = 0.4\nmin_pt = 20\n'
OUTPUT = '[outputs.jets]\ntype = "Csv"\nfile = "jets.csv"\nproducts = ["jets"]\n'


def output(*command: str | Path) -> bytes:
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr.decode(errors='replace')}")
    return done.stdout


def job_seconds(binary: Path, folder: Path, rest: str, events: int) -> float:
    """The CPU time of a job that must complete `events`. `rest` continues its [source] table."""
    config, summary = folder / "job.toml", folder / "summary.json"
    config.write_text(f'[source]\ntype = "HepMC"\nfiles = ["events.hepmc3"]\n{rest}')
    options = ["-t", "1", "-s", "1", "-n", str(events), "--backend", "cpu", "--force"]
    output(binary, "run", config, *options, "--summary", summary)
    figures = json.loads(summary.read_text())
    if figures["events"]["completed"] != events:
        sys.exit(f"beamfence completed {figures['events']['completed']} of {events} events")
    return float(figures["cpu_seconds"])


def check_jets(path: Path, count: int, total: float) -> None:
    with path.open() as file:
        pts = [float(row["pt"]) for row in csv.DictReader(file)]
    if len(pts) != count or not math.isclose(sum(pts), total, rel_tol=1e-9):
        sys.exit(f"beamfence has {len(pts)} jets with pt {sum(pts)}; FastJet, {count} with {total}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of beamfence")
    parser.add_argument("events", type=Path, help="an Asciiv3 file: plain, gzip or zstd")
    parser.add_argument("--repeat", type=int, default=5)
    args = parser.parse_args()
    binary = args.binary.resolve()
    times: dict[str, list[tuple[float, float]]] = {"reading": [], "clustering": []}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plain, baseline = folder / "events.hepmc3", folder / "baseline"
        plain.write_bytes(output("zstd", "-dcf", args.events))
        source = Path(__file__).with_name("baseline.cpp")
        output("g++", "-O2", source, "-o", baseline, "-lfastjet", "-lHepMC3")
        for _ in range(args.repeat):
            theirs = json.loads(output(baseline, plain, str(PASSES)).splitlines()[-1])
            events = theirs["events"]
            reading = job_seconds(binary, folder, "", events)
            clustering = job_seconds(binary, folder, "replay = true\n" + JETS, events * PASSES)
            times["reading"].append((theirs["reading"], reading))
            times["clustering"].append((theirs["clustering"], clustering / PASSES))
        job_seconds(binary, folder, JETS + OUTPUT, events)
        check_jets(folder / "jets.csv", theirs["jets"], theirs["pt"])
    for step, rival in [("reading", "HepMC3"), ("clustering", "FastJet")]:
        sides = zip(*times[step], strict=True)
        base, ours = (statistics.median(side) / events * 1e6 for side in sides)
        ratio = f"{base / ours:.2f} times as quick"
        print(f"{step}: {rival} {base:.0f} us/event, beamfence {ours:.0f}: {ratio}")


if __name__ == "__main__":
    main()
