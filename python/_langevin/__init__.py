"""The engine and the `langevin` command, apart from the package so that the command does not wait for xarray."""

import signal
import sys
from pathlib import Path

from . import engine


def main() -> int:
    """The `langevin` command."""
    # The command answers Ctrl-C in its own way, and Python is not to answer it again afterwards.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    engine.search_python_path(sys.path)
    engine.widen_hardware_queues()
    return engine.main(["langevin", *sys.argv[1:]], Path(sys.argv[0]).absolute())
