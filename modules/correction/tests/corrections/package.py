"""Prints files of corrections, and what correctionlib makes of rows that probe their edges.

The argument is a folder of *.json.gz files. Without one, the file is that of every_node.py.
"""

import gzip
import json
import math
import os
import random
import re
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import correctionlib
import numpy as np

ROWS = int(os.environ.get("BEAMFENCE_CORRECTION_ROWS", "400"))
# What does not come from the C library, and a network's sums, whose order is the compiler's.
INEXACT = re.compile(r'erf\(|a(sin|cos|tan)h\(|"lwtnn"')

Node = Any
Row = dict[str, Any]


def probe(edges: Node, flow: Node) -> tuple[float, int]:
    """A value on, beside, between or beyond the edges, and a bin that is near it."""
    is_uniform = isinstance(edges, dict)
    if is_uniform:
        edges = np.linspace(edges["low"], edges["high"], edges["n"] + 1).tolist()
    at = random.randrange(len(edges) - 1)
    low, high = float(edges[at]), float(edges[at + 1])
    first, last = float(edges[0]), float(edges[-1])
    inside = random.uniform(max(low, min(high, 0) - 1e4), min(high, max(low, 0) + 1e4))
    usual = [inside, inside, inside, low, high, float(np.float32(low))]
    rare = [first - random.uniform(0, 20), last + random.uniform(0, 20)]
    # The package reads outside uniform or wrapped bins, for NaN and for what rounds up to the end.
    if flow != "wrap":
        rare += [math.inf, -math.inf] if is_uniform else [math.inf, -math.inf, math.nan]
        usual += [math.nextafter(low, -math.inf), math.nextafter(low, math.inf)]
    return random.choice(rare if random.random() < 0.1 else usual), at


def descend(node: Node, row: Row) -> None:
    """Fills the row with values that matter on one random way through the tree."""
    kind = node["nodetype"] if isinstance(node, dict) else None
    if kind in ("binning", "multibinning"):
        names = node.get("inputs", [node.get("input")])
        index = 0
        for name, edges in zip(
            names, node["edges"] if "inputs" in node else [node["edges"]], strict=True
        ):
            value, at = probe(edges, node["flow"])
            row.setdefault(name, value)
            index = index * (edges["n"] if isinstance(edges, dict) else len(edges) - 1) + at
        descend(node["content"][index], row)
    elif kind == "category" and node["content"]:
        given = [entry for entry in node["content"] if entry["key"] == row.get(node["input"])]
        entry = random.choice(given or node["content"])
        unknown = "unknown" if isinstance(entry["key"], str) else 77
        row.setdefault(node["input"], unknown if random.random() < 0.05 else entry["key"])
        descend(entry["value"], row)
    elif kind == "transform":
        descend(node["rule"], row)
        descend(node["content"], row)


def value_of(row: Row, variable: Node) -> str | int | float:
    name, kind = variable["name"], variable["type"]
    if kind == "string":
        return row.get(name, "unknown")
    if kind == "int":
        value = row.get(name, random.choice([random.randint(-3, 6), random.getrandbits(52)]))
        return int(value) if math.isfinite(value) else 0
    if random.random() < 0.05:
        return row.get(name, random.choice([math.nan, math.inf, -math.inf, 0.0, 1.0, -0.0]))
    return row.get(name, random.choice([random.uniform(-2, 2), 10 ** random.uniform(0, 4)]))


def result(correction: Node, arguments: list[Any]) -> int | None:
    try:
        return int(np.float64(correction.evaluate(*arguments)).view(np.uint64))
    except (RuntimeError, IndexError):
        return None


def case(correction: Node, rows: list[list[Any]]) -> Row:
    """The rows have the same texts."""
    results = [result(correction, row) for row in rows]
    is_good = np.array([result is not None for result in results])
    columns, arguments = [], []
    for variable, values in zip(correction.inputs, zip(*rows, strict=True), strict=True):
        array = np.array(values)
        arguments.append(values[0] if variable.type == "string" else array[is_good])
        if variable.type != "string":
            columns.append(array.astype(np.float64).view(np.uint64).tolist())
    start = time.perf_counter_ns()
    if columns and is_good.any():
        correction.evaluate(*arguments)
    nanoseconds = (time.perf_counter_ns() - start) / max(is_good.sum(), 1)
    return {"columns": columns, "results": results, "nanoseconds": nanoseconds}


def report(text: str) -> None:
    print(json.dumps({"File": text}))
    package, file = correctionlib.CorrectionSet.from_string(text), json.loads(text)
    plain = {entry["name"]: entry for entry in file["corrections"]}
    for entry in file["corrections"] + (file.get("compound_corrections") or []):
        name = entry["name"]
        members = [plain[member] for member in entry.get("stack", [name])]
        groups = defaultdict(list)
        for _ in range(ROWS):
            row: Row = {}
            for member in random.sample(members, len(members)):
                descend(member["data"], row)
            values = [value_of(row, variable) for variable in entry["inputs"]]
            groups[tuple(value for value in values if isinstance(value, str))].append(values)
        correction = package.compound[name] if "stack" in entry else package[name]
        common = {"name": name, "tolerance": 1e-11 if INEXACT.search(json.dumps(members)) else 0}
        for texts, rows in groups.items():
            print(json.dumps({"Case": {**common, "texts": texts, **case(correction, rows)}}))


random.seed(1)
if len(sys.argv) > 1:
    for path in sorted(Path(sys.argv[1]).glob("*.json.gz")):
        report(gzip.decompress(path.read_bytes()).decode())
else:
    import every_node

    report(every_node.text())
