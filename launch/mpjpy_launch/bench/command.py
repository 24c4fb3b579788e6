"""The options of `mpjpy bench`."""

import argparse
import importlib
import os
from pathlib import Path

from mpjpy_launch import relaunching
from mpjpy_launch.bench import suites

_EXAMPLES = """\
examples:
  mpjpy bench --quick
  mpjpy bench patterns -k 'mg-*' --json results.json
  MPJPY_WINDOW=0 mpjpy bench halos     # on Open MPI, this stands in for a fast network
  mpjpy run --hosts a,b -m mpjpy_launch bench"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `mpjpy bench`."""
    parser.epilog = _EXAMPLES
    add = parser.add_argument
    add(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"of {', '.join(suites.names())} (default: all but files, which writes gigabytes)",
    )
    add(
        "-k",
        "--case",
        dest="cases",
        action="append",
        metavar="NAME",
        help="run only this case; takes wildcards, as in 'mg-*', and may be repeated",
    )
    add("--quick", action="store_true", help="check the values, but time only roughly")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add(
        "--combine",
        type=Path,
        metavar="FILE",
        help="count the lower of each speed-up and that in FILE, the JSON of a run with "
        "MPI4PY_RC_THREAD_LEVEL=single (without a launcher, bench makes both runs itself)",
    )
    add("--plot", type=Path, metavar="FILE", help="also draw them, as PNG, JPEG, PDF or SVG")


def run(options: argparse.Namespace) -> int:
    """Run the chosen suites and return the exit status."""
    # Open MPI's wheel would print an error of UCX for each shared window, which does not use UCX.
    os.environ.setdefault("OMPI_MCA_osc", "^ucx")
    # These imports start MPI, which `mpjpy --help` must not need. The transport comes first, since
    # it explains a launcher that does not fit, where MPI would abort.
    if not relaunching.started_alone():
        importlib.import_module("mpjpy_mpi")
    from mpjpy_launch.bench import suite_runner

    return suite_runner.run(options)
