"""What the collectives need from a transport, and the checks that they share."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mpjpy.arena import message_arena
from mpjpy.codec import deliver as deliver
from mpjpy.comm._channel import Call
from mpjpy.comm._endpoint import Endpoint
from mpjpy.engine import Link
from mpjpy.selections import Indexed, as_selection, on_device

Bytes: TypeAlias = NDArray[np.uint8]
Cuts: TypeAlias = tuple[Sequence[int], Sequence[int]]
"""The length and the offset of each rank's part of some bytes."""

SLAB = 1 << 25
"""About the most bytes in one step of a Mover: it bounds memory, and MPI's counts are 32-bit."""


class Mover(Protocol):
    """Five collectives on plain bytes, with the meaning that MPI gives them."""

    def bcast(self, call: Call, data: Bytes, root: int) -> None: ...
    def gather(self, call: Call, part: Bytes, whole: Bytes, cuts: Cuts, root: int) -> None: ...
    def scatter(self, call: Call, whole: Bytes, cuts: Cuts, part: Bytes, root: int) -> None: ...
    def allgather(self, call: Call, whole: Bytes, cuts: Cuts) -> None:
        """The parts fill `whole` in rank order, and each rank's is in its place already."""

    def alltoall(self, call: Call, source: Bytes, sent: Cuts, target: Bytes, got: Cuts) -> None: ...


class Members(Protocol):
    """The ranks of one communicator, as their transport knows them."""

    @property
    def mpi(self) -> Any: ...
    @property
    def mover(self) -> Mover: ...
    @property
    def byteorder(self) -> Literal["=", "<"]:
        """The NumPy byte order in which all ranks hold the plain bytes of a reduction."""

    def link(self, rank: int) -> Link: ...
    def subset(self, ranks: Sequence[int], number: int) -> "Members":
        """Return the members of a new communicator. All its `ranks` call this with one `number`."""

    def free(self) -> None: ...


class Collective(Endpoint):
    """The base of the classes that give Comm its collectives."""

    _members: Members


def checked_root(root: int, size: int) -> int:
    if not 0 <= (root := operator.index(root)) < size:
        raise ValueError(f"root must be a rank from 0 to {size - 1}, not {root}")
    return root


def scratch(size: int) -> Bytes:
    return np.frombuffer(memoryview(message_arena.take(size)), np.uint8)


def packed(lengths: Sequence[int]) -> Cuts:
    """Return the cuts of parts that follow one another."""
    return lengths, [0, *np.cumsum(lengths[:-1]).tolist()]


def split_lengths(length: int, parts: int) -> list[int]:
    """Return the lengths that `np.array_split` gives."""
    return [length // parts + (index < length % parts) for index in range(parts)]


def host_target(out: Any) -> NDArray[Any] | Indexed | None:
    """Return `out` as one array that parts can land in, or None if it is absent or on a device."""
    if out is None or on_device(out, "out") is not None:
        return None
    return as_selection(out, "out")


def checked_axis(axis: int, shape: tuple[int, ...], name: str = "axis") -> int:
    if not -len(shape) <= (axis := operator.index(axis)) < len(shape):
        raise ValueError(f"{name} {axis} does not exist in an array of shape {shape}")
    return axis % len(shape)


def with_length(shape: tuple[int, ...], axis: int, length: Any) -> tuple[Any, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])


def cut(whole: NDArray[Any] | Indexed, axis: int, lengths: Sequence[int]) -> list[Any]:
    """Return consecutive parts of `whole` along `axis`, without copying data."""
    spans = [slice(start, start + length) for length, start in zip(*packed(lengths), strict=True)]
    if not isinstance(whole, Indexed):
        return [whole[(*(slice(None),) * axis, span)] for span in spans]
    if axis == whole.axis:
        return [Indexed(whole.array, whole.indexes[span], axis, whole.op) for span in spans]
    parts = cut(whole.array, axis, lengths)
    return [Indexed(part, whole.indexes, whole.axis, whole.op) for part in parts]
