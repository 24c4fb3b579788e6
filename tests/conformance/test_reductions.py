"""Reductions against NumPy, both in the opening rounds and by halves."""

import functools
import itertools

import numpy as np
import pytest

import mpjpy
from conformance.ring import assert_same
from optional import ml_types

UFUNCS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
LOGICAL = {"land": np.logical_and, "lor": np.logical_or, "lxor": np.logical_xor}
BITWISE = {"band": np.bitwise_and, "bor": np.bitwise_or, "bxor": np.bitwise_xor}
DTYPES = [*map(np.dtype, "?bBhHiIqQefdgFDG"), *map(np.dtype, ml_types("bfloat16"))]
sizes = pytest.mark.parametrize("nbytes", [320, 67_200], ids=["small", "large"])


def inputs(comm, dtype, nbytes):
    """Zeros and ones, so that no order of summing rounds."""
    shape = (comm.size, nbytes // np.dtype(dtype).itemsize // 2, 2)
    return np.random.default_rng(1).integers(0, 2, shape, "u1").astype(dtype)


@pytest.mark.threads(up_to=3)
@sizes
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_op_keeps_every_dtype(comm, dtype, nbytes):
    data = inputs(comm, dtype, nbytes)
    for op, ufunc in (UFUNCS | LOGICAL | (BITWISE if dtype.kind in "biu" else {})).items():
        if dtype.kind != "c" or op not in ("min", "max"):
            # ml_dtypes 0.5 gets the logical_xor of a bool and a bfloat16 wrong.
            expected = functools.reduce(ufunc, data != 0 if op in LOGICAL else data).astype(dtype)
            expected = data.sum(0, "i8") if (op, dtype) == ("sum", bool) else expected
            assert_same(comm.allreduce(data[comm.rank], op), expected)


@sizes
@pytest.mark.parametrize("op", ["sum", lambda a, b: 3 * a - b], ids=["sum", "not associative"])
def test_every_reduction_goes_in_rank_order_whatever_the_layout(comm, op, nbytes):
    data = inputs(comm, "i8", nbytes)
    totals = list(itertools.accumulate(data, UFUNCS.get(op, op)))
    mine = data[comm.rank].astype("<>"[comm.rank % 2] + "i8", order="CFF"[comm.rank % 3])
    assert_same(comm.allreduce(mine, op), totals[-1])
    assert_same(comm.reduce(mine, op, 1), totals[-1] if comm.rank == 1 else None)
    assert_same(comm.scan(mine, op), totals[comm.rank])
    assert_same(comm.exscan(mine, op), totals[comm.rank - 1] if comm.rank else None)
    assert_same(comm.reduce_scatter(mine, op), np.array_split(totals[-1], comm.size)[comm.rank])
    assert np.array_equal(mine, data[comm.rank])


@sizes
def test_out_may_be_strided_indexed_or_the_input(comm, nbytes):
    data = inputs(comm, "f8", nbytes)
    total, mine = data.sum(0), data[comm.rank]
    for out in np.zeros_like(mine), np.zeros(mine.shape, ">f8", "F"):
        assert comm.allreduce(mine, out=out) is out
        assert np.array_equal(out, total)
    comm.allreduce(mine, out=mpjpy.Indexed(out, [1, 0], 1))
    assert np.array_equal(out[:, ::-1], total)
    with pytest.raises(mpjpy.TypeMismatchError) as caught:
        comm.allreduce(mine, out=np.zeros(mine.shape, "f4"))
    assert_same(caught.value.payload, total)
    copy = mine.copy()
    assert_same(comm.scan(copy, out=copy), data[: comm.rank + 1].sum(0))
    assert_same(comm.allreduce(mine, out=mine), total)


@sizes
@pytest.mark.parametrize(("op", "dtype"), [("sum", "f4"), ("prod", "c16"), ("min", "f8")])
def test_all_ranks_get_the_same_bits(comm, op, dtype, nbytes):
    noise = np.random.default_rng(comm.rank).normal(size=nbytes // 4)
    mine = noise.view("c16") if dtype == "c16" else noise.astype(dtype)
    mine[:2] = [-0.0, np.nan] if comm.rank % 2 else [0.0, -np.nan]
    mine = mine[::-1].copy()[::-1] if comm.rank % 2 else mine
    bits = comm.allreduce(mine, op).tobytes()
    assert bits == comm.bcast(bits)


@sizes
@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("dtype", ["f2", "f8", *ml_types("bfloat16")])
@pytest.mark.parametrize("op", ["min", "max"])
def test_nan_wins_and_ties_go_to_the_lowest_rank(comm, op, dtype, nbytes):
    data = inputs(comm, dtype, nbytes)
    data[1, 0] = data[-1, :2] = np.nan
    exact = data.astype("f4")
    best, ranks = comm.allreduce(data[comm.rank], op + "loc")
    for got in best, comm.allreduce(data[comm.rank], op):
        assert got.dtype == dtype
        assert np.array_equal(got.astype("f4"), getattr(exact, op)(0), equal_nan=True)
    assert np.array_equal(ranks, getattr(exact, "arg" + op)(0))


def test_scalars_keep_their_type(comm):
    n, rank = comm.size, comm.rank
    assert_same(comm.allreduce(2**70), n * 2**70)
    assert_same(comm.allreduce(rank == 1, "lor"), True)
    assert_same(comm.allreduce(rank, np.maximum), n - 1)
    assert_same(comm.exscan(1), rank or None)
    assert_same(comm.allreduce(rank % 2, "maxloc"), (1, 1))
    assert_same(comm.allreduce(np.float16(1)), np.float16(n))
    assert_same(comm.allreduce(np.array(1)), np.array(n))
    assert_same(comm.allreduce(np.empty((0, 2))), np.empty((0, 2)))
    assert np.isnan(comm.allreduce(np.nan if rank == 1 else 0.0, "min"))
    mine = np.float64(rank) if rank else -np.inf
    assert_same(comm.allreduce(mine, "max"), type(mine)(n - 1))
    out = np.zeros(()), np.zeros((), "i4")
    comm.allreduce(rank % 2 / 2, "maxloc", out=out)
    assert out == (0.5, 1)


@pytest.mark.parametrize("name", ["allreduce", "scan"])
def test_an_op_that_raises_fails_everywhere_and_leaves_the_comm_usable(comm, name):
    with pytest.raises((ZeroDivisionError, mpjpy.CollectiveMismatchError), match="by zero"):
        getattr(comm, name)(int(comm.rank != 1), lambda a, b: a // b)
    with pytest.raises((ValueError, mpjpy.CollectiveMismatchError), match="must return numbers"):
        getattr(comm, name)(np.ones(2), np.frompyfunc(lambda a, b: object(), 2, 1))
    assert comm.allreduce(1) == comm.size


@pytest.mark.threads(up_to=3)
def test_arrays_of_several_steps_reduce_whole(comm):
    ramp = np.arange(34_000_000 // 8)
    assert np.array_equal(comm.allreduce(ramp), ramp * comm.size)
    assert np.array_equal(comm.scan(ramp), ramp * (comm.rank + 1))
    share = np.array_split(ramp, comm.size)[comm.rank]
    assert np.array_equal(comm.reduce_scatter(ramp), share * comm.size)


@sizes
def test_booleans_count_as_in_numpy(comm, nbytes):
    masks = inputs(comm, "?", nbytes)
    assert_same(comm.allreduce(masks[comm.rank]), masks.sum(0, dtype="i8"))
    assert_same(comm.allreduce(np.float64(1) > 0), np.int64(comm.size))


@pytest.mark.parametrize("shape", [(), (3,), (30_000,)], ids=str)
@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8"])
def test_integers_that_leave_their_dtype_raise_on_every_rank(comm, dtype, shape):
    most = np.iinfo(dtype).max
    mine = np.zeros(shape, dtype)
    mine.flat[-1] = most if comm.rank == 0 else 2
    for name in "allreduce", "reduce", "scan":
        for op in "sum", "prod":
            with pytest.raises(OverflowError, match=np.dtype(dtype).name):
                getattr(comm, name)(mine[()], op, out=mine)
    assert mine.flat[-1] == (most if comm.rank == 0 else 2)
    wrapped = np.array([most, *[2] * (comm.size - 1)], dtype).sum(dtype=dtype)
    assert comm.allreduce(mine[()], np.add).flat[-1] == wrapped
    mine.flat[-1] = most if comm.rank == 0 else 0
    assert comm.allreduce(mine[()]).flat[-1] == most


@pytest.mark.parametrize("shape", [(), (3,), (30_000,)], ids=str)
def test_only_the_result_must_fit(comm, shape):
    terms = [100, 100, -100][: comm.size] if comm.size > 2 else [100, -100]
    mine = np.full(shape, terms[comm.rank] if comm.rank < 3 else 0, "i1")
    assert_same(comm.allreduce(mine), np.full(shape, sum(terms), "i1"))


@pytest.mark.parametrize("shape", [(), (3,), (30_000,)], ids=str)
@pytest.mark.parametrize(
    ("dtype", "terms"),
    [("f2", [4e4, 4e4, -4e4]), *((t, [256, 1, 1]) for t in ml_types("bfloat16"))],
)
def test_short_floats_are_rounded_once(comm, dtype, terms, shape):
    terms = [*terms[: comm.size], *[0] * comm.size] if comm.size > 2 else terms[1:]
    got = comm.allreduce(np.full(shape, terms[comm.rank], dtype))
    assert_same(got, np.full(shape, sum(terms), dtype))


def test_a_sum_has_the_same_bits_at_every_size(comm):
    mine = np.random.default_rng(comm.rank).normal(size=40_000).astype("f4")
    whole = comm.allreduce(mine)
    assert_same(comm.allreduce(mine[-5:]), whole[-5:])
    assert_same(comm.allreduce(mine[0]), whole[0])
    assert_same(comm.scan(mine[:5]), comm.scan(mine)[:5])


def test_an_op_that_widens_gives_its_own_result(comm):
    got = comm.allreduce(np.full(2, 100, "i1"), lambda a, b: a.astype("i8") + b)
    assert_same(got, np.full(2, 100 * comm.size, "i8"))


@pytest.mark.parametrize("value", [1, np.ones(2)], ids=["number", "array"])
@pytest.mark.parametrize("odd", [np.maximum, max, "max"], ids=["ufunc", "function", "name"])
def test_different_functions_are_a_mismatch(comm, value, odd):
    with pytest.raises(mpjpy.CollectiveMismatchError, match="max"):
        comm.allreduce(value, np.add if comm.rank else odd)


@pytest.mark.mpi(min_size=2)
def test_mpis_ops_mean_ours(comm):
    from mpi4py import MPI

    mine = np.array([comm.rank, 1, 0])
    for name in *UFUNCS, *LOGICAL, *BITWISE, "minloc", "maxloc":
        assert_same(comm.allreduce(mine, getattr(MPI, name.upper())), comm.allreduce(mine, name))


@pytest.mark.parametrize(
    ("idle", "busy", "op"),
    [
        (0, np.int64(2), "sum"),
        (False, np.True_, "lor"),
        (-np.inf, np.float32(2), "max"),
        (-np.inf, np.int16(2), "max"),
        (0, np.float32(0.5), "sum"),
    ],
)
def test_a_python_number_takes_the_dtype_of_the_others(comm, idle, busy, op):
    expected = type(busy)(busy * (comm.size - 1)) if op == "sum" else busy
    assert_same(comm.allreduce(busy if comm.rank else idle, op), expected)


@pytest.mark.parametrize("odd", [0.5, 1j, np.int32(1)], ids=repr)
def test_a_number_that_does_not_fit_the_others_is_a_mismatch(comm, odd):
    with pytest.raises(mpjpy.CollectiveMismatchError, match="int64"):
        comm.allreduce(np.int64(1) if comm.rank else odd)
    assert comm.allreduce(1) == comm.size


@pytest.mark.parametrize("dtype", [*"?bhilBHILefdg", ">f8", "m8[s]"])
@pytest.mark.parametrize("length", [9, 3000])
def test_the_located_ops_pick_what_argmin_and_argmax_pick(comm, dtype, length):
    data = np.random.default_rng(0).integers(-2, 3, (comm.size, length)).astype(dtype)
    if data.dtype.kind == "f":
        data[data == 2] = np.nan
    for op, find in ("minloc", np.argmin), ("maxloc", np.argmax):
        for name, ranks in ("allreduce", comm.size), ("scan", comm.rank + 1):
            winners = find(data[:ranks], 0)
            values, owners = getattr(comm, name)(data[comm.rank], op)
            np.testing.assert_array_equal(values, data[winners, np.arange(length)])
            assert_same(owners, winners.astype("i4"))


def test_the_logical_ufuncs_reduce_booleans(comm):
    masks = np.random.default_rng(0).random((comm.size, 9)) < 0.5
    for op in np.logical_and, np.logical_or, np.logical_xor:
        assert_same(comm.allreduce(masks[comm.rank], op), op.reduce(masks))
