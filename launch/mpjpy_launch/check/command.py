"""The options of `mpjpy check`."""

import argparse
from pathlib import Path

from mpjpy_launch.check import runner
from mpjpy_launch.timeouts import add_timeout

_EPILOG = """\
Start it under any launcher, or in every job of a bridge. Started alone, it
tests the tasks of Slurm's allocation, or else 2 ranks of this machine. Every
pair of ranks exchanges every type and kind of section in both byte orders. The
exit status is 1 if a pair fails; slow links are only marked.

examples:
  mpjpy check
  mpiexec -n 8 mpjpy check --json links.json
  srun --mpi=pmix -N 4 mpjpy check
  mpjpy run --hostfile machines -m mpjpy_launch check"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `mpjpy check`."""
    parser.epilog = _EPILOG
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    add_timeout(parser, "the start, and then each pair,", 60)


def run(options: argparse.Namespace) -> int:
    """Test the job's links and return the exit status."""
    return runner.run(options)
