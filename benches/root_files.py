"""The input of root.py, grown from a small NanoAOD, and uproot's reading of it. It needs uproot."""

import time
from pathlib import Path
from typing import Any

import awkward as ak  # type: ignore[import-not-found,import-untyped,unused-ignore]
import numpy as np
import uproot  # type: ignore[import-not-found,import-untyped,unused-ignore]

CODECS = {"zstd": uproot.ZSTD(5), "lzma": uproot.LZMA(9)}
COLLECTIONS = ("Jet", "Muon", "Electron")


def draw(small: ak.Array, first: int, count: int, rng: np.random.Generator) -> dict[str, Any]:
    """Events at random. Their momenta are smeared, since repeats compress unlike real data."""
    drawn = ak.to_packed(small[rng.integers(len(small), size=count)])
    number = np.arange(first, first + count, dtype=np.uint64)
    events = {"run": np.ones(count, np.uint32), "event": number + 1}
    events["luminosityBlock"] = (number // 10_000 + 1).astype(np.uint32)
    for name in drawn.fields:
        column = drawn[name]
        if name.endswith(("_pt", "_eta", "_phi", "Jet_mass")):
            noise = rng.normal(1, 0.01, ak.count(column)).astype(np.float32)
            column = column * (noise if column.ndim == 1 else ak.unflatten(noise, ak.num(column)))
        events[name] = column
    return events


def with_counters(events: dict[str, Any]) -> dict[str, Any]:
    """uproot writes a list of records to a TTree as `nJet`, `Jet_pt[nJet]` and so on."""
    for name in COLLECTIONS:
        own = [column for column in events if column.startswith(name + "_")]
        events[name] = ak.zip({it.removeprefix(name + "_"): events.pop(it) for it in own})
    return events


def write(
    path: Path, small: Path, columns: list[str], events: int, cluster: int, unused: int
) -> None:
    """The name of `path` has its format and its codec. `unused` branches of flags are added."""
    _, form, codec = path.stem.split("-")
    given, rng = uproot.open({small: "Events"}).arrays(columns), np.random.default_rng(1)
    draft = path.with_suffix(".draft")
    with uproot.recreate(draft, compression=CODECS[codec]) as file:
        for first in range(0, events, cluster):
            count = min(cluster, events - first)
            piece = draw(given, first, count, rng)
            piece = with_counters(piece) if form == "ttree" else piece
            piece |= {f"T{n // 25}_flag{n}": np.arange(count) % 97 == 0 for n in range(unused)}
            if first == 0:
                types = {name: ak.Array(column).type.content for name, column in piece.items()}
                tree = (file.mktree if form == "ttree" else file.mkrntuple)("Events", types)
            tree.extend(piece)
    draft.rename(path)


def read(path: Path, columns: list[str], times: int) -> dict[str, float]:
    """The rows are those of all tables, and the events that pass have two jets of 40 GeV."""
    figures = dict.fromkeys(("cpu_seconds", "events", "rows", "passed"), 0.0)
    for _ in range(times):
        start = time.process_time()
        with uproot.open(path, array_cache=None) as file:
            arrays = file["Events"].arrays(columns)
        figures["cpu_seconds"] += time.process_time() - start
        figures["events"] += len(arrays)
        figures["rows"] += sum(int(ak.count(arrays[f"{it}_pt"])) for it in ("MET", *COLLECTIONS))
        figures["passed"] += int(ak.sum(ak.sum(arrays["Jet_pt"] >= 40, axis=1) >= 2))
    return figures
