"""How fast the Root source reads the 17 columns of the ADL queries, and in how much memory.

Files that --files lacks are made there with uproot. With ready-made ones it needs only Python.
"""

import argparse
import importlib.util
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness import CORES, ROOT, Bench, Figures, Point, Unavailable, execute

KINEMATICS = ("pt", "eta", "phi", "mass")
COLUMNS = ["MET_pt", "MET_phi", "Jet_btag", "Muon_charge", "Electron_charge"]
COLUMNS += [f"{name}_{it}" for name in ("Jet", "Muon", "Electron") for it in KINEMATICS]
HAS_UPROOT = importlib.util.find_spec("uproot") is not None
# By the start of a file's name: its events as a multiple of --events, the events in a cluster, and
# the branches that no job reads.
KINDS = {"adl": (1, 50_000, 0), "narrow": (1, 10_000, 0), "wide": (1, 10_000, 1480)}
KINDS |= {"large": (20, 50_000, 0)}

# Like uproot's `arrays`, it decodes every value and looks at none.
JOB = """
source = {{ type = "Root", files = {files}, columns = {columns} }}
input.renumber = true
modules.fetch = {{ type = "Fetch", products = ["source:MET", "source:Jet", "source:*on"] }}
"""
# A small selection on top of that.
CUT = """
paths.two_jets = ["cut"]
[modules.cut]
type = "Cut"
src = "source:Jet"
where = [{ column = "pt", min = 40 }]
min_rows = 2
"""


def file(b: Bench, name: str) -> Path:
    """`name` is a kind, a format and a codec."""
    path = Path(b.options.files or b.scratch).resolve() / f"{name}.root"
    if not path.exists():
        if not HAS_UPROOT:
            raise Unavailable(f"{path} is missing, and there is no uproot to make it")
        import root_files

        factor, cluster, unused = KINDS[name.split("-")[0]]
        path.parent.mkdir(parents=True, exist_ok=True)
        events = factor * b.options.events
        root_files.write(path, Path(b.options.small), COLUMNS, events, cluster, unused)
    return path


def job(b: Bench, files: Sequence[Path], *options: object, more: str = "") -> Figures:
    """Its times leave out the start of the process."""
    config, out = b.scratch / "job.toml", b.scratch / "summary"
    names = json.dumps([str(path) for path in files])
    config.write_text(JOB.format(files=names, columns=json.dumps(COLUMNS)) + more)
    out.mkdir(exist_ok=True)
    execute(b.binary, "run", config, "--backend", "cpu", "--summary", out / "s.json", *options)
    (written,) = out.iterdir()
    summary = json.loads(written.read_text())
    written.unlink()
    return {
        "events": summary["events"]["completed"],
        "rows": sum(it.get("counters", {}).get("rows", 0) for it in summary["modules"].values()),
        "passed": summary["paths"]["two_jets"]["passed"] if more else 0,
        "seconds": summary["seconds"],
        "cpu_seconds": summary["cpu_seconds"],
        "megabytes": summary["peak_host_bytes"] / 1e6,
    }


def agree(first: Figures, second: Figures, count: str = "rows") -> None:
    """Each has read the same events a whole number of times."""
    if not first[count] or second[count] * first["events"] != first[count] * second["events"]:
        raise RuntimeError(f"the {count} differ: {first} and {second}")


def ours(b: Bench, path: Path, times: int, threads: int, clock: str, more: str = "") -> list[Point]:
    def measure() -> Figures:
        figures = job(b, [path] * times, "--threads", threads, more=more)
        cores = figures["cpu_seconds"] / figures["seconds"]
        return figures | {"rate": figures["events"] / figures[clock], "cores": cores}

    return [Point(f"{path.stem}, {threads} threads" + ", with a cut" * bool(more), measure)]


