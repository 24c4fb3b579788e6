"""Computes the CRC-32 of a file of which each rank sees only some ranges, in any order.

A CRC is linear. So the CRC of a file is the exclusive or of the CRCs of its ranges, each multiplied
by x to the power of the number of bits that follow it, modulo the CRC's polynomial.
"""

import functools

from mpjpy.kernels import crc32

_POLYNOMIAL, _ONE, _PERIOD = 0xEDB88320, 1 << 31, 2**32 - 1  # of CRC-32, whose bits are reflected


class CrcShare:
    """One rank's share of a checksum. The exclusive or of all shares is the file's CRC-32."""

    def __init__(self) -> None:
        self._crc = self._end = 0

    def add(self, offset: int, data: bytes | bytearray | memoryview) -> None:
        """Include the range at `offset`. Exactly one rank must include each byte of the file."""
        self.add_crc(offset + len(data), crc32(data))

    def add_crc(self, end: int, crc: int) -> None:
        """Include a range by its own CRC-32."""
        self._crc, self._end = self.value(end) ^ crc, end

    def value(self, size: int) -> int:
        """Return the share, for a checksum of the file's first `size` bytes."""
        return _product(self._crc, _power(8 * (size - self._end) % _PERIOD))


def combined_shares(one: list[int], other: list[int]) -> list[int]:
    """Combine two ranks' shares of the same checksums."""
    return [ours ^ theirs for ours, theirs in zip(one, other, strict=True)]


def _product(one: int, other: int) -> int:
    if not one:
        return 0
    product = 0
    for bit in reversed(range(32)):
        if one >> bit & 1:
            product ^= other
        other = other >> 1 ^ _POLYNOMIAL * (other & 1)
    return product


@functools.lru_cache(256)
def _power(exponent: int) -> int:
    """Return x to that power, modulo the polynomial."""
    if exponent < 32:
        return _ONE >> exponent
    half = _power(exponent // 2)
    return _product(_product(half, half), _power(exponent % 2))
