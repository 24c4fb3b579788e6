"""What the checks compare of a buffer: its size, the type of its elements, and its order."""

import operator
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from mpi4py import MPI

from mpjpy.kernels import crc32
from mpjpy_mpi4py._calls import PICKLED
from mpjpy_mpi4py.buffers import UNREADABLE, Specification, datatype_of, parts_of

RAW, PICKLE = "bytes", "a pickled object"
"""Two kinds of element. Raw bytes agree with any other."""
_DLPACK_CPU = 1
_RAW_DATATYPES = MPI.BYTE, MPI.PACKED, MPI.CHAR

Order = tuple[tuple[int, ...], bool] | None
"""An array's axes that are longer than 1, and whether it is in Fortran order."""


class TypedBuffer:
    """`count` items of a `datatype`, which start `offset` bytes into `memory`.

    `element` names their type for a reader. They are `dense` if they have no gaps.
    """

    __slots__ = (
        *("_guard", "_reference", "count", "datatype", "element", "extent", "is_dense"),
        *("item_bytes", "memory", "nbytes", "offset", "order"),
    )
    memory: Any
    count: int
    order: Order
    datatype: MPI.Datatype | None

    def __init__(self, parts: Specification, blocks: int = 1) -> None:
        """For a collective, this describes one of the buffer's `blocks`."""
        memory, count, displacement, self.datatype = parts
        self.memory = memory
        if type(memory) is np.ndarray:
            dtype, nbytes = memory.dtype, memory.nbytes
        else:
            dtype, nbytes = self._read_memory()
        key = dtype, None if self.datatype is None else self.datatype.handle
        facts = _of_predefined.get(key) or _facts_of(dtype, self.datatype, key)
        self.element, self.item_bytes, self.extent, self.is_dense = facts
        self.offset = operator.index(displacement) * self.extent if displacement else 0
        if count is None:
            self.count = (nbytes - self.offset) // self.extent // blocks
        else:
            self.count = operator.index(count)
        if self.count < 0 or not 0 <= self.offset <= nbytes:
            raise ValueError("outside the memory")
        self.nbytes = self.count * self.item_bytes
        is_whole = dtype is not None and self.is_dense and self.nbytes * blocks == nbytes
        self.order = _order_of(self.memory) if is_whole and self.memory.ndim > 1 else None

    def _read_memory(self) -> tuple[np.dtype[Any] | None, int]:
        """Return the dtype and the size of what is no plain array. Only an array has a dtype."""
        if self.memory is MPI.IN_PLACE or self.memory is MPI.BOTTOM:
            raise TypeError("a constant in place of memory")
        if isinstance(self.memory, np.ndarray):
            return self.memory.dtype, self.memory.nbytes
        if hasattr(self.memory, "__dlpack__"):  # such as a tensor of dtype torch.float32
            if self.memory.__dlpack_device__()[0] != _DLPACK_CPU:
                raise TypeError("not the host's memory")
            name = str(getattr(self.memory, "dtype", "")).rpartition(".")[2]
            self.datatype = self.datatype or datatype_of(np.dtype(name).char)
            return None, len(MPI.buffer(self.memory))
        with memoryview(self.memory) as view:
            if self.datatype is None:
                self.datatype = MPI.BYTE if view.itemsize == 1 else datatype_of(view.format)
            return None, view.nbytes

    def checksum(self, nbytes: int) -> int | None:
        """Return the CRC-32 of the first `nbytes` of the data, if those can be read."""
        memory = self.hold()
        try:
            is_flat = type(memory) is np.ndarray and memory.ndim == 1
            if is_flat and self.is_dense and nbytes == memory.nbytes and not self.offset:
                return crc32(memory)
            whole = MPI.buffer(memory)
            if self.is_dense:
                data = whole[self.offset : self.offset + nbytes]
                return crc32(data) if len(data) == nbytes else None
            return self._packed_checksum(whole, nbytes)
        except UNREADABLE:
            return None

    def _packed_checksum(self, whole: MPI.buffer, nbytes: int) -> int | None:
        datatype = self.datatype  # the program may have freed it
        if not datatype or not nbytes or nbytes % self.item_bytes or self.extent <= 0:
            return None
        count = nbytes // self.item_bytes
        first, last = self.offset + datatype.true_lb, self.offset + (count - 1) * self.extent
        end = self.offset + count * self.extent
        if first < 0 or max(last + datatype.true_ub, end) > len(whole):
            return None
        packed = bytearray(datatype.Pack_size(count, MPI.COMM_SELF))
        datatype.Pack(whole[self.offset : end], packed, 0, MPI.COMM_SELF)
        return crc32(memoryview(packed)[:nbytes])

    def release(self, when_freed: Callable[[Any], None]) -> None:
        """Stop keeping an array alive, and have `when_freed` called just before its memory is."""
        owner = self.memory
        if isinstance(owner, np.ndarray):
            self._reference, self.memory = weakref.ref(owner), None
            while isinstance(owner.base, np.ndarray):
                owner = owner.base
            if owner.flags.owndata:
                self._guard = weakref.ref(owner, when_freed)

    def hold(self) -> Any:
        """Return the memory, or None if it is gone."""
        return self._reference() if self.memory is None else self.memory

    def lies_in(self, memory: Any) -> bool:
        try:
            outer = MPI.buffer(memory)
            return 0 <= MPI.buffer(self.hold()).address - outer.address < len(outer)
        except UNREADABLE:
            return False

    def unguard(self) -> None:
        self._guard = None  # type: ignore[assignment]

    def __str__(self) -> str:
        return amount(self.nbytes, self.element)


