"""The main job's command line."""

import argparse
import contextlib
import io
import sys
from pathlib import Path

import mpjpy
from mpjpy.app import job_report, stages


def _step_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more, but got {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m mpjpy.app",
        description="Smooth an array across the ranks of an MPI job: each step replaces every "
        "cell by the mean of the 3 x 3 x ... box around it, with periodic edges.",
    )
    add = parser.add_argument
    add(
        "input",
        nargs="?",
        type=Path,
        metavar="INPUT",
        help="a 1-D to 4-D array in a .npy, .npz, FITS, HDF5 or netCDF file, or in a frame "
        "(default: a generated field)",
    )
    add(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help="write the result: .npy, .npz, .fits, .h5, .nc or .mpjf",
    )
    add(
        "--key",
        metavar="NAME",
        help="the array in a file that has several, or the HDU of a FITS file",
    )
    add("--steps", type=_step_count, default=10, metavar="N", help="(default: %(default)s)")
    add(
        "--byteorder",
        choices=("mixed", "native", "big", "little"),
        default="mixed",
        help="what the ranks send; mixed (the default) is big on odd ranks, little on even ones",
    )
    add("--plot", type=Path, metavar="FILE.png", help="draw the input, its blocks and the result")
    add(
        "--parallel-io",
        action="store_true",
        help="let every rank read and write the files (default: only rank 0 touches them)",
    )
    add("--no-verify", dest="verify", action="store_false", help="skip the one-rank check")
    add("--json", action="store_true", help="print the report as JSON")
    return parser


def _parse(argv: list[str] | None, rank: int) -> argparse.Namespace:
    """Parse on every rank, but let only rank 0 print help and usage errors."""
    if rank == 0:
        return _parser().parse_args(argv)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return _parser().parse_args(argv)


def _print_error(problem: object) -> int:
    print("mpjpy.app: error:", *str(problem).split(), file=sys.stderr, flush=True)
    return 1


def main(argv: list[str] | None = None) -> int:
    """Run the main job on this rank and return its exit status."""
    try:
        comm = mpjpy.world()
    except mpjpy.LaunchError as error:
        return _print_error(error)
    options = _parse(argv, comm.rank)

    try:
        summary = stages.run(comm, options)
    except stages.JobError as error:
        return 1 if comm.rank else _print_error(error)
    if summary is None:
        return 0
    (job_report.print_json if options.json else job_report.print_table)(summary)
    return 1 if summary.mismatches else 0
