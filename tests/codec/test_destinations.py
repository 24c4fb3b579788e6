import ctypes
import itertools
import re
import sys

import numpy as np
import pytest

from mpjpy import (
    Buffer,
    BufferOverflowError,
    Indexed,
    ShapeMismatchError,
    TypeMismatchError,
    UnsupportedTypeError,
    dumps,
    loads,
)
from mpjpy.codec import bind_payload, read_description_size
from payloads import DTYPES, LAYOUTS, assert_same, committed, sample


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_values_arrive_by_logical_index_between_any_layouts(dtype):
    values = sample(dtype)
    other = dtype.newbyteorder() if dtype.type.__module__ == "numpy" else dtype
    for source in LAYOUTS.values():
        for target in LAYOUTS.values():
            out = target(np.zeros(values.shape, other))
            assert loads(dumps(source(values)), out=out) is out
            assert_same(out.astype(dtype.newbyteorder("=")), values)


def test_a_column_is_filled_and_its_neighbours_are_not():
    u = np.zeros((3, 2))
    loads(dumps(np.ones(3)), out=u[:, 0])
    assert u.tolist() == [[1, 0]] * 3


def test_fields_match_by_name_and_padding_is_left_alone():
    packed = sample([("flag", "u1"), ("value", "f8")], (4,))
    padded = np.dtype([("value", ">f8"), ("flag", "u1")], align=True)
    out = np.full(4 * padded.itemsize, 255, "u1").view(padded)
    loads(dumps(packed), out=out)
    assert out[["flag", "value"]].tolist() == packed.tolist()
    assert (out.view("u1").reshape(4, -1)[:, 9:] == 255).all()


def test_a_container_is_new_around_the_filled_arrays():
    payload = {"u": np.ones(2), (1, 2): (3, np.arange(2, dtype="u1")), "b": committed(1)}
    out = {"b": Buffer(), (1, 2): [None, bytearray(2)], "u": np.zeros(2)}
    got = loads(dumps(payload), out=out)
    assert got is not out and got["u"] is out["u"] and got["u"].all()
    assert got[1, 2] == (3, b"\0\1") and got[1, 2][1] is out[1, 2][1] and out[1, 2][0] is None
    assert got["b"] is out["b"] and got["b"].get() == 1


@pytest.mark.parametrize(
    ("sent", "out", "error", "sides"),
    [
        (np.ones(2, "i8"), np.zeros(2), TypeMismatchError, "float64 .*int64"),
        (np.ones(2, "M8[s]"), np.zeros(2, "M8[ms]"), TypeMismatchError, r"ms\].*\[s\]"),
        (np.ones(2, "S3"), np.zeros(2, "S4"), TypeMismatchError, "S4.*S3"),
        (np.ones(2, [("a", "i4")]), np.zeros(2, [("b", "i4")]), TypeMismatchError, "'b'.*'a'"),
        (np.ones(2), np.zeros(2, object), TypeMismatchError, "object.*float64"),
        (np.ones((2, 3)), np.zeros((3, 2)), ShapeMismatchError, r"\(3, 2\).*\(2, 3\)"),
        (np.ones(2), np.zeros(4), ShapeMismatchError, r"\(4,\).*\(2,\)"),
        (np.ones(()), np.zeros(1), ShapeMismatchError, r"\(1,\).*\(\)"),
        (np.ones(2), Indexed(np.zeros(4), [0], op="sum"), ShapeMismatchError, r"\(1,\).*\(2,\)"),
        (1.0, np.zeros(1), ShapeMismatchError, "float64.*float"),
        (None, np.zeros(()), ShapeMismatchError, "float64.*None"),
        (1, np.zeros(()), TypeMismatchError, "float64.*int"),
        (256, np.zeros((), "u1"), TypeMismatchError, "uint8.*int"),
        (2**70, np.zeros((), "i8"), TypeMismatchError, "int64.*int"),
        ("abc", np.zeros((), "U2"), TypeMismatchError, "U2.*str"),
        (np.float32(1), np.zeros(()), TypeMismatchError, "float64.*float32"),
        ([1, 2], [None], ShapeMismatchError, "1 items.*2 items"),
        ({"a": 1}, {"b": None}, ShapeMismatchError, "'b'.*'a'"),
        (committed(1), np.zeros(1), ShapeMismatchError, "Buffer"),
    ],
)
def test_a_mismatch_names_both_sides_and_keeps_the_message_and_out(sent, out, error, sides):
    before, first = repr(out), np.zeros(3)
    with pytest.raises(error, match=sides) as caught:
        loads(dumps(sent), out=out)
    assert_same(caught.value.payload, sent)
    with pytest.raises(error, match=re.escape('out["z"]')) as caught:
        loads(dumps({"a": np.ones(3), "z": sent}), out={"a": first, "z": out})
    assert_same(caught.value.payload, {"a": np.ones(3), "z": sent})
    assert repr(out) == before and not first.any()


