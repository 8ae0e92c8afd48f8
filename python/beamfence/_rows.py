"""What a Python module gets of one event."""

import numbers
from collections.abc import Iterator
from typing import Any


class _Columns:
    __slots__ = ("_columns",)
    _columns: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        # Copying and pickling ask for such names before there are any columns.
        if name == "_columns" or name not in self._columns:
            raise AttributeError(name if name == "_columns" else self._lacking(name))
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def keys(self) -> list[str]:
        """The names of its columns, so that `dict(table)` has them all."""
        return list(self._columns)

    def _column(self, name: str) -> Any:
        try:
            return self._columns[name]
        except KeyError:
            raise KeyError(self._lacking(name)) from None

    def _lacking(self, name: object) -> str:
        return f"there is no column {name!r}; the module gets {', '.join(self._columns) or 'none'}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({ {name: self[name] for name in self._columns} })"


class Table(_Columns):
    """A table's rows in one event. `table.pt` and `table["pt"]` are a read-only NumPy view.

    `table[0]` is a `Row`, and a slice, a mask or a list of rows gives another `Table`.
    """

    __slots__ = ("_rows",)

    def __init__(self, columns: dict[str, Any], rows: slice) -> None:
        self._columns = columns
        self._rows = rows

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._column(key)[self._rows]
        if isinstance(key, numbers.Integral):
            return Row(self._columns, range(self._rows.start, self._rows.stop)[int(key)])
        import numpy as np

        rows = np.arange(self._rows.start, self._rows.stop)[key]
        return Table({name: it[rows] for name, it in self._columns.items()}, slice(0, len(rows)))

    def __len__(self) -> int:
        """The number of rows."""
        return int(self._rows.stop - self._rows.start)

    def __iter__(self) -> "Iterator[Row]":
        return (Row(self._columns, row) for row in range(self._rows.start, self._rows.stop))


class Row(_Columns):
    """One row, or a table that has one in every event, such as `source:MET`. `row.pt` is a number."""

    __slots__ = ("_row",)

    def __init__(self, columns: dict[str, Any], row: int) -> None:
        self._columns = columns
        self._row = row

    def __getitem__(self, name: str) -> Any:
        return self._column(name)[self._row]
