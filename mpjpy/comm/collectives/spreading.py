"""From one rank to all: `bcast` and `scatter`, and `barrier`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mpjpy.codec import Outgoing, assign, encode, overlap, prepare
from mpjpy.comm._channel import Call, start_frame
from mpjpy.comm.collectives.base import (
    SLAB,
    Bytes,
    Collective,
    Cuts,
    checked_axis,
    checked_root,
    cut,
    deliver,
    scratch,
    split_lengths,
)
from mpjpy.comm.collectives.streams import stream
from mpjpy.kernels import Cursor
from mpjpy.memory import StructArray
from mpjpy.selections import Indexed, as_selection, fetched
from mpjpy.wire import wire_order

_SMALL = 1 << 13
_NO_BYTES = np.empty(0, np.uint8)


def _longer(lower: Bytes, higher: Bytes) -> Bytes:
    return lower if len(lower) else higher


def one_each(parts: Any, size: int, name: str) -> Sequence[Any]:
    parts = list(parts) if isinstance(parts, StructArray) else fetched(parts, name)
    if not isinstance(parts, list | tuple | np.ndarray) or getattr(parts, "ndim", 1) == 0:
        raise ValueError(f"{name} must be a list with an item for each rank, not {parts!r:.60}")
    if len(parts) != size:
        raise ValueError(f"{name} has {len(parts)} items, but there are {size} ranks")
    return [parts[rank, ...] for rank in range(size)] if isinstance(parts, np.ndarray) else parts


def frames_of(comm: Collective, parts: Sequence[Any], out: Any) -> list[Outgoing]:
    """Lay out the frames of `parts`, copying them first if `out` might overwrite them."""
    order = wire_order(comm.byteorder)
    frames = [encode(part, order) for part in parts]
    if out is not None and overlap(parts, out):
        for frame in frames:
            frame.detach()
    return frames


class Spreading(Collective):
    def barrier(self, *, timeout: float | None = None) -> None:
        """Return once every rank has called it."""
        with Call(self, "barrier", timeout) as call:
            call.agree()

    def bcast(
        self, payload: Any = None, root: int = 0, *, out: Any = None, timeout: float | None = None
    ) -> Any:
        """Return the root's `payload` on every rank. Without `out`, the root keeps its object."""
        frame: Any
        with Call(self, "bcast", timeout) as call:
            root = checked_root(root, self.size)
            prepare(out)
            if sends := self.rank == root:
                frame = encode(payload, wire_order(self.byteorder))
                whole = frame.remaining <= _SMALL
                start = np.empty(
                    frame.remaining if whole else frame.array_head_size or _SMALL, "u1"
                )
                frame.pack(start)
                call.agree(("root=", root), start, _longer)
            else:
                frame = start_frame(call.agree(("root=", root), _NO_BYTES, _longer), out)
            if frame.remaining:
                self._bcast_rest(call, frame, root)
        if not sends:
            return frame.result((self.rank, root, -1))
        if out is None and isinstance(payload, Indexed):
            return assign(payload)
        return deliver(payload, out)

    def _bcast_rest(self, call: Call, frame: Cursor, root: int) -> None:
        while size := min(frame.remaining, SLAB):
            in_place = frame.take_in_place(size)
            data = scratch(size) if in_place is None else np.frombuffer(in_place, np.uint8)
            if in_place is None and self.rank == root:
                frame.pack(data)
            self._members.mover.bcast(call, data, root)
            if in_place is None and self.rank != root:
                frame.unpack(data)

    def scatter(
        self,
        parts: Any = None,
        root: int = 0,
        *,
        axis: int | None = None,
        out: Any = None,
        timeout: float | None = None,
    ) -> Any:
        """Return this rank's item of the root's `parts`.

        With `axis`, `parts` is one array, cut as `np.array_split` cuts; only the root needs it.
        """

        def step(whole: Bytes, cuts: Cuts, lengths: list[int]) -> Bytes:
            part = scratch(lengths[0])
            self._members.mover.scatter(call, whole, cuts, part, root)
            return part

        with Call(self, "scatter", timeout) as call:
            root = checked_root(root, self.size)
            prepare(out)
            if self.rank != root:
                parts = []
            elif axis is None:
                parts = one_each(parts, self.size, "parts")
            else:
                whole = as_selection(parts, "parts")
                axis = checked_axis(axis, whole.shape)
                parts = cut(whole, axis, split_lengths(whole.shape[axis], self.size))
            frames = frames_of(self, parts, out)
            (mine,) = stream(call, ("root=", root), self.size, frames, 1, step, lambda _: [out])
        return mine.result((self.rank, root, -1))
