"""The main job's command line, and what rank 0 does before and after the parallel part."""

import argparse
import contextlib
import io
import sys
from pathlib import Path

import mpjpy
from mpjpy.app import inputs, job, outputs, plot, report, results, smoothing, terminal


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
        help="a 1-D to 4-D array in a .npy, .npz or FITS file (default: a generated field)",
    )
    add("-o", "--output", type=Path, metavar="OUT", help="write the result: .npy, .npz or .fits")
    add("--key", metavar="NAME", help="the array of a .npz file, or the HDU of a FITS file")
    add("--steps", type=_step_count, default=10, metavar="N", help="(default: %(default)s)")
    add(
        "--byteorder",
        choices=("mixed", "native", "big", "little"),
        default="mixed",
        help="what the ranks send; mixed (the default) is big on odd ranks, little on even ones",
    )
    add("--plot", type=Path, metavar="FILE.png", help="draw the input, its blocks and the result")
    add("--no-verify", dest="verify", action="store_false", help="skip the one-rank check")
    add("--json", action="store_true", help="print the report as JSON")
    return parser


def _parse(argv: list[str] | None, rank: int) -> argparse.Namespace:
    """Parse on every rank, but let only rank 0 print help and usage errors."""
    if rank == 0:
        return _parser().parse_args(argv)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return _parser().parse_args(argv)


def _complain(problem: object) -> int:
    print("mpjpy.app: error:", *str(problem).split(), file=sys.stderr, flush=True)
    return 1


def _prepare(options: argparse.Namespace) -> inputs.Input:
    """Return the input, having checked everything that could fail after the work is done."""
    outputs.check_writable(*(path for path in (options.output, options.plot) if path))
    if options.plot:
        plot.check(options.plot)
    if options.key is not None and not options.input:
        raise ValueError("--key names an array in a file, but there is no INPUT")
    loaded = inputs.read(options.input, options.key) if options.input else inputs.generate()
    if options.output:
        results.check(options.output, options.input, loaded.fits_header)
    return loaded


def _conclude(options: argparse.Namespace, loaded: inputs.Input, outcome: job.Outcome) -> int:
    field, header = loaded
    mismatches = None
    if options.verify:
        mismatches = smoothing.count_mismatches(
            outcome.result, smoothing.smooth_alone(field, options.steps)
        )
    files: dict[Path, outputs.Writer] = {}
    if options.output and not mismatches:
        files[options.output] = results.writer(options.output, outcome.result, header)
    if options.plot and not mismatches:
        files[options.plot] = plot.writer(options.plot, field, outcome)
    try:
        outputs.write_all(files)
    except OSError as error:
        return _complain(error)
    summary = report.summarize(options.input, field, options.steps, outcome, mismatches, [*files])
    (report.print_json if options.json else report.print_table)(summary)
    return 1 if mismatches else 0


def main(argv: list[str] | None = None) -> int:
    """Run the main job on this rank and return its exit status."""
    try:
        comm = mpjpy.world()
    except mpjpy.LaunchError as error:
        return _complain(error)
    options = _parse(argv, comm.rank)

    loaded = field = shape = None
    if comm.rank == 0:
        try:
            loaded = _prepare(options)
            field, shape = loaded.field, loaded.field.shape
        except (OSError, ValueError) as error:
            _complain(error)
    shape = comm.bcast(shape)
    if shape is None:
        return 1

    with terminal.progress("smoothing", options.steps, shown=comm.rank == 0) as advance:
        outcome = job.run(comm, field, shape, options.steps, options.byteorder, advance)
    if loaded is None or outcome is None:
        return 0
    return _conclude(options, loaded, outcome)
