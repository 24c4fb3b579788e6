"""Takes a rank's stack from faulthandler's text to a file that the supervisor can read.

faulthandler writes from a signal handler or a thread of its own, so it needs no GIL, and works
while the rank is in C code. On the supervisor's host the files go into its temporary folder. For
other hosts, it makes a folder in the current one when the signal comes.
"""

import contextlib
import json
import os
import re
import select
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mpjpy_launch.run.rank import MAIN_FILE

_QUIET_SECONDS = 0.05  # after which a dump is taken to be whole
_SECONDS_FOR_FOLDER = 0.3
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


class StackDump(NamedTuple):
    """The main thread's frames, innermost first: their files, lines and functions."""

    frames: list[tuple[str, int, str]]
    is_long_call: bool
    """Whether `--debug` has asked for it, and not a signal."""


def folder_for(run_folder: str, is_here: bool) -> Path:
    name = os.path.basename(run_folder)
    return Path(run_folder, "stacks") if is_here else Path(f".{name}-stacks").absolute()


def read(pipe: int) -> Iterator[StackDump]:
    """Yield each dump, until the rank has ended."""
    while data := os.read(pipe, 1 << 16):
        while select.select([pipe], [], [], _QUIET_SECONDS)[0] and (more := os.read(pipe, 1 << 16)):
            data += more
        text = data.decode("ascii", "replace")
        main_thread = text.rpartition("most recent call first")[2]  # the oldest comes last
        frames = [
            (_unescaped(file), int(line), _unescaped(function))
            for file, line, function in _FRAME.findall(main_thread)
        ]
        yield StackDump(frames, text.startswith("Timeout"))


def _unescaped(text: str) -> str:
    return re.sub(r"\\(?:x(\w\w)|u(\w{4})|U(\w{8}))", lambda m: chr(int(m[0][2:], 16)), text)


def hand_over(dump: StackDump, rank: int, folder: Path) -> None:
    """Write the dump into the supervisor's folder. If this host cannot, print its last frames."""
    deadline = time.monotonic() + _SECONDS_FOR_FOLDER
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            os.close(os.open(folder.parent, os.O_RDONLY))  # which renews an NFS client's cache
            (draft := folder / f"{rank}.part").write_text(json.dumps(dump), "ascii")
            draft.rename(folder / str(rank))
            return
        time.sleep(_QUIET_SECONDS)
    own = os.path.dirname(MAIN_FILE)
    places = [f"{file}:{line}" for file, line, _ in dump.frames if os.path.dirname(file) != own]
    how = "has long been" if dump.is_long_call else "was"
    with contextlib.suppress(OSError):
        text = f"mpjpy run: rank {rank} {how} at {', called from '.join(places[:2]) or 'its end'}\n"
        os.write(2, text.encode(errors="backslashreplace"))
