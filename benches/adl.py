"""The eight ADL queries of configs/adl.toml beside compiled RDataFrame, alone and in one pass.

Both sides are timed by the wall clock, from opening the file to having the histograms. Starting
the program is left out: loading the pipeline, and ROOT's libraries and dictionaries. Every run's
counts must equal the reference's. Files that --files lacks are made there, with uproot.
"""

import argparse
import functools
import json
import re
import shlex
import shutil
import sys
import tempfile
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT, Bench, Figures, Point, Unavailable, execute

QUERIES = ("1", "2", "3", "4", "5", "6", "7", "8", "all")
# A file's name says how many jets its events have, its format and its codec.
FORMS = ("ttree", "rntuple")
FILES = [f"{it}-{form}-zstd" for it in ("few", "many") for form in FORMS]
FILES += [f"few-{form}-lzma" for form in FORMS]
GROWN_FROM = {"few": "Run2012B_SingleMu_1000.root", "many": "NanoAODv5_sample.root"}
MILLIONS = {("few", "zstd"): 2.0, ("many", "zstd"): 0.4, ("few", "lzma"): 1.0}

Counts = dict[str, list[int]]


@dataclass(frozen=True)
class Input:
    path: Path
    events: int
    expected: Counts

    def checked(self, who: str, query: str, counts: Counts, times: dict[str, Any]) -> Figures:
        expected = {name: it for name, it in self.expected.items() if belongs(name, query)}
        if wrong := [name for name in expected | counts if counts.get(name) != expected.get(name)]:
            raise RuntimeError(f"{who} differs from the reference in {wrong} of {self.path}")
        seconds = times["seconds"]
        return {"rate": self.events / seconds, "cores": times["cpu_seconds"] / seconds}


def belongs(histogram: str, query: str) -> bool:
    return query == "all" or histogram.split("_")[0] == f"q{query}"


def prepared(b: Bench, name: str) -> Input:
    """The file, and the reference's result that is kept beside it."""
    path = Path(b.options.files or b.scratch).resolve() / f"{name}.root"
    result, shared = path.with_suffix(".json"), Path(b.options.shared).resolve()
    if not (path.exists() and result.exists() or (shared / "oracles").exists()):
        raise Unavailable(f"{shared} has no oracles to make {path.name} with; see --shared")
    if not path.exists():
        jets, form, codec = name.split("-")
        small, draft = shared / "data/root" / GROWN_FROM[jets], path.with_suffix(".draft")
        path.parent.mkdir(parents=True, exist_ok=True)
        result.unlink(missing_ok=True)
        grow = ("benches/adl/clustered.py", shared / "oracles/grow.py", small, draft)
        how = (MILLIONS[jets, codec] * b.options.scale, "--format", form, "--compression", codec)
        execute(sys.executable, *grow, *how, timeout=3600)
        draft.rename(path)
    if not result.exists():
        result.write_text(execute(sys.executable, shared / "oracles/adl.py", path, timeout=3600))
    reference = first_json(result.read_text())
    counts = {name: it["counts"] for name, it in reference["histograms"].items()}
    return Input(path, reference["events"], counts)


def first_json(log: str) -> dict[str, Any]:
    """A program's warnings may follow its result."""
    return dict(json.JSONDecoder().raw_decode(log)[0])


@functools.cache
def baseline(b: Bench) -> Path:
    if b.options.baseline:
        return Path(b.options.baseline).resolve()
    if not shutil.which("root-config"):
        raise Unavailable("root-config is not on PATH; see --baseline")
    compiler, out = execute("root-config", "--cxx").strip(), b.scratch / "rdataframe"
    flags = ("-O3", "-fno-math-errno", *shlex.split(execute("root-config", "--cflags", "--libs")))
    execute(compiler, "benches/adl/rdataframe.cxx", *flags, "-o", out, timeout=600)
    return out


def pipeline(config: Path, query: str) -> dict[str, Any]:
    """The query's histograms, with the paths and modules that they name, and that those name."""
    job = tomllib.loads(config.read_text())
    plots = job["outputs"]["plots"]
    plots.pop("page", None)
    plots["histograms"] = {k: v for k, v in plots["histograms"].items() if belongs(k, query)}
    spare = {table: job.pop(table, {}) for table in ("paths", "modules")}
    while True:
        words = set(re.findall(r"\w+", json.dumps(values(job))))
        named = [(table, key) for table, keys in spare.items() for key in keys if key in words]
        if not named:
            return job
        for table, key in named:
            job.setdefault(table, {})[key] = spare[table].pop(key)


