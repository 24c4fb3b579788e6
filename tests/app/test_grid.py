import numpy as np
import pytest

import mpjpy
from mpjpy.app.grid import Grid, choose_dims


@pytest.mark.parametrize(
    ("shape", "size", "dims"),
    [((9, 900), 4, (2, 2)), ((1, 8), 4, (1, 4)), ((5, 7), 3, (1, 3)), ((4, 4, 4), 8, (2, 2, 2))],
)
def test_ranks_spread_over_the_axes_that_have_room(shape, size, dims):
    assert choose_dims(shape, size) == dims


@pytest.mark.mpi
@pytest.mark.parametrize("shape", [(1,), (2,), (11,), (1, 1), (2, 2), (5, 7), (3, 1, 4, 2)])
def test_blocks_get_their_periodic_halos_and_return_whole(shape):
    comm = mpjpy.world()
    whole = np.asfortranarray(np.random.default_rng(0).integers(1, 999, shape), ">i2")
    grid = Grid(comm, shape)

    local = grid.scatter(whole if comm.rank == 0 else None)
    grid.exchange(local)
    gathered = grid.gather(local)

    if whole[grid.slices].size:
        with_halo = tuple(slice(part.start, part.stop + 2) for part in grid.slices)
        np.testing.assert_array_equal(local, np.pad(whole, 1, mode="wrap")[with_halo])
    np.testing.assert_array_equal(gathered, whole if comm.rank == 0 else None)
