"""Reads the buffers that src/buffers.rs lays out, without copying them."""

import itertools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._rows import Row, Table

Array = NDArray[Any]

DTYPES: dict[str, np.dtype[Any]] = {"bool": np.dtype(bool)}
DTYPES |= {f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "ui" for size in (1, 2, 4, 8)}
DTYPES |= {"f32": np.dtype("f4"), "f64": np.dtype("f8")}


class Layout(NamedTuple):
    name: str | None
    columns: list[tuple[str, str]]
    """Each with its type."""
    is_one_row: bool


def offsets_of(counts: Array) -> Array:
    offsets = np.zeros(len(counts) + 1, np.int64)
    # Converting as it adds up would take NumPy ten times as long.
    offsets[1:] = counts
    return np.cumsum(offsets, out=offsets)


class Unpacked:
    """One table of some events."""

    def __init__(self, layout: Layout, buffers: Iterator[bytes]) -> None:
        self.is_one_row = layout.is_one_row
        self.counts = np.frombuffer(next(buffers), np.uint32)
        self.values = {
            name: np.frombuffer(next(buffers), DTYPES[kind]) for name, kind in layout.columns
        }

    def by_event(self) -> Iterator[Row | Table]:
        columns = self.values
        if self.is_one_row:
            return map(Row, itertools.repeat(columns), range(len(self.counts)))
        ends = list(itertools.accumulate(self.counts.tolist()))
        return map(Table, itertools.repeat(columns), map(slice, [0, *ends], ends))

    def content(self) -> Any:
        """The layout of an Awkward array: a record or a list of them for each event."""
        from awkward import contents, index

        columns = {name: contents.NumpyArray(values) for name, values in self.values.items()}
        offsets = offsets_of(self.counts)
        rows = contents.RecordArray(list(columns.values()), list(columns), length=int(offsets[-1]))
        if not self.is_one_row:
            return contents.ListOffsetArray(index.Index64(offsets), rows)
        if self.counts.all():
            return rows
        positions = np.where(self.counts > 0, offsets[:-1], -1)
        return contents.IndexedOptionArray(index.Index64(positions), rows)


class Piece(NamedTuple):
    """Some events of an `Arrays` output."""

    label: str
    layout: str
    buffers: list[bytes]

    def positions(self) -> Array:
        return np.frombuffer(self.buffers[0] if self.buffers else b"", np.uint64)

    def array(self) -> Any:
        import awkward as ak

        # One without events has no buffers.
        buffers = itertools.chain(self.buffers[1:], itertools.repeat(b""))
        fields: dict[str, Any] = {}
        for layout in (Layout(**table) for table in json.loads(self.layout)):
            content = Unpacked(layout, buffers).content()
            if layout.name is None:
                fields |= {name: content[name] for name in content.fields}
            else:
                fields[layout.name] = content
        return ak.Array(ak.contents.RecordArray(list(fields.values()), list(fields)))


def join_shards(pieces: list[Piece]) -> Any:
    """The pieces of one output as one array, in the order of the input."""
    columns = zip(*(piece.buffers for piece in pieces if piece.buffers), strict=True)
    whole = pieces[0]._replace(buffers=[b"".join(parts) for parts in columns])
    positions = whole.positions()
    if (positions[1:] >= positions[:-1]).all():
        return whole.array()
    import awkward as ak

    return ak.to_packed(whole.array()[np.argsort(positions, kind="stable")])
