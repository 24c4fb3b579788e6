"""Every setting, read once from the environment. docs/settings.md has the table.

Private as a module: the variables are the interface.
"""

import os
import re
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import TypeVar

_T = TypeVar("_T")
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:(%)|([kmgtp])(?:i?b|i)?|b|bytes?)?", re.IGNORECASE)


def total_physical_bytes() -> int:
    """Return the size of this machine's memory."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def under_launcher() -> bool:
    """Tell whether an MPI launcher started this process."""
    return any(name in os.environ for name in ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK"))


def parse_bytes(text: str) -> int:
    """Read a size such as "4096", "64k", "1.5 GiB" or "50%" (of physical memory).

    Every unit is a power of 1024, however it is spelled.
    """
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a size; write it like 4096, 64k, 1.5GiB or 50%")
    number, percent, unit = match.groups()
    if percent:
        return int(Fraction(number) * total_physical_bytes() / 100)
    return int(Fraction(number) * (1 << 10 * ("kmgtp".index(unit.lower()) + 1) if unit else 1))


def _switch(text: str) -> bool:
    word = text.strip().lower()
    if word not in ("1", "on", "true", "yes", "0", "off", "false", "no"):
        raise ValueError(f"{text!r} is neither 1 nor 0")
    return word in ("1", "on", "true", "yes")


def _count(most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or not 1 <= int(text) <= most:
            raise ValueError(f"{text!r} is not a whole number from 1 to {most}")
        return int(text)

    return parse


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d+\.?\d*|\.\d+", text.strip()):
        raise ValueError(f"{text!r} is not a number of seconds")
    return float(text)


def _read(name: str, parse: Callable[[str], _T], default: str) -> _T:
    try:
        return parse(os.environ.get(name) or default)
    except ValueError as error:
        raise ValueError(f"environment variable {name}: {error}") from None


SIMD = _read("MPJPY_SIMD", _switch, "1")
WINDOW = _read("MPJPY_WINDOW", _switch, "1")
WINDOW_SIZE = _read("MPJPY_WINDOW_SIZE", lambda text: parse_bytes(text) if text else None, "")
MAX_BUFFERED = _read("MPJPY_MAX_BUFFERED", parse_bytes, "256MiB")
MAX_MESSAGE = min(_read("MPJPY_MAX_MESSAGE", parse_bytes, "1TiB"), 2**63 - 1)
MAX_SECTIONS = _read("MPJPY_MAX_SECTIONS", _count(2**31 - 1), "10000000")
# msgpack's own limit is 511 levels, and a level of ours can take two of them.
MAX_DEPTH = _read("MPJPY_MAX_DEPTH", _count(250), "100")
ABORT = _read("MPJPY_ABORT", _switch, "1")
DEADLOCK_AFTER = _read("MPJPY_DEADLOCK_AFTER", _seconds, "2")
PROFILE = _read("MPJPY_PROFILE", _switch, "0")
TRACE = _read("MPJPY_TRACE", lambda text: Path(os.path.abspath(text)) if text else None, "")
BRIDGE = _read("MPJPY_BRIDGE", str.strip, "")
BRIDGE_JOB = _read("MPJPY_BRIDGE_JOB", str.strip, "")
BRIDGE_KEY_FILE = _read("MPJPY_BRIDGE_KEY_FILE", str, "")
BRIDGE_TIMEOUT = _read("MPJPY_BRIDGE_TIMEOUT", _seconds, "60")
BRIDGE_SILENCE = _read("MPJPY_BRIDGE_SILENCE", _seconds, "8")
