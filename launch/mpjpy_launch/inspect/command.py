"""The options of `mpjpy inspect`, and its tables."""

import argparse
import os
import sys

from rich.table import Table
from rich.text import Text

from mpjpy_launch.inspect.file_parts import FilePart, opened, parts
from mpjpy_launch.inspect.outline_rows import OutlineRow
from mpjpy_launch.printing import Printer

_MOST_ROWS = 100
_LONGEST_TYPE = 80
_EPILOG = """\
Offsets count from the start of the file. Of a damaged or truncated file it
shows what is whole, names the offset of the fault, and exits with status 1.

examples:
  mpjpy inspect state.mpjf
  mpjpy inspect --all state.nc | less
  gunzip -c state.mpjf.gz | mpjpy inspect -
  mpjpy inspect --byteorder little from-java.bin"""
_HEADINGS = ("place", "offset", "section", "type", "shape", "order", "values")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `mpjpy inspect`."""
    parser.epilog = _EPILOG
    add = parser.add_argument
    add("file", metavar="FILE", help="the file, or - for standard input")
    add(
        "--all",
        action="store_true",
        help=f"list every section and every item of a list (default: {_MOST_ROWS} rows a frame)",
    )
    add(
        "--byteorder",
        choices=("big", "little"),
        help="the byte order of MPJ Express's bytes (default: the one in which the sections fit)",
    )


def _printable(text: str) -> str:
    """Escape what a terminal would obey or hide, and what its encoding lacks."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _complain(name: str, problem: object) -> None:
    sys.stdout.flush()
    print(_printable(f"mpjpy inspect: error: {name}: {problem}"), file=sys.stderr)


def _table(rows: list[OutlineRow], whole_types: bool) -> Table:
    table = Table(box=None, padding=(0, 0, 0, 2))
    for heading in _HEADINGS:
        table.add_column(heading, justify="right" if heading == "offset" else "left")
    for row in rows:
        if len(row.type) > _LONGEST_TYPE and not whole_types:
            row = row._replace(type=f"{row.type[: _LONGEST_TYPE - 3]}...")
        table.add_row(*(_printable(str(cell)) for cell in row))
    return table


def _show(part: FilePart, printer: Printer, everything: bool) -> None:
    printer.show(Text(part.title, "bold red" if part.faults else "bold"))
    if part.rows.kept:
        printer.show(_table(part.rows.kept, everything))
    if part.rows.omitted:
        printer.show(f"  ... and {part.rows.omitted} more; --all lists them")


def _inspect(options: argparse.Namespace) -> int:
    printer, status = Printer(sys.stdout), 0
    with opened(options.file) as file:
        if not os.fstat(file.fileno()).st_size:
            print("The file is empty: it holds no frame and no section.")
            return 0
        most_rows = None if options.all else _MOST_ROWS
        for number, part in enumerate(parts(file, most_rows, options.byteorder)):
            if part.title:
                print(end="\n" if number else "")
                _show(part, printer, options.all)
            for fault in part.faults:
                _complain(options.file, fault)
                status = 1
    return status


def run(options: argparse.Namespace) -> int:
    """Print the file's outline and return the exit status."""
    try:
        return _inspect(options)
    except BrokenPipeError:
        raise
    except OSError as error:
        _complain(options.file, error.strerror or error)
        return 1
