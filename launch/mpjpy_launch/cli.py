"""The `mpjpy` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import sys

import mpjpy
from mpjpy_launch import bench, keygen

_SUBCOMMANDS = {"bench": bench, "keygen": keygen}


def main(argv: list[str] | None = None) -> int:
    """Run a subcommand and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="mpjpy", description="Tools for mpjpy programs.")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in _SUBCOMMANDS.items():
        module.add_arguments(
            subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    options = parser.parse_args(argv, argparse.Namespace(argv=argv))
    try:
        status: int = _SUBCOMMANDS[options.command].run(options)
    except mpjpy.LaunchError as error:
        print(f"mpjpy {options.command}: error: {error}", file=sys.stderr)
        return 1
    return status