def typed(given: Any, blocks: int = 1) -> TypedBuffer | None:
    """Return None for what is no readable buffer, such as IN_PLACE, BOTTOM or a GPU's array."""
    if given is None or given is PICKLED:
        return None
    try:
        return TypedBuffer(parts_of(given), blocks)
    except UNREADABLE:
        return None


def amount(nbytes: int | None, element: str) -> str:
    if nbytes is None:
        return element
    return f"{nbytes:,} bytes" + f" of {element}" * (element != RAW)


def elements_differ(one: str, other: str) -> bool:
    return one != other and RAW not in (one, other)


def order_text(order: Order) -> str:
    assert order is not None
    return f"a {'Fortran' if order[1] else 'C'}-ordered array of shape {order[0]}"


def is_scrambled(one: Order, other: Order) -> bool:
    """Tell whether two arrays seem to be meant alike, but lie in memory in different orders.

    A transposed shape is taken as intended, unless it is the same shape.
    """
    if one is None or other is None or one[1] == other[1]:
        return False
    return len(one[0]) > 1 and tuple(one[0][1:]) == tuple(other[0][1:])


def _order_of(array: np.ndarray[Any, Any]) -> Order:
    shape = array.shape if 1 not in array.shape else tuple(n for n in array.shape if n != 1)
    return (shape, array.flags.fnc) if len(shape) > 1 else None


_Facts = tuple[str, int, int, bool]
"""A TypedBuffer's `element`, `item_bytes`, `extent` and `is_dense`."""
_of_predefined: dict[Any, _Facts] = {}


def _facts_of(dtype: np.dtype[Any] | None, datatype: MPI.Datatype | None, key: Any) -> _Facts:
    if datatype is None:
        assert dtype is not None
        facts = RAW if dtype.kind in "SUV" else dtype.name, dtype.itemsize, dtype.itemsize, True
    else:
        is_dense = datatype.is_predefined and datatype.size == datatype.extent
        facts = _element_of(dtype, datatype), datatype.size, datatype.extent, is_dense
    if datatype is None or datatype.is_predefined:
        _of_predefined[key] = facts
    return facts


def _element_of(dtype: np.dtype[Any] | None, datatype: MPI.Datatype) -> str:
    """Return the type of the elements. An array of bytes holds the type that is named with it."""
    own = dtype.name if dtype is not None and dtype.kind in "iuf" and dtype.itemsize > 1 else None
    if datatype in _RAW_DATATYPES:
        return RAW
    if not datatype.is_predefined or datatype.typestr[0] not in "biufc":
        return own or RAW
    named = np.dtype(datatype.typestr).name
    return named if own in (None, named) or "complex" in named else f"{own} declared as {named}"
