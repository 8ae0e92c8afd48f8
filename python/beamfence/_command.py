"""The `beamfence` command, with Python modules among its types."""

import os
import pickle
import signal
import sys
from typing import NoReturn

from . import _core
from ._recipe import Objects
from ._session import Session

AGAIN = [sys.executable, "-P", "-m", "beamfence"]
# For the runs of `beamfence.scan`: names a file with its `sys.path`, functions and arrays.
OBJECTS = "BEAMFENCE_SCAN_OBJECTS"


def main() -> NoReturn:
    # The command has its own handler, which would call Python's too.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    objects, file = Objects(), os.environ.get(OBJECTS)
    if file:
        with open(file, "rb") as stored:
            sys.path[:] = pickle.load(stored)
            objects = pickle.load(stored)
    with Session(objects, takes_results=bool(file)) as session:
        session.core.drop_arrays()
        words = ["beamfence" if sys.argv[0].endswith(".py") else sys.argv[0], *sys.argv[1:]]
        status = session.core.main(words, AGAIN, _core.__file__)
        if status == 0:
            session.warn_of_lost_errors()
    sys.exit(status)