def uproot(b: Bench) -> None:
    if not HAS_UPROOT:
        raise Unavailable("uproot is not installed")
    import root_files

    for name in ("ttree-zstd", "rntuple-zstd", "ttree-lzma", "rntuple-lzma"):
        path, times = file(b, f"adl-{name}"), b.options.times

        def measure(path: Path = path, times: int = times) -> Figures:
            figures = root_files.read(path, COLUMNS, times)
            return figures | {"rate": figures["events"] / figures["cpu_seconds"]}

        peer = [Point(f"{path.stem}, uproot", measure)]
        sides = [ours(b, path, times, 1, "cpu_seconds", more) for more in ("", CUT)]
        mine, with_cut, theirs = b.best(*sides, peer)
        agree(mine, theirs)
        agree(with_cut, theirs, "passed")
        b.claim(f"{name} / uproot, in CPU time", mine["rate"] / theirs["rate"], ">=", 1)


def threads(b: Bench) -> None:
    count, times = b.options.threads, b.options.times
    for name in ("ttree-lzma", "rntuple-lzma"):
        path = file(b, f"adl-{name}")
        many = ours(b, path, times * count, count, "seconds")
        together, alone = b.best(many, ours(b, path, times, 1, "seconds"))
        agree(together, alone)
        gain = together["rate"] / alone["rate"]
        b.claim(f"{name}, {count} threads / one", gain, ">=", 0.75 * count)


def wide(b: Bench) -> None:
    files = [file(b, f"{kind}-ttree-zstd") for kind in ("wide", "narrow")]
    many, few = b.best(*(ours(b, path, b.options.times, 1, "cpu_seconds") for path in files))
    agree(many, few)
    b.claim("CPU time with 1,500 branches / with 23", few["rate"] / many["rate"], "<=", 1.1)


def memory(b: Bench) -> None:
    small, large = file(b, "adl-ttree-zstd"), file(b, "large-ttree-zstd")
    for count in dict.fromkeys((1, b.options.threads)):
        # The small file is named often enough to fill what is decoded ahead.
        parts, whole = b.best(
            ours(b, small, 20, count, "seconds"), ours(b, large, 1, count, "seconds")
        )
        growth = whole["megabytes"] / parts["megabytes"]
        b.claim(f"memory for a file 20 times as large, {count} threads", growth, "<=", 1.2)


def shards(b: Bench) -> None:
    files = [file(b, "adl-ttree-zstd")] * 100

    def measure(count: int) -> Figures:
        each = [job(b, files, "--threads", 1, "--shard", f"{i}/{count}") for i in range(count)]
        total = {key: sum(it[key] for it in each) for key in ("events", "rows", "cpu_seconds")}
        return total | {"rate": total["events"] / total["cpu_seconds"]}

    split, single = b.best(
        [Point("100 shards", lambda: measure(100))], [Point("one job", lambda: measure(1))]
    )
    if (split["events"], split["rows"]) != (single["events"], single["rows"]):
        raise RuntimeError(f"the shards have {split}, and one job has {single}")
    b.claim("CPU time of 100 shards / one job", single["rate"] / split["rate"], "<=", 1.2)


SECTIONS = {section.__name__: section for section in (uproot, threads, wide, memory, shards)}


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    small = ROOT.parent / "shared/data/root/Run2012B_SingleMu_1000.root"
    add("sections", nargs="*", help=f"default: all of {', '.join(SECTIONS)}")
    add("--binary", help="the beamfence to measure; default: cargo build --release")
    add("--small", default=small, help="the NanoAOD whose events are drawn")
    add("--files", help="the folder that has the input, or keeps it; default: a temporary one")
    add("--events", type=int, default=200_000, help="in a file that is made")
    add("--times", type=int, default=5, help="how often a file is named, for each thread")
    add("--threads", type=int, default=CORES, help="for the sections that use several")
    add("--out", type=Path, help="a JSON file for every run, median and ratio")
    add("--quick", action="store_true", help="one run of each point, not a median of three")
    add("--verbose", action="store_true", help="print every run")
    parser.set_defaults(seconds=0)
    parsed = parser.parse_args()
    for name in set(parsed.sections) - set(SECTIONS):
        parser.error(f"no section `{name}`; choose from {', '.join(SECTIONS)}")
    return parsed


if __name__ == "__main__":
    chosen = options()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(chosen, Path(scratch))
        sys.exit(bench.run({name: SECTIONS[name] for name in chosen.sections or SECTIONS}))
