"""Reductions against NumPy, both inside the agreement round and block by block."""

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
            expected = functools.reduce(ufunc, data).astype(dtype)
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
    with pytest.raises((ValueError, mpjpy.CollectiveMismatchError), match="must return a number"):
        getattr(comm, name)(1, lambda a, b: object())
    assert comm.allreduce(1) == comm.size


@pytest.mark.threads(up_to=3)
def test_arrays_of_several_steps_reduce_whole(comm):
    ramp = np.arange(34_000_000 // 8)
    assert np.array_equal(comm.allreduce(ramp), ramp * comm.size)
    assert np.array_equal(comm.scan(ramp), ramp * (comm.rank + 1))
    share = np.array_split(ramp, comm.size)[comm.rank]
    assert np.array_equal(comm.reduce_scatter(ramp), share * comm.size)
