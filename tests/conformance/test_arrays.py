import itertools

import numpy as np
import pytest

import mpjpy
from conformance.ring import COUNTS, assert_same, left, meet, right, shift, values
from optional import ml_types

LAYOUTS = {
    "c": lambda n, dtype: np.zeros((n, 6), dtype),
    "fortran": lambda n, dtype: np.zeros((n, 6), dtype, order="F"),
    "strided": lambda n, dtype: np.zeros((n, 13), dtype)[::-1, 1::2],
    "unaligned": lambda n, dtype: np.zeros(n * 48 + 1, "u1")[1:].view(dtype).reshape(n, 6),
    "indexed": lambda n, dtype: mpjpy.Indexed(np.zeros((n, 6), dtype), range(5, -1, -1), axis=1),
}
ORDERS = [
    ("<f8", None, "<f8"),
    (">f8", None, "<f8"),
    ("<f8", "big", ">f8"),
    (">f8", "little", ">f8"),
]


def cells(selection):
    return selection.array[:, ::-1] if isinstance(selection, mpjpy.Indexed) else selection


@pytest.mark.parametrize("expected", [True, False], ids=["expected", "unexpected"])
@pytest.mark.parametrize("call", ["send", "isend"])
@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.quick(
    "*-6-*", "*-3000-*", "*strided-150000-*", "*c-150000-send-*", "*indexed-150000-isend-*"
)
def test_values_land_by_logical_index(comm, layout, count, call, expected):
    rows, cases = count // 6, list(itertools.product([None, *LAYOUTS], ORDERS))
    outs = [target and LAYOUTS[target](rows, dtype) for target, (_, _, dtype) in cases]
    receives = [comm.irecv(left(comm), out=out, tag=0) for out in outs] if expected else None
    meet(comm)
    sends = []
    for number, (_, (dtype, byteorder, _)) in enumerate(cases):
        payload = LAYOUTS[layout](rows, dtype)
        cells(payload)[...] = values(comm.rank, count).reshape(rows, 6) + number
        sends.append(getattr(comm, call)(payload, right(comm), byteorder=byteorder))
    meet(comm)
    for number, out in enumerate(outs):
        got = receives[number].wait() if expected else comm.recv(left(comm), 0, out=out)
        assert np.array_equal(cells(got), values(left(comm), count).reshape(rows, 6) + number)
        assert got is out or (out is None and got.flags.carray and got.dtype.isnative)
    mpjpy.wait_all(filter(None, sends))


@pytest.mark.parametrize("edge", [1 << 13, 1 << 16, 1 << 18, 1 << 20, 1 << 23])
@pytest.mark.parametrize("step", [1, -1])
def test_sizes_around_each_change_of_route_arrive(comm, edge, step):
    data = np.random.default_rng(edge).integers(0, 256, edge + 1, np.uint8)
    for size in range(edge - 80, edge + 2) if edge == 1 << 13 else range(edge - 1, edge + 2):
        payload, out = data[:size][::step], np.zeros(size, "u1")[::-1]
        assert_same(shift(comm, payload), payload)
        assert_same(comm.sendrecv(payload, right(comm), left(comm), out=out), payload)


A = np.arange(6.0).reshape(2, 3)
A.flags.writeable = False
ARRAYS = {
    "column": A[:, 1],
    "reversed": A[0, ::-1],
    "broadcast": np.broadcast_to(A[0], (2000, 3)),
    "real part": (A + 1j).real,
    "fortran": np.asfortranarray(A),
    "fancy": A[:, [0, 2]],
    "0-d": np.array(2.5),
    "empty": np.zeros((0, 3)),
    **{scalar.__name__: A.astype(scalar) for scalar in ml_types("bfloat16")},
    "records": np.array(
        [(1, (2.5, 3.5), ("ab",))], [("a", "u1"), ("b", ">f8", 2), ("c", [("f0", "U2")])]
    ),
    **{
        dtype: np.arange(9000).astype(dtype)
        for dtype in (">f4", "M8[ms]", ">m8[D]", ">U3", "S3", "?", "f2", ">c16", "longdouble")
    },
}


