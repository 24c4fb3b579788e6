"""Sizes, counts and single bytes, as callers give them and as people read them."""

from operator import index

from mpjpy.settings import parse_bytes


def checked_size(value: int, name: str) -> int:
    """Return `value`, which must be an integer of at least 0."""
    if index(value) < 0:
        raise ValueError(f"{name} must be at least 0, not {value}")
    return index(value)


def checked_byte(value: int) -> int:
    """Return a byte that was given as signed or unsigned, as unsigned."""
    if not -128 <= index(value) <= 255:
        raise ValueError(f"a byte must be -128 to 255, not {value}")
    return index(value) & 0xFF


def format_bytes(nbytes: int) -> str:
    """Write a size to four digits, like "1.5 GiB", in a form that `parse_bytes` reads."""
    nbytes = checked_size(nbytes, "nbytes")
    power = min(max(nbytes.bit_length() - 1, 0) // 10, 5)
    scaled = nbytes / 1024**power
    number = f"{scaled:.4g}" if scaled < 1000 else f"{scaled:.0f}"
    return f"{number} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[power]}"


def size_in_bytes(size: int | str, name: str) -> int:
    """Return a size that was given as a number or as text."""
    return parse_bytes(size) if isinstance(size, str) else checked_size(size, name)
