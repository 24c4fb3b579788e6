"""The description of a payload as a receiver sees it, and the three passes over it.

`Tree.parse` reads and checks it, `bind` finds memory for every array, and once the data is
there `land` and `build` make the value. Only they run users' code or call a device.
"""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBUF_READ
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.memoryview cimport PyMemoryView_FromMemory
from cpython.ref cimport Py_INCREF, PyObject
from libc.string cimport memset

from mpjpy.buffer._destination cimport Target, prepare
from mpjpy.buffer._encode cimport Path, is_buffer, place
from mpjpy.wire._headers cimport ARRAY_CODE, ArrayHeader, WireType, read_array_header

import msgpack
import numpy as np

from mpjpy import settings
from mpjpy.buffer import extensions, structs
from mpjpy.buffer.mismatch import Mismatch
from mpjpy.buffer.registry import BY_NAME
from mpjpy.errors import (
    Error, FormatError, LimitError, ShapeMismatchError, TypeMismatchError, UnsupportedTypeError,
)
from mpjpy.selections import store

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        type subtype, cnp.dtype descr, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides,
        void* data, int flags, void* parent,
    )

cdef object Mark = extensions.Mark, TUPLE = Mark.TUPLE, unpackb = msgpack.unpackb
cdef str STRUCT = structs.NAME
cdef int ARRAY_EXTENSION = extensions.Code.ARRAY
cdef int MAX_DEPTH = settings.MAX_DEPTH
cdef Py_ssize_t TRUSTED_BYTES = 1024


@cython.final
@cython.no_gc
@cython.freelist(32)
cdef class Slot:
    """One array of a payload, and the memory that takes it."""


@cython.final
@cython.internal
cdef class Marked:
    """A value that is made from its parts after they have arrived."""

    cdef object mark
    cdef list parts
    cdef object out


def _marked(list items):
    cdef Marked node
    if not items or type(items[0]) is not Mark:
        return items
    if items[0] is TUPLE:
        return tuple(items[1:])
    node = Marked.__new__(Marked)
    node.mark, node.parts = items[0], items[1:]
    return node


@cython.final
@cython.freelist(4)
cdef class Tree:
    cdef int parse(self, const char* source, Py_ssize_t size) except -1:
        memory = PyMemoryView_FromMemory(<char*>source, size, PyBUF_READ)
        self.slots = []
        try:
            if size > TRUSTED_BYTES:
                # msgpack allocates each list by its declared length; skipping allocates nothing.
                scanner = msgpack.Unpacker(max_buffer_size=size)
                scanner.feed(memory)
                scanner.skip()
            self.root = unpackb(
                memory, ext_hook=self.extension, list_hook=_marked, strict_map_key=False,
                unicode_errors="surrogatepass",
            )
        except Error:
            raise
        except (
            ValueError, TypeError, OverflowError, RecursionError, msgpack.UnpackException
        ) as error:
            raise FormatError(f"an OBJECT section is malformed ({type(error).__name__})") from None
        if check(self.root, 0) != len(self.slots):
            raise FormatError("an OBJECT section repeats a key")
        return 0

    def extension(self, int code, bytes data):
        if code != ARRAY_EXTENSION:
            return extensions.unpack(code, data)
        cdef Slot slot = Slot.__new__(Slot)
        slot.header, slot.description = read_array_header(data, len(data)), data
        if slot.header.code != ARRAY_CODE or slot.header.size != <size_t>len(data):
            raise FormatError("an OBJECT section holds a malformed array header")
        self.slots.append(slot)
        return slot


cdef inline bint is_scalar(node) except -1:
    return (
        type(node) is float or type(node) is int or type(node) is str or node is None
        or type(node) is bool or type(node) is bytes or type(node) is complex
        or type(node) is not Slot and isinstance(node, cnp.generic)
    )


cdef Py_ssize_t check(node, int depth) except -1:
    """Refuse what no sender writes, and return the number of arrays below `node`."""
    cdef Py_ssize_t slots = 0
    if type(node) is Slot:
        return 1
    if is_scalar(node):
        return 0
    if type(node) is Marked and (<Marked>node).mark is not Mark.REGISTERED:
        return check_bytes(node)
    if depth >= MAX_DEPTH:
        raise LimitError(
            f"the message is nested more than {MAX_DEPTH} deep; "
            "raise MPJPY_MAX_DEPTH if that is meant"
        )
    if type(node) is dict:
        for key, item in (<dict>node).items():
            if type(key) is not str:
                check_key(key, depth + 1)
            slots += check(item, depth + 1)
    elif type(node) is list or type(node) is tuple:
        for item in node:
            slots += check(item, depth + 1)
    elif type(node) is Marked and len((<Marked>node).parts) == 2 and (
        type((<Marked>node).parts[0]) is str
    ):
        slots = check((<Marked>node).parts[1], depth + 1)
    else:
        raise FormatError("an OBJECT section holds a value that is not part of the format")
    return slots


