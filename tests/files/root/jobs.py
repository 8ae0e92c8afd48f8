"""Running jobs on ROOT files, and writing such files."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import uproot

DATA = Path(os.environ["DATA"])


def beamfence(*words: object) -> subprocess.CompletedProcess[str]:
    command = [os.environ["BINARY"], *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def attempt(
    files: list[Any], products: list[str], *options: object, more: str = "", **keys: object
) -> subprocess.CompletedProcess[str]:
    """Writes `products` to out.parquet. `keys` are the source's, and `more` is any TOML."""
    keys |= {"type": "Root", "files": [str(file) for file in files]}
    source = "".join(f"source.{key} = {json.dumps(value)}\n" for key, value in keys.items())
    output = f"type = 'Parquet', file = 'out.parquet', products = {json.dumps(products)}"
    Path("job.toml").write_text(f"{source}outputs.out = {{ {output}, keep_names = true }}\n{more}")
    return beamfence("run", "job.toml", "--force", "--backend", "cpu", *options)


def copy(files: list[Any], products: list[str], *options: object, **keys: Any) -> Any:  # noqa: ANN401
    done = attempt(files, products, *options, **keys)
    assert done.returncode == 0, done.stderr
    return pq.read_table("out.parquet")


def refused(words: list[str], files: list[Any], products: list[str], **keys: Any) -> None:  # noqa: ANN401
    done = attempt(files, products, **keys)
    assert done.returncode in (1, 2) and all(word in done.stderr for word in words), done.stderr


def write(name: str, form: str, cluster: int = 1000, **trees: dict[str, Any]) -> None:
    with uproot.recreate(name) as file:
        for path, columns in trees.items():
            arrays = {key: ak.Array(values) for key, values in columns.items()}
            types = {key: array.type.content for key, array in arrays.items()}
            tree = (file.mktree if form == "ttree" else file.mkrntuple)(path, types)
            for start in range(0, len(next(iter(arrays.values()))), cluster):
                tree.extend({key: it[start : start + cluster] for key, it in arrays.items()})


def events(first: int, count: int) -> dict[str, Any]:
    """Event n has n % 3 jets."""
    number = np.arange(first, first + count)
    pt = ak.unflatten(np.repeat(number, number % 3).astype("f4"), number % 3)
    return {"event": number, "MET_pt": number.astype("f4"), "Jet_pt": pt, "Jet_eta": -pt}
