"""The op "mean", against NumPy and exact fractions."""

import numpy as np
import pytest

import mpjpy
from conformance.ring import assert_same
from optional import ml_types

pytestmark = pytest.mark.threads(sizes=(3, 4))
shapes = pytest.mark.parametrize("shape", [(), (5,), (9000,)], ids=str)


@shapes
def test_every_reduction_divides_by_the_ranks_in_its_result(comm, shape):
    for dtype in map(
        np.dtype, ["?", "i1", ">u4", "i8", "f2", ">f4", "f8", "g", *ml_types("bfloat16")]
    ):
        data = np.random.default_rng(1).integers(0, 128, (comm.size, *shape)).astype(dtype)
        kind = "f8" if dtype.kind in "biu" else dtype.newbyteorder("=")
        wide = data.astype("g" if dtype == "g" else "f8")
        means = [np.asarray(wide[: n + 1].mean(0), kind) for n in range(comm.size)]
        mine = data[comm.rank, ...]
        assert_same(comm.allreduce(mine, "mean"), means[-1])
        assert_same(comm.reduce(mine, "mean", 1), means[-1] if comm.rank == 1 else None)
        assert_same(comm.scan(mine, "mean"), means[comm.rank])
        assert_same(comm.exscan(mine, "mean"), means[comm.rank - 1] if comm.rank else None)
        if shape:
            share = np.array_split(means[-1], comm.size)[comm.rank]
            assert_same(comm.reduce_scatter(mine, "mean"), share)
        else:
            assert_same(comm.allreduce(mine[()], "mean"), means[-1][()])
        assert np.array_equal(mine, wide[comm.rank])


def test_python_numbers_divide_as_in_python(comm):
    n, rank = comm.size, comm.rank
    assert_same(comm.allreduce(rank, "mean"), (n - 1) / 2)
    assert_same(comm.allreduce(rank == 0, "mean"), 1 / n)
    assert_same(comm.allreduce([10**30, -(10**30) + 1, 0][min(rank, 2)], "mean"), 1 / n)
    assert_same(comm.allreduce(2 + 2j * rank, "mean"), complex(2, n - 1))
    assert_same(comm.allreduce(np.float32(1) if rank else 0, "mean"), np.float32((n - 1) / n))
    assert_same(comm.scan(2.0 * rank, "mean"), float(rank))


@shapes
def test_a_mean_that_fits_does_not_overflow_on_the_way(comm, shape):
    for dtype, value in ("f2", 6e4), ("c8", complex(np.inf, 1)), ("G", 1 + 2j), ("f8", 0.5):
        mine = np.full(shape, value, dtype)
        assert comm.allreduce(mine, "mean", out=mine) is mine
        assert_same(mine, np.full(shape, value, dtype))


@shapes
@pytest.mark.parametrize("dtype", ["i1", "u4", ">i8", "u8"])
def test_integers_take_a_whole_mean_exactly(comm, dtype, shape):
    limits, n = np.iinfo(dtype), comm.size
    for mean in limits.max - n, limits.min + n:
        mine = np.full(shape, mean + (1 if comm.rank else 1 - n), dtype)
        state = {"count": mine.copy()}
        assert_same(comm.allreduce(mine, "mean"), np.full(shape, float(mean)))
        comm.allreduce(mine, "mean", out=mine)
        comm.allreduce(state, "mean", out=state)
        assert set(mine.ravel().tolist()) == set(state["count"].ravel().tolist()) == {mean}


@shapes
@pytest.mark.parametrize("dtype", ["?", "i4", "i8"])
def test_integers_refuse_a_mean_that_is_not_whole(comm, dtype, shape):
    mine, mean = np.full(shape, comm.rank == 0, dtype), np.full(shape, 1 / comm.size)
    with pytest.raises(mpjpy.TypeMismatchError, match="cannot hold the mean 0") as caught:
        comm.allreduce(mine, "mean", out=mine)
    assert_same(caught.value.payload, mean)
    state = {"a": np.full(9000, 2.0 * comm.rank), "n": mine}
    with pytest.raises(mpjpy.TypeMismatchError, match=r"at \['n'\]: .*cannot hold") as caught:
        comm.allreduce(state, "mean", out=state)
    assert_same(caught.value.payload, {"a": np.full(9000, comm.size - 1.0), "n": mean})
    assert (state["a"] == 2 * comm.rank).all()
    assert (mine == (comm.rank == 0)).all()
    assert_same(comm.allreduce(mine, "mean", out=np.empty(shape)), mean)


@shapes
def test_one_ranks_large_integers_keep_the_mean_exact(comm, shape):
    value = 2**60 * comm.size // 8 + 1
    mine = np.full(shape, value if comm.rank == 1 else 1, np.int64)
    out = np.zeros(shape, np.int64)
    comm.allreduce(mine, "mean", out=out)
    assert set(out.ravel().tolist()) == {2**57 + 1}