@pytest.mark.parametrize(
    "out",
    [
        np.frombuffer(bytes(8)), np.broadcast_to(0.0, 3), bytes(8), np.float64(0),
        np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,)),
        Indexed(np.frombuffer(bytes(8)), [0]),
    ],
)  # fmt: skip
def test_an_unwritable_out_is_refused_before_the_data_is_read(out):
    for given in (out, {"a": [out]}):
        with pytest.raises(ValueError, match=r"out.*(read-only|broadcast)"):
            loads(b"", out=given)


def test_a_value_in_out_is_refused_with_advice():
    with pytest.raises(UnsupportedTypeError, match=r"out\[0\].*put None"):
        loads(dumps([1]), out=[0])


@pytest.mark.parametrize("payload", [np.arange(99), {"a": np.arange(99)}])
def test_a_buffer_takes_any_message_that_fits(payload):
    out, small = committed("old"), Buffer(64)
    assert loads(dumps(payload), out=out) is out
    assert_same(out.get(), payload)
    with pytest.raises(BufferOverflowError) as caught:
        loads(dumps(payload), out=small)
    assert small.size == 0
    assert_same(caught.value.payload.get(), payload)


@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: [a], lambda a: Indexed(a, range(999))])
def test_out_may_lie_inside_the_frame(wrap):
    values = np.arange(999, dtype="i8")
    frame = bytearray(dumps(wrap(values)))
    out = np.frombuffer(frame, "i8")[-999:][::-1]
    loads(frame, out=wrap(out))
    assert_same(out, values)


SCALARS = [
    *(sample(dtype, (1,))[0] for dtype in DTYPES),
    *(True, 3, 1.5, 1j, "text", b"bytes", np.str_(""), np.longdouble(1) / 3),
]


@pytest.mark.parametrize("scalar", SCALARS, ids=lambda scalar: type(scalar).__name__)
def test_a_scalar_fills_an_array_without_axes(scalar):
    expected = np.array(scalar)
    if expected.dtype.names:
        expected = expected.astype(expected.dtype.newbyteorder("="))
    out, row = np.zeros_like(expected), np.zeros(2)
    assert loads(dumps(scalar), out=out) is out
    assert_same(out, expected)
    out = np.zeros_like(expected)
    arrived = loads(dumps({"t": (scalar, 1), "u": np.ones(2)}), out={"t": [out, None], "u": row})
    assert arrived["t"][0] is out and arrived["t"][1] == 1 and arrived["u"] is row and row.all()
    assert_same(out, expected)


@pytest.mark.parametrize(("scalar", "dtype"), [(200, "u1"), (-1, ">i2"), (np.str_("ab"), "U5")])
def test_an_int_and_a_text_fill_any_width_that_holds_them(scalar, dtype):
    cells = np.zeros(2, dtype)
    loads(dumps(scalar), out=cells[1, ...])
    assert cells[1] == scalar and not cells[0]


def test_a_scalar_fills_a_number_of_ctypes():
    out = ctypes.c_double()
    assert loads(dumps(np.float64(1.5)), out=out) is out and out.value == 1.5


def test_a_staged_sum_is_added_once_wherever_an_interrupt_comes():
    """A shared array is decoded first, and then added to each destination in turn."""
    array = np.arange(1.0, 4.0)
    body = dumps([array, array], byteorder="big", pickle=True)[16:]
    head = read_description_size(body, True)
    for calls in itertools.count():
        totals = np.zeros((2, 3))
        out = [Indexed(row, [0, 1, 2], op="sum") for row in totals]
        incoming, _ = bind_payload(body[:head], len(body), True, out, True)
        incoming.unpack(body[head:])
        countdown, tracer = itertools.count(calls, -1), sys.gettrace()

        def interrupt(frame, event, argument, countdown=countdown):
            if "mpjpy" in frame.f_globals["__name__"] and not next(countdown):
                raise KeyboardInterrupt

        try:
            sys.settrace(interrupt)
            incoming.result()
            break
        except KeyboardInterrupt:
            incoming.result()
        finally:
            sys.settrace(tracer)
            assert totals.tolist() == [[1, 2, 3], [1, 2, 3]]
    assert calls
