"""Gives every page of a file a single writer, which NFS needs.

An NFS client writes back whole pages, with zeros or old bytes around what its node has changed. So
two nodes must never write to the same page. A rank writes the pages of which it has every byte.
Every other page has an owner, which follows from the page's number, and the ranks send their
fragments of the page to that owner.
"""

from collections import defaultdict

from mpjpy.collectives import Collective
from mpjpy.files.shared_file import SharedFile

PAGE_BYTES = 1 << 16  # the largest on Arm and POWER, and a multiple of any other node's
_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # Knuth's multiplicative hash, for 64 bits

_Fragment = tuple[int, bytes]


class PageAlignedFile(SharedFile):
    """A SharedFile that holds back fragments of pages until `flush_fragments`."""

    def __init__(self, fd: int) -> None:
        super().__init__(fd)
        self._fragments: dict[int, list[_Fragment]] = defaultdict(list)

    def write(self, offset: int, data: memoryview) -> None:
        start = min(-offset % PAGE_BYTES, len(data))
        stop = len(data) - (len(data) - start) % PAGE_BYTES
        self._hold(offset, data[:start])
        super().write(offset + start, data[start:stop])
        self._hold(offset + stop, data[stop:])

    def _hold(self, offset: int, data: memoryview) -> None:
        if data:
            fragments = self._fragments[offset // PAGE_BYTES]
            fragments.append((offset, bytes(data)))
            if sum(len(part) for _, part in fragments) == PAGE_BYTES:
                self._write_joined(self._fragments.pop(offset // PAGE_BYTES))

    def flush_fragments(self, call: Collective, ranks: int) -> None:
        """Send each fragment to the owner of its page, which writes it. Collective."""
        by_owner: dict[int, list[_Fragment]] = defaultdict(list)
        for page, fragments in self._fragments.items():
            # Slabs are evenly spaced, so a plain remainder could give all pages to one rank.
            owner = page * _GOLDEN_RATIO % 2**64 * ranks >> 64
            by_owner[owner] += fragments
        self._fragments.clear()
        self._write_joined(
            [each for sent in call.deliver(dict(by_owner)).values() for each in sent]
        )

    def _write_joined(self, fragments: list[_Fragment]) -> None:
        start, run = 0, bytearray()
        for offset, data in sorted(fragments):
            if offset != start + len(run):
                super().write(start, memoryview(run))
                start, run = offset, bytearray()
            run += data
        super().write(start, memoryview(run))
