import collections
import enum
import itertools
import re
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from mpjpy import (
    Indexed,
    LimitError,
    TypeMismatchError,
    UnsupportedTypeError,
    WrongStateError,
    dumps,
    loads,
    register,
)
from mpjpy.buffer import Buffer
from optional import ML_TYPES
from payloads import DTYPES, LAYOUTS, assert_same, committed, sample

NAN = float("nan")
VALUES = [
    None, True, 0, -(2**63), 2**64 - 1, 2**64, -(2**63) - 1, -(7**99), -0.0, NAN, 1 - 2j, "",
    "é\0\ud800\U0001f600", b"", b"\0", bytes(range(256)) * 256, [], (), {}, [()], ([], (1,)),
    np.str_(""), np.bytes_(b""), np.str_("a\0"), np.bytes_(b"a\0"), np.str_("\ud800"),
    np.datetime64("NaT", "s"), *(sample(dtype)[0, 0, 1] for dtype in DTYPES),
    {NAN: 1, float("nan"): np.arange(2), (NAN, 1): 3, (float("nan"), 1): 4},
    {None: 0, True: 1, 2**70: 2, 1j: 3, b"k": 4, "k": 5, (): 6, (1, ("a", 2j)): 7, 0.5: 8},
    {np.int8(3): 0, np.float32(0.1): 1, 0.1: 2, np.str_("s"): 3, (np.datetime64(1, "D"),): 4},
    {np.float32("nan"): 0, np.float32("nan"): 1, bytes(70000): 2},
    {"x": sample("f4", (5, 3)), "y": [sample("i4", (5,)), (sample("u1", ()),)]},
]  # fmt: skip


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("order", [None, "big", "little", "native"])
def test_arrays_of_any_layout_arrive_new_native_and_c_ordered(dtype, order):
    values = sample(dtype)
    swappable = dtype.type.__module__ == "numpy"
    for stored in (values, values.astype(dtype.newbyteorder()) if swappable else values):
        views = [layout(stored) for layout in LAYOUTS.values()]
        views += [stored[0, 0, 1, ...], stored[:0, :, 0], np.broadcast_to(stored[0], (5, 3, 4))]
        for view in views:
            got = loads(dumps(view, byteorder=order))
            assert_same(got, view)
            assert got.flags.c_contiguous and got.flags.writeable and got.flags.owndata


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_values_keep_their_types(value):
    for order in ("big", "little"):
        assert_same(loads(dumps(value, byteorder=order)), value)
        assert_same(loads(dumps([value], byteorder=order)), [value])


@pytest.mark.parametrize("scalar", ML_TYPES.values())
def test_every_type_of_ml_dtypes_keeps_its_bits(scalar):
    array = np.arange(8, dtype="u1").view(scalar)
    for order in ("big", "little"):
        got = loads(dumps(array, byteorder=order))
        assert (got.dtype.type, got.tobytes()) == (scalar, array.tobytes())


@pytest.mark.parametrize("dtype", ["M8", "m8", "M8[1000ms]"])
def test_time_units_are_neither_made_up_nor_simplified(dtype):
    array = np.zeros(2, dtype)
    assert loads(dumps(array)).dtype.str == array.dtype.str


def test_string_scalars_keep_trailing_nuls():
    assert [len(s) for s in loads(dumps([np.str_("a\0"), np.bytes_(b"a\0\0")]))] == [2, 3]


@pytest.mark.parametrize("dtype", ["S0", "U0", "V0", [], [("a", "f8", (0,))], [("s", "S0")]])
@pytest.mark.parametrize("shape", [(), (0,), (2, 3), (2**30,)])
def test_elements_of_no_bytes_keep_their_dtype_and_shape(dtype, shape):
    array = np.ndarray(shape, dtype)
    got = loads(dumps(array))
    assert (got.dtype, got.shape) == (array.dtype, shape)
    assert loads(dumps(array), out=got) is got


def test_views_of_files_complex_parts_and_columns_give_their_values(tmp_path):
    mapped = np.memmap(tmp_path / "m", ">f4", "w+", shape=(3, 4))
    mapped[:] = a = sample("f4", (3, 4))
    for view in (mapped, (a + 1j).real, a[:, 1], a[0, ::-1], a[:, [0, 2]]):
        assert_same(loads(dumps(view)), np.asarray(view))


def test_only_the_selected_fields_of_records_travel():
    records = np.zeros(10, [("id", "i8"), ("image", "f8", 10_000)])
    records["id"] = range(10)
    assert len(dumps(records[["id"]])) - len(dumps(records[["id"]][:0])) == 80
    assert loads(dumps(records[["id"]]))["id"].tolist() == list(range(10))


@pytest.mark.parametrize("inner", [False, True])
def test_fields_renamed_in_place_travel_under_their_new_names(inner):
    def part(array):
        return array["p"] if inner else array

    def fresh():
        fields = [(f"a{inner}", "i4"), ("b", "i4")]
        array = np.zeros(1, [("p", fields)] if inner else fields)
        part(array)["b"] = 5
        return array

    array = fresh()  # the first of its dtype, so that a cache would keep this very object
    frame = dumps(array)
    out = fresh()
    for used in (array, loads(frame, out=out), loads(frame)):
        dumps(used)
        part(used).dtype.names = ("b", f"a{inner}")
    assert part(loads(dumps(array)))[f"a{inner}"] == 5
    assert part(loads(frame, out=out))["b"] == 5
    assert_same(loads(dumps(fresh())), fresh())


