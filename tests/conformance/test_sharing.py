import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mpjpy

TABLE = np.arange(60_000.0).reshape(200, 300)
RECORDS = np.array([(1, "ab"), (2, "c")], np.dtype([("id", "i1"), ("name", "U2")], align=True))


@pytest.mark.parametrize(
    "array",
    [TABLE, TABLE.T, TABLE[::-3, 1::2].astype(">i4"), TABLE[:0], np.array(2.5), RECORDS],
    ids=["plain", "transposed", "swapped", "empty", "0-d", "records"],
)
def test_every_rank_gets_the_roots_values_and_cannot_change_them(comm, array):
    root, mine = comm.size - 1, array.copy("K")
    shared = comm.share(mine if comm.rank == root else None, root)
    mine[...] = np.zeros((), mine.dtype)
    assert (shared.shape, shared.tolist()) == (array.shape, array.tolist())
    with pytest.raises(ValueError, match="WRITEABLE"):
        shared.flags.writeable = True


def test_a_view_outlives_the_array_and_the_communicator(comm):
    with comm.dup() as other:
        row = other.share(TABLE)[7, ::2]
    gc.collect()
    comm.share(-TABLE)
    assert_array_equal(row, TABLE[7, ::2])


@pytest.mark.ranks(2, 3)
def test_a_bad_argument_is_an_error_on_every_rank(comm):
    error = mpjpy.CollectiveMismatchError if comm.rank else mpjpy.UnsupportedTypeError
    for bad in None, {"table": TABLE}, np.zeros(2, object):
        with pytest.raises(error):
            comm.share(bad)
    with pytest.raises(mpjpy.CollectiveMismatchError, match="root="):
        comm.share(TABLE, comm.rank)
    assert_array_equal(comm.share(TABLE), TABLE)
