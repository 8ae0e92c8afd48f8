"""`run` and `iterate`."""

import numbers
from collections.abc import Generator
from typing import Any, Self, Unpack

from ._errors import ConfigError
from ._job import Job
from ._progress import Progress
from ._recipe import Config, Options, Recipe
from ._result import Result
from ._session import LOG


def run(config: Config, *, progress: Progress = True, **options: Unpack[Options]) -> Result:
    """Runs a pipeline to its end.

    `progress` shows in a notebook or on a terminal. It can also be a function, which gets the
    events so far and their expected number, or None, a few times a second.

    Ctrl-C lets the events in flight end and closes the files, which are marked as interrupted,
    before it is raised. A second one leaves no files.
    """
    with Job(Recipe.of(config, options), progress) as job:
        try:
            job.core.begin()
            pieces = list(job.pieces())
        except KeyboardInterrupt:
            job.core.stop()
            job.core.begin()
            LOG.warning("stopping after the events in flight; a second interrupt leaves no files")
            for _ in job.pieces():
                pass
            job.finish()
            raise
        return Result(*job.finish(), {piece.label: piece.array() for piece in pieces})


class Pieces:
    """The events of a running job, as Awkward arrays. The job keeps only a little ahead of them.

    If it is closed or dropped before its end, the job is abandoned and writes no file.
    """

    def __init__(self, recipe: Recipe, output: str | None, step: int, progress: Progress) -> None:
        self._results: list[Result] = []
        # It must not refer to `self`, or leaving a loop would not end the job at once.
        self._arrays = _arrays(recipe, output, step, progress, self._results)

    @property
    def result(self) -> Result:
        """The summary and the histograms, after the last piece."""
        if not self._results:
            raise RuntimeError("the job has not come to its end")
        return self._results[0]

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return next(self._arrays)

    def close(self) -> None:
        self._arrays.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _arrays(
    recipe: Recipe, output: str | None, step: int, progress: Progress, results: list[Result]
) -> Generator[Any, None, None]:
    with Job(recipe, progress, step) as job:
        labels = job.array_outputs()
        chosen = None if labels is None else _choose(output, labels)
        job.core.begin()
        for piece in job.pieces():
            if piece.label == chosen:
                array = piece.array()
                # The job may have to wait for the loop's body, which is no hang.
                job.core.hold(True)
                yield array
                job.core.hold(False)
        results.append(Result(*job.finish(), {}))


def _choose(output: str | None, labels: list[str]) -> str:
    nominal = [label for label in labels if "@" not in label]
    if output in labels or output is None and len(nominal) == 1:
        return output or nominal[0]
    if not labels:
        raise ConfigError("the pipeline has no output of the type `Arrays` to iterate over")
    raise ConfigError(f"`output` must be one of the `Arrays` outputs: {', '.join(labels)}")


def iterate(
    config: Config,
    output: str | None = None,
    *,
    step: int = 100_000,
    progress: Progress = True,
    **options: Unpack[Options],
) -> Pieces:
    """Runs a pipeline, and gives the events of an `Arrays` output in order, `step` at a time.

    `output` is its label, if the pipeline has several. The job starts with the first `next`.
    """
    if not isinstance(step, numbers.Integral) or step < 1:
        raise ValueError(f"`step` must be a whole number from 1, not {step!r}")
    return Pieces(Recipe.of(config, options), output, step, progress)