@pytest.mark.parametrize("kind", "Mm")
@pytest.mark.parametrize(
    "form",
    [lambda t: t, lambda t: [("x", "f8"), ("t", t)], lambda t: [("p", [("t", t, (2,))], (3,))]],
    ids=["plain", "field", "nested"],
)
def test_time_units_that_numpy_calls_equal_stay_apart(kind, form):
    dtypes = [np.dtype(form(f"{kind}8[{unit}]")) for unit in ("s", "1000ms", "1000000us")]
    for sent, other in itertools.permutations(dtypes, 2):
        frame = dumps(np.zeros(2, sent))
        assert loads(frame).dtype.descr == sent.descr
        loads(frame, out=np.zeros(2, sent))
        with pytest.raises(TypeMismatchError):
            loads(frame, out=np.zeros(2, other))


def test_a_buffer_arrives_committed_and_the_senders_cursor_stays():
    buffer = committed("first", "second")
    buffer.get()
    for got in (loads(dumps(buffer)), loads(dumps({"b": buffer}, byteorder="big"))["b"]):
        assert [got.get(), got.get()] == ["first", "second"]
    assert buffer.get() == "second"
    with pytest.raises(WrongStateError):
        dumps(Buffer())


@pytest.mark.parametrize(
    "value",
    [
        np.ndarray, np.float64,
        object(), {len}, np.array([None]), np.zeros(1, [("o", "O")]), np.ma.array([None]),
        *(np.zeros(1, [((title, "a"), "i4")]) for title in ("title", 5, [5])), {memoryview(b""): 1},
        collections.defaultdict(), collections.namedtuple("P", "x")(1), enum.IntEnum("E", "A").A,
        *(type("Sub", (base,), {})() for base in (str, bytes, float, list, np.float64)),
    ],
    ids=lambda value: type(value).__name__,
)  # fmt: skip
def test_anything_else_is_refused_by_its_place(value):
    with pytest.raises(UnsupportedTypeError, match=re.escape('payload["a"][2]')):
        dumps({"a": [0, 1, value]})
    with pytest.raises(UnsupportedTypeError, match="payload"):
        dumps(value)


def test_registered_classes_and_subclasses_keep_their_type():
    pair = collections.namedtuple("Pair", "x y")
    register(pair, "test.pair", tuple, lambda parts: pair(*parts))
    value = [pair(np.arange(3), pair(1, "a"))]
    assert_same(loads(dumps(value)), value)
    with pytest.raises(ValueError, match="already belongs"):
        register(Fraction, "test.pair", str, Fraction)


def test_an_unknown_name_is_refused_and_imports_nothing():
    cls = type("Known", (), {})
    register(cls, "this.x", lambda _: 0, lambda _: cls())
    out = [np.zeros(2), None]
    with pytest.raises(UnsupportedTypeError, match=r"this\.s.*register") as caught:
        loads(dumps([np.ones(2), cls()]).replace(b"this.x", b"this.s"), out=out)
    assert "this" not in sys.modules and not out[0].any()
    assert isinstance(caught.value.payload, Buffer)


@pytest.mark.parametrize(
    "arguments",
    [(int, "n", str, int), (1, "n", str, int), (set, "", list, set), (set, "n", 1, set)],
)
def test_register_refuses_bad_arguments(arguments):
    with pytest.raises(ValueError, match="must be"):
        register(*arguments)


def test_nesting_stops_at_the_limit_and_at_cycles():
    deep, cycle = np.arange(2), []
    for _ in range(100):
        deep = (deep,)
    cycle.append(cycle)
    assert_same(loads(dumps(deep)), deep)
    for value in ([deep], cycle):
        with pytest.raises(LimitError, match="MPJPY_MAX_DEPTH"):
            dumps(value)


def test_the_size_limit_is_the_same_for_writer_and_reader():
    program = """if True:
        import os
        os.environ["MPJPY_MAX_MESSAGE"] = "100"
        import io, sys, mpjpy
        assert mpjpy.loads(mpjpy.dumps(bytes(58), checksum=True)) == bytes(58)
        frame = sys.stdin.buffer.read()
        calls = {mpjpy.dumps: bytes(59), mpjpy.loads: frame, mpjpy.load: io.BytesIO(frame)}
        for call, argument in calls.items():
            try:
                call(argument)
            except mpjpy.LimitError as error:
                print(error)"""
    printed = subprocess.check_output([sys.executable, "-c", program], input=dumps(bytes(59)))
    lines = printed.decode().splitlines()
    assert len(lines) == 3 and len(set(lines)) == 1
    assert "101 bytes" in lines[0] and "MPJPY_MAX_MESSAGE" in lines[0]


def test_an_unknown_byte_order_is_refused():
    with pytest.raises(ValueError, match="byteorder"):
        dumps(Indexed(np.ones(2), [0]), byteorder=">")
