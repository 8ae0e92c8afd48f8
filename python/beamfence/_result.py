"""What a job leaves in Python."""

import collections
import functools
import html
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _core

if TYPE_CHECKING:
    import hist


class _Histograms(dict[str, Any]):
    def __init__(self) -> None:
        self.by_long_name: dict[str, Any] = {}

    def __missing__(self, name: str) -> Any:
        if name not in self.by_long_name:
            raise KeyError(f"there is no histogram {name!r}, only {', '.join(self) or 'none'}")
        return self.by_long_name[name]


class Result:
    """A job that has ended well."""

    summary: dict[str, Any]
    """Its figures, as `--summary` writes them."""
    arrays: dict[str, Any]
    """An Awkward array for each `Arrays` output, by label."""

    def __init__(
        self, summary: str, histograms: Mapping[str, bytes], arrays: dict[str, Any]
    ) -> None:
        self.summary, self.arrays = json.loads(summary), arrays
        self._summary, self._histograms = summary, dict(sorted(histograms.items()))

    @functools.cached_property
    def histograms(self) -> "dict[str, hist.Hist[Any]]":
        """Those of all `Histogram` outputs, by name.

        A variation's is `NAME@VARIATION`. `LABEL:NAME` always works, and is the key where several
        outputs have one name.
        """
        import hist
        import uhi.io.json

        found = []
        for output, text in self._histograms.items():
            label, at, variation = output.partition("@")
            for name, stored in json.loads(text, object_hook=uhi.io.json.object_hook).items():
                found.append((label, name, at + variation, hist.Hist(stored)))
        owners = collections.Counter(name for _, name in {it[:2] for it in found})
        histograms = _Histograms()
        for label, name, variation, histogram in found:
            histograms.by_long_name[f"{label}:{name}{variation}"] = histogram
            histograms[(f"{label}:" if owners[name] > 1 else "") + name + variation] = histogram
        return histograms

    def cut_flow(self, paths: str = "*") -> str:
        """The tables that `--cut-flow` prints, for the paths that match."""
        return _core.cut_flow(self._summary, paths)

    def timing(self) -> str:
        """The report with each module's times, as `--timing` prints it."""
        return _core.figures(self._summary, True)

    def __repr__(self) -> str:
        return _core.figures(self._summary, False).rstrip()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"
