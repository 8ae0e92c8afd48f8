"""Checks that ROOT reads files of the Root output as uproot does, and that hadd joins them.

    python scripts/check_root_output.py skim.root ...

It needs uproot, and `root` and `hadd` on the path. A warning about the file is a failure.
"""

import re
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import awkward as ak  # type: ignore[import-untyped]
import numpy as np
import uproot  # type: ignore[import-untyped]

# Beside its notes, hadd warns of any RNTuple, and of any empty one.
HARMLESS = re.compile("^Info in|Merging RNTuples is experimental|has no entries")


def run(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    log = [line for line in done.stderr.splitlines() if not HARMLESS.search(line)]
    assert done.returncode == 0 and not log, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def by_root(path: str) -> list[str]:
    macro = Path(__file__).with_name("digest.C")
    lines = run("root", "-l", "-b", "-q", f'{macro}("{path}")').splitlines()
    return sorted(line for line in lines if line.startswith("digest "))


def by_uproot(path: str, copies: int) -> list[str]:
    """What digest.C prints for a file that has the entries of this one so many times."""
    lines = []
    for tree, ntuple in uproot.open(path).items(cycle=False, filter_classname="ROOT::RNTuple"):
        for name in ntuple.field_names:
            if name == "_0":
                continue
            column = ntuple[name].array()
            parts = [column, *(ak.num(column, axis) for axis in range(1, column.ndim))]
            sums = [zlib.crc32(np.asarray(ak.ravel(it)).tobytes() * copies) for it in parts]
            lines += [f"digest {tree} {name} " + " ".join(map(str, (sums + [0, 0])[:3]))] * 2
    return sorted(lines)


for path in sys.argv[1:]:
    expected = by_uproot(path, 1)
    assert expected and by_root(path) == expected, f"ROOT and uproot differ on {path}"
    with tempfile.TemporaryDirectory() as folder:
        added = f"{folder}/added.root"
        run("hadd", "-f501", added, path, path)
        assert by_root(added) == by_uproot(path, 2), f"hadd changes {path}"
    print(f"{path}: {len(expected) // 2} fields agree")
