"""How a scan starts its runs, in its own interpreter."""

from ._command import main

main()
