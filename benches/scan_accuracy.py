"""Checks that a scan measures pipelines of known rate within 3%, also after a slow start.

Usage: python3 benches/scan_accuracy.py BEAMFENCE_BINARY

It takes about 20 seconds, and needs a machine with four idle cores.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

TOLERANCE = 0.03


@dataclass(frozen=True)
class Case:
    """One module that takes `micros`, and a hundred times as long in the first `slow_events`."""

    module: str
    micros: int
    threads: int
    streams: int
    slow_events: int = 0

    def rate(self) -> float:
        """`Busy` holds a thread and a stream for its time, and `Sleep` only a stream."""
        at_once = self.streams if self.module == "Sleep" else min(self.threads, self.streams)
        return at_once * 1e6 / self.micros

    def pipeline(self) -> str:
        return (
            f"source.type = 'Empty'\n[modules.work]\ntype = '{self.module}'\n"
            f"micros = {self.micros}\nslow_events = {self.slow_events}\n"
            f"slow_micros = {100 * self.micros}\n"
        )


CASES = [
    Case("Busy", 1000, threads=1, streams=1),
    Case("Busy", 1000, threads=4, streams=8),
    Case("Sleep", 10_000, threads=1, streams=16),
    Case("Sleep", 100_000, threads=2, streams=64),
    Case("Busy", 1000, threads=1, streams=1, slow_events=5),
    Case("Busy", 1000, threads=4, streams=4, slow_events=60),
    Case("Sleep", 5000, threads=1, streams=8, slow_events=8),
]


def measure(binary: str, case: Case) -> tuple[float, int]:
    """The rate that a scan finds, and the warm-up that it chose."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "case.toml")
        config.write_text(case.pipeline())
        options = f"--backend cpu -t {case.threads} -s {case.streams} --repeat 1 --duration 800ms"
        command = [
            binary,
            "scan",
            str(config),
            "--quiet",
            "--out",
            folder,
            *options.split(),
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        (result,) = json.loads(Path(folder, "scan.json").read_text())["results"]
    return result["throughput"], result["warmup"]


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print("module   micros  threads  streams  slow events  warm-up  expected  measured   error")
    worst = 0.0
    for case in CASES:
        rate, warmup = measure(sys.argv[1], case)
        error = rate / case.rate() - 1
        worst = max(worst, abs(error))
        print(
            f"{case.module:6} {case.micros:8} {case.threads:8} {case.streams:8} "
            f"{case.slow_events:12} {warmup:8} {case.rate():9.1f} {rate:9.1f} {error:+7.2%}"
        )
    print(f"Largest error: {worst:.2%}, of {TOLERANCE:.0%} allowed")
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
