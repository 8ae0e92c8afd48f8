"""The columns of the arrays that a job has as its source."""

from typing import Any

import awkward as ak
import numpy as np

from ._errors import Refusal
from ._returned import Column, for_rust
from ._tables import DTYPES, Array, offsets_of

KINDS = {dtype.name: kind for kind, dtype in DTYPES.items()} | {"float16": "f32"}


def _as_awkward(arrays: Any) -> Any:
    if isinstance(arrays, dict):
        fields = {name: _as_awkward(array) for name, array in arrays.items()}
        first = next(iter(fields), None)
        for name, array in fields.items():
            if len(array) != len(fields[first]):
                lengths = (
                    f"`{name}` has {len(array)} entries, but `{first}` has {len(fields[first])}"
                )
                raise Refusal(f"the arrays must have an entry for each event: {lengths}")
        return ak.Array(fields)
    if type(arrays).__module__.startswith("pyarrow"):
        return ak.from_arrow(arrays)
    if isinstance(arrays, np.ndarray) and arrays.dtype != object:
        return ak.from_numpy(arrays.astype(arrays.dtype.newbyteorder("="), copy=False))
    if isinstance(arrays, ak.Array | list | np.ndarray):
        return ak.Array(list(arrays) if isinstance(arrays, np.ndarray) else arrays)
    raise Refusal(
        f"`source` has {type(arrays).__name__}; give NumPy, Awkward or Arrow arrays, or a dict of them"
    )


def _flattened(lists: Any) -> tuple[Array, Any]:
    """Their offsets, from 0, and their values. A missing list is an empty one."""
    layout = lists.layout
    # The usual kind has both at hand.
    if isinstance(layout, ak.contents.ListOffsetArray) and layout.offsets[0] == 0:
        offsets = np.asarray(layout.offsets.data, np.int64)
        return offsets, ak.Array(layout.content[: offsets[-1]])
    return offsets_of(np.ma.filled(ak.to_numpy(ak.num(lists)), 0)), ak.flatten(lists)


class Source:
    def __init__(self, arrays: Any) -> None:
        self._array = _as_awkward(arrays)
        if not self._array.fields:
            raise Refusal("the arrays of `source` have no names; give a dict of them, or records")
        self._columns: list[tuple[list[str], str, bool]] = []
        self._left_out: list[tuple[str, str]] = []
        # By their types alone, so that lazy arrays load only what is consumed.
        self._add(self._array.type.content, [], 0)

    def _add(self, kind: Any, path: list[str], lists: int) -> None:
        types = ak.types
        if kind.parameter("__array__") in ("string", "bytestring"):
            self._left_out.append((path[0], "it holds text"))
        elif isinstance(kind, types.OptionType):
            self._add(kind.content, path, lists)
        elif isinstance(kind, types.ListType | types.RegularType):
            self._add(kind.content, path, lists + 1)
        elif isinstance(kind, types.RecordType):
            names = kind.fields or map(str, range(len(kind.contents)))
            for name, content in zip(names, kind.contents, strict=True):
                self._add(content, [*path, name], lists)
        elif not path:
            raise Refusal(f"the arrays of `source` must hold records, not {kind}")
        elif lists > 1:
            self._left_out.append((path[0], "it holds lists of lists"))
        elif isinstance(kind, types.NumpyType) and kind.primitive in KINDS:
            self._columns.append((path, KINDS[kind.primitive], lists == 1))
        else:
            self._left_out.append((path[0], f"it holds {kind}"))

    def listing(self) -> dict[str, Any]:
        return {"events": len(self._array), "columns": self._columns, "left_out": self._left_out}

    def columns(self, positions: list[int]) -> list[Column]:
        """The values of each of one table's columns, and then for lists their offsets."""
        columns: list[Column] = []
        first, shared = "", None
        for path, kind, is_list in (self._columns[position] for position in positions):
            name, array = "_".join(path), self._array[tuple(path)]
            offsets, array = _flattened(array) if is_list else (None, array)
            values = ak.to_numpy(array)
            if np.ma.is_masked(values):
                at = int(np.argmax(values.mask))
                event = at if offsets is None else np.searchsorted(offsets, at, "right") - 1
                raise Refusal(f"`{name}` has None at index {event}; fill it with ak.fill_none")
            if not columns:
                first, shared = name, offsets
            elif offsets is not None and (differs := offsets != shared).any():
                raise Refusal(
                    f"`{first}` and `{name}` are of one table, but their lists at index "
                    f"{np.argmax(differs) - 1} differ in length"
                )
            columns.append(for_rust(kind, np.asarray(values)))
        return columns if shared is None else [*columns, for_rust("u64", shared.view(np.uint64))]
