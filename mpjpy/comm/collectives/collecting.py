"""From all ranks: `gather`, `allgather`, `alltoall` and `redistribute`."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mpjpy.codec import overlap, prepare
from mpjpy.comm._channel import Call
from mpjpy.comm.collectives.base import (
    Bytes,
    Collective,
    Cuts,
    checked_axis,
    checked_root,
    cut,
    deliver,
    host_target,
    packed,
    scratch,
    split_lengths,
    with_length,
)
from mpjpy.comm.collectives.spreading import frames_of, one_each
from mpjpy.comm.collectives.streams import results, stream
from mpjpy.errors import TypeMismatchError
from mpjpy.memory import StructArray
from mpjpy.selections import Indexed, Records, as_selection, device_array
from mpjpy.wire import ArrayHeader, WireType, wire_type

_PARTNERS = 8  # exchanges in flight at once, which bounds the memory of a redistribution


def _fits(target: Any, element: WireType, shape: tuple[int, ...]) -> bool:
    if type(target) not in (np.ndarray, Indexed) or target.shape != shape:
        return False
    try:
        element.element(target.dtype, False)
    except TypeMismatchError:
        return False
    return True


def _concatenation(
    out: Any, element: WireType, shape: tuple[int, ...], axis: int, lengths: Sequence[int]
) -> tuple[Any, list[Any]]:
    """Return `out`, or a new array if it does not fit, and its part for each rank."""
    shape = with_length(shape, axis, sum(lengths))
    if (target := host_target(out)) is not None and _fits(target, element, shape):
        return out, cut(target, axis, lengths)
    whole = np.zeros(shape, element.dtype)
    return whole, cut(whole, axis, lengths)


class _Listed:
    """The `out` of a result with an item from each rank.

    Items land in it directly only if all are known to fit, so that a mismatch leaves it untouched.
    """

    def __init__(self, out: Any, size: int) -> None:
        self.out, self.size, self.direct = out, size, False
        self.device = device_array(out, "out")
        if self.device is not None:
            out = self.staging = np.empty(self.device.shape, self.device.dtype)
        self.stacked = isinstance(out, np.ndarray) and out.ndim > 0
        self.items = [out[row, ...] for row in range(len(out))] if self.stacked else out
        if isinstance(out, StructArray):
            self.items = list(out)

    def destinations(self, heads: list[ArrayHeader] | None) -> Sequence[Any]:
        self.direct = (
            heads is not None
            and isinstance(self.items, list | tuple)
            and len(self.items) == self.size
            and all(
                item is None or _fits(item, head.wire_type, head.shape)
                for item, head in zip(self.items, heads, strict=True)
            )
        )
        return self.items if self.direct else [None] * self.size

    def result(self, values: list[Any]) -> Any:
        if not self.direct:
            if self.stacked and len(self.out.shape) == 1:
                values = [np.asarray(v) if np.isscalar(v) else v for v in values]
            items = list(self.items) if isinstance(self.items, tuple) else self.items
            values = deliver(values, items)
        if self.device is not None:
            return deliver(self.staging, self.out)
        return self.out if self.stacked or isinstance(self.out, StructArray) else values


class Collecting(Collective):
    def gather(
        self,
        part: Any,
        root: int = 0,
        *,
        axis: int | None = None,
        out: Any = None,
        timeout: float | None = None,
    ) -> Any:
        """Return the list of every rank's `part` on the root, and None elsewhere.

        With `axis`, return them as `np.concatenate` joins them.
        """
        return self._collect("gather", part, root, axis, out, timeout)

    def allgather(
        self, part: Any, *, axis: int | None = None, out: Any = None, timeout: float | None = None
    ) -> Any:
        """Like `gather`, with the result on every rank."""
        return self._collect("allgather", part, 0, axis, out, timeout)

    def _collect(
        self, name: str, part: Any, root: int, axis: int | None, out: Any, timeout: float | None
    ) -> Any:
        joined = None

        def step(mine: Bytes, _: Cuts, lengths: list[int]) -> Bytes:
            whole, cuts = scratch(sum(lengths)), packed(lengths)
            if name == "gather":
                self._members.mover.gather(call, mine, whole, cuts, root)
            else:
                whole[cuts[1][self.rank] :][: len(mine)] = mine
                self._members.mover.allgather(call, whole, cuts)
            return whole

        def destinations(heads: list[ArrayHeader] | None) -> Sequence[Any]:
            nonlocal joined
            if axis is None or not heads:
                return listed.destinations(heads)
            lengths = [head.shape[axis] for head in heads]
            joined, parts = _concatenation(out, heads[0].wire_type, part.shape, axis, lengths)
            return parts

        with Call(self, name, timeout) as call:
            root = checked_root(root, self.size)
            signature: tuple[Hashable, ...] = ("root=", root) if name == "gather" else ()
            sources = self.size if name == "allgather" or self.rank == root else 0
            out = out if sources else None
            prepare(out)
            listed = _Listed(out if axis is None else None, sources)
            if axis is not None:
                part = as_selection(part, "part")
                axis = checked_axis(axis, part.shape)
                element = part.dtype.names if part.dtype.hasobject else part.dtype
                signature += ("axis=", axis, element, with_length(part.shape, axis, "n"))
                host_target(out)
            frames = frames_of(self, [part], out)
            headed = axis is not None or out is not None
            arrived = stream(
                call, signature, self.size, frames, sources, step, destinations, headed
            )
        if not sources:
            return None
        values = results(arrived, self.rank)
        if axis is not None:
            if joined is None:  # structs with strings or data, which do not travel as one array
                joined = np.concatenate(values, axis).view(Records)
            return deliver(joined, out)
        return listed.result(values)

    def alltoall(self, parts: Any, *, out: Any = None, timeout: float | None = None) -> Any:
        """Send `parts[r]` to each rank r, and return the list of what each rank sent here."""

        def step(source: Bytes, sent: Cuts, lengths: list[int]) -> Bytes:
            target = scratch(sum(lengths))
            self._members.mover.alltoall(call, source, sent, target, packed(lengths))
            return target

        with Call(self, "alltoall", timeout) as call:
            prepare(out)
            listed = _Listed(out, self.size)
            frames = frames_of(self, one_each(parts, self.size, "parts"), out)
            arrived = stream(
                call, (), self.size, frames, self.size, step, listed.destinations, out is not None
            )
        return listed.result(results(arrived, self.rank))

    def redistribute(
        self,
        array: Any,
        split_axis: int,
        concat_axis: int,
        *,
        out: Any = None,
        timeout: float | None = None,
    ) -> Any:
        """Turn an array that is spread along `concat_axis` into one spread along `split_axis`.

        The new blocks are cut as `np.array_split` cuts. They stream from `array` into `out`,
        with no whole copy unless the two overlap.
        """
        with Call(self, "redistribute", timeout) as call:
            source = as_selection(array, "array")
            split = checked_axis(split_axis, source.shape, "split_axis")
            concat = checked_axis(concat_axis, source.shape, "concat_axis")
            if split == concat:
                raise ValueError(f"split_axis and concat_axis must differ, but both are {split}")
            if prepare(out) is not None and overlap(source, host_target(out)):
                source = deliver(source, np.empty(source.shape, source.dtype))
            common = with_length(source.shape, concat, "n")
            call.agree(("split_axis=", split, "concat_axis=", concat, source.dtype, common))
            lengths = np.full(self.size, source.shape[concat], "<i8")
            self._members.mover.allgather(call, lengths.view(np.uint8), packed([8] * self.size))

            shares = split_lengths(source.shape[split], self.size)
            shape = with_length(source.shape, split, shares[self.rank])
            element = wire_type(source.dtype)
            joined, targets = _concatenation(out, element, shape, concat, lengths.tolist())
            parts = cut(source, split, shares)
            for first in range(0, self.size, _PARTNERS):
                steps = range(first, min(first + _PARTNERS, self.size))
                ahead = [(self.rank + step) % self.size for step in steps]
                behind = [(self.rank - step) % self.size for step in steps]
                call.exchange([(r, parts[r]) for r in ahead], [(r, targets[r]) for r in behind])
        return deliver(joined, out)
