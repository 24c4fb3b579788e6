"""Bytes measured on MPJ Express 0.44."""

import numpy as np
import pytest

from mpjpy import Buffer, BufferUnderflowError, FormatError, Type, UnsupportedTypeError

THREE = "0000000000000003 0102030000000000 0500000000000000 0700000000000001 3ff0000000000000"
VECTORS = [
    ("big", [("i4", [1, 2, -1])], "0400000000000003 0000000100000002 ffffffff"),
    ("little", [("i4", [1, 2, -1])], "0400000003000000 0100000002000000 ffffffff"),
    ("big", [("i1", [1, 2, 3]), ("i8", []), ("f8", [1.0])], THREE),
    ("big", [], ""),
]


@pytest.mark.parametrize(("order", "sections", "expected"), VECTORS)
def test_the_vectors_are_written_and_read(order, sections, expected):
    buffer = Buffer(byteorder=order)
    for dtype, values in sections:
        buffer.put_section_header(dtype)
        buffer.write(np.array(values, dtype))
    buffer.commit()
    assert buffer.to_mpjbuf() == bytes.fromhex(expected)

    buffer = Buffer.from_mpjbuf(bytes.fromhex(expected), order)
    for dtype, values in sections:
        array = buffer.get()
        assert (array.dtype, array.tolist()) == (dtype, values)
    with pytest.raises(BufferUnderflowError):
        buffer.get_section_header()


def test_a_buffer_with_no_chosen_order_gives_java_its_default_one():
    buffer = Buffer()
    buffer.put_section_header(Type.INT)
    buffer.write(np.array([1, -2], "i4"))
    buffer.commit()
    assert buffer.to_mpjbuf() == bytes.fromhex("0400000000000002 00000001fffffffe")


def test_several_writes_add_to_one_section():
    buffer, values = Buffer(byteorder="big"), np.arange(6, dtype="i2")
    buffer.put_section_header(Type.SHORT)
    buffer.gather(values, [5, 5, 0])
    buffer.str_gather(values, 2, (2, 2), (3, -2))
    buffer.commit()
    assert buffer.to_mpjbuf() == bytes.fromhex("0200000000000007 0005000500000002 000000050003")


def test_stale_bytes_from_java_are_ignored_and_not_passed_on():
    stale = "00aabbcc00000003 010203dddddddddd 05eeeeee00000000 07ffffff00000001 3ff0000000000000"
    assert Buffer.from_mpjbuf(bytes.fromhex(stale)).to_mpjbuf() == bytes.fromhex(THREE)


@pytest.mark.parametrize("length", sorted(set(range(1, 40)) - {11, 24}))
def test_a_message_cut_anywhere_but_after_a_section_is_refused(length):
    with pytest.raises(FormatError, match="truncated"):
        Buffer.from_mpjbuf(bytes.fromhex(THREE)[:length])


@pytest.mark.parametrize("header", ["04000000ffffffff", "6300000000000000"])
def test_a_negative_count_or_an_unknown_code_is_refused(header):
    with pytest.raises(FormatError):
        Buffer.from_mpjbuf(bytes.fromhex(header))


@pytest.mark.parametrize(
    ("code", "name"),
    [(8, "OBJECT"), (9, "BYTE_DYNAMIC"), (16, "DOUBLE_DYNAMIC"), (17, "UNDEFINED"), (18, "ARRAY")],
)
def test_sections_whose_data_java_keeps_apart_are_refused_by_name(code, name):
    with pytest.raises(UnsupportedTypeError, match=f"type {name};"):
        Buffer.from_mpjbuf(bytes([code, 0, 0, 0, 0, 0, 0, 1]))


@pytest.mark.parametrize(
    ("name", "method", "argument"),
    [("OBJECT", "put", [1]), ("ARRAY", "put", np.ones(2)), ("OTHER", "put_section_header", "u1")],
)
def test_our_own_sections_are_refused_by_name(name, method, argument):
    buffer = Buffer()
    getattr(buffer, method)(argument)
    buffer.commit()
    with pytest.raises(UnsupportedTypeError, match=f"type {name};"):
        buffer.to_mpjbuf()


def test_bytes_of_the_other_order_are_refused_with_the_cure():
    little = bytes.fromhex("0400000001000000 07000000")
    with pytest.raises(FormatError, match='pass "little"'):
        Buffer.from_mpjbuf(little)
    assert Buffer.from_mpjbuf(little, "little").get().tolist() == [7]
