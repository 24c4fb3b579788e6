import math
import tracemalloc
import weakref

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import mpjpy
from ghosts import block_of, exchanged, local_of
from mpjpy import Grid, run_threads


@st.composite
def geometries(draw):
    axis = st.tuples(st.integers(0, 7), st.integers(1, 4), st.booleans(), st.integers(0, 5))
    axes = st.lists(axis, min_size=1, max_size=4).filter(lambda a: math.prod(x[1] for x in a) <= 12)
    values = zip(*draw(axes), strict=True)
    return dict(zip(("shape", "dims", "periodic", "halo"), values, strict=True))


def numbered(shape, dtype):
    return np.arange(math.prod(shape)).reshape(shape).astype(dtype)


@given(geometries(), st.booleans(), st.integers(1, 2))
def test_halos_match_a_padded_global_array(geometry, corners, count):
    shape = geometry["shape"]
    wholes = [numbered(shape, "f8"), numbered((*shape, 2), ">i4")][:count]

    def rank(comm):
        grid = Grid(comm, **geometry)
        fields = [np.array(local_of(whole, grid), order="CF"[comm.rank % 2]) for whole in wholes]
        if comm.rank % 3 == 1:
            grid.start_exchange(*fields, corners=corners).wait()
        else:
            grid.exchange(*fields, corners=corners)
        for field, whole in zip(fields, wholes, strict=True):
            assert_array_equal(field, exchanged(whole, grid, corners))

    run_threads(rank, math.prod(geometry["dims"]))


@given(geometries(), st.sampled_from([(), (2,)]), st.integers(0, 11))
def test_scatter_cuts_as_array_split_and_gather_undoes_it(geometry, trailing, seed):
    whole, size = numbered(geometry["shape"] + trailing, ">i4") + 1, math.prod(geometry["dims"])
    root = seed % size

    def rank(comm):
        grid = Grid(comm, **geometry)
        local = grid.scatter(np.asfortranarray(whole, ">i4") if comm.rank == root else None, root)
        widths = [(halo, halo) for halo in grid.halo] + [(0, 0)] * len(trailing)
        assert grid.coords == np.unravel_index(comm.rank, grid.dims)
        assert_array_equal(whole[grid.slices], block_of(whole, grid))
        assert_array_equal(local, np.pad(block_of(whole, grid), widths), strict=True)
        return grid.gather(local, root)

    results = run_threads(rank, size)
    assert_array_equal(results.pop(root), whole, strict=True)
    assert results == [None] * (size - 1)


@pytest.mark.parametrize(
    ("shape", "size", "dims"),
    [((9, 900), 4, (2, 2)), ((1, 8), 4, (1, 4)), ((5, 7), 3, (1, 3)), ((4, 4, 4), 8, (2, 2, 2))],
)
def test_ranks_spread_over_the_axes_that_have_room(shape, size, dims):
    assert run_threads(lambda comm: Grid(comm, shape).dims, size) == [dims] * size


@pytest.mark.parametrize("order", "CF")
def test_large_faces_wrap_on_uncut_axes(order):
    whole = numbered((40, 41, 42), "f8")

    def rank(comm):
        grid = Grid(comm, whole.shape, periodic=True, halo=2)
        field = np.array(local_of(whole, grid), order=order)
        grid.exchange(field)
        return field

    assert_array_equal(run_threads(rank, 1)[0], np.pad(whole, 2, "wrap"))


def test_neighbors_wrap_only_on_periodic_axes():
    grids = run_threads(lambda comm: Grid(comm, (4, 6), dims=(2, 3), periodic=(False, True)), 6)
    assert grids[0].neighbors == ((mpjpy.PROC_NULL, 3), (2, 1))
    assert grids[5].neighbors == ((2, mpjpy.PROC_NULL), (4, 3))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"shape": ()}, "at least one axis"),
        ({"shape": (4, -1)}, "shape must hold whole numbers"),
        ({"dims": (2, 1)}, "2 blocks, but there are 1 ranks"),
        ({"halo": (1, 1, 1)}, "each of 2 axes"),
        ({"halo": 1.5}, "halo must hold whole numbers"),
        ({"periodic": "no"}, "True or False"),
    ],
)
def test_a_bad_geometry_is_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        run_threads(lambda comm: Grid(comm, **{"shape": (4, 4), **arguments}), 1)


