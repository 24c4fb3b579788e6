"""Single numbers are loaded and stored as NumPy does it, at any alignment and byte order."""

import ctypes
import operator

import numpy as np
import pytest

from mpjpy import WrongStateError
from mpjpy.memory import MemoryStack, Pointer, Struct, memchr, memcmp, memcpy, memmove, memset

INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
NUMBERS = [*INTEGERS, "f4", "f8", "?"]


def values_of(dtype):
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        return [least, most, most // 3, True, np.uint8(9), dtype.type(most), dtype.type(least)]
    if dtype.kind == "b":
        return [True, 0, 256, np.False_, np.int8(-1)]
    return [0.1, -0.0, np.inf, np.float32(0.1), np.float64(1e-40), -(2**24) - 1, True, np.int8(3)]


def packed_struct(dtype):
    """Return a struct whose member `value` is at an odd offset, between two bytes."""
    members = {"before": np.uint8, "value": np.ctypeslib.as_ctypes_type(dtype), "after": np.uint8}
    return type("Packed", (Struct,), {"__annotations__": members}, pack=1)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", NUMBERS)
def test_an_element_and_a_member_hold_numpys_bytes(code, order):
    dtype = np.dtype(order + code)
    memory = bytearray(b"\xaa" * (dtype.itemsize + 2))
    pointer = Pointer.to(memory).with_byte_offset(1).cast(dtype)
    struct = packed_struct(dtype).from_buffer(memory)
    for value in values_of(dtype):
        expected = np.array([value], dtype)
        for assign, target, key in (operator.setitem, pointer, 0), (setattr, struct, "value"):
            memory[1:-1] = b"\x55" * dtype.itemsize
            assign(target, key, value)
            assert memory == b"\xaa" + expected.tobytes() + b"\xaa"
        assert (type(pointer[0]), pointer[0]) == (dtype.type, expected[0])
        assert (type(struct.value), struct.value) == (type(expected.item()), expected.item())


@pytest.mark.parametrize("code", INTEGERS)
def test_an_integer_member_refuses_what_does_not_fit(code):
    struct, limits = packed_struct(np.dtype(code))(value=5), np.iinfo(code)
    for value in limits.min - 1, limits.max + 1, 1 << 70, -1 << 70:
        with pytest.raises(OverflowError, match=r"Packed\.value holds"):
            struct.value = value
    for value in 1.0, np.float32(1), None:
        with pytest.raises(TypeError, match="takes integers"):
            struct.value = value
    assert struct.value == 5


def test_an_index_whose_offset_overflows_is_out_of_bounds():
    memory = np.zeros(2)
    for pointer in Pointer.to(memory), Pointer.from_address(memory.ctypes.data).cast("f8"):
        for i in 1 << 61, 1 << 63, 1 << 64, -1 << 61, -1:
            with pytest.raises(IndexError):
                pointer[i]
            with pytest.raises(IndexError):
                pointer[i] = 1.0


def test_an_index_that_closes_the_pointer_reaches_no_memory():
    class Closing:
        def __index__(self):
            pointer.__exit__()
            return 0

    for access in operator.getitem, lambda p, i: operator.setitem(p, i, 1), Pointer.get_byte_buffer:
        pointer = Pointer.calloc(8)
        with pytest.raises(WrongStateError):
            access(pointer, Closing())


def test_members_of_read_only_memory_cannot_be_written():
    class Row(Struct):
        key: np.int32
        values: ctypes.c_int32 * 2

    row = Row.from_buffer(np.arange(3, dtype="i4").tobytes())
    with pytest.raises(ValueError, match="read-only"):
        row.key = 1
    with pytest.raises(ValueError, match="read-only"):
        row.values[0] = 0
    assert (row.key, row.values.tolist()) == (0, [1, 2])


@pytest.mark.parametrize("n", [10, 100_000])
def test_short_and_long_runs_of_bytes(n):
    source = np.random.default_rng(1).integers(0, 200, n, np.uint8)
    target = np.zeros(2 * n, np.uint8)
    memcpy(target, source, n)
    memcpy(target[n:], target, n)  # adjacent, which is no overlap
    assert np.array_equal(target, np.tile(source, 2)) and memcmp(target[n:], source, n) == 0
    memmove(target[1:], target, n)
    assert np.array_equal(target[1 : n + 1], source)
    memset(target[n:], -1, n)
    assert memcmp(target[n:], source, n) == 1 and memcmp(source, target[n:], n) == -1
    assert int(memchr(target, 255, 2 * n)) == target[n:].ctypes.data


def test_a_frame_as_a_decorator_opens_for_each_call():
    stack = MemoryStack()

    @stack.frame()
    def used_after(nbytes):
        stack.malloc(nbytes)
        return stack.used

    assert (used_after(32), used_after(16), stack.used) == (32, 16, 0)


class Point(Struct):
    x: np.int16
    y: np.int16


class Site(Struct):
    label: ctypes.c_char * 4
    counts: ctypes.c_int8 * 3
    place: Point


@pytest.mark.parametrize("label", [b"", b"a", b"a\0b", b"a\0", b"\0\0\0d", b"abcd"])
def test_characters_are_padded_and_read_as_numpy_does(label):
    site, expected = Site(label=b"wxyz", counts=[1, 2, 3]), np.array(label, "S4")
    site.label = label
    assert site.label == expected.item()
    assert np.asarray(site).tobytes()[:7] == expected.tobytes() + b"\1\2\3"


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("label", b"abcde", ValueError),
        ("counts", (7, 8, 128), OverflowError),
        ("counts", [7, 8, 9.0], TypeError),
        ("counts", (7, 8), ValueError),
        ("counts", (7, 8, 9, 10), ValueError),
        ("place", Site(), TypeError),
        ("place", None, TypeError),
    ],
)
def test_a_refused_value_changes_no_member(name, value, error):
    site = Site(label=b"ab", counts=(1, np.int64(2), 3), place=Point(x=4, y=5))
    with pytest.raises(error):
        setattr(site, name, value)
    assert (site.label, site.counts.tolist(), site.place.y) == (b"ab", [1, 2, 3], 5)


def test_a_freed_struct_cannot_be_assigned_to_a_member():
    site, point = Site(), Point.calloc()
    point.free()
    with pytest.raises(WrongStateError, match="freed"):
        site.place = point
