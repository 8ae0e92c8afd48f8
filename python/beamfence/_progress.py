"""Showing how far a job is, in a notebook or on a terminal."""

import html
import sys
import time
from collections.abc import Callable
from typing import Any, TypeAlias

Progress: TypeAlias = bool | Callable[[int, int | None], object]
REDRAW_SECONDS = 0.25


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class Meter:
    """It shows nothing for a job that ends at once, and leaves nothing behind."""

    def __init__(self, progress: Progress, unit: str) -> None:
        self._progress, self._unit = progress, unit
        self._drawn_at = time.monotonic()
        self._display: Any = None
        self._has_line = False

    def show(self, done: int, total: int | None, note: str = "") -> None:
        if not self._progress or time.monotonic() < self._drawn_at + REDRAW_SECONDS:
            return
        self._drawn_at = time.monotonic()
        text = f"{done:,}{f' of {total:,}' if total else ''} {self._unit} {note}".rstrip()
        if callable(self._progress):
            self._progress(done, total)
        elif _is_notebook():
            values = f' value="{done}" max="{total}"' if total else ""
            self._draw(f"<progress{values}></progress> {html.escape(text)}", text)
        elif sys.stderr is not None and sys.stderr.isatty():
            self._has_line = True
            print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)

    def _draw(self, markup: str, text: str) -> None:
        from IPython.display import display

        bundle = {"text/html": markup, "text/plain": text}
        if self._display is None:
            self._display = display(bundle, raw=True, display_id=True)
        else:
            self._display.update(bundle, raw=True)

    def clear(self) -> None:
        if self._display is not None:
            self._draw("", "")
        if self._has_line:
            self._has_line = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
