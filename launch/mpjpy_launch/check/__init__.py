"""Test every link of a cluster, and print its latency and bandwidth."""

import argparse
import math
from pathlib import Path

_LONGEST_TIMEOUT = 1_000_000
_EPILOG = """\
Start it under any launcher, as in `mpiexec -n 8 mpjpy check`, or in every job
of a bridge. Started alone, it tests 2 ranks of this machine. Every pair of
ranks exchanges every type and kind of section in both byte orders. The exit
status is 1 if a pair fails; slow links are only marked."""


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= _LONGEST_TIMEOUT:
        raise argparse.ArgumentTypeError(
            f"expected seconds above 0 and up to {_LONGEST_TIMEOUT}, not {text!r}"
        )
    return seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `mpjpy check`."""
    parser.epilog = _EPILOG
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=60.0,
        metavar="SECONDS",
        help="how long the start, and then each pair, may take (default: 60)",
    )


def run(options: argparse.Namespace) -> int:
    """Test the job's links and return the exit status."""
    from mpjpy_launch.check import runner

    return runner.run(options)
