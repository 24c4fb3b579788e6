"""What plans cache never changes a result: many forms, equal arguments, and repeated gathers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mpjpy
from mpjpy import Exchange, Grid, run_threads


def block_with_halo(whole, grid):
    """Return what a periodic grid of one axis holds of `whole` after an exchange."""
    cells = grid.slices[0]
    return whole.take(range(cells.start - 1, cells.stop + 1), 0, mode="wrap")


@pytest.mark.parametrize(("forms", "fields"), [(40, 1), (90, 30)], ids=["kept", "replaced"])
def test_halos_are_right_in_a_loop_over_many_forms(forms, fields):
    def rank(comm):
        grid = Grid(comm, 6, periodic=True, halo=1)
        for step in range(3 * forms):
            width = 1 + step % forms
            expected = block_with_halo(np.arange(6 * width).reshape(6, width) + step, grid)
            # Only rank 1 changes its byte order, so rank 0 meets new descriptions in old forms.
            dtype = ">i4" if comm.rank and step // forms == 1 else "<i4"
            arrays = [expected.astype(dtype) for _ in range(fields)]
            for array in arrays:
                array[[0, -1]] = -1
            grid.exchange(*arrays)
            assert (np.array(arrays) == expected).all()

    run_threads(rank, 2)


def test_a_mismatch_has_its_payload_whether_or_not_the_description_was_kept():
    def rank(comm):
        plan = Exchange(comm, {1 - comm.rank: [0]}, {1 - comm.rank: [1]})
        for width in [*range(1, 40)] * 2:
            plan.run(np.ones((2, width)))
            with pytest.raises(mpjpy.ShapeMismatchError) as caught:
                plan.run(np.full((2, width + comm.rank), 7.0))
            assert_array_equal(caught.value.payload, np.full((1, width + 1 - comm.rank), 7.0))

    run_threads(rank, 2)


def test_an_argument_that_only_equals_a_valid_one_is_still_refused():
    def rank(comm):
        Grid(comm, (8, 4), halo=1)
        for shape, halo in ((8.0, 4), 1), ((8, 4), 1.0), ((8, np.float64(4)), 1):
            with pytest.raises(ValueError, match="whole numbers"):
                Grid(comm, shape, halo=halo)
        Exchange(comm, {0: np.s_[1, :2]}, {0: np.s_[0, :2]})
        for box in np.s_[True, :2], np.s_[1.0, :2], np.s_[1, :2.0], (1, (None, 2, None), ...):
            with pytest.raises(IndexError):
                Exchange(comm, {0: box}, {0: np.s_[0, :2]})

    run_threads(rank, 1)


def test_arguments_may_change_after_the_plan_is_made():
    def rank(comm):
        shape, rows, field = [8], np.array([2, 0]), np.arange(6.0)
        first, plan = Grid(comm, shape), Exchange(comm, {0: rows}, {0: [4, 5]})
        shape[0], rows[:] = 9, 99
        assert (first.shape, Grid(comm, shape).shape) == ((8,), (9,))
        plan.run(field)
        assert field.tolist() == [0, 1, 2, 3, 2, 0]

    run_threads(rank, 1)


@pytest.mark.parametrize("dtype", ["i1", ">i2", "i8", "u1", "u8"])
@pytest.mark.parametrize("rows", [[], [3], [1, 2, 3], [3, 2, 1], [1, 2, 4], [0, 0]], ids=str)
def test_rows_of_any_integer_type_select_what_numpy_selects(rows, dtype):
    field, indexes = np.arange(9.0), np.array(rows, dtype).repeat(2)[::2]
    run_threads(lambda c: Exchange(c, {0: indexes}, {0: slice(5, 5 + len(rows))}).run(field), 1)
    assert field[5 : 5 + len(rows)].tolist() == rows


@pytest.mark.parametrize("columns", [3, 2000], ids=["inline", "long"])
@pytest.mark.parametrize("has_out", [False, True])
def test_repeated_scatters_and_gathers_follow_new_arrays_and_dtypes(columns, has_out):
    def rank(comm):
        grid = Grid(comm, (7, columns), dims=(3, 1), halo=1)
        for step, dtype in enumerate(["f8"] * 6 + ["i8"] * 6 + ["f8", "i2"] * 2):
            whole = (np.arange(7 * columns).reshape(7, columns) + step).astype(dtype)
            out = np.full(grid.local_shape, -1, dtype) if has_out else None
            local = grid.scatter(whole if comm.rank == 1 else None, 1, out=out)
            assert local.dtype == dtype
            assert local is out or not has_out
            assert_array_equal(local, np.pad(whole[grid.slices], 1, constant_values=-has_out))
            gathered = grid.gather(local, 2, out=np.zeros_like(whole) if has_out else None)
            assert np.array_equal(gathered, whole) if comm.rank == 2 else gathered is None

    run_threads(rank, 3)


def test_a_repeated_scatter_leaves_out_alone_when_the_root_changes_its_dtype():
    def rank(comm):
        grid = Grid(comm, 4)
        out = grid.empty()
        for _ in range(4):
            grid.scatter(np.ones(4), out=out)
        with pytest.raises(mpjpy.TypeMismatchError) as caught:
            grid.scatter(np.arange(4), out=out)
        assert out.tolist() == [1, 1]
        assert_array_equal(caught.value.payload, np.arange(4)[grid.slices])

    run_threads(rank, 2)


def test_a_repeated_scatter_fills_the_shared_point_of_a_periodic_axis():
    def rank(comm):
        faces = Grid(comm, 6, periodic=True).staggered(0)
        cells, out = np.arange(7)[faces.slices] % 6, faces.empty()
        for step in range(5):
            whole = np.arange(6.0) + step
            assert_array_equal(faces.scatter(whole, out=out), whole[cells])

    run_threads(rank, 2)
