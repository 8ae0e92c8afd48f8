"""Whole jobs with no flags, each beside an earlier release at its best hand-picked setting."""

import json
import resource
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from harness import CHAIN, CORES, REPLAY, ROOT, Bench, Point

# Threads, streams and batch.
Settings = Sequence[tuple[int, int, int]]
HEAVIER: Settings = [(16, 128, 8), (8, 64, 8), (16, 32, 1)]


def by_hand(b: Bench, config: str, tried: Settings, *settings: str) -> list[Point]:
    return [
        point
        for threads, streams, batch in tried
        for point in b.released(config, [(threads, streams)], f"device.batch={batch}", *settings)
    ]


def compare(
    b: Bench, what: str, config: str, tried: Settings, least: float, *settings: str
) -> None:
    ours, released = b.chosen(config, *settings), by_hand(b, config, tried, *settings)
    b.ratio(f"{what} / release", ours, released, least)


def chain(b: Bench) -> None:
    ours, released, floor = b.best(
        b.chosen(CHAIN),
        by_hand(b, CHAIN, [(16, 128, 8), (16, 256, 16), (16, 512, 32)]),
        b.floor("table", 32, [(8, 16), (16, 32)]),
    )
    b.claim("chain / release", ours["rate"] / released["rate"], ">=", 1.15)
    b.claim("chain / floor with batch 32", ours["rate"] / floor["rate"], ">=", 0.85)


def clue(b: Bench) -> None:
    small, large = b.data("clue/toyDetector_10000.csv"), b.scratch / "layers.csv"
    header, *hits = small.read_text().splitlines()
    rows = [f"{hit},{layer}\n" for layer in range(30) for hit in hits]
    large.write_text(f"{header},layer\n" + "".join(rows))
    config = "benches/clue.toml"
    compare(b, "clue", config, HEAVIER, 1, f"source.files=[{json.dumps(str(small))}]")
    layers = (f"source.files=[{json.dumps(str(large))}]", f"modules.check.expect={30 * 616}")
    compare(b, "clue on 300,000 hits", config, [(16, 16, 1), (16, 32, 1), (8, 16, 1)], 2.3, *layers)


def tracks(b: Bench) -> None:
    compare(b, "tracks left on the GPU", "configs/pixeltrack-device.toml", HEAVIER, 1, *REPLAY)
    compare(b, "tracks copied back", "configs/pixeltrack-transfers.toml", HEAVIER, 1.5, *REPLAY)


def written(b: Bench) -> None:
    for kind, least in (("parquet", 4), ("csv", 6)):
        file = json.dumps(str(b.scratch / f"tracks.{kind}"))
        really = ("process.discard_outputs=false", f"outputs.tracks.file={file}", *REPLAY)
        config = f"benches/tracks-{kind}.toml"
        compare(b, f"tracks as {kind}", config, [(16, 16, 1), (16, 128, 8)], least, *really)


def timing(b: Bench) -> None:
    compare(b, "chain under --timing", CHAIN, [(4, 16, 1), (16, 16, 1)], 30, "process.timing=true")


def branches(b: Bench) -> None:
    config = "benches/branches.toml"
    ours, released = b.chosen(config, "process.streams=1"), by_hand(b, config, [(16, 1, 1)])
    b.ratio("eight Spin modules on one stream / release", ours, released, 4)


def no_gain(b: Bench) -> None:
    compare(b, "long kernels", "benches/long-kernels.toml", [(2, 4, 1), (16, 16, 1)], 0.97)
    busy = ("modules.busy.type=Busy", "modules.busy.micros=2000")
    compare(b, "chain with 2 ms on the CPU", CHAIN, [(16, 16, 1), (16, 32, 1)], 0.97, *busy)


def light(b: Bench) -> None:
    config, cpu, most = "benches/light.toml", "device.backend=cpu", min(16, CORES)
    sides = [b.ours(config, [(threads, threads)], cpu) for threads in (1, 2, most)]
    released, one, two, many = b.best(
        b.released(config, [(1, 1)], cpu), *sides, repeats=3 * b.repeats
    )
    b.claim("light events, one thread / release", one["rate"] / released["rate"], ">=", 4)
    b.claim("light events, two threads / one", two["rate"] / one["rate"], ">=", 1.6)
    b.claim(f"light events, {most} threads / one", many["rate"] / one["rate"], ">=", most / 1.6)


def endurance(b: Bench) -> None:
    """`chain` checks every event. Pinned memory is resident, and grows with the device's."""
    events, summary = 10**8, b.scratch / "endurance.json"
    command = [b.binary, CHAIN, "--backend", "cuda", "-n", events, "--summary", summary]
    pages = []
    with subprocess.Popen([str(word) for word in command], cwd=ROOT) as job:
        while job.poll() is None:
            pages.append(int(Path(f"/proc/{job.pid}/statm").read_text().split()[1]))
            time.sleep(1)
    b.claim("events checked", json.loads(summary.read_text())["events"]["completed"], ">=", events)
    tenths = (max(pages[: len(pages) * tenth // 10 + 1]) for tenth in range(1, 11))
    megabytes = (f"{peak * resource.getpagesize() / 1e6:.0f}" for peak in tenths)
    print(f"  peak of resident memory in MB, after each tenth: {', '.join(megabytes)}")
    early = max(pages[: len(pages) // 10 + 1])
    b.claim("resident memory, whole job / first tenth", max(pages) / early, "<=", 1.05)


SECTIONS = (chain, clue, tracks, written, timing, branches, no_gain, light, endurance)
