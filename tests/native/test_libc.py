"""The C library works on pointers and structs, through ctypes and cffi."""

import ctypes
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mpjpy import WrongStateError, memory
from mpjpy.memory import MemoryStack, Pointer, Struct

Comparison = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
libc = ctypes.CDLL(None)
libc.qsort.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t, Comparison]
libc.posix_memalign.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]
libc.strtod.restype = libc.modf.restype = ctypes.c_double
libc.modf.argtypes = [ctypes.c_double, ctypes.POINTER(ctypes.c_double)]


class Entry(Struct):
    label: ctypes.c_uint8
    key: ctypes.c_double


def test_qsort_sorts_structs_as_numpy_does():
    entries, keys = Entry.create(50), np.random.default_rng(1).normal(size=50)
    entries["label"], entries["key"] = np.arange(50), keys
    compare = Comparison(
        lambda a, b: int(np.sign(Entry.from_address(a).key - Entry.from_address(b).key))
    )
    libc.qsort(entries, len(entries), Entry.SIZEOF, compare)
    assert_array_equal(entries["label"], np.argsort(keys))


def test_qsort_starts_at_the_position():
    values = np.array([9, 5, 3, 4, 0], np.int16)
    pointer = Pointer.to(values)
    pointer.position, pointer.limit = 1, 4

    def read(address):
        return int(Pointer.from_address(address, 2).cast(np.int16)[0])

    libc.qsort(pointer, len(pointer), pointer.sizeof, Comparison(lambda a, b: read(a) - read(b)))
    assert values.tolist() == [9, 3, 4, 5, 0]


def test_posix_memalign_returns_memory_through_a_table():
    result = Pointer.to_pointers(Pointer())
    assert libc.posix_memalign(result, 4096, 3 * Entry.SIZEOF) == 0
    with Pointer.from_address(result[0].address, 3 * Entry.SIZEOF, libc.free) as owner:
        entries = Entry.from_buffer(owner.zero(), 3)
        entries[2].key = 1.5
        assert owner.address % 4096 == 0 and entries["key"].tolist() == [0, 0, 1.5]
    with pytest.raises(WrongStateError):
        entries[2].key = 2


def test_an_end_pointer_comes_back_with_the_bounds_of_its_text():
    text = Pointer.to(b"2.5 apples\0")
    end = Pointer.to_pointers(text)
    assert libc.strtod(text, end) == 2.5
    assert end[0].get_byte_buffer() == b" apples\0"


def test_ctypes_checks_the_type_of_a_result_on_the_stack():
    with MemoryStack.current().frame() as stack:
        whole = stack.malloc(8).cast(np.float64)
        assert (libc.modf(3.25, whole), whole[0]) == math.modf(3.25)
        with pytest.raises(ctypes.ArgumentError):
            libc.modf(3.25, whole.cast(np.float32))


def test_cffi_takes_pointers_and_frees_what_it_allocated():
    ffi = pytest.importorskip("cffi").FFI()
    ffi.cdef("void *malloc(size_t); void free(void *); size_t strlen(uintptr_t);")
    ffi.cdef("char *strcpy(char *, const char *);")
    library = ffi.dlopen(None)
    address = int(ffi.cast("uintptr_t", library.malloc(8)))
    with Pointer.from_address(address, 8, library.free) as pointer:
        library.strcpy(ffi.cast("char *", pointer), b"seven..")
        pointer.position = 2
        assert library.strlen(pointer) == 5
        assert ffi.string(ffi.from_buffer(pointer.get_byte_buffer())) == b"ven.."
        count = memory.total_count()
    assert memory.total_count() < count
    with pytest.raises(WrongStateError):
        ffi.cast("char *", pointer)
