"""Grids on fewer ranks, chosen and balanced cuts, and a dict in place of the fields."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import mpjpy
from conformance.ring import left, right
from mpjpy import CollectiveMismatchError, Exchange, Grid
from particle_models import random_dims

pytestmark = pytest.mark.threads(sizes=[4, pytest.param(6, marks=pytest.mark.slow)])
WHOLE = np.arange(70.0).reshape(10, 7)


def block_of(grid, whole):
    local = np.zeros(grid.local_shape, whole.dtype)
    local[grid.interior] = whole[grid.slices]
    return local


def with_halo(grid, whole):
    """Return the block of a periodic grid, whose halo is 1."""
    return np.pad(whole, 1, "wrap")[tuple(slice(s.start, s.stop + 2) for s in grid.slices)]


def test_none_lets_the_grid_choose_and_the_cuts_make_the_same_grid(comm):
    assert Grid(comm, (3, 99), dims=(None, 1)).dims == (comm.size, 1)
    assert Grid(comm, (3, 99), dims=(None, None)).dims == Grid(comm, (3, 99)).dims
    grid = Grid(comm, (9, 50), dims=([9], None))
    assert grid.cuts == ((9,), tuple(map(len, np.array_split(range(50), comm.size))))
    assert grid.comm is comm
    assert Grid(grid.comm, grid.shape, dims=grid.cuts).slices == grid.slices


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dims": (None, 97)}, "97 blocks, which do not divide"),
        ({"dims": (None, 0)}, "0 blocks"),
        ({"dims": (1, 1)}, "pass ranks=1"),
        ({"dims": (1, 2), "ranks": 1}, "2 blocks, but there are 1"),
        ({"ranks": 0}, "ranks must be a whole number from 1"),
        ({"ranks": 1000}, "ranks must be a whole number from 1"),
        ({"ranks": 1.0}, "ranks must be a whole number from 1"),
    ],
)
def test_dims_and_ranks_that_do_not_fit_are_refused(comm, options, cause):
    with pytest.raises(ValueError, match=cause):
        Grid(comm, (8, 8), **options)


@pytest.mark.parametrize("ranks", [1, 2])
def test_every_call_works_on_a_grid_of_fewer_ranks(comm, ranks):
    full = Grid(comm, WHOLE.shape, halo=1, periodic=True)
    few = Grid(comm, WHOLE.shape, halo=1, periodic=True, ranks=ranks)
    is_idle, last = comm.rank >= ranks, comm.size - 1
    u = full.redistribute(block_of(full, WHOLE), few)
    assert_array_equal(u, block_of(few, WHOLE))
    assert_array_equal(few.redistribute(u, full), block_of(full, WHOLE))
    assert_array_equal(few.scatter(WHOLE, last), u)
    assert_equal(few.gather(u, last), WHOLE if comm.rank == last else None)
    padded = np.pad(WHOLE, 1, "wrap")
    assert_equal(
        few.gather(few.scatter(padded, halo=True), halo=True), None if comm.rank else padded
    )
    few.exchange(u)
    assert_array_equal(u, np.zeros((2, 2)) if is_idle else with_halo(few, WHOLE))
    few.accumulate(ones := np.ones(few.local_shape))
    assert comm.allreduce(ones[few.interior].sum()) == comm.allreduce(ones.size * (not is_idle))
    assert few.along(0).size == (1 if is_idle else ranks)
    assert set(few.owner(np.argwhere(WHOLE + 1)).tolist()) == set(range(ranks))
    assert WHOLE[few.slices_of(last)].size == 0 or last < ranks
    faces = few.staggered(0)
    assert_equal(faces.gather(faces.scatter(WHOLE)), None if comm.rank else WHOLE)
    if is_idle:
        assert few.neighbors == ((mpjpy.PROC_NULL,) * 2,) * 2
        assert few.coords == (-1, -1)


def test_a_dict_of_fields_is_paired_by_key(comm):
    grid = Grid(comm, WHOLE.shape, halo=1, periodic=True)
    rows = Grid(comm, WHOLE.shape, dims=(None, 1))
    plan = Exchange(comm, {right(comm): [1]}, {left(comm): [0]})
    wholes = dict([("u", WHOLE), (7, -WHOLE), ("n", WHOLE.astype(">i2"))][:: (-1) ** comm.rank])

    def blocks(grid):
        return {key: block_of(grid, whole) for key, whole in wholes.items()}

    for _ in range(3):
        fields, started, out = blocks(grid), blocks(grid), blocks(rows)
        grid.exchange(fields)
        grid.start_exchange(started).wait()
        assert_equal([fields, started], [{k: with_halo(grid, w) for k, w in wholes.items()}] * 2)
        assert_equal(grid.redistribute(fields, rows), blocks(rows))
        assert rows.redistribute(out, grid, out=started) is started
        grid.accumulate(fields)
        grid.accumulate(started["u"], started[7], started["n"])
        assert_equal(fields, started)

        pairs = {key: np.array([0, comm.rank + whole[0, 1]]) for key, whole in wholes.items()}
        plan.run(pairs)
        assert_equal([pairs["u"][0], pairs[7][0]], [left(comm) + 1, left(comm) - 1])
        plan.reverse(pairs)
        assert_equal([pairs["u"][1], pairs[7][1]], [2 * comm.rank + 2, 2 * comm.rank - 2])


def test_neighbours_whose_keys_differ_are_told_so(comm):
    plan = Exchange(comm, {right(comm): [1]}, {left(comm): [0]})
    for _ in range(3):
        plan.run({"u": np.zeros(2)})
    with pytest.raises(mpjpy.ShapeMismatchError, match="'u"):
        plan.run({f"u{comm.rank}": np.zeros(2)})
    with pytest.raises(ValueError, match=r"fields\['u'\] is read-only"):
        plan.run({"u": np.broadcast_to(0.0, 1)})
    with pytest.raises(ValueError, match="at least one field"):
        plan.run({})


@pytest.mark.parametrize("seed", range(8))
def test_no_balanced_block_costs_more_than_its_share_and_one_layer(comm, seed):
    random = np.random.default_rng(seed)
    ndim, ranks = seed % 3 + 1, comm.size - (seed == 5)
    shape, dims = random.integers(8, 40, ndim), random_dims(random, ranks, ndim)
    weights = random.random(shape) * np.exp(-np.indices(shape).sum(axis=0) / random.uniform(1, 9))
    weights = (weights * 50).astype(int) if seed % 2 else weights
    options = {"halo": 2, "periodic": True, "order": "CF"[seed % 2], "ranks": ranks}
    grid = Grid(comm, shape, dims=dims, **options)
    for _ in range(2):
        old, grid = grid, grid.balanced(weights[grid.slices])
        assert (grid.dims, grid.halo, grid.periodic) == (old.dims, old.halo, old.periodic)
        assert grid.slices == Grid(comm, shape, dims=grid.cuts, **options).slices
        for axis, cuts in enumerate(grid.cuts):
            layers = np.moveaxis(weights, axis, 0).reshape(shape[axis], -1).sum(axis=1)
            costs = [part.sum() for part in np.split(layers, np.cumsum(cuts)[:-1])]
            assert min(cuts) >= 1
            assert max(costs) <= layers.sum() / len(cuts) + layers.max()
        assert_array_equal(old.redistribute(block_of(old, weights), grid), block_of(grid, weights))


def test_balancing_even_sharp_and_zero_costs(comm):
    cells = 10 * comm.size
    grid = Grid(comm, cells, dims=[[cells - comm.size + 1] + [1] * (comm.size - 1)])
    assert grid.balanced(np.ones(cells, bool)[grid.slices]).cuts == ((10,) * comm.size,)
    assert grid.balanced(np.zeros(cells)[grid.slices]).cuts == grid.cuts
    for cell in 0, cells - 1:
        assert min(grid.balanced((np.arange(cells) == cell)[grid.slices]).cuts[0]) == 1
    assert sum(Grid(comm, 1).balanced([1] * (comm.rank == 0)).cuts[0]) == 1


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, -1], r"weights\[1\] is -1"),
        ([np.nan, 1], r"weights\[0\] is nan"),
        ([1, 1, 1, 1], r"without halos, \(2,\)"),
        ([1j, 1], "real numbers"),
    ],
)
def test_one_ranks_bad_weights_are_named_on_every_rank(comm, weights, cause):
    grid = Grid(comm, 2 * comm.size, halo=1)
    expected = (ValueError, TypeError) if comm.rank == 1 else CollectiveMismatchError
    with pytest.raises(expected, match=cause):
        grid.balanced(weights if comm.rank == 1 else [1, 1])
    assert grid.balanced([1, 1]).cuts == grid.cuts
