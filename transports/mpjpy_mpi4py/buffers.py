"""Reads mpi4py's buffer specifications, such as `array` and `[array, counts, displs, MPI.INT]`."""

import functools
import operator
from typing import Any

import numpy as np
from mpi4py import MPI

# What mpi4py will refuse too, or what only it can read, such as a GPU's memory.
UNREADABLE = TypeError, ValueError, BufferError, KeyError, RuntimeError, ZeroDivisionError


_PLAIN = frozenset(map(np.dtype, "hilqHILQfdFD"))

Specification = tuple[Any, Any, Any, MPI.Datatype | None]
"""The memory, the counts, the displacements and the datatype. What is left out is None."""


def parts_of(given: Any, is_vector: bool = False) -> Specification:
    """With `is_vector`, a list is the counts, and only a tuple is (counts, displacements)."""
    if type(given) is not list and type(given) is not tuple:
        return given, None, None, None
    if len(given) == 2 and type(given[1]) is MPI.Datatype and given[1]:
        return given[0], None, None, given[1]
    memory, *rest = given
    datatype = None
    if len(rest) > 1 or (rest and isinstance(rest[0], MPI.Datatype | str)):
        datatype = rest.pop()
    if len(rest) == 1 and isinstance(rest[0], tuple if is_vector else (tuple, list)):
        rest = list(rest[0])
    counts, displacements = [*rest, None, None][:2]
    if isinstance(datatype, str):
        datatype = datatype_of(datatype)
    if datatype is not None and not (isinstance(datatype, MPI.Datatype) and datatype):
        raise TypeError("not one valid datatype")
    return memory, counts, displacements, datatype


@functools.cache
def datatype_of(code: str) -> MPI.Datatype:
    """Return the datatype for a format of the buffer protocol, as mpi4py chooses it."""
    return MPI.Datatype.fromcode(code)


def size_of(given: Any) -> int:
    """Return the bytes that a specification names, or 0. A single count is taken once."""
    try:
        memory, counts, _, datatype = parts_of(given, is_vector=True)
        if counts is None:
            nbytes: int = getattr(memory, "nbytes", None) or memoryview(memory).nbytes
            return nbytes if datatype is None else max(nbytes // datatype.extent, 0) * datatype.size
        count = operator.index(sum(counts) if hasattr(counts, "__len__") else counts)
        return max(count, 0) * (memoryview(memory).itemsize if datatype is None else datatype.size)
    except UNREADABLE:
        return 0


def as_bytes(given: Any) -> Any:
    """Return a specification of the same memory as MPI.BYTE, if `given` is of plain numbers."""
    if type(given) is np.ndarray:
        return [given, MPI.BYTE] if _is_plain(given) else given
    try:
        memory, count, displacement, datatype = parts_of(given)
    except UNREADABLE:
        return given
    if type(memory) is not np.ndarray or displacement is not None or not _is_plain(memory):
        return given
    if datatype is not None and not (datatype.is_predefined and datatype.extent == datatype.size):
        return given
    size = memory.itemsize if datatype is None else datatype.size
    if isinstance(count, int | np.integer) and 0 <= int(count) * size < 1 << 31:
        return [memory, int(count) * size, MPI.BYTE]
    return [memory, MPI.BYTE] if count is None and size == memory.itemsize else given


def _is_plain(array: np.ndarray[Any, Any]) -> bool:
    return array.dtype in _PLAIN and array.nbytes < 1 << 31
