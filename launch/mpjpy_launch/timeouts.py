"""The `--timeout` option of the subcommands that have one."""

import argparse
import math

_LONGEST_TIMEOUT = 1_000_000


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


def add_timeout(parser: argparse.ArgumentParser, of: str, default: float) -> None:
    """Declare `--timeout`, which limits what `of` names."""
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=default,
        metavar="SECONDS",
        help=f"how long {of} may take (default: {default:g})",
    )
