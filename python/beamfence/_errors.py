"""The exceptions. Each has the text that the command line prints after `error: `."""

from typing import Any


class Error(Exception):
    """Anything that beamfence refuses or that fails in a job."""

    summary: dict[str, Any] | None = None
    """The job's figures, if it had begun."""


class ConfigError(Error):
    """The pipeline or an option is wrong, and no event was run."""


class JobError(Error):
    """A module, an input or an output failed. A Python module's exception is its `__cause__`."""


class DeviceError(JobError):
    """A GPU faulted. CUDA is then unusable until the process is started again."""


class JobTimeoutError(JobError):
    """Something ran past `process.timeout`. What is stuck keeps its threads and memory."""


BY_KIND = {"config": ConfigError, "device": DeviceError, "timeout": JobTimeoutError}


class Refusal(Exception):
    """What the package itself finds wrong while it serves a job. It needs no traceback."""


class FaultyFunction(Refusal):
    """The fault is no event's, so it ends the job whatever `on_error` says."""
