"""Runs a pipeline on a Dask cluster, as shards that are merged exactly."""

import concurrent.futures
import contextlib
import dataclasses
import os
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import cloudpickle
import distributed

from . import _core
from ._job import Job
from ._progress import Meter, Progress
from ._recipe import Config, Options, Recipe
from ._result import Result
from ._session import Session
from ._tables import Piece, join_shards

__all__ = ["run"]

# Enough to even out slow workers. Each shard reads every file's header, so more have their cost.
SHARDS_PER_THREAD = 2
SHARDS_WITHOUT_WORKERS = 16
ASKING_SECONDS = 2


class _Part(NamedTuple):
    summary: str
    histograms: dict[str, bytes]
    pieces: list[Piece]


class _Stopped(Exception):
    pass


def _run_shard(pickled: bytes, index: int, count: int, name: str) -> _Part | None:
    """Dask cannot interrupt a task, so this asks now and then whether it is still wanted."""
    stop, asked_at = distributed.Event(name), time.monotonic()
    if stop.is_set():
        return None

    def watch(*_: object) -> None:
        nonlocal asked_at
        if time.monotonic() > asked_at + ASKING_SECONDS:
            asked_at = time.monotonic()
            if stop.is_set():
                raise _Stopped

    # Each shard has its own copy of the functions, since a worker runs several at once.
    recipe: Recipe = cloudpickle.loads(pickled)
    recipe.change("process.shard", f"{index}/{count}")
    # A killed worker may have written the part already.
    recipe.change("process.force", True)
    with contextlib.suppress(_Stopped), Job(recipe, watch) as job:
        job.core.begin()
        pieces = list(job.pieces())
        return _Part(*job.finish(), pieces)
    return None


def _stop(futures: list[Any], stop: Any) -> None:
    """Waits for the shards that are running, which could otherwise still write their parts."""
    if waiting := [future for future in futures if not future.done()]:
        stop.set()
        with contextlib.suppress(TimeoutError, concurrent.futures.CancelledError):
            distributed.wait(waiting, timeout=5 * ASKING_SECONDS)
            stop.clear()


def _gather(futures: list[Any], progress: Progress) -> list[_Part]:
    meter, waiting = Meter(progress, "shards"), set(futures)
    try:
        while waiting:
            meter.show(len(futures) - len(waiting), len(futures))
            try:
                done, waiting = distributed.wait(
                    waiting, timeout=0.25, return_when="FIRST_COMPLETED"
                )
            except TimeoutError:
                continue
            for future in done:
                if future.status != "finished":
                    future.result()
        return [future.result() for future in futures]
    finally:
        meter.clear()


def _merge_texts(session: Session, texts: list[list[bytes]]) -> list[bytes]:
    """Each list has the parts of one summary or one output's histograms, by shard."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.json") for number in range(len(texts))]
        for file, parts in zip(files, texts, strict=True):
            for index, part in enumerate(parts):
                file.with_suffix(f".{index}-of-{len(parts)}.json").write_bytes(part)
        session.core.merge(_core.Shards(files, len(texts[0])))
        return [file.read_bytes() for file in files]


def _merge(session: Session, parts: list[_Part]) -> Result:
    labels = list(parts[0].histograms)
    texts = [[part.summary.encode() for part in parts]]
    texts += [[part.histograms[label] for part in parts] for label in labels]
    summary, *histograms = _merge_texts(session, texts)
    pieces: dict[str, list[Piece]] = {}
    for piece in (piece for part in parts for piece in part.pieces):
        pieces.setdefault(piece.label, []).append(piece)
    arrays = {label: join_shards(own) for label, own in pieces.items()}
    return Result(summary.decode(), dict(zip(labels, histograms, strict=True)), arrays)


def run(
    config: Config,
    client: Any,
    *,
    shards: int | None = None,
    retries: int = 0,
    resources: dict[str, float] | None = None,
    progress: Progress = True,
    **options: Unpack[Options],
) -> Result:
    """Gives what `beamfence.run` would, from the workers of a `distributed.Client`.

    The input is split into `shards` ranges, by default two for each thread of the cluster. Each is
    a task, with Dask's `retries` and `resources`, and has one thread unless `threads` is set. The
    workers and this process must see the pipeline's files under the same names.
    """
    if shards is None:
        shards = SHARDS_PER_THREAD * sum(client.nthreads().values()) or SHARDS_WITHOUT_WORKERS
    if shards < 1:
        raise ValueError(f"`shards` must be at least 1, not {shards}")
    recipe = dataclasses.replace(Recipe.of(config, options), folder=os.getcwd())
    with Session(recipe.objects) as session, session.translating():
        files = session.core.plan_shards(recipe.json(), shards)
        recipe.suggest("input.split", "ranges")
        recipe.suggest("process.threads", 1)
        # A worker's own GPU is the first that it sees.
        recipe.suggest("device.devices", [0])
        name = f"beamfence-{uuid.uuid4().hex}"
        # As a task's result it outlives its worker, which scattered data would not.
        pickled = client.submit(bytes, cloudpickle.dumps(recipe), key=f"{name}-pipeline")
        futures = []
        try:
            for index in range(shards):
                settings = {"key": f"{name}-{index}", "retries": retries, "resources": resources}
                futures.append(client.submit(_run_shard, pickled, index, shards, name, **settings))
            result = _merge(session, _gather(futures, progress))
            session.core.merge(files)
            return result
        finally:
            _stop(futures, distributed.Event(name, client))
            client.cancel([*futures, pickled])
            files.remove_parts()
