"""Describes a collective for its partners, and finds the faults of one rank's arguments."""

import functools
import itertools
import operator
from typing import Any

from mpi4py import MPI

from mpjpy_mpi4py._calls import MpiOperation
from mpjpy_mpi4py.buffers import UNREADABLE, parts_of
from mpjpy_mpi4py.checks.typed_buffers import (
    Order,
    TypedBuffer,
    amount,
    elements_differ,
    is_scrambled,
    order_text,
    typed,
)

_OPS = [
    "SUM",
    "PROD",
    "MAX",
    "MIN",
    "MAXLOC",
    "MINLOC",
    "LAND",
    "LOR",
    "LXOR",
    "BAND",
    "BOR",
    "BXOR",
    "REPLACE",
    "NO_OP",
]
_OP_NAMES = {getattr(MPI, name).handle: f"MPI.{name}" for name in _OPS}
_SAME_AS = {"barrier": "Barrier", "Clone": "Dup", "Dup_with_info": "Dup"}
_REDUCTIONS = "reduce", "allreduce", "scan", "exscan", "reduce_scatter_block", "reduce_scatter"

Piece = tuple[int, str, Order] | None
"""The bytes, the element and the order of what one rank has for another, if they are known."""


class ArgumentFault(Exception):
    """A fault in one rank's arguments. Its text continues "rank 0's Gatherv at ..."."""


Signature = tuple[str, int | None, str | None, int | None, Any, Any]
"""What must agree between a collective's ranks: the first fields of a Call of collectives.py.

The last two are pieces for any partner, or else dicts of pieces for some ranks.
"""


@functools.cache
def _kinds(name: str) -> tuple[str, str]:
    """Return the kind of a call, and the buffer call's name in lower case, without I or _init."""
    base = "" if name.islower() else name.removeprefix("I").removesuffix("_init").lower()
    return _SAME_AS.get(name, name), base


def signature_of(operation: MpiOperation) -> Signature:
    """Return the signature, and leave the buffer that the call only reads in `operation`."""
    (kind, base), arguments, on = _kinds(operation.name), operation.data, operation.on
    root = arguments.root if "root" in arguments._fields else None
    op = arguments.op if "op" in arguments._fields else None
    if op is not None:
        op = _OP_NAMES.get(op.handle) if isinstance(op, MPI.Op) else None
        op = op or ("an op of the program's" if base else None)
    try:
        root = None if root is None else operator.index(root)
        is_root = root is None or root == on.rank
        if base == "bcast":
            buffer = typed(arguments.buf)
            operation.buffer = buffer if is_root else None
            piece = _piece(buffer)
        elif base in _REDUCTIONS:
            piece = _reduced(operation, base, is_root, op)
        elif base in ("gather", "allgather", "scatter", "alltoall"):
            piece = _block(operation, base, is_root)
        elif base in ("gatherv", "allgatherv", "scatterv", "alltoallv"):
            return kind, root, op, *_vectors(operation, base, root)
        else:
            piece = None
    except UNREADABLE:
        return kind, None, None, None, None, None
    counts = arguments.recvcounts if base == "reduce_scatter" else None
    counts = hash(tuple(map(operator.index, counts))) if isinstance(counts, list | tuple) else None
    return kind, root, op, counts, piece, piece


def _piece(buffer: TypedBuffer | None) -> Piece:
    return None if buffer is None else (buffer.nbytes, buffer.element, buffer.order)


def _reduced(operation: MpiOperation, base: str, is_root: bool, op: str | None) -> Piece:
    given, result = operation.data[:2]
    source = operation.buffer = typed(given)
    target = typed(result) if is_root and (source is None or source.order) else None
    if source and target and is_scrambled(source.order, target.order):
        raise _scrambled(source.order, target.order)
    buffer = source or (target if _is_in_place(given) else None)
    if (
        buffer
        and " declared as " in buffer.element
        and op in ("MPI.SUM", "MPI.PROD", "MPI.MAX", "MPI.MIN")
    ):
        raise ArgumentFault(f"combines an array of {buffer.element}")
    return _piece(buffer)


def _is_in_place(given: Any) -> bool:
    return given is None or given is MPI.IN_PLACE


def _block(operation: MpiOperation, base: str, is_root: bool) -> Piece:
    """Return one rank's block. On the root, or on all ranks, it is also a part of a whole."""
    size, (given, result) = operation.on.size, operation.data[:2]
    own, all_blocks = (result, given) if base == "scatter" else (given, result)
    part = typed(own, size if base == "alltoall" else 1)
    whole = typed(all_blocks, size) if is_root else None
    if base not in ("scatter", "alltoall"):
        operation.buffer = part
    if part and whole:
        _check_part(part, whole.nbytes, whole)
        if base == "alltoall" and is_scrambled(part.order, whole.order):
            raise _scrambled(part.order, whole.order)
        if base != "alltoall":
            _check_split(part, whole)
    if part is None or base == "alltoall":
        known = part or whole
        return (known.nbytes, known.element, part.order if part else None) if known else None
    return _piece(part)


