"""From a dict or a file and its options to what Rust makes a configuration of."""

import dataclasses
import datetime
import json
import os
import re
import types
import zlib
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias, TypedDict

from ._errors import ConfigError

Config: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]


class Options(TypedDict, total=False):
    """Changes to a pipeline. Each is the command line's option of that name, but for `source`."""

    source: Any
    """Arrays with an entry for each event, in place of the pipeline's source."""
    set: Mapping[str, Any]
    """Values by dotted key. `None` removes a key."""
    threads: int | None
    streams: int | None
    events: int | None
    warmup: int | None
    duration: float | str | datetime.timedelta | None
    backend: Literal["auto", "cpu", "cuda", "sim"] | None
    timing: bool
    trace: str | os.PathLike[str] | None
    shard: str | None
    force: bool


def _outline(constant: object) -> str:
    """The same in every process for one piece of code, wherever that stands."""
    if isinstance(constant, types.CodeType):
        return repr([constant.co_code, constant.co_names, *map(_outline, constant.co_consts)])
    return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)


@dataclasses.dataclass
class Objects:
    """What a pipeline has that TOML cannot hold."""

    functions: dict[str, Callable[..., Any]] = dataclasses.field(default_factory=dict)
    arrays: Any = None

    def name_of(self, function: Callable[..., Any]) -> str:
        """The same for each use of one function, and like no name that could be imported."""
        stem = getattr(function, "__name__", type(function).__name__).strip("<>")
        # `merge` then refuses the parts of shards that have run other code.
        if code := getattr(function, "__code__", None):
            stem += f" {zlib.crc32(_outline(code).encode(errors='replace')):08x}"
        name, number = f"<{stem}>", 1
        while self.functions.setdefault(name, function) is not function:
            number += 1
            name = f"<{stem} {number}>"
        return name


@dataclasses.dataclass
class Recipe:
    """It can be pickled, with cloudpickle for its functions."""

    objects: Objects = dataclasses.field(default_factory=Objects)
    file: str | None = None
    text: str = ""
    folder: str = ""
    unset: list[str] = dataclasses.field(default_factory=list)
    set: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    defaults: list[tuple[str, str]] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, config: Config, options: Options) -> "Recipe":
        if unknown := [name for name in options if name not in Options.__annotations__]:
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"there is no option `{unknown[0]}`; the options are {known}")
        recipe = cls()
        if isinstance(config, Mapping):
            recipe.text = recipe._toml(config, "")
        elif isinstance(config, str | os.PathLike):
            recipe.file = os.fspath(config)
        else:
            raise TypeError(f"a pipeline is a dict or a file's path, not {type(config).__name__}")
        if options.get("source") is not None:
            recipe.objects.arrays = options["source"]
            recipe.change("source", {"type": "Arrays"})
        for key, value in (options.get("set") or {}).items():
            recipe.change(key, value)
        # Like a flag that is not given, `force=False` leaves the pipeline's own value.
        for name, value in options.items():
            if name not in ("source", "set") and value is not None and value is not False:
                recipe.change("device.backend" if name == "backend" else f"process.{name}", value)
        return recipe

    def change(self, key: str, value: object) -> None:
        if value is None:
            self.unset.append(key)
        else:
            self.set.append((key, self._toml(value, key, under="value")))

    def suggest(self, key: str, value: object) -> None:
        """Sets `key` unless the pipeline does."""
        self.defaults.append((key, self._toml(value, key, under="value")))

    def json(self) -> str:
        return json.dumps({key: it for key, it in vars(self).items() if key != "objects"})

    def _toml(self, value: object, key: str, under: str | None = None) -> str:
        """A document must be a table, so any other value goes `under` a name."""
        import tomli_w

        try:
            plain = self._plain(value, key)
            return tomli_w.dumps(plain if under is None else {under: plain})
        except RecursionError:
            raise ConfigError("the pipeline is nested too deeply, or holds itself") from None

    def _plain(self, value: Any, key: str) -> Any:
        is_argument = ".parameters." in f"{key}."
        if isinstance(value, Mapping):
            for name in value:
                if not isinstance(name, str):
                    raise ConfigError(f"`{key}` has the key {name!r}, which is no string")
            # A function would get its default, and not the None.
            given = {name: it for name, it in value.items() if it is not None or is_argument}
            return {
                name: self._plain(it, f"{key}.{name}".lstrip(".")) for name, it in given.items()
            }
        if isinstance(value, list | tuple | range):
            return [self._plain(it, f"{key}.{index}") for index, it in enumerate(value)]
        if isinstance(value, os.PathLike):
            return self._plain(os.fsdecode(value), key)
        if isinstance(value, datetime.timedelta):
            return value.total_seconds()
        if callable(value) and key.endswith(".function") and not is_argument:
            return self.objects.name_of(value)
        if isinstance(value, type):
            raise ConfigError(f'`{key}` is a class; a column type is a string, such as "f32"')
        # NumPy's arrays and numbers.
        if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
            return self._plain(listed, key)
        if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
            raise ConfigError(f"`{key}` is {value!r}, which is not valid Unicode")
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            raise ConfigError(f"`{key}` is {value}, which is too large")
        if isinstance(value, str | int | float):
            return value
        raise ConfigError(f"`{key}` is {type(value).__name__}, which a pipeline cannot hold")
