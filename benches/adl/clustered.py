"""Runs the reference grow.py so that a TTree says where its clusters end: clustered.py GROW ...

ROOT's threads share a tree by its clusters. uproot does not record them, and ROOT then guesses
30 MB each, which would leave RDataFrame's threads waiting for each other.
"""

import runpy
import sys
from pathlib import Path
from typing import Any

import uproot  # type: ignore[import-not-found,import-untyped,unused-ignore]

CLUSTER = 50_000
mktree = uproot.WritableDirectory.mktree


def with_clusters(*arguments: object) -> Any:  # noqa: ANN401
    tree = mktree(*arguments)
    tree._cascading._metadata["fAutoFlush"] = CLUSTER
    return tree


if __name__ == "__main__":
    uproot.WritableDirectory.mktree = with_clusters
    sys.argv = [*sys.argv[1:], "--cluster", str(CLUSTER)]
    sys.path[0] = str(Path(sys.argv[0]).parent)
    runpy.run_path(sys.argv[0], run_name="__main__")
