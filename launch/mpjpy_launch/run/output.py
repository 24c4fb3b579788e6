"""Passes a rank's output on in whole lines, so that they do not mix with those of other ranks."""

import os
import select
import subprocess
import time
from collections.abc import Iterator

_IDLE_SECONDS = 0.1  # after which a prompt or a progress bar is shown without its newline
_CHUNK = 1 << 16
_LAST_READS = 32  # enough to empty the largest pipe


def _pieces(rank: subprocess.Popen[bytes], source: int, last_newline: bool) -> Iterator[bytes]:
    """Yield whole lines, or the start of a line that has been held back for too long."""
    held, since, reads_left = b"", 0.0, _LAST_READS
    # The stream need not end with the rank: the rank's children may keep it open.
    while reads_left:
        has_ended = rank.returncode is not None
        reads_left -= has_ended
        if select.select([source], [], [], _IDLE_SECONDS if held or has_ended else 1)[0]:
            if not (data := os.read(source, _CHUNK)):
                break
            lines, newline, rest = (held + data).rpartition(b"\n")
            since, held = time.monotonic() if newline or not held else since, rest
            yield lines + newline
        elif has_ended:
            break
        if len(held) > _CHUNK or time.monotonic() - since >= _IDLE_SECONDS:
            yield held
            held = b""
    yield held + b"\n" if held and last_newline else held


def relay(rank: subprocess.Popen[bytes], source: int, target: int, label: bytes) -> None:
    """Copy one stream of `rank` until the rank has ended, with `label` before each line."""
    mid_line = False
    for data in filter(None, _pieces(rank, source, last_newline=bool(label))):
        start = b"" if mid_line else label
        data = start + data[:-1].replace(b"\n", b"\n" + label) + data[-1:]
        mid_line = not data.endswith(b"\n")
        while data:
            # Up to PIPE_BUF bytes reach the launcher in one piece.
            end = data.rfind(b"\n", 0, select.PIPE_BUF) + 1 or len(data)
            data = data[os.write(target, data[:end]) :]
    if label and mid_line:
        os.write(target, b"\n")
