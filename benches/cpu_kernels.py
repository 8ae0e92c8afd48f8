#!/usr/bin/env python3
"""Times every bundled kernel on one CPU thread, from its CUDA source and through its Rust twin.

The two forms run in turn on the same events, and each kernel's time is that of its quickest run.
It needs a release binary and a C++ compiler, and no GPU.
"""

import argparse
import collections
import os
import re
import sys
import tempfile
from pathlib import Path

from harness import ROOT, execute

TARGET = 3.0

# These have a barrier or a warp primitive, so their threads take turns.
WAITING = {
    *("block_offsets", "clue_follow", "tiles_reserve", "tiles_sort"),
    *("suppress_count", "suppress_compact", "scan", "scan_within"),
    *("measure_density", "link_tracks", "rank_vertices"),
}

LARGE_CLUE = """
source = { type = "ToyHits", showers = 300, noise = 40000, replay = true, replay_events = 4 }
modules.clue = { type = "Clue", src = "source", dc = 3, rhoc = 4, dm = 6 }
"""
CRUNCH = """
source.type = "Empty"
modules.crunch = { type = "Crunch", elements = 10000, words = 16, rounds = 20 }
"""


def times(binary: Path, config: Path, events: int, form: str) -> dict[str, float]:
    """The mean microseconds of each kernel's launches."""
    settings = ["process.discard_outputs=true", f"device.kernels={form}"]
    if config.name == "trigger.toml":
        settings.append("source.replay=true")
    log = execute(
        *(binary, "run", config, "--backend", "cpu", "-t", 1, "-s", 1, "-n", events, "--force"),
        *(f"--set={setting}" for setting in settings),
    )
    launches = collections.defaultdict(list)
    for name, nanoseconds in re.findall(r"kernel `([^`]+)` took (\d+) ns", log):
        launches[name].append(int(nanoseconds) / 1000)
    if not launches:
        raise RuntimeError(f"no kernel was timed: {log[-500:]}")
    return {name: sum(each) / len(each) for name, each in launches.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/beamfence")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    os.environ["RUST_LOG"] = "beamfence::kernel_times=trace"
    best: dict[tuple[str, str], dict[str, float]] = collections.defaultdict(dict)
    with tempfile.TemporaryDirectory() as scratch:
        large_clue, crunch = Path(scratch, "large-clue.toml"), Path(scratch, "crunch.toml")
        large_clue.write_text(LARGE_CLUE)
        crunch.write_text(CRUNCH)
        jobs = [(ROOT / "configs/chain.toml", 200), (crunch, 20), (large_clue, 4)]
        jobs += [(ROOT / "configs/trigger.toml", 100)]
        jobs += [(ROOT / "configs/pixeltrack-device.toml", 20)]
        for config, events in jobs:
            for form in ["twin", "source"] * options.repeats:
                for name, time in times(options.binary.resolve(), config, events, form).items():
                    forms = best[config.stem, name]
                    forms[form] = min(time, forms.get(form, time))

    print("| Job | Kernel | Waits | Twin, µs | Source, µs | Ratio |\n|---|---|---|--:|--:|--:|")
    slow = []
    for (job, name), forms in sorted(best.items(), key=lambda item: item[0][1] in WAITING):
        twin, source, waits = forms["twin"], forms["source"], name in WAITING
        print(f"| {job} | `{name}` | {'yes' if waits else 'no'} ", end="")
        print(f"| {twin:.1f} | {source:.1f} | {source / twin:.2f} |")
        if not waits and source > TARGET * twin:
            slow.append(f"{name} ({job})")
    print(f"\nOver {TARGET:g} times the twin, and with no waits: {', '.join(slow) or 'none'}")
    return 1 if slow else 0


if __name__ == "__main__":
    sys.exit(main())
