"""Checks an `out` argument before any message is taken."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject

from mpjpy.buffer._encode cimport Path, is_buffer, place
from mpjpy.memory._metadata cimport has_metadata

import numpy as np

from mpjpy import settings
from mpjpy.buffer.landing import Staged
from mpjpy.errors import LimitError, UnsupportedTypeError
from mpjpy.selections import (
    Indexed, as_destination, check_writable, device_array, parts_of, structs_in,
)

cnp.import_array()

cdef object INDEXED = Indexed, PARTS_OF = parts_of, STAGED = Staged
cdef int MAX_DEPTH = settings.MAX_DEPTH


@cython.final
@cython.freelist(16)
cdef class Target:
    """Memory that takes one array, where the user gave something else than a plain array.

    If `later` is not None, the data arrives in new memory, and is then stored to that selection;
    `array` only says what fits.
    """


cpdef object prepare(object out):
    """Return a snapshot of `out` that holds only None, arrays, Targets, Buffers and containers.

    If a struct in it cannot take its data in place, return all of `out` as one Staged.
    """
    if out is None or is_ready(out):
        return out
    return visit(out, NULL, 0)


cdef inline bint is_ready(out) noexcept:
    return type(out) is cnp.ndarray and is_writable(out) and (
        not has_metadata(<cnp.dtype>cnp.PyArray_DESCR(out))
    )


cdef bint is_writable(cnp.ndarray array) noexcept:
    cdef int i
    for i in range(cnp.PyArray_NDIM(array)):
        if cnp.PyArray_STRIDE(array, i) == 0 and cnp.PyArray_DIM(array, i) > 1:
            return False
    return cnp.PyArray_ISWRITEABLE(array)


cdef object visit(out, const Path* path, int depth):
    cdef Target target
    if out is None or is_ready(out):
        return out
    if depth > MAX_DEPTH:
        raise LimitError(f"out is nested more than {MAX_DEPTH} deep, or contains itself")
    if isinstance(out, (list, tuple)):
        items = [child(index, item, path, depth) for index, item in enumerate(out)]
        return whole(items if isinstance(out, list) else tuple(items), items)
    if isinstance(out, dict):
        entries = {key: child(key, item, path, depth) for key, item in out.items()}
        return whole(entries, entries.values())
    target = Target.__new__(Target)
    target.given, target.axis = out, -1
    if type(out) is INDEXED:
        target.array, target.indexes, target.axis = PARTS_OF(out)
        target.later = None if out.op is None else out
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
                target.array, target.indexes, target.axis = PARTS_OF(out)
            else:
                target.array = structs.in_place()
            return target
        if aim_at_device(target, where):
            return target
        try:
            target.array = as_destination(out, where)
        except UnsupportedTypeError as error:
            raise UnsupportedTypeError(f"{error}; or put None where you want a new value") from None
    return target


cdef bint aim_at_device(Target target, str where) except -1:
    array = out = target.given
    if isinstance(out, INDEXED):
        array, target.indexes, target.axis = PARTS_OF(out)
    array = device_array(array, where)
    if array is None:
        return False
    check_writable(array, where)
    target.array = np.broadcast_to(np.empty((), array.dtype), array.shape)
    target.later = array if target.axis < 0 else out
    return True


cdef object whole(container, items):
    for item in items:
        if type(item) is STAGED:
            return STAGED(given(container))
    return container


cdef object child(key, out, const Path* path, int depth):
    cdef Path step = Path(path, <PyObject*>key)
    return visit(out, &step, depth + 1)


cdef object given(object prepared):
    """Return the user's objects that `prepared` was made from."""
    if type(prepared) in (list, tuple):
        return type(prepared)([given(item) for item in prepared])
    if type(prepared) is dict:
        return {key: given(item) for key, item in prepared.items()}
    if type(prepared) is STAGED:
        return prepared.given
    return (<Target>prepared).given if type(prepared) is Target else prepared


cdef bint lands_later(object prepared) except -1:
    """Tell whether `prepared` gets its data only when the result is taken."""
    if type(prepared) in (list, tuple, dict):
        items = prepared.values() if type(prepared) is dict else prepared
        return any([lands_later(item) for item in items])
    return type(prepared) is STAGED or type(prepared) is Target and (
        (<Target>prepared).later is not None
    )


cdef bint scatters(object prepared) except -1:
    """Tell whether `prepared` holds an Indexed, from which a message cannot be read back."""
    if type(prepared) in (list, tuple, dict):
        items = prepared.values() if type(prepared) is dict else prepared
        return any([scatters(item) for item in items])
    return type(prepared) is Target and (<Target>prepared).axis >= 0