@pytest.mark.parametrize("name", ARRAYS)
def test_awkward_arrays_keep_values_shape_and_dtype(comm, name):
    array = ARRAYS[name]
    assert_same(shift(comm, array), array)
    assert np.array_equal(shift(comm, array, out=np.zeros(array.shape, array.dtype)), array)


def test_receiving_into_a_column_leaves_the_rest_alone(comm):
    u = np.full((2, 2), -1.0)
    shift(comm, A[:, 1], out=u[:, 0])
    assert u.tolist() == [[1, -1], [4, -1]]


@pytest.mark.parametrize("count", COUNTS)
def test_packed_records_land_in_aligned_ones_by_name(comm, count):
    packed = np.zeros(count, [("a", "u1"), ("b", ">f8")])
    packed["a"], packed["b"] = np.arange(count) % 251, values(1, count)
    out = shift(comm, packed, out=np.zeros(count, np.dtype([("b", "f8"), ("a", "u1")], align=True)))
    assert all(np.array_equal(out[name], packed[name]) for name in "ab")


def test_only_the_selected_field_travels(comm):
    records, status = np.zeros(50, [("id", "i8"), ("image", "f8", 10_000)]), mpjpy.Status()
    records["id"] = range(50)
    assert shift(comm, records[["id"]], status=status)["id"].tolist() == list(range(50))
    assert status.nbytes == 50 * 8
    assert comm.stats()[right(comm)].bytes_sent < 1000


def test_short_messages_like_earlier_ones_still_check_an_indexed_out(comm):
    for step in range(3):
        payload, target = mpjpy.Indexed(np.arange(5.0) + step, [4, 0, -2]), np.zeros(4)
        with pytest.raises(mpjpy.ShapeMismatchError):
            comm.sendrecv(payload, right(comm), left(comm), out=mpjpy.Indexed(target, [0, 1]))
        out = mpjpy.Indexed(target, [3, 1, 3])
        assert comm.sendrecv(payload, right(comm), left(comm), out=out) is out
        assert target.tolist() == [0, step, 0, 3 + step]


@pytest.mark.parametrize("count", COUNTS)
def test_an_indexed_out_combines_repeated_indexes(comm, count):
    indexes, total = np.arange(count) % 5, np.zeros(5)
    shift(comm, values(0, count), out=mpjpy.Indexed(total, indexes, op="sum"))
    assert_same(total, np.bincount(indexes, values(0, count)))


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("error", "make_out"),
    [
        (mpjpy.TypeMismatchError, lambda n: np.zeros((2, n // 2), "f8")),
        (mpjpy.ShapeMismatchError, lambda n: np.zeros((n // 2, 2), "i8")),
        (mpjpy.ShapeMismatchError, lambda n: np.zeros((2, n), "i8")),
    ],
)
def test_a_mismatch_leaves_out_alone_and_keeps_the_message(comm, count, nested, error, make_out):
    array = np.arange(count, dtype="i8").reshape(2, -1)
    wrong, fitting = make_out(count), np.zeros(3)
    payload, out = ([A[1], array], [fitting, wrong]) if nested else (array, wrong)
    with pytest.raises(error, match=f"rank {comm.rank} expected.*rank {left(comm)} sent") as caught:
        shift(comm, payload, out=out)
    assert_same(caught.value.payload, payload)
    assert not wrong.any() and not fitting.any()
    assert shift(comm, "next") == "next"


@pytest.mark.parametrize("call", ["recv", "irecv"])
def test_an_unwritable_out_is_refused_before_the_message_is_taken(comm, call):
    comm.send(A, right(comm))
    for out in A, np.lib.stride_tricks.as_strided(np.zeros(3), (2, 3), (0, 8)), [A]:
        with pytest.raises(ValueError, match="out"):
            getattr(comm, call)(left(comm), out=out)
    assert_same(comm.recv(left(comm)), A)
