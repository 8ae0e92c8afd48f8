"""The thread that does for one job whatever needs Python."""

import contextlib
import contextvars
import json
import logging
import os
import sys
import threading
import traceback
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from . import _core
from ._errors import BY_KIND, FaultyFunction, JobError, Refusal
from ._recipe import Objects

if TYPE_CHECKING:
    from ._functions import Function
    from ._source import Source

LOG = logging.getLogger("beamfence")
LEVELS = {"error": logging.ERROR, "warning": logging.WARNING, "debug": logging.DEBUG}
# An error is reported soon after it is raised, and each keeps its function's variables alive.
KEPT_EXCEPTIONS = 4096


def forward_log() -> None:
    for message in _core.take_log():
        prefix, _, rest = message.partition(": ")
        LOG.log(LEVELS.get(prefix, logging.INFO), "%s", rest if prefix in LEVELS else message)


def _set_up_libraries() -> None:
    for name, value in _core.LIBRARY_SETTINGS:
        os.environ.setdefault(name, value)
    # Where NVIDIA's wheels of NVRTC 13 and 12 go.
    homes = [os.path.join(it, "nvidia", name) for name in ("cu13", "cuda_nvrtc") for it in sys.path]
    _core.add_toolkits([os.path.abspath(home) for home in homes if os.path.isdir(home)])


class Session:
    def __init__(
        self, objects: Objects, *, takes_results: bool = True, step: int | None = None
    ) -> None:
        _set_up_libraries()
        self.core = _core.Session(objects.arrays is not None, takes_results, step)
        self._objects = objects
        self._functions: list[Function] = []
        self._files: dict[str, Any] = {}
        self._source: Source | None = None
        self._raised: deque[tuple[str, BaseException]] = deque(maxlen=KEPT_EXCEPTIONS)
        self._is_busy = False
        # The context has such things as NumPy's `errstate`. A function that never returns must not
        # keep the interpreter from exiting.
        context = contextvars.copy_context()
        self._thread = threading.Thread(
            target=context.run, args=(self._serve,), name="beamfence-python", daemon=True
        )
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.core.close()
        if not self._is_busy and threading.current_thread() is not self._thread:
            self._thread.join(timeout=1)
        forward_log()
        self._raised.clear()

    def warn_of_lost_errors(self) -> None:
        """For a job that has ended well."""
        for function in self._functions:
            if function.error_of_many and not function.has_failed_alone:
                error = self._describe(function.error_of_many)
                LOG.warning("a function failed for many events, but not for fewer: %s", error)

    @contextlib.contextmanager
    def translating(self) -> Iterator[None]:
        """Gives Rust's errors their classes and causes."""
        try:
            yield
        except _core.Failure as failure:
            kind, message = failure.args
            if kind == "interrupted":
                raise KeyboardInterrupt(message) from None
            causes = (error for text, error in reversed(list(self._raised)) if text in message)
            raise BY_KIND.get(kind, JobError)(message) from next(causes, None)

    def _serve(self) -> None:
        while True:
            try:
                question = self.core.next_question()
                if question is None:
                    return
                self._is_busy = True
                topic, details, buffers = question
                text, columns = self._answer(topic, json.loads(details), buffers)
                self._is_busy = False
                self.core.reply(text, columns)
            except BaseException as error:  # noqa: BLE001
                self._is_busy = False
                self.core.refuse(self._describe(error), isinstance(error, FaultyFunction))

    def _answer(self, topic: str, details: Any, buffers: list[bytes]) -> tuple[str, list[Any]]:
        if topic == "call":
            number, events = details
            columns, errors = self._functions[number].call(events, buffers)
            return json.dumps({at: self._describe(it) for at, it in errors.items()}), columns
        # These import NumPy, which a job of Rust modules does without.
        from ._functions import Function
        from ._source import Source

        if topic == "function":
            self._functions.append(Function(details, self._objects, self._files))
            return json.dumps([len(self._functions) - 1, self._functions[-1].imported_from]), []
        self._source = self._source or Source(self._objects.arrays)
        if topic == "listing":
            return json.dumps(self._source.listing()), []
        return "", self._source.columns(details)

    def _describe(self, error: BaseException) -> str:
        # A file's name can hold what is no Unicode.
        return self._text_of(error).encode(errors="replace").decode()

    def _text_of(self, error: BaseException) -> str:
        if isinstance(error, Refusal):
            prefix, cause = str(error), error.__cause__
            return prefix if cause is None else f"{prefix}: {self._text_of(cause)}"
        frames, package = error.__traceback__, os.path.dirname(__file__)
        while frames and os.path.dirname(frames.tb_frame.f_code.co_filename) == package:
            frames = frames.tb_next
        lines = traceback.format_exception(type(error), error, frames)
        text = "".join(lines).rstrip()
        if frames:
            # A log or a scan may show only the first line.
            text = f"raised {type(error).__name__}: {str(error).partition(chr(10))[0]}\n{text}"
        self._raised.append((text, error))
        return text
