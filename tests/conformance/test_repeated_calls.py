"""Collectives that meet one form again and again, or whose input lies in their `out`."""

import numpy as np
import pytest

from conformance.ring import assert_same

pytestmark = pytest.mark.threads(up_to=5)


def over(name, data, rank):
    """Return NumPy's result of a sum, given a row for each rank."""
    if name == "reduce_scatter":
        return np.array_split(data.sum(0, data.dtype), len(data))[rank]
    count = rank + (name == "scan")
    return data[:count].sum(0, data.dtype) if count else None


@pytest.mark.parametrize("name", ["scan", "exscan", "reduce_scatter"])
@pytest.mark.parametrize("dtype", ["i2", "f8"])
def test_a_repeated_reduction_reads_and_fills_new_arrays(comm, name, dtype):
    call, results = getattr(comm, name), []
    for turn in range(12):
        data = np.random.default_rng(turn).integers(0, 99, (comm.size, 7, 2)).astype(dtype)
        mine, expected = data[comm.rank].copy(), over(name, data, comm.rank)
        if expected is None or turn < 4:
            out = None
        else:
            out = mine if turn >= 8 and name != "reduce_scatter" else np.zeros_like(expected)
        results.append((call(mine, out=out), expected))
        assert out is None or results[-1][0] is out
    for got, expected in results:
        assert_same(got, expected)


@pytest.mark.parametrize("name", ["scan", "reduce_scatter"])
def test_a_repeated_reduction_still_finds_an_overflow(comm, name):
    for _ in range(4):
        getattr(comm, name)(np.ones(7, "i1"))
    with pytest.raises(OverflowError):
        getattr(comm, name)(np.full(7, 1 if comm.rank else 127, "i1"))
    data = np.ones((comm.size, 7), "i1")
    assert_same(getattr(comm, name)(data[0]), over(name, data, comm.rank))


@pytest.mark.parametrize("length", [3, 9000])
def test_two_views_of_one_memory_count_as_one_array(comm, length):
    for turn in range(8):
        rows = np.full((2, length), turn + comm.rank)
        rows[0] += 100
        comm.bcast(rows[0 if turn < 4 else 1], out=rows[0])
        assert (rows[0] == turn + 100 * (turn < 4)).all()
        comm.ibcast(rows[1], out=rows[1]).wait()
        assert (rows[1] == turn).all()


@pytest.mark.parametrize("shift", [0, 1], ids=["own place", "another's place"])
@pytest.mark.parametrize("name", ["allgather", "gather"])
def test_a_part_may_lie_in_out(comm, name, shift):
    call, rank, size = getattr(comm, name), comm.rank, comm.size
    gets = name == "allgather" or rank == 0
    expected = np.arange(size * 3000.0).reshape(size, -1)
    for _ in range(4):
        whole = np.zeros_like(expected)
        whole[(rank + shift) % size] = expected[rank]
        call(whole[(rank + shift) % size], out=whole)
        assert not gets or np.array_equal(whole, expected)
    ends = np.cumsum([0, *(3000 if each % 2 == 0 else 2 for each in range(size))])
    expected, whole = np.arange(float(ends[-1])), np.zeros(ends[-1])
    part = whole[::-1] if shift else whole
    part = part[ends[rank] : ends[rank + 1]]
    part[:] = expected[ends[rank] : ends[rank + 1]]
    call(part, axis=0, out=whole)
    assert not gets or np.array_equal(whole, expected)
