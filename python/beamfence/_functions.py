"""Finding a Python module's function, and calling it."""

import functools
import importlib
import inspect
import itertools
import os
import sys
import tomllib
import types
from collections.abc import Callable
from typing import Any

from . import _returned
from ._errors import FaultyFunction, Refusal
from ._recipe import Objects
from ._tables import Layout, Unpacked


def _run_file(path: str) -> types.ModuleType:
    """Runs it afresh for each job, so that an edit always counts."""
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        raise Refusal(f"is in {path}, which cannot be read: {error.strerror}") from None
    module = types.ModuleType(f"_beamfence_{os.path.splitext(os.path.basename(path))[0]}")
    module.__file__ = path
    # Dataclasses look their module up.
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), vars(module))  # noqa: S102
    return module


def _find(name: str, file: str | None, files: dict[str, Any]) -> Any:
    home, _, attribute = name.rpartition(":") if file is None else (file, "", name)
    if not home:
        raise Refusal(f"is `{name}`; give its `file`, or write MODULE:{name} to import it")
    try:
        if file is not None and file not in files:
            files[file] = _run_file(file)
        module = importlib.import_module(home) if file is None else files[file]
    except Refusal:
        raise
    except Exception as error:
        raise Refusal(f"is in {home}, which cannot be loaded") from error
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise Refusal(f"is `{attribute}`, which {home} does not have") from None


class Function:
    def __init__(self, details: dict[str, Any], objects: Objects, files: dict[str, Any]) -> None:
        name, parameters = details["name"], tomllib.loads(details["parameters"])
        self.imported_from: str | None = None
        if (found := objects.functions.get(name)) is None:
            found = _find(name, details["file"], files)
            if details["file"] is None:
                file = getattr(sys.modules[name.rpartition(":")[0]], "__file__", None)
                self.imported_from = file if file and os.path.isfile(file) else None
        self._fault: FaultyFunction | None = None
        self.has_failed_alone = False
        self.error_of_many: BaseException | None = None
        self._inputs = [Layout(**table) for table in details["inputs"]]
        self._out = details["out"] and Layout(**details["out"])
        self._is_awkward = details["is_awkward"]
        self._function = self._in_order(found, parameters)

    def _in_order(self, function: Any, parameters: dict[str, Any]) -> Callable[..., Any]:
        """The function as one that takes just the tables, in order. Refuses one that cannot."""
        if not callable(function):
            raise Refusal(f"is {type(function).__name__}, which cannot be called")
        names = [table.name for table in self._inputs if table.name is not None]
        unnamed = len(self._inputs) - len(names)
        given = [*names, *parameters]
        if twice := [name for name in given if given.count(name) > 1]:
            raise Refusal(f"would get the argument `{twice[0]}` twice")
        try:
            inspect.signature(function).bind(*range(unnamed), **dict.fromkeys(given))
        except TypeError as error:
            arguments = ", ".join(["TABLE"] * unnamed + [f"{name}=..." for name in given])
            raise Refusal(f"cannot be called with ({arguments}): {error}") from None
        except ValueError:
            pass  # A built-in function may not tell.
        if not names:
            return functools.partial(function, **parameters) if parameters else function
        return lambda *tables: function(
            *tables[:unnamed], **dict(zip(names, tables[unnamed:], strict=True)), **parameters
        )

    def call(
        self, events: int, buffers: list[bytes]
    ) -> tuple[list[_returned.Column], dict[int, BaseException]]:
        """Returns each event's number of rows and then the columns, and the errors by event."""
        remaining = iter(buffers)
        tables = [Unpacked(layout, remaining) for layout in self._inputs]
        if not self._is_awkward:
            return self._call_each(events, tables)
        if self._fault:
            raise self._fault
        try:
            return self._call_all(events, tables), {}
        except FaultyFunction as fault:
            # With fewer events its result could have the right length by chance.
            self._fault, self.has_failed_alone = fault, True
            raise
        except BaseException as error:
            self.has_failed_alone |= events == 1
            self.error_of_many = self.error_of_many or error
            raise

    def _call_all(self, events: int, tables: list[Unpacked]) -> list[_returned.Column]:
        import awkward as ak

        result = self._function(*(ak.Array(table.content()) for table in tables))
        if self._out is None:
            return _returned.decisions_of_many(result, events)
        return _returned.table_of_many(result, events, self._out)

    def _call_each(
        self, events: int, tables: list[Unpacked]
    ) -> tuple[list[_returned.Column], dict[int, BaseException]]:
        arguments = zip(*(table.by_event() for table in tables), strict=True)
        results = _returned.Decisions() if self._out is None else _returned.Rows(self._out)
        function, add, errors = self._function, results.add, {}
        for event, own in enumerate(arguments if tables else itertools.repeat((), events)):
            try:
                add(function(*own))
            except BaseException as error:  # noqa: BLE001
                errors[event] = error
                results.add_failure()
        return results.columns(), errors