cdef int check_key(key, int depth) except -1:
    if type(key) is tuple and depth < MAX_DEPTH:
        for part in key:
            check_key(part, depth + 1)
    elif not is_scalar(key):
        raise FormatError("an OBJECT section has a key that is neither a scalar nor a tuple")
    return 0


cdef int check_bytes(Marked node) except -1:
    cdef list expected = [Slot] if node.mark is Mark.BYTES else [Slot, bool]
    if [type(part) for part in node.parts] != expected or (
        (<Slot>node.parts[0]).header.ndim != 1
        or (<Slot>node.parts[0]).header.wire_type.description != b"\xa6uint:1"
    ):
        raise FormatError(f"an OBJECT section holds malformed {node.mark.name.lower()}")
    if node.mark is Mark.BUFFER:
        (<Slot>node.parts[0]).nested_big = node.parts[1]
    return 1


cdef int bind(object node, object out, const Path* path) except -1:
    """Give every array below `node` its memory, from the prepared `out` or new. Writes nothing."""
    cdef Py_ssize_t index = 0
    if type(node) is Slot:
        return bind_slot(node, out, path)
    if type(node) is dict:
        if out is not None and (type(out) is not dict or len(out) != len(node)):
            raise mismatch(ShapeMismatchError, node, out, path)
        for key, item in (<dict>node).items():
            if out is not None and key not in <dict>out:
                raise mismatch(ShapeMismatchError, node, out, path)
            bind_child(key, item, None if out is None else (<dict>out)[key], path)
    elif type(node) is list or type(node) is tuple:
        if out is not None and (type(out) not in (list, tuple) or len(out) != len(node)):
            raise mismatch(ShapeMismatchError, node, out, path)
        for item in node:
            bind_child(index, item, None if out is None else out[index], path)
            index += 1
    elif type(node) is Marked:
        bind_marked(node, out, path)
    elif out is not None:
        raise mismatch(ShapeMismatchError, node, out, path)
    return 0


cdef inline int bind_child(key, node, out, const Path* path) except -1:
    cdef Path step = Path(path, <PyObject*>key)
    return bind(node, out, &step)


cdef int bind_marked(Marked node, out, const Path* path) except -1:
    if node.mark is Mark.REGISTERED and node.parts[0] == STRUCT:
        return bind_structs(node, out, path)
    if out is not None:
        if node.mark is not Mark.BUFFER or not is_buffer(out):
            raise mismatch(ShapeMismatchError, node, out, path)
        out._check_room((<Slot>node.parts[0]).header.nbytes)
    node.out = out
    if node.mark is Mark.BYTES:
        return bind_bytes(node, path)
    if node.mark is Mark.REGISTERED and node.parts[0] not in BY_NAME:
        raise UnsupportedTypeError(
            f"the message holds a {node.parts[0]!r}, a name that is not registered here; "
            "call mpjpy.register on the receiver too"
        )
    return bind(node.parts, None, path)


cdef int bind_bytes(Marked node, const Path* path) except -1:
    """Let the data land in the new bytes object, which nobody sees before it is full."""
    cdef Slot slot = node.parts[0]
    try:
        node.out = PyBytes_FromStringAndSize(NULL, slot.header.extents[0])
    except (MemoryError, OverflowError):
        raise LimitError(f"this rank has no memory for {slot.header.nbytes} bytes") from None
    return bind_slot(slot, np.frombuffer(node.out, np.uint8), path)


cdef int bind_structs(Marked node, out, const Path* path) except -1:
    """Let the records land in place if they are all there is; otherwise they are decoded."""
    parts = node.parts[1]
    if type(parts) is not list or [type(part) for part in parts] not in (
        [str, Slot, dict], [type(None), Slot, dict]
    ):
        raise FormatError("an OBJECT section holds a malformed struct")
    cdef Slot records = parts[1]
    if parts[2] and out is not None:
        raise mismatch(TypeMismatchError, node, out, path)
    if not parts[2] and out is None:
        dtype = records.header.wire_type.dtype
        out = prepare(structs.allocated(parts[0], dtype, records.header.shape))
    node.out = out
    bind(parts[2], None, path)
    return bind_slot(records, out, path)


cdef int bind_slot(Slot slot, object out, const Path* path) except -1:
    cdef ArrayHeader header = slot.header
    cdef cnp.ndarray array
    cdef Target target = None
    cdef int i, axis = -1
    slot.target = indexes = None
    if out is not None:
        if type(out) is cnp.ndarray:
            array = out
        elif type(out) is Target:
            target = out
            array, axis, indexes = target.array, target.axis, target.indexes
        else:
            raise mismatch(ShapeMismatchError, slot, out, path)
        try:
            header.wire_type.element(<object>cnp.PyArray_DESCR(array), header.big)
        except TypeMismatchError:
            header.wire_type.dtype  # a type that this rank lacks is the deeper cause
            raise mismatch(TypeMismatchError, slot, out, path) from None
        if cnp.PyArray_NDIM(array) != header.ndim:
            raise mismatch(ShapeMismatchError, slot, out, path)
        for i in range(header.ndim):
            if header.extents[i] != (len(indexes) if i == axis else cnp.PyArray_DIM(array, i)):
                raise mismatch(ShapeMismatchError, slot, out, path)
        slot.target = target
    if out is None:
        array = allocate(header, header.wire_type.dtype)
    elif target is not None and target.later is not None:
        array, axis, indexes = allocate(header, array.dtype), -1, None
    slot.value, slot.layout = array, header.layout(array, axis, indexes)
    return 0


