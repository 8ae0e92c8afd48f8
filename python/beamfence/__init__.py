"""Runs a graph of modules over a stream of events, on CPU threads and GPUs.

    result = beamfence.run("dimuon.toml", force=True)
    result.histograms["mass"]

A pipeline is a TOML file or a dict with the same keys. `beamfence.dask.run` runs it on a cluster.
"""

from ._core import VERSION as __version__
from ._errors import ConfigError, DeviceError, Error, JobError, JobTimeoutError
from ._plan import Plan, check
from ._recipe import Config, Options
from ._result import Result
from ._rows import Row, Table
from ._run import Pieces, iterate, run
from ._scan import Scan, scan

__all__ = [
    "Config",
    "ConfigError",
    "DeviceError",
    "Error",
    "JobError",
    "JobTimeoutError",
    "Options",
    "Pieces",
    "Plan",
    "Result",
    "Row",
    "Scan",
    "Table",
    "__version__",
    "check",
    "iterate",
    "run",
    "scan",
]