def values(table: dict[str, Any]) -> list[object]:
    """Without the keys, so that a histogram may have the name of another query's path."""
    nested = (values(it) if isinstance(it, dict) else [it] for it in table.values())
    return [value for each in nested for value in each]


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def ours(b: Bench, given: Input, query: str, threads: int) -> Figures:
    config, plots, summary = (b.scratch / it for it in ("job.toml", "plots.json", "summary.json"))
    job = pipeline(b.options.config, query)
    job["source"]["files"], job["outputs"]["plots"]["file"] = [str(given.path)], str(plots)
    config.write_text("".join(f"{key} = {toml(table)}\n" for key, table in job.items()))
    options = ("--backend", "cpu", "--threads", threads, "--summary", summary, "--force")
    execute(b.binary, "run", config, *options)
    counts = {name: it["storage"]["values"] for name, it in json.loads(plots.read_text()).items()}
    return given.checked("beamfence", query, counts, json.loads(summary.read_text()))


def theirs(b: Bench, given: Input, query: str, threads: int) -> Figures:
    queries = QUERIES[:-1] if query == "all" else [query]
    result = first_json(execute(baseline(b), given.path, threads, *queries))
    return given.checked("RDataFrame", query, result["counts"], result)


def target(name: str, query: str) -> float:
    """The least ratio of rates that is asked for."""
    if query == "all":
        return 1.5
    return 0.5 if int(query) <= 4 and name.endswith("zstd") else 1


def compare(name: str, rows: list[str], b: Bench) -> None:
    """Measures one file, and adds a row of the table for each number of threads."""
    given = prepared(b, name)
    given.path.read_bytes()  # So that neither side waits for the disk.
    for threads in b.options.threads:
        cells = []
        for query in b.options.queries:
            if name.startswith("many") and query != "6":
                cells.append("")
                continue
            what = f"{name}, query {query}, {threads} threads"
            sides = [
                [Point(f"{what}, {who}", functools.partial(side, b, given, query, threads))]
                for who, side in (("beamfence", ours), ("RDataFrame", theirs))
            ]
            mine, other = (it["rate"] for it in b.best(*sides, repeats=b.options.repeats))
            least = target(name, query)
            b.claim(what, mine / other, ">=", least)
            mark = "" if mine / other >= least else "**"
            cells.append(f"{mark}{mine / other:.2f}{mark} ({mine / 1e6:.2f}; {other / 1e6:.2f})")
        rows.append(" | ".join([name, str(threads), *cells]))


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"the files to read; default: all of {', '.join(FILES)}")
    add("--queries", nargs="+", choices=QUERIES, default=QUERIES, help="`all` is one pass")
    add("--threads", nargs="+", type=int, default=[1, 2])
    add("--repeats", type=int, default=3, help="the runs that a median is taken of")
    add("--binary", help="the beamfence to measure; default: cargo build --release")
    add("--baseline", help="benches/adl/rdataframe.cxx, built; default: built with root-config")
    add("--config", type=Path, default=ROOT / "configs/adl.toml")
    add("--files", help="the folder that has the input, or keeps it; default: a temporary one")
    add("--scale", type=float, default=1, help="multiplies the events of a file that is made")
    add("--shared", default=ROOT.parent / "shared", help="has oracles/ and data/root/")
    add("--out", type=Path, help="a JSON file for every run, median and ratio")
    add("--verbose", action="store_true", help="print every run")
    parser.set_defaults(seconds=0, quick=False)
    parsed = parser.parse_args()
    for name in set(parsed.names) - set(FILES):
        parser.error(f"no file `{name}`; choose from {', '.join(FILES)}")
    return parsed


def main() -> int:
    chosen = options()
    rows: list[str] = []
    sections: dict[str, Callable[[Bench], None]] = {
        name: functools.partial(compare, name, rows) for name in chosen.names or FILES
    }
    with tempfile.TemporaryDirectory() as scratch:
        status = Bench(chosen, Path(scratch)).run(sections)
    print("\nbeamfence's rate over RDataFrame's, in bold if it misses its target.")
    print("In brackets are the two rates, in million events per second.\n")
    head = ["File", "Threads", *chosen.queries]
    for row in (" | ".join(head), " | ".join(["---"] * len(head)), *rows):
        print(f"| {row} |")
    return status


if __name__ == "__main__":
    sys.exit(main())
