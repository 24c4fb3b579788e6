"""mpjpy.jax under JAX's transformations, on threads and on MPI ranks."""

import gc
import weakref
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mpjpy
from ghosts import exchanged, local_of
from mpjpy import PROC_NULL, Grid

jax = pytest.importorskip("jax")
jnp, calls = jax.numpy, mpjpy.jax
pytestmark = pytest.mark.ranks(2, 3)
eager_and_compiled = pytest.mark.parametrize("jit", [lambda f: f, jax.jit], ids=["eager", "jit"])


@pytest.fixture(autouse=True, scope="module")
def double_precision():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


def values(rank, dtype="f8"):
    return (np.arange(6).reshape(2, 3) * (rank + 1) % 5).astype(dtype)


def ring(comm):
    return (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size


@eager_and_compiled
@pytest.mark.parametrize("dtype", ["f8", "i4", "c8", "bfloat16"])
def test_the_collectives_give_what_numpy_gives(comm, jit, dtype):
    def program(x):
        reduced = calls.allreduce(comm, {"x": x, "first": x[0, 1]})
        moved = calls.bcast(comm, x, root=1), calls.sendrecv(comm, x, *ring(comm))
        return reduced, calls.allgather(comm, x), *moved

    parts = np.array([values(r, jnp.dtype(dtype)) for r in range(comm.size)])
    reduced, gathered, shared, arrived = jit(program)(jnp.asarray(parts[comm.rank]))
    assert_array_equal(reduced["x"], parts.sum(0, parts.dtype), strict=True)
    assert reduced["first"] == parts[:, 0, 1].sum()
    assert_array_equal(gathered, parts, strict=True)
    assert_array_equal(shared, parts[1])
    assert_array_equal(arrived, parts[ring(comm)[1]])


@eager_and_compiled
def test_the_steps_of_a_grid_leave_their_inputs(comm, jit):
    grid = Grid(comm, (7, 6), periodic=(True, False), halo=2)
    columns = Grid(comm, (7, 6), dims=(1, comm.size))
    wholes = np.arange(42.0).reshape(7, 6), np.arange(84, dtype="i4").reshape(7, 6, 2)
    fields = [jnp.asarray(local_of(whole, grid)) for whole in wholes]
    results = jit(lambda *fields: calls.exchange(grid, *fields))(*fields)
    for field, result, whole in zip(fields, results, wholes, strict=True):
        assert_array_equal(result, exchanged(whole, grid, True))
        assert_array_equal(field, local_of(whole, grid))
    moved = jit(lambda u: calls.redistribute(grid, u, columns))(fields[0])
    assert_array_equal(moved, wholes[0][columns.slices])
    added = np.ones(grid.local_shape)
    grid.accumulate(added)
    assert_array_equal(jit(lambda u: calls.accumulate(grid, u))(jnp.ones(grid.local_shape)), added)


@eager_and_compiled
def test_a_shift_gives_zeros_at_the_end_and_may_change_the_shape(comm, jit):
    dest = comm.rank + 1 if comm.rank + 1 < comm.size else PROC_NULL
    source = comm.rank - 1 if comm.rank else PROC_NULL
    like = jax.ShapeDtypeStruct((max(comm.rank, 1),), "f8")
    arrived = jit(lambda x: calls.sendrecv(comm, x, dest, source, like))(jnp.ones(comm.rank + 1))
    assert arrived.tolist() == ([1] * comm.rank or [0])


def test_scan_communicates_at_every_step(comm):
    def step(x, _):
        return calls.sendrecv(comm, x, *ring(comm)), calls.allreduce(comm, x * comm.rank, "max")

    program = jax.jit(lambda x: jax.lax.scan(step, x, length=4)).lower(0).compile()
    jax.clear_caches(), gc.collect()  # the program alone keeps its calls
    last, largest = program(comm.rank)
    ranks = np.arange(comm.size)
    assert last == (comm.rank - 4) % comm.size
    assert largest.tolist() == [max(np.roll(ranks, n) * ranks) for n in range(4)]


@eager_and_compiled
@pytest.mark.parametrize("axis", [0, 2])
def test_vmap_gives_what_a_loop_gives(comm, jit, axis):
    grid, rows = Grid(comm, (6, 6), periodic=True, halo=1), Grid(comm, (6, 6), dims=(1, comm.size))

    def program(u):
        both = calls.exchange(grid, u, jnp.ones(grid.local_shape))
        steps = calls.accumulate(grid, u), calls.redistribute(grid, u, rows)
        x = u[:2, :3]
        moved = calls.bcast(comm, x), calls.sendrecv(comm, x, *ring(comm))
        return *both, *steps, *moved, calls.allreduce(comm, x), calls.allgather(comm, x)

    batch = np.random.default_rng(comm.rank).integers(9, size=(4, *grid.local_shape)) * 1.0
    together = jit(jax.vmap(program, axis))(np.moveaxis(batch, 0, axis))
    for result, *singly in zip(together, *map(program, batch), strict=True):
        assert_array_equal(result, singly)


def test_calls_keep_their_order_though_no_result_is_used(comm):
    @jax.jit
    def send_five(x):
        for number in range(5):
            slow = jnp.linalg.matrix_power(jnp.eye(200 - 40 * number), 64)[0, 0]
            calls.sendrecv(comm, x + number * slow, ring(comm)[0], PROC_NULL)

    for start in range(0, 18, 6):
        send_five(start * 1.0)
        comm.send(np.array(start + 5.0), ring(comm)[0])
    assert [comm.recv(ring(comm)[1]) for _ in range(18)] == list(range(18))


def energy(grid, whole):
    """A nonlinear program that uses every call. All ranks get the same result."""
    comm, columns = grid.comm, Grid(grid.comm, grid.shape, dims=(1, grid.comm.size))

    def step(u, _):
        u = calls.exchange(grid, u)
        inner = jnp.tanh(u[:-2, 1:-1] + 2 * u[2:, 2:] - u[1:-1, :-2])
        return calls.accumulate(grid, jnp.pad(inner, ((2, 0), (1, 1)))), None

    u = jnp.pad(whole[grid.slices], 1)
    u = calls.redistribute(grid, jax.lax.scan(jax.checkpoint(step), u, length=2)[0], columns)
    mean = calls.allreduce(comm, u.sum() * comm.size, "mean")
    squares = calls.allgather(comm, calls.sendrecv(comm, (u**2).sum(), *ring(comm)))
    return calls.bcast(comm, mean * squares.sum(), comm.size - 1)


@eager_and_compiled
def test_derivatives_are_those_of_one_rank(comm, jit):
    whole, direction = np.random.default_rng(0).normal(size=(2, 6, 5))

    def derivatives(comm):
        grid = Grid(comm, whole.shape, periodic=(True, False), halo=1)
        gradient = jit(jax.grad(lambda w: energy(grid, w) / comm.size))(whole)
        slope = jit(lambda w: jax.jvp(lambda w: energy(grid, w), [w], [direction])[1])(whole)
        ends = [energy(grid, whole + direction * h) for h in (1e-6, -1e-6)]
        return comm.allreduce(np.array(gradient)), float(slope), float(ends[0] - ends[1]) / 2e-6

    gradient, slope, _ = derivatives(comm)
    with comm.split(comm.rank) as alone:
        serial_gradient, serial_slope, difference = derivatives(alone)
    assert_allclose(gradient, serial_gradient, rtol=1e-10, atol=1e-12)
    assert_allclose([slope, serial_slope, np.vdot(gradient, direction)], difference, rtol=1e-6)


def slowly(x):
    """Return x after so much work that JAX returns to Python first."""
    return x * jax.lax.fori_loop(0, 20, lambda _, a: a @ a, jnp.eye(300) * (x == x))[0, 0]


def test_a_dropped_function_still_runs_and_before_a_new_grid(comm):
    totals = []
    for _ in range(3):
        totals.append(jax.jit(lambda x: calls.allreduce(comm, slowly(x)))(1.0))
        gc.collect()
        Grid(comm, (8,))
    assert totals == [comm.size] * 3


@pytest.mark.ranks(1)
def test_a_dropped_function_frees_its_grid_at_a_later_compilation(comm):
    grid = Grid(comm, (8,), halo=1)
    jax.jit(partial(calls.exchange, grid))(jnp.ones(10))
    alive = weakref.ref(grid)
    del grid
    jax.clear_caches(), gc.collect()
    jax.jit(lambda x: calls.allreduce(comm, x))(1.0)
    gc.collect()
    assert alive() is None


def test_a_plain_message_with_a_tag_is_left_alone(comm):
    comm.send(np.array(77.0), ring(comm)[0], tag=7)
    assert calls.sendrecv(comm, 2.0, *ring(comm)) == 2
    assert comm.recv(tag=7) == 77


def test_the_ranks_pytrees_must_have_the_same_keys(comm):
    grid = Grid(comm, (6,), periodic=True, halo=1)
    tree = dict.fromkeys("ab" if comm.rank else "bc", jnp.ones(grid.local_shape))
    with pytest.raises(mpjpy.CollectiveMismatchError):
        calls.allreduce(comm, tree)
    with pytest.raises(mpjpy.Error, match=r"\['c'\]") if comm.rank < 2 else suppress(mpjpy.Error):
        calls.exchange(grid, tree)


def test_a_pytree_with_integers_has_derivatives(comm):
    def total(x):
        return calls.bcast(comm, calls.allreduce(comm, {"count": 1, "x": x}))["x"]

    assert jax.jit(jax.grad(total))(1.0) == comm.size


def test_a_maximum_has_no_derivative(comm):
    with pytest.raises(mpjpy.UnsupportedTypeError, match="stop_gradient"):
        jax.grad(lambda x: calls.allreduce(comm, x, "max"))(1.0)


@pytest.mark.parametrize(
    "transform", [jax.jit, lambda f: lambda x: jax.lax.fori_loop(0, 2, lambda _, x: f(x), x)]
)
def test_a_plain_call_under_a_trace_is_refused(comm, transform):
    grid = Grid(comm, (6,), halo=1)
    field = np.zeros(grid.local_shape)
    for call in comm.barrier, comm.recv, lambda: comm.allreduce(1), lambda: grid.exchange(field):
        with pytest.raises(mpjpy.WrongStateError, match=r"mpjpy\.jax"):
            transform(lambda x, call=call: (call(), x)[1])(1.0)
    with pytest.raises(mpjpy.UnsupportedTypeError, match=r"mpjpy\.jax"):
        jax.grad(lambda x: comm.allreduce(x))(1.0)


def test_a_plain_call_may_be_made_once_on_purpose(comm):
    @jax.jit
    def scaled(x):
        with jax.ensure_compile_time_eval():
            return x * comm.allreduce(1)

    assert scaled(2) == 2 * comm.size


def test_an_error_in_compiled_code_names_its_cause(comm):
    program = jax.jit(lambda x: calls.sendrecv(comm, x, *ring(comm), like=jnp.zeros(2, int)))
    with pytest.raises(Exception, match=r"TypeMismatchError: .*int64.*float64"):
        program(jnp.zeros(2)).block_until_ready()
    assert comm.allreduce(1) == comm.size
    assert jax.jit(lambda x: calls.allreduce(comm, x))(1) == comm.size


@pytest.mark.ranks(1)
def test_bad_arguments_are_refused_while_tracing(comm):
    grid = Grid(comm, (4,), halo=1)
    for program, error, words in [
        (lambda x: calls.exchange(grid, x), mpjpy.ShapeMismatchError, "is 0-d"),
        (lambda x: calls.exchange(grid, x[None]), mpjpy.ShapeMismatchError, "starts with"),
        (lambda x: calls.exchange(comm, x), TypeError, "must be a Grid"),
        (lambda x: calls.bcast(comm, x, x), TypeError, "root .* traced"),
        (lambda x: calls.allreduce(comm, x, "maxloc"), ValueError, "op must be"),
        (lambda x: calls.bcast(comm, x.astype("int4")), mpjpy.UnsupportedTypeError, "int4"),
        (lambda x: calls.bcast(comm, jax.random.key(x)), mpjpy.UnsupportedTypeError, "key_data"),
    ]:
        with pytest.raises(error, match=words):
            jax.jit(program)(0)


@pytest.mark.ranks(1)
def test_an_accelerator_is_refused_by_name(comm):
    traced = jax.jit(lambda x: calls.allreduce(comm, x)).trace(1.0)
    with pytest.raises(mpjpy.UnsupportedTypeError, match="'cuda'"):
        traced.lower(lowering_platforms=("cuda",))


@pytest.mark.ranks(4, 5)
def test_thread_ranks_run_or_are_told_that_xla_has_too_few_threads(comm, request):
    program = jax.jit(lambda x: calls.allreduce(comm, (x @ x).sum()))
    if comm.size == 5 and not request.config.getoption("--with-mpi"):
        with pytest.raises(mpjpy.WrongStateError, match="PJRT_NPROC=5"):
            program(jnp.eye(300))
    else:
        assert [program(jnp.eye(300)) for _ in range(3)] == [300 * comm.size] * 3
