"""Tells which ranks read the same monotonic clock."""

import contextlib
import os
from pathlib import Path


def clock_name() -> str:
    """Return the host's name, and after a space what tells its clock from all others."""
    words = [ascii(os.uname().nodename)[1:-1]]
    with contextlib.suppress(OSError):
        words.append(Path("/proc/sys/kernel/random/boot_id").read_text("ascii").strip())
        words.append(os.readlink("/proc/self/ns/time"))
    return " ".join(words)
