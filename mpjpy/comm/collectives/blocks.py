"""Reductions of large arrays: each rank combines one block of everyone's data, in rank order.

The Mover only carries bytes, and NumPy does the arithmetic. So every dtype works, NaN behaves the
same under every MPI, and each element is computed once, which gives all ranks the same bits.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.comm._channel import Call
from mpjpy.comm.collectives.base import (
    SLAB,
    Bytes,
    Collective,
    Cuts,
    packed,
    scratch,
    split_lengths,
)


def _bytes(array: NDArray[Any]) -> Bytes:
    return array.view(np.uint8)


class Blocks:
    def __init__(
        self, comm: Collective, call: Call, array: NDArray[Any], combine: Callable[..., Any]
    ) -> None:
        self.call, self.combine, self.mover = call, combine, comm._members.mover
        self.rank, self.size = comm.rank, comm.size
        self.native, self.dtype = array.dtype, array.dtype
        if comm._members.byteorder != "=":
            self.dtype = array.dtype.newbyteorder(comm._members.byteorder)
        self.flat = np.ascontiguousarray(array, self.dtype).reshape(-1)

    def _cuts(self, lengths: Sequence[int], starts: Sequence[int], own: bool = True) -> Cuts:
        width = self.dtype.itemsize
        sizes = [n * width * (own or rank != self.rank) for rank, n in enumerate(lengths)]
        return sizes, [start * width for start in starts]

    def _slabs(self) -> Iterator[tuple[slice, Cuts]]:
        """Yield each stretch of the array, with the length and start of each rank's block in it."""
        step = max(SLAB // self.dtype.itemsize, 1)
        for start in range(0, len(self.flat), step):
            length = min(step, len(self.flat) - start)
            yield slice(start, start + length), packed(split_lengths(length, self.size))

    def _transpose(self, slab: NDArray[Any], blocks: Cuts) -> list[NDArray[Any]]:
        """Return every rank's copy of this rank's block."""
        length, start = blocks[0][self.rank], blocks[1][self.rank]
        others = [length * (rank != self.rank) for rank in range(self.size)]
        data, (_, starts) = scratch(sum(others) * self.dtype.itemsize), packed(others)
        sent, got = self._cuts(*blocks, own=False), self._cuts(others, starts)
        self.mover.alltoall(self.call, _bytes(slab), sent, data, got)
        copies = [data.view(self.dtype)[at : at + length] for at in starts]
        copies[self.rank] = slab[start : start + length]
        return copies

    def _fold(self, copies: list[NDArray[Any]], target: NDArray[Any]) -> None:
        total = copies[0]
        spare = copies[self.rank == 0] if self.size > 1 else target  # a copy that is ours to spoil
        with np.errstate(all="ignore"):
            for rank in range(1, self.size):
                total = self.combine(
                    total, copies[rank], out=target if rank == self.size - 1 else spare
                )
        if self.size == 1:
            target[...] = total

    def reduce(self, root: int | None, out: Any) -> NDArray[Any]:
        """Return the flat result on `root`, or on all ranks if that is None.

        `out` is used if it can take the bytes directly.
        """
        keeps = root in (None, self.rank)
        result = self.flat if not keeps else np.empty_like(self.flat) if out is None else out
        for span, blocks in self._slabs():
            length, start = blocks[0][self.rank], blocks[1][self.rank]
            whole = result[span]
            mine = whole[start : start + length] if root is None else np.empty(length, self.dtype)
            self._fold(self._transpose(self.flat[span], blocks), mine)
            if root is None:
                self.mover.allgather(self.call, _bytes(whole), self._cuts(*blocks))
            else:
                self.mover.gather(self.call, _bytes(mine), _bytes(whole), self._cuts(*blocks), root)
        return result.astype(self.native, copy=False)

    def reduce_scatter(self, lengths: Sequence[int]) -> NDArray[Any]:
        """Return this rank's part of the flat result, which is cut into `lengths`."""
        result = np.empty(lengths[self.rank], self.native)
        starts = packed(lengths)[1]
        step = max(SLAB // self.dtype.itemsize // self.size, 1)
        for done in range(0, max(lengths), step):
            now = [min(max(length - done, 0), step) for length in lengths]
            slab = np.concatenate(
                [self.flat[at + done :][:n] for at, n in zip(starts, now, strict=True)],
                dtype=self.dtype,
            )
            self._fold(self._transpose(slab, packed(now)), result[done : done + now[self.rank]])
        return result

    def scan(self, inclusive: bool) -> NDArray[Any]:
        """Return the flat result over the lower ranks, and this one if `inclusive`."""
        result = np.empty_like(self.flat)
        for span, blocks in self._slabs():
            copies = self._transpose(self.flat[span], blocks)
            totals = np.zeros((self.size + 1, len(copies[0])), self.dtype)
            totals[1] = copies[0]
            with np.errstate(all="ignore"):
                for rank in range(1, self.size):
                    self.combine(totals[rank], copies[rank], out=totals[rank + 1])
            sent = self._cuts(*packed([len(copies[0])] * self.size))
            source = _bytes(totals[int(inclusive) :].reshape(-1))
            self.mover.alltoall(self.call, source, sent, _bytes(result[span]), self._cuts(*blocks))
        return result.astype(self.native, copy=False)
