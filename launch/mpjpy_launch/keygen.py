"""`mpjpy keygen`: makes the key file that the jobs of a bridge share."""

import argparse
from pathlib import Path

from mpjpy import LaunchError

_EXAMPLES = """\
`mpjpy run --job ...` makes a key for each run by itself. Make your own for jobs that start
separately, or on hosts that share no working directory.

examples:
  mpjpy keygen ~/bridge.key
  export MPJPY_BRIDGE_KEY_FILE=~/bridge.key"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `mpjpy keygen`."""
    parser.epilog = _EXAMPLES
    parser.add_argument("file", type=Path, metavar="FILE", help="a new file; it gets mode 0600")


def run(options: argparse.Namespace) -> int:
    """Write the key and return the exit status."""
    # pyzmq is an extra, which the other commands must not need.
    from mpjpy_bridge import write_key

    try:
        write_key(options.file)
    except OSError as error:
        raise LaunchError(f"cannot make {options.file}: {error.strerror}") from None
    print(f"Wrote {options.file}. Copy it to every job's host, and set MPJPY_BRIDGE_KEY_FILE.")
    return 0
