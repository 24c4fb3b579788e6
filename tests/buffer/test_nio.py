import sys

import numpy as np
import pytest

from mpjpy import BufferOverflowError, NIOBuffer, UnsupportedTypeError, WrongStateError

DTYPES = ["i1", "u2", "i2", "?", "i4", "i8", "f4", "f8"]
INDEXES = [99, 11, 0, 5, 99]
SHAPE = [99, 6, -2, 2, 3]
OPERATIONS = [
    ("write", "read", (2, 7), list(range(2, 9))),
    ("gather", "scatter", (3, 1, INDEXES), [11, 0, 5]),
    ("str_gather", "str_scatter", (4, 2, 3, 1, SHAPE), [4, 2, 0, 10, 8, 6]),
]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("encoding", ["big", "little"])
@pytest.mark.parametrize(("store", "load", "arguments", "positions"), OPERATIONS)
def test_every_operation_agrees_with_numpy(dtype, encoding, store, load, arguments, positions):
    values = (np.arange(12) * 1001 % 5005).astype(dtype)
    memory = bytearray(b"\xee" * 80)
    buffer = NIOBuffer(80, memory)
    buffer.encoding = encoding
    getattr(buffer, store)(values, *arguments, 3)
    stored = values[positions].astype(values.dtype.newbyteorder(encoding)).tobytes()
    assert memory == (b"\xee" * 3 + stored).ljust(80, b"\xee")

    for rev_bytes in (False, True):
        dest, expected = np.ones(12, dtype), np.ones(12, dtype)
        getattr(buffer, load)(dest, *arguments, 3, rev_bytes)
        expected[positions] = values[positions].byteswap() if rev_bytes else values[positions]
        assert dest.tobytes() == expected.tobytes()


def test_gather_and_scatter_return_the_count():
    buffer, values = NIOBuffer(12), np.arange(12, dtype="i4")
    assert buffer.gather(values, 3, 1, INDEXES, 0) == buffer.scatter(values, 3, 1, INDEXES, 0) == 3


def test_bytes_and_ints_are_signed():
    buffer = NIOBuffer(6)
    assert buffer.encoding == sys.byteorder
    buffer.encoding = "big"
    buffer.put_byte(-2, 0)
    buffer.put_int(-256, 1)
    buffer.put_byte(255, 5)
    assert buffer.get_buffer().hex() == "feffffff00ff"
    assert (buffer.get_byte(0), buffer.get_byte(5)) == (-2, -1)
    assert (buffer.get_int(1), buffer.get_int(1, rev_bytes=True)) == (-256, 0xFFFFFF)


def test_booleans_are_stored_as_zero_or_one():
    buffer = NIOBuffer(3)
    buffer.write(np.array([0, 1, 77], np.uint8).view(bool), 0, 3, 0)
    assert buffer.get_buffer() == b"\0\1\1"


def test_copy_clear_and_set_buffer_work_on_the_wrapped_memory():
    first, second = bytearray(b"abcdefgh"), np.zeros(2, "M8[s]")
    buffer = NIOBuffer(6, first)
    buffer.copy(b"0123", 1, 2, 0)
    buffer.copy(buffer, 0, 4, 2)
    assert first == b"1212cdgh"
    buffer.clear()
    assert first == bytes(6) + b"gh"
    buffer.set_buffer(second)
    buffer.put_byte(1, 15)
    assert (buffer.capacity, second.tobytes()) == (16, bytes(15) + b"\1")


def test_an_array_may_overlap_the_buffer():
    values = np.arange(100)
    buffer = NIOBuffer(values.nbytes, values)
    buffer.write(values[::-1], 0, 100, 0)
    assert values.tolist() == list(range(99, -1, -1))
    buffer.read(values[::-1], 0, 100, 0)
    assert values.tolist() == list(range(100))


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (BufferOverflowError, lambda b, a: b.write(a, 0, 4, 1)),
        (BufferOverflowError, lambda b, a: b.str_gather(a, 0, 2, 0, 2, [65536, 65536, 0, 0], 0)),
        (IndexError, lambda b, a: b.put_int(1, 13)),
        (IndexError, lambda b, a: b.read(a, 0, 4, 1)),
        (IndexError, lambda b, a: b.get_byte(-1)),
        (IndexError, lambda b, a: b.write(a, -1, 1, 0)),
        (IndexError, lambda b, a: b.read(a, 2, 3, 0)),
        (IndexError, lambda b, a: b.scatter(a, 2, 0, [0, 4], 0)),
        (IndexError, lambda b, a: b.gather(a, 2, 0, [0, -1], 0)),
        (IndexError, lambda b, a: b.gather(a, 2, 1, [0, 1], 0)),
        (IndexError, lambda b, a: b.gather(a, 1, 0, [0.5], 0)),
        (IndexError, lambda b, a: b.str_scatter(a, 0, 1, 0, 2, [2, 1], 0)),
        (IndexError, lambda b, a: b.copy(b"abc", 1, 3, 0)),
        (ValueError, lambda b, a: b.write(a, 0, -1, 0)),
        (ValueError, lambda b, a: b.put_byte(256, 0)),
        (ValueError, lambda b, a: b.put_int(2**31, 0)),
        (ValueError, lambda b, a: b.read(bytes(4), 0, 1, 0)),
        (ValueError, lambda b, a: b.set_buffer(bytes(16))),
        (ValueError, lambda b, a: b.set_buffer(a[::2])),
        (ValueError, lambda b, a: b.set_buffer(a.astype(object))),
        (ValueError, lambda b, a: setattr(b, "encoding", "middle")),
        (ValueError, lambda b, a: NIOBuffer(17, a)),
        (UnsupportedTypeError, lambda b, a: b.read(a.astype(object), 0, 1, 0)),
    ],
)
def test_a_bad_argument_moves_nothing(error, call):
    buffer, array = NIOBuffer(16), np.arange(1, 5, dtype="i4")
    with pytest.raises(error):
        call(buffer, array)
    assert (buffer.get_buffer(), array.tolist()) == (bytes(16), [1, 2, 3, 4])


def test_free_is_final_but_earlier_views_stay_valid():
    buffer = NIOBuffer(4)
    buffer.put_byte(9, 0)
    view = buffer.get_buffer()
    buffer.free()
    for call in (buffer.get_buffer, buffer.clear, lambda: buffer.set_buffer(bytearray(4))):
        with pytest.raises(WrongStateError, match="freed"):
            call()
    assert NIOBuffer(4).get_buffer() == bytes(4)
    assert view == b"\x09\0\0\0"
