"""The calls inside numba's functions give what NumPy gives, on threads and on MPI ranks."""

import math
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mpjpy
from ghosts import exchanged, local_of
from mpjpy import Exchange, Grid, run_threads

numba = pytest.importorskip("numba")
njit = numba.njit(nogil=True)
pytestmark = pytest.mark.ranks(2, 3)

DTYPES = ["?", "i1", "u2", "i4", "u8", "f4", "f8", "c8", "c16"]
LAYOUTS = {"C": lambda a: a, "F": np.asfortranarray, "strided": lambda a: a.repeat(2, 1)[:, ::2]}


def values(rank, dtype="f8"):
    return (np.arange(6).reshape(2, 3) * (rank + 1) % 5).astype(dtype)


@njit
def reduced(comm, x, op):
    return comm.allreduce(x, op)


@njit
def summed(comm, x):
    return comm.allreduce(x)


@njit
def passed_on(comm, x, out):
    return comm.sendrecv(x, (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size, out=out)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_summed_and_sent(comm, dtype):
    mine = values(comm.rank, dtype)
    expected = np.sum(
        [values(r, dtype) for r in range(comm.size)], 0, None if dtype == "?" else dtype
    )
    assert_array_equal(summed(comm, mine), expected, strict=True)
    assert summed(comm, mine[1, 1]) == expected[1, 1]
    arrived = passed_on(comm, mine, np.empty_like(mine))
    assert_array_equal(arrived, values((comm.rank - 1) % comm.size, dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_may_differ_between_the_ends(comm, layout):
    arrange = LAYOUTS[layout if comm.rank % 2 else "C"]
    mine = arrange(values(comm.rank))
    mine.flags.writeable = False
    arrived = passed_on(comm, mine, arrange(np.zeros((2, 3))))
    assert_array_equal(arrived, values((comm.rank - 1) % comm.size))
    assert_array_equal(summed(comm, mine), sum(map(values, range(comm.size))))


@pytest.mark.parametrize("op", ["min", "max", "prod", "mean"])
def test_an_op_may_be_chosen_at_run_time(comm, op):
    expected = getattr(np, op)([values(r) for r in range(comm.size)], 0)
    assert_array_equal(reduced(comm, values(comm.rank), op), expected)


@pytest.mark.parametrize(("op", "value"), [("mean", 1), ("sum", True), ("maxloc", 1.0)])
def test_an_op_that_would_change_the_type_is_never_cast_back(comm, op, value):
    for x in value, np.array([value]):
        with pytest.raises(TypeError, match="constant"):
            reduced(comm, x, op)


@njit
def of_other_types(comm):
    mean = comm.allreduce(comm.rank, "mean"), comm.allreduce(np.full(2, comm.rank), op="mean")
    return mean, comm.allreduce(-1.0 * comm.rank, "minloc"), comm.allreduce(True, "land")


def test_a_constant_op_sets_the_type(comm):
    (number, array), located, everyone = of_other_types(comm)
    assert number == array[0] == (comm.size - 1) / 2
    assert located == (1.0 - comm.size, comm.size - 1) and everyone is True


@njit
def the_other_calls(comm, x):
    comm.barrier()
    shared, total, got = x.copy(), x.copy(), np.zeros(1, np.int64)
    comm.bcast(shared, root=comm.size - 1, out=shared)
    comm.allreduce(total, out=total)
    comm.send(np.array([comm.rank]), (comm.rank + 1) % comm.size, tag=5)
    comm.recv(tag=5, out=got, timeout=30.0)
    return shared, total, got[0], comm.exact_sum(np.array([1e100, 1.0, -1e100])), comm


def test_the_other_calls_on_a_split_communicator(comm):
    with comm.split(0, -comm.rank) as other:
        shared, total, got, exact, same = the_other_calls(other, values(other.rank))
        assert_array_equal(shared, values(comm.size - 1))
        assert_array_equal(total, sum(map(values, range(comm.size))))
        assert (got, exact, same) == ((other.rank - 1) % comm.size, comm.size, other)


@njit
def fill_halos(grid, u, v, corners):
    grid.exchange(u, v, corners=corners)


@njit
def add_halos(grid, u):
    grid.accumulate(u)


@pytest.mark.parametrize("corners", [True, False])
def test_halos_match_a_padded_global_array(comm, corners):
    grid = Grid(comm, (7, 6), periodic=(True, False), halo=2)
    wholes = np.arange(42.0).reshape(7, 6), np.arange(84, dtype="i4").reshape(7, 6, 2)
    for _ in range(3):
        u, v = local_of(wholes[0], grid), np.asfortranarray(local_of(wholes[1], grid))
        fill_halos(grid, u, v, corners)
        assert_array_equal(u, exchanged(wholes[0], grid, corners))
        assert_array_equal(v, exchanged(wholes[1], grid, corners))


def test_accumulate_adds_every_halo_cell(comm):
    grid = Grid(comm, (7, 6), periodic=True, halo=1)
    u = np.ones(grid.local_shape)
    add_halos(grid, u)
    assert comm.allreduce(u[grid.interior].sum()) == comm.allreduce(math.prod(grid.local_shape))


@njit
def there_and_back(plan, x):
    plan.run(x)
    x[1] *= 10
    plan.reverse(x, op="max")


def test_an_exchange_runs_and_reverses(comm):
    following = (comm.rank + 1) % comm.size
    plan, x = Exchange.from_ids(comm, [comm.rank], [following]), np.array([comm.rank + 1.0, 0])
    there_and_back(plan, x)
    assert x.tolist() == [10 * (comm.rank + 1), 10 * (following + 1)]


def test_errors_arrive_as_from_python(comm):
    grid = Grid(comm, (6, 6), halo=1)
    with pytest.raises(mpjpy.ShapeMismatchError, match="expected a shape"):
        add_halos(grid, np.zeros((1, 1)))
    with pytest.raises(mpjpy.TypeMismatchError, match="float64") as caught:
        passed_on(comm, values(comm.rank), np.empty((2, 3), "i8"))
    assert_array_equal(caught.value.payload, values((comm.rank - 1) % comm.size))
    with pytest.raises(ValueError, match=r"op must be .* not .average"):
        reduced(comm, values(0), "average")


@njit
def wait_for_a_message(comm):
    comm.recv(1 - comm.rank, out=np.zeros(1))


@pytest.mark.ranks(1)
def test_a_deadlock_is_reported(comm):
    with pytest.raises(mpjpy.DeadlockError, match="recv"):
        run_threads(wait_for_a_message, 2)


@pytest.mark.ranks(1)
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda comm: comm.recv(0), "needs an array as out="),
        (lambda comm: comm.send([1, 2], 0), "takes arrays and numbers"),
    ],
)
def test_a_call_that_cannot_compile_says_why(comm, function, words):
    with pytest.raises(numba.TypingError, match=words):
        njit(function)(comm)


@pytest.mark.ranks(1)
def test_calls_keep_no_reference(comm):
    x = values(0)
    summed(comm, x), passed_on(comm, x, x.copy())
    before = sys.getrefcount(comm), sys.getrefcount(x)
    for _ in range(10):
        summed(comm, x), passed_on(comm, x, x.copy())
    assert (sys.getrefcount(comm), sys.getrefcount(x)) == before


@numba.njit(parallel=True)
def between_parallel_loops(comm, x):
    total = 0.0
    for index in numba.prange(len(x)):
        total += x[index]
    total = comm.allreduce(total)
    for index in numba.prange(len(x)):
        x[index] /= total


@pytest.mark.ranks(1)
def test_a_call_may_stand_between_parallel_loops(comm):
    between_parallel_loops(comm, x := np.ones(4))
    assert x.tolist() == [0.25] * 4