cdef object unpack_alike(ArrayHeader header, const char* data, object out):
    """Unpack into `out`, or a new array, if the last array of this type had its dtype; else None."""
    cdef WireType element = header.wire_type
    cdef int i
    if out is None:
        if element.last_dtype is not element.native or element.native is None or not header.nbytes:
            return None
    elif type(out) is not cnp.ndarray or <void*>cnp.PyArray_DESCR(out) != <void*>element.last_dtype:
        return None
    elif cnp.PyArray_NDIM(out) != header.ndim:
        return None
    if element.last_big != header.big:
        return None
    cdef cnp.ndarray array = allocate(header, element.native) if out is None else <cnp.ndarray>out
    for i in range(header.ndim):
        if header.extents[i] != cnp.PyArray_DIM(array, i):
            return None
    header.layout(array).unpack_from(data, 0, header.nbytes)
    return array


cdef cnp.ndarray allocate(ArrayHeader header, cnp.dtype dtype):
    cdef cnp.ndarray array
    try:
        if not header.wire_type.itemsize:
            return np.ndarray(header.shape, dtype)  # the C call widens strings of length 0
        Py_INCREF(dtype)  # NumPy steals the reference
        array = PyArray_NewFromDescr(
            cnp.ndarray, dtype, header.ndim, <cnp.npy_intp*>header.extents, NULL, NULL, 0, NULL
        )
    except (ValueError, MemoryError) as error:
        raise LimitError(f"this rank cannot make an array of {header.shape}: {error}") from None
    if <size_t>cnp.PyArray_ITEMSIZE(array) != header.wire_type.itemsize:
        memset(cnp.PyArray_DATA(array), 0, cnp.PyArray_NBYTES(array))
    return array


cdef object build(object node):
    if type(node) is Slot:
        return build_slot(node)
    if type(node) is dict:
        return {key: build(item) for key, item in (<dict>node).items()}
    if type(node) is list:
        return [build(item) for item in <list>node]
    if type(node) is tuple:
        return tuple([build(item) for item in <tuple>node])
    return build_marked(node) if type(node) is Marked else node


cdef object build_slot(Slot slot):
    return slot.value if slot.target is None else slot.target.given


cdef object land(Slot slot):
    """Store what has arrived beside its destination. Return the error if a device refuses it."""
    if slot.target is not None and slot.target.later is not None and not slot.landed:
        try:
            store(slot.target.later, slot.value)
        except Error as error:
            slot.target = None
            return error
        slot.landed = True


cdef object build_marked(Marked node):
    if node.mark is Mark.REGISTERED:
        if node.out is not None:
            return build(node.parts[1][1])
        return BY_NAME[node.parts[0]].decode(build(node.parts[1]))
    if node.mark is Mark.BYTES:
        return node.out
    return adopted(node.out, build(node.parts[0]), node.parts[1])


cdef object adopted(object buffer, object memory, bint big):
    """Return `buffer`, or a new Buffer if that is None, holding the sections in `memory`."""
    if buffer is None:
        from mpjpy.buffer.message import Buffer
        buffer = Buffer()
    buffer._adopt(memory, big)
    return buffer


cdef object mismatch(kind, node, out, const Path* path):
    return Mismatch(kind, summary(out), place("out", path), summary(node))


cdef str summary(value):
    if type(value) is Slot:
        return f"{(<Slot>value).header.wire_type} {(<Slot>value).header.shape}"
    if type(value) is Target:
        value = (<Target>value).given if (<Target>value).axis >= 0 else (<Target>value).array
        return f"{value.dtype} {value.shape}"
    if type(value) is cnp.ndarray:
        return f"{value.dtype} {value.shape}"
    if type(value) is dict:
        try:
            return f"a dict with the keys {str(list(value))[:200]}"
        except ValueError:  # huge integers and dates without a unit cannot be printed
            return f"a dict of {len(value)} items"
    if type(value) is list or type(value) is tuple:
        return f"a sequence of {len(value)} items"
    if type(value) is Marked:
        if (<Marked>value).mark is Mark.REGISTERED:
            if (<Marked>value).parts[0] == STRUCT:
                return "structs with C strings or pointers' data"
            return f"a {(<Marked>value).parts[0]}"
        return "bytes" if (<Marked>value).mark is Mark.BYTES else "a Buffer"
    return "None" if value is None else f"a value of type {type(value).__name__}"
