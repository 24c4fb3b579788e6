"""Checks an `out` argument before any message is taken."""

cimport cython
cimport numpy as cnp

from mpjpy.buffer._encode cimport is_buffer, place

from mpjpy import settings
from mpjpy.buffer.landing import Staged
from mpjpy.errors import LimitError, UnsupportedTypeError
from mpjpy.selections import Indexed, as_destination, check_writable, structs_in

cnp.import_array()

cdef object INDEXED = Indexed, STAGED = Staged
cdef int MAX_DEPTH = settings.MAX_DEPTH


@cython.final
@cython.freelist(16)
cdef class Target:
    """Memory that takes one array, where the user gave something else than a plain array."""


cpdef object prepare(object out):
    """Return a snapshot of `out` that holds only None, arrays, Targets, Buffers and containers.

    If a struct in it cannot take its data in place, return all of `out` as one Staged.
    """
    if out is None or type(out) is cnp.ndarray and is_writable(out):
        return out
    return visit(out, [])


cdef bint is_writable(cnp.ndarray array) noexcept:
    cdef int i
    for i in range(cnp.PyArray_NDIM(array)):
        if cnp.PyArray_STRIDE(array, i) == 0 and cnp.PyArray_DIM(array, i) > 1:
            return False
    return cnp.PyArray_ISWRITEABLE(array)


cdef object visit(out, list path):
    cdef Target target
    if out is None or type(out) is cnp.ndarray and is_writable(out):
        return out
    if len(path) > MAX_DEPTH:
        raise LimitError(f"out is nested more than {MAX_DEPTH} deep, or contains itself")
    if isinstance(out, (list, tuple)):
        items = [child(index, item, path) for index, item in enumerate(out)]
        return whole(items if isinstance(out, list) else tuple(items), items)
    if isinstance(out, dict):
        entries = {key: child(key, item, path) for key, item in out.items()}
        return whole(entries, entries.values())
    target = Target.__new__(Target)
    target.given, target.axis = out, -1
    if type(out) is INDEXED:
        target.array, target.indexes, target.axis = out._parts
        target.combines = out._op is not None
        if not is_writable(target.array):
            check_writable(target.array, place("out", path))
    elif is_buffer(out):
        out._check_room(0)
        return out
    else:
        where = place("out", path)
        structs = structs_in(out, where)
        if structs is not None:
            check_writable(structs.whole, where)
            if not structs.is_direct:
                return STAGED(out)
            if isinstance(out, INDEXED):
                target.array, target.indexes, target.axis = out._parts
            else:
                target.array = structs.in_place()
            return target
        try:
            target.array = as_destination(out, where)
        except UnsupportedTypeError as error:
            raise UnsupportedTypeError(f"{error}; put None where you want a new value") from None
    return target


cdef object whole(container, items):
    for item in items:
        if type(item) is STAGED:
            return STAGED(given(container))
    return container


cdef object child(key, out, list path):
    path.append(key)
    prepared = visit(out, path)
    path.pop()
    return prepared


cdef object given(object prepared):
    """Return the user's objects that `prepared` was made from."""
    if type(prepared) in (list, tuple):
        return type(prepared)([given(item) for item in prepared])
    if type(prepared) is dict:
        return {key: given(item) for key, item in prepared.items()}
    if type(prepared) is STAGED:
        return prepared.given
    return (<Target>prepared).given if type(prepared) is Target else prepared


cdef bint scatters(object prepared) except -1:
    """Tell whether `prepared` holds an Indexed, from which a message cannot be read back."""
    if type(prepared) in (list, tuple, dict):
        items = prepared.values() if type(prepared) is dict else prepared
        return any([scatters(item) for item in items])
    return type(prepared) is Target and (<Target>prepared).axis >= 0
