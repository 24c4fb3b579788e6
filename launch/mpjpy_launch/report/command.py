"""The command line of `mpjpy report`."""

import argparse
import math
import sys
from pathlib import Path

from mpjpy import FormatError
from mpjpy.app import outputs, plot
from mpjpy.diagnostics.tracing import between, printable, read_trace, report
from mpjpy_launch.report.picture import picture, span_of

_EXAMPLES = """\
examples:
  mpjpy report run.json
  mpjpy report run.json --plot run.png
  mpjpy report run.json --from 12.5 --to 12.6 --plot steps.png"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `mpjpy report`."""
    parser.epilog = _EXAMPLES
    parser.add_argument("trace", metavar="FILE.json", type=Path, help="from `mpjpy run --trace`")
    parser.add_argument(
        "--plot",
        metavar="FILE.png",
        type=Path,
        help="draw the timeline, and the bytes that each rank sent to each",
    )
    for flag, name, default in ("--from", "start", 0), ("--to", "end", math.inf):
        parser.add_argument(
            flag,
            dest=name,
            default=default,
            metavar="SECONDS",
            type=float,
            help=f"the {name} of the part of the run that the table and the timeline show",
        )


def _chosen(options: argparse.Namespace, first: float, last: float) -> tuple[float, float]:
    """Return the part that the options choose of the calls from `first` to `last`."""
    start, end = max(options.start, first), min(options.end, last)
    if not start < end:
        raise ValueError(
            f"the trace has the calls from {first:.6f} to {last:.6f} s, and none from "
            f"{options.start:g} to {options.end:g} s"
        )
    return start, end


def run(options: argparse.Namespace) -> int:
    """Print the table, and return the exit status."""
    try:
        if options.plot:
            plot.check(options.plot)
        profile, slices = read_trace(options.trace)
        span = span_of(profile, slices)
        if (options.start, options.end) != (0, math.inf):
            span = _chosen(options, *span)
            profile = between(profile, slices, *span)
        if options.plot:
            outputs.write_all({options.plot: picture(profile, slices, span, options.plot)})
    except (ValueError, OSError) as error:
        where = f"{options.trace}: " * isinstance(error, FormatError)
        print(printable(f"mpjpy report: error: {where}{error}"), file=sys.stderr)
        return 1
    text, encoding = report(profile), sys.stdout.encoding
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    return 0
