"""Checks what a Python module has returned, and makes columns of it."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ._errors import FaultyFunction, Refusal
from ._rows import Row, Table
from ._tables import DTYPES, Array, Layout

Column = tuple[str, Array]


def for_rust(kind: str, values: Array) -> Column:
    """Of values that have the type `kind` in some byte order and at any stride."""
    values = np.require(values, DTYPES[kind], ["C_CONTIGUOUS", "ALIGNED"])
    # Rust refuses an empty array too if it begins at an odd address.
    values = values if len(values) else np.empty(0, values.dtype)
    return kind, values.view(np.uint8) if kind == "bool" else values


def _converted(value: Any, name: str, kind: str) -> Array:
    """A copy, since the function may fill the same array again. Floats round; integers must fit."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise Refusal(f"column `{name}` has masked values; fill them")
    try:
        values, dtype = np.asarray(value), DTYPES[kind]
    except ValueError:
        raise Refusal(f"column `{name}` must be a number or a flat list of numbers") from None
    if values.ndim > 1 or values.dtype.kind not in "buif":
        found = "None" if value is None else f"{values.dtype} of shape {values.shape}"
        raise Refusal(f"column `{name}` must be a number or a flat list of numbers, not {found}")
    if values.dtype == dtype or not values.size:
        return values.astype(dtype)
    if dtype.kind == "f":
        with np.errstate(all="ignore"):
            return values.astype(dtype)
    # NumPy makes floats of a list that has both small integers and those above 2**63.
    if values.dtype.kind == "f" and isinstance(value, list | tuple):
        values = np.array(value, object)
    least, most = (0, 1) if kind == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    exact = values.astype(np.int8) if values.dtype == bool else values
    with np.errstate(all="ignore"):
        fits = np.asarray((exact >= least) & (exact < most + 1) & (exact % 1 == 0), bool)
    if not fits.all():
        raise Refusal(f"column `{name}` has {values[~fits].flat[0]}, which is no {kind}")
    return values.astype(dtype)


def _columns_in(result: Any, out: Layout) -> list[Any]:
    names: Collection[str] | None
    if isinstance(result, Mapping | Table | Row):
        names = result.keys()
    elif isinstance(result, np.ndarray | np.void):
        names = result.dtype.names
    else:
        names = getattr(result, "fields", None) or None
    if names is None and len(out.columns) == 1:
        return [result]
    for name, _ in out.columns:
        if names is None or name not in names:
            found = type(result).__name__ if names is None else f"the columns {list(names)}"
            raise Refusal(f"`out` has the column `{name}`, but the function returned {found}")
    return [result[name] for name, _ in out.columns]


def _decisions(passed: Array) -> list[Column]:
    return [for_rust("u32", np.ones(len(passed), np.uint32)), for_rust("bool", passed)]


class Decisions:
    """A filter's, event by event."""

    def __init__(self) -> None:
        self._passed: list[object] = []

    def add(self, result: object) -> None:
        if result is not True and result is not False and not isinstance(result, np.bool_):
            raise Refusal(f"a filter must return True or False, not {type(result).__name__}")
        self._passed.append(result)

    def add_failure(self) -> None:
        self._passed.append(False)

    def columns(self) -> list[Column]:
        return _decisions(np.array(self._passed, bool))


class Rows:
    """A producer's, event by event."""

    def __init__(self, out: Layout) -> None:
        self._out = out
        self._counts: list[int] = []
        self._events = [[np.empty(0, DTYPES[kind]) for _, kind in out.columns]]

    def add(self, result: Any) -> None:
        out = self._out
        if result is None and not out.is_one_row:
            self._counts.append(0)
            return
        given = zip(_columns_in(result, out), out.columns, strict=True)
        columns = [_converted(value, name, kind).reshape(-1) for value, (name, kind) in given]
        rows, first = len(columns[0]), out.columns[0][0]
        for values, (name, _) in zip(columns, out.columns, strict=True):
            if len(values) != rows:
                raise Refusal(f"column `{name}` has {len(values)} rows, but `{first}` has {rows}")
        if out.is_one_row and rows != 1:
            raise Refusal(f"`one_row` is set, but the function returned {rows} rows")
        self._counts.append(rows)
        self._events.append(columns)

    def add_failure(self) -> None:
        self._counts.append(0)

    def columns(self) -> list[Column]:
        kinds = (kind for _, kind in self._out.columns)
        joined = map(np.concatenate, zip(*self._events, strict=True))
        return [for_rust("u32", np.array(self._counts, np.uint32)), *map(for_rust, kinds, joined)]


def _flat(value: Any, events: int, what: str) -> tuple[Array | None, Array]:
    """The length of each event's list, if there are lists, and the values."""
    import awkward as ak

    if not isinstance(value, ak.Array | np.ndarray | list):
        raise Refusal(f"{what} must be an array over the events, not {type(value).__name__}")
    array = ak.Array(value)
    if len(array) != events:
        raise FaultyFunction(
            f"{what} has {len(array)} entries for {events} events; each event needs one, so leave "
            "dropping events to a filter"
        )
    if array.fields or array.ndim > 2:
        raise Refusal(
            f"{what} must have a number or a list of numbers for each event, not {array.type}"
        )
    counts = None
    if array.ndim == 2:
        counts, array = ak.to_numpy(ak.num(array)), ak.flatten(array)
    values = ak.to_numpy(array)
    if np.ma.is_masked(values) or np.ma.is_masked(counts):
        raise Refusal(f"{what} has None in it; give that a value with ak.fill_none")
    return None if counts is None else np.asarray(counts), np.asarray(values)


def decisions_of_many(result: Any, events: int) -> list[Column]:
    counts, passed = _flat(result, events, "a filter's result")
    if counts is not None or passed.dtype != bool:
        found = passed.dtype if counts is None else "a list; reduce it with ak.any or ak.all"
        raise Refusal(f"a filter must return True or False for each event, not {found}")
    return _decisions(passed)


def table_of_many(result: Any, events: int, out: Layout) -> list[Column]:
    rows, columns = None, []
    for value, (name, kind) in zip(_columns_in(result, out), out.columns, strict=True):
        counts, values = _flat(value, events, f"column `{name}`")
        counts = np.ones(events, np.uint32) if counts is None else counts.astype(np.uint32)
        if rows is not None and not np.array_equal(rows, counts):
            raise Refusal(f"the columns `{out.columns[0][0]}` and `{name}` differ in their rows")
        rows = counts
        columns.append(for_rust(kind, _converted(values, name, kind)))
    assert rows is not None, "a table has a column"
    if out.is_one_row and (rows != 1).any():
        raise Refusal(f"`one_row` is set, but the function returned {rows[rows != 1][0]} rows")
    return [for_rust("u32", rows), *columns]