@pytest.mark.parametrize(
    ("other", "options", "error", "cause"),
    [
        (np.zeros(4), {}, mpjpy.ShapeMismatchError, r"fields\[1\] has shape \(4,\).*\(6,\)"),
        (np.broadcast_to(0.0, 6), {}, ValueError, "broadcast"),
        (np.zeros(6, object), {}, mpjpy.UnsupportedTypeError, "object"),
        (np.zeros(6), {"timeout": -1}, ValueError, "timeout"),
    ],
)
def test_a_bad_argument_changes_no_field(other, options, error, cause):
    def rank(comm):
        field = np.arange(6.0)
        with pytest.raises(error, match=cause):
            Grid(comm, 4, periodic=True, halo=1).exchange(field, other, **options)
        assert_array_equal(field, np.arange(6.0))

    run_threads(rank, 1)


@pytest.mark.parametrize("dims", [(2, 1, 1), (1, 1, 2)])
def test_a_step_allocates_far_less_than_a_face(dims):
    def rank(comm):
        grid = Grid(comm, (96, 96, 96), dims=dims, periodic=True, halo=8)
        fields = [np.zeros(grid.local_shape, "f4") for _ in range(2)]
        grid.exchange(*fields)
        comm.barrier()
        before = tracemalloc.get_traced_memory()[0]
        tracemalloc.reset_peak()
        for _ in range(3):
            grid.exchange(*fields)
            grid.start_exchange(*fields).wait()
        growth = tracemalloc.get_traced_memory()[1] - before
        comm.barrier()
        return growth

    tracemalloc.start()
    try:
        assert max(run_threads(rank, 2)) < 96 * 48 * 8 * 4 // 2
    finally:
        tracemalloc.stop()


@given(geometries())
def test_cells_past_a_boundary_come_from_the_block_beside_them(geometry):
    """Each rank sets only the cells that lie past a boundary of its own block."""
    shape, halos, periodic = geometry["shape"], geometry["halo"], geometry["periodic"]
    walled = [
        n + 2 * halo * (not wraps) for n, halo, wraps in zip(shape, halos, periodic, strict=True)
    ]
    assume(all(shape))
    widths = [(halo * wraps,) * 2 for halo, wraps in zip(halos, periodic, strict=True)]
    padded = np.pad(numbered(walled, "f8"), widths, "wrap")

    def rank(comm):
        grid = Grid(comm, **geometry)
        spans = [
            np.arange(part.start, part.stop + 2 * h)
            for part, h in zip(grid.slices, halos, strict=True)
        ]
        known = [
            (at - h >= part.start) & (at - h < part.stop) | (not wraps) & ((at < h) | (at >= n + h))
            for at, part, h, n, wraps in zip(
                spans, grid.slices, halos, shape, periodic, strict=True
            )
        ]
        expected, field = padded[np.ix_(*spans)], np.full(grid.local_shape, -1.0)
        field[np.ix_(*known)] = expected[np.ix_(*known)]
        grid.exchange(field)
        assert_array_equal(field, expected)

    run_threads(rank, math.prod(geometry["dims"]))


def test_a_plan_keeps_no_field_and_a_bounded_number_of_layouts():
    def rank(comm):
        grid, sizes = Grid(comm, 8, periodic=True, halo=1), []
        for width in range(1, 1400):  # about 1,000 of these layouts are kept
            field = np.zeros((*grid.local_shape, width))
            grid.exchange(field)
            comm.allgather(field[0], axis=0)
            alive = weakref.ref(field)
            del field
            assert alive() is None
            sizes.append(tracemalloc.get_traced_memory()[0])
        return sizes[-1] - sizes[1200]

    tracemalloc.start()
    try:
        assert max(run_threads(rank, 2)) < 150_000
    finally:
        tracemalloc.stop()