def _check_part(part: TypedBuffer, nbytes: int, whole: TypedBuffer) -> None:
    if part.nbytes != nbytes or (nbytes and elements_differ(part.element, whole.element)):
        raise ArgumentFault(
            f"has {part} in one buffer, but {amount(nbytes, whole.element)} for each rank or for "
            "this rank in the other"
        )


def _check_split(part: TypedBuffer, whole: TypedBuffer) -> None:
    """MPI splits an array along its first axis in C order, and its last in Fortran order."""
    if whole.order is None or not part.nbytes:
        return
    shape, is_fortran = whole.order
    own = part.order[0] if part.order else (part.count,)
    is_rows, is_columns = (
        (own in (shape[1:], (own[0], *shape[1:]))),
        (own in (shape[:-1], (*shape[:-1], own[-1]))),
    )
    is_part_fortran = part.order[1] if part.order else is_fortran
    if is_fortran and is_rows and not is_columns:
        raise ArgumentFault(
            f"has parts of shape {own}, which are rows of {order_text(whole.order)}. MPI splits "
            "memory as it lies, so they arrive scrambled. Use np.ascontiguousarray"
        )
    if is_part_fortran != is_fortran and (is_columns if is_fortran else is_rows):
        raise _scrambled(part.order, whole.order)


def _scrambled(one: Order, other: Order) -> ArgumentFault:
    return ArgumentFault(
        f"pairs {order_text(one)} with {order_text(other)}. MPI copies memory as it lies, so the "
        "data arrives scrambled. Give both one order, as with np.ascontiguousarray"
    )


def _vectors(operation: MpiOperation, base: str, root: int | None) -> tuple[int | None, Any, Any]:
    """Return the `counts`, `gives` and `takes` of a collective that has counts for each rank."""
    on, (given, result) = operation.on, operation.data[:2]
    if base == "alltoallv":
        takes = _pieces(result, on.size, is_written=True)[1]
        return None, takes if _is_in_place(given) else _pieces(given, on.size, False)[1], takes
    scatters = base == "scatterv"
    own, all_parts = (result, given) if scatters else (given, result)
    part, pieces = typed(own), dict[int, Any]()
    if root in (None, on.rank):
        whole, pieces = _pieces(all_parts, on.size, is_written=not scatters)
        if whole and part:
            _check_part(part, pieces[on.rank][0], whole)
            _check_split(part, whole)
    elif root is not None:
        mine = {root: _piece(part)}
        return (None, {}, mine) if scatters else (None, mine, {})
    if root is None:
        return hash(tuple(each[0] for each in pieces.values())) if pieces else None, None, None
    pieces = pieces or dict.fromkeys(range(on.size))
    return (None, pieces, {}) if scatters else (None, {}, pieces)


def _pieces(given: Any, size: int, is_written: bool) -> tuple[TypedBuffer | None, dict[int, Any]]:
    """Return the whole buffer, and each rank's piece of it. Pieces that are read may overlap."""
    try:
        memory, counts, displacements, datatype = parts_of(given, is_vector=True)
        whole = TypedBuffer((memory, None, None, datatype))
    except UNREADABLE:
        return None, dict.fromkeys(range(size))
    if counts is None:
        counts = [whole.count // size + (whole.count % size > rank) for rank in range(size)]
    counts = (
        [*map(operator.index, counts)]
        if hasattr(counts, "__len__")
        else [operator.index(counts)] * size
    )
    if displacements is None:
        starts = list(itertools.accumulate(counts[:-1], initial=0))
    elif hasattr(displacements, "__len__"):
        starts = [*map(operator.index, displacements)]
    else:
        starts = [operator.index(displacements) * rank for rank in range(size)]
    ranges = sorted(
        (s, s + n, rank) for s, n, rank in zip(starts, counts, range(size), strict=True) if n > 0
    )
    for (start, stop, rank), (next_start, next_stop, other) in itertools.pairwise(ranges):
        if is_written and next_start < stop:
            raise ArgumentFault(
                f"has counts and displacements that overlap: the items {start}:{stop} are rank "
                f"{rank}'s, and {next_start}:{next_stop} rank {other}'s"
            )
    for start, stop, rank in ranges if whole.is_dense else ():
        if start < 0 or stop > whole.count:
            raise ArgumentFault(
                f"has the items {start}:{stop} for rank {rank}, but its buffer has {whole.count}"
            )
    return whole, {r: (n * whole.item_bytes, whole.element, None) for r, n in enumerate(counts)}
