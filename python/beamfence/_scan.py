"""`scan`, which runs the command, since each of its runs is a process of its own."""

import contextlib
import datetime
import html
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from . import _core
from ._command import AGAIN, OBJECTS
from ._errors import ConfigError, JobError
from ._progress import Meter, Progress
from ._recipe import Config, Recipe
from ._session import LEVELS, LOG

Counts = int | str | Iterable[int | str]


class Scan:
    """A finished scan. It prints as the command does, and a notebook shows its report."""

    record: dict[str, Any]
    """All that scan.json has."""
    recommended: dict[str, Any]
    """The setting to use, by dotted key: `run(config, set=scan.recommended)`."""
    report: str
    """The page of HTML with its plots."""

    def __init__(self, folder: Path, printed: str) -> None:
        self.record = json.loads((folder / "scan.json").read_bytes())
        self.report = (folder / "report.html").read_text("utf-8")
        point = self.record["recommended"]
        self.recommended = {f"process.{key}": point[key] for key in ("threads", "streams")}
        self.recommended |= {key: _value_of(text) for key, text in point["vary"].items()}
        self._text = printed.rpartition("\nReport: ")[0].rstrip()

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        size = "width:100%;height:80vh;border:0"
        return f'<iframe sandbox="allow-scripts" style="{size}" srcdoc="{html.escape(self.report)}"></iframe>'


def _value_of(text: str) -> Any:
    """As `--set` reads it: TOML, or else a bare word."""
    import tomllib

    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _word(value: object) -> str:
    return str(value.total_seconds() if isinstance(value, datetime.timedelta) else value)


def _listed(values: Any) -> str:
    is_one = isinstance(values, str) or not isinstance(values, Iterable)
    return ",".join(map(_word, [values] if is_one else values))


def _axis(key: str, values: Iterable[Any]) -> str:
    """Each value is TOML, so that a comma in it stays its own."""
    recipe = Recipe()
    for value in values:
        recipe.change(key, value)
    if recipe.unset or recipe.objects.functions:
        raise ConfigError(f"`vary` cannot give `{key}` None or a function")
    words = [option.removeprefix(f"--set={key}=") for option in _core.options(recipe.json())]
    return f"--vary={key}={','.join(words)}"


@contextlib.contextmanager
def _as_files(recipe: Recipe, scratch: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The pipeline's file, and what else `Popen` needs for the runs to have all of it."""
    import cloudpickle

    with open(scratch / "objects", "wb") as file:
        cloudpickle.dump(sys.path, file)
        cloudpickle.dump(recipe.objects, file)
    environment = os.environ | {OBJECTS: str(scratch / "objects")}
    if recipe.file is not None:
        yield recipe.file, {"env": environment}
        return
    # In a file under /dev, paths are relative to the working directory, as they are in a dict.
    (scratch / "pipeline.toml").write_text(recipe.text, "utf-8")
    folder = os.open(scratch, os.O_RDONLY)
    try:
        yield f"/dev/fd/{folder}/pipeline.toml", {"env": environment, "pass_fds": [folder]}
    finally:
        os.close(folder)


def _follow(process: "subprocess.Popen[str]", meter: Meter) -> str:
    """Passes its log on, and returns its error."""
    assert process.stderr is not None
    for line in process.stderr:
        prefix, _, rest = line.partition(": ")
        if prefix == "error":
            return (rest + process.stderr.read()).rstrip()
        if run := re.match(r"\[(\d+)/?(\d*)\] (.*)", line):
            meter.show(int(run[1]), int(run[2]) if run[2] else None, f"({run[3]})")
        elif prefix in LEVELS:
            LOG.log(LEVELS[prefix], "%s", rest.rstrip())
    return ""


def scan(
    config: Config,
    *,
    budget: float | str | datetime.timedelta | None = None,
    threads: Counts | None = None,
    streams: Counts | None = None,
    vary: Mapping[str, Iterable[Any]] | None = None,
    jobs: Counts | None = None,
    repeat: int | None = None,
    duration: float | str | datetime.timedelta | None = None,
    events: int | None = None,
    warmup: int | None = None,
    preload: int | None = None,
    replay: bool = True,
    pin: bool = False,
    backend: Literal["auto", "cpu", "cuda", "sim"] | None = None,
    timing: bool = False,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    source: Any = None,
    set: Mapping[str, Any] | None = None,
    progress: Progress = True,
) -> Scan:
    """Measures a pipeline over threads, streams and the batch, and recommends a setting.

    The options are those of `beamfence scan`. Its files are kept only if `out` names a folder.
    """
    recipe = Recipe.of(config, {"source": source, "set": set or {}})
    valued = {"budget": budget, "threads": threads, "streams": streams, "jobs": jobs}
    valued |= {"repeat": repeat, "duration": duration, "events": events, "warmup": warmup}
    valued |= {"preload": preload, "backend": backend}
    flags = {"no-replay": not replay, "pin": pin, "timing": timing, "force": force}
    options = _core.options(recipe.json())
    options += [f"--{name}={_listed(value)}" for name, value in valued.items() if value is not None]
    options += [_axis(key, values) for key, values in (vary or {}).items()]
    options += [f"--{name}" for name, is_given in flags.items() if is_given]
    has_objects = recipe.objects.functions or recipe.objects.arrays is not None
    if out is not None and has_objects and not force and (Path(out) / "scan.json").exists():
        raise ConfigError(
            f"{out} holds a scan, which may be of other functions or arrays; choose another "
            "`out`, or give force=True to start over"
        )
    meter = Meter(progress, "runs")
    with (
        tempfile.TemporaryDirectory() as scratch,
        _as_files(recipe, Path(scratch)) as (file, settings),
        tempfile.TemporaryFile("w+", encoding="utf-8") as printed,
    ):
        folder = Path(scratch, "scan") if out is None else Path(out)
        command = [*AGAIN, "scan", *options, f"--out={folder}", "--", file]
        settings |= {"stdin": subprocess.DEVNULL, "stdout": printed, "stderr": subprocess.PIPE}
        # In a group of its own, it hears a terminal's Ctrl-C only once, from here.
        with subprocess.Popen(command, encoding="utf-8", process_group=0, **settings) as process:
            try:
                error = _follow(process, meter)
            except BaseException:
                process.send_signal(signal.SIGTERM)
                process.communicate()
                raise
            finally:
                meter.clear()
        if process.returncode:
            error = error or f"the scan ended with status {process.returncode}"
            if process.returncode == 1 and (record := folder / "scan.json").exists():
                failures = json.loads(record.read_bytes())["failures"]
                error += "".join(f": {failure['error']}" for failure in failures[:1])
            raise (ConfigError if process.returncode == 2 else JobError)(error)
        printed.seek(0)
        return Scan(folder, printed.read())
