"""Show the frames and sections of a saved file, or of MPJ Express's bytes."""

import argparse
import contextlib
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from typing import IO

from rich.console import Console
from rich.table import Table

from mpjpy_launch import outline

_MOST_ROWS = 100
_LONGEST_TYPE = 80
_EPILOG = """\
Offsets count from the start of the file. Of a damaged or truncated file it
shows what is whole, names the offset of the fault, and exits with status 1."""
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


@contextlib.contextmanager
def _opened(name: str) -> Iterator[IO[bytes]]:
    """Yield a file that can be mapped; what comes from a pipe is kept on disk for that."""
    with open(0 if name == "-" else name, "rb", closefd=name != "-") as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size and not file.tell():
            yield file
        elif stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
            raise OSError(0, "it is a terminal or a device, not a file or a pipe")
        else:
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(file, copy)
                copy.flush()
                yield copy


def _table(rows: list[outline.Row], whole_types: bool) -> Table:
    table = Table(box=None, padding=(0, 0, 0, 2))
    for heading in _HEADINGS:
        table.add_column(heading, justify="right" if heading == "offset" else "left")
    for row in rows:
        if len(row.type) > _LONGEST_TYPE and not whole_types:
            row = row._replace(type=f"{row.type[: _LONGEST_TYPE - 3]}...")
        table.add_row(*(_printable(str(cell)) for cell in row))
    return table


def _show(part: outline.Part, console: Console, everything: bool) -> None:
    with console.capture() as captured:
        console.print(part.title, style="bold red" if part.faults else "bold")
        if part.rows.kept:
            console.print(_table(part.rows.kept, everything))
        if part.rows.omitted:
            console.print(f"  ... and {part.rows.omitted} more; --all lists them")
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _inspect(options: argparse.Namespace) -> int:
    # A long row wraps, as any line does, rather than lose digits to an ellipsis.
    console = Console(width=1_000_000, markup=False, emoji=False, highlight=False)
    status = 0
    with _opened(options.file) as file:
        if not os.fstat(file.fileno()).st_size:
            print("The file is empty: it holds no frame and no section.")
            return 0
        parts = outline.parts(file, None if options.all else _MOST_ROWS, options.byteorder)
        for number, part in enumerate(parts):
            if part.title:
                print(end="\n" if number else "")
                _show(part, console, options.all)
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
