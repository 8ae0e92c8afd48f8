"""A job from its start to its end, however Python leaves it."""

import atexit
import json
import os
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

from . import _core
from ._errors import Error
from ._progress import Meter, Progress
from ._recipe import Recipe
from ._session import Session, forward_log

if TYPE_CHECKING:
    from ._tables import Piece

POLL_SECONDS = 0.05
# How long an abandoned job's modules get to return.
PATIENCE_SECONDS = 5

_running: set["Job"] = set()
_is_exiting = threading.Event()
# A child has a job's locks, but none of its threads.
os.register_at_fork(after_in_child=_running.clear)


@atexit.register
def _abandon_all() -> None:
    """Threads that are still in CUDA when it shuts down would abort the process."""
    _is_exiting.set()
    for job in list(_running):
        job.close()


def _leave_at_exit() -> None:
    """Ends a daemon thread without a word. The thread that runs `atexit` may still have jobs."""
    if _is_exiting.is_set() and threading.current_thread().daemon:
        raise SystemExit


class Job:
    """It is made at once, and runs after `core.begin`.

    Leaving its `with` before it has ended abandons it, and it writes no file.
    """

    def __init__(self, recipe: Recipe, progress: Progress, step: int | None = None) -> None:
        _leave_at_exit()
        self._session = Session(recipe.objects, step=step)
        self._meter = Meter(progress, "events")
        try:
            self.core = _core.Job(self._session.core, recipe.json())
        except BaseException:
            self._session.close()
            raise
        _running.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def array_outputs(self) -> list[str] | None:
        """The labels of its `Arrays` outputs, once it is made. None if it cannot be."""
        while (labels := self.core.array_outputs()) is None and not self.core.has_ended():
            time.sleep(0.002)
        return labels

    def pieces(self) -> Iterator["Piece"]:
        """Those of its `Arrays` outputs, until it ends."""
        while not self.core.wait(POLL_SECONDS):
            forward_log()
            self._meter.show(*self.core.progress())
            if piece := self.core.take_piece():
                from ._tables import Piece

                yield Piece(*piece)

    def finish(self) -> tuple[str, dict[str, bytes]]:
        """Its summary and its histograms, as JSON. Raises its error, if it has one."""
        _leave_at_exit()
        try:
            with self._session.translating():
                self.core.join()
        except Error as error:
            error.summary = json.loads(self.core.summary() or "null")
            raise
        summary = self.core.summary()
        if summary is None:
            raise Error("the job was abandoned")
        self._session.warn_of_lost_errors()
        return summary, dict(self.core.take_histograms())

    def close(self) -> None:
        if self not in _running:
            return
        self.core.abandon()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.core.has_ended() and time.monotonic() < deadline:
            time.sleep(0.002)
        self._session.close()
        self._meter.clear()
        _running.discard(self)
