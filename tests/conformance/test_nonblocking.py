"""The non-blocking collectives, against NumPy and against their blocking forms."""

import contextlib
import math
import operator
import time

import numpy as np
import pytest

import mpjpy
from conformance.ring import COUNTS, assert_same, left, meet, right, values

pytestmark = pytest.mark.threads(up_to=7)

NAMES = (
    *("barrier", "bcast", "scatter", "gather", "allgather", "alltoall"),
    *("reduce", "allreduce", "exact_sum"),
)
each_count = pytest.mark.parametrize("count", COUNTS)


def on_arrays(comm, count, offset=0):
    """Return for each collective its arguments and NumPy's result. The last rank is the root."""
    rank, root, is_root = comm.rank, comm.size - 1, comm.rank == comm.size - 1
    rows = np.array([values(r, count) + offset for r in range(comm.size)])
    return {
        "barrier": ((), None),
        "bcast": ((rows[root].copy() if is_root else None, root), rows[root]),
        "scatter": ((rows.copy() if is_root else None, root), rows[rank]),
        "gather": ((rows[rank].copy(), root), list(rows) if is_root else None),
        "allgather": ((rows[rank].copy(),), list(rows)),
        "alltoall": ((rows + 8 * rank,), [rows[rank] + 8 * r for r in range(comm.size)]),
        "reduce": ((rows[rank].copy(), "sum", root), rows.sum(0) if is_root else None),
        "allreduce": ((rows[rank].copy(),), rows.sum(0)),
        "exact_sum": ((rows[rank].copy(),), float(rows.sum())),  # eighths add without rounding
    }


def start(comm, name, *arguments, **options):
    return getattr(comm, f"i{name}")(*arguments, **options)


def start_all(comm, count, offset=0):
    """Return a request of each kind, and their results."""
    calls = on_arrays(comm, count, offset)
    requests = [start(comm, name, *arguments) for name, (arguments, _) in calls.items()]
    return requests, [expected for _, expected in calls.values()]


@contextlib.contextmanager
def ahead_of_the_others(comm):
    """No other rank enters this block before rank 0 has left it."""
    if comm.rank:
        meet(comm)
    yield
    if not comm.rank:
        meet(comm)


def overwrite(payload):
    if isinstance(payload, np.ndarray):
        payload[...] = 77
    elif isinstance(payload, list | dict):
        for item in payload.values() if isinstance(payload, dict) else payload:
            overwrite(item)
        payload.clear()


@each_count
def test_each_gives_numpys_result_cold_and_warm(comm, count):
    for offset in range(3):
        for name, (arguments, expected) in on_arrays(comm, count, offset).items():
            request = start(comm, name, *arguments)
            assert_same(request.wait(), expected)
            assert request.test()
            assert not request.cancel()


@each_count
def test_each_fills_an_out_of_any_layout(comm, count):
    for name, (arguments, expected) in on_arrays(comm, count).items():
        for step in (1, 2) if name not in ("barrier", "exact_sum") else ():
            out = None
            if expected is not None:
                out = np.repeat(np.zeros_like(expected), step, -1)[..., ::step]
            assert start(comm, name, *arguments, out=out).wait() is out
            assert np.array_equal(out, expected)


@each_count
def test_out_may_be_the_input(comm, count):
    calls = on_arrays(comm, count)
    (total,), (table,) = calls["allreduce"][0], calls["alltoall"][0]
    spread = values(comm.rank, count)
    requests = [
        comm.iallreduce(total, out=total),
        comm.ialltoall(table, out=table),
        comm.ibcast(spread, 1, out=spread),
    ]
    mpjpy.wait_all(requests)
    expected = [calls["allreduce"][1], calls["alltoall"][1], values(1, count)]
    assert_same([total, list(table), spread], expected)


@each_count
def test_parts_are_cut_and_joined_along_an_axis(comm, count):
    whole = values(0, count).reshape(2, -1)
    mine = np.array_split(whole, comm.size, 1)[comm.rank]
    requests = [
        comm.iscatter(whole if comm.rank == 1 else None, 1, axis=1),
        comm.igather(mine, 1, axis=1),
        comm.iallgather(mine, axis=-1),
    ]
    assert_same(mpjpy.wait_all(requests), [mine, whole if comm.rank == 1 else None, whole])


PAYLOADS = {
    "number": lambda r: r + 0.5,
    "objects": lambda r: {"n": 2**70 + r, (1, "k"): [b"x" * r, "é", np.float32(r)]},
    "long text": lambda r: [str(r) * 90_000, None],
    "arrays": lambda r: {"u": values(r, 40_000)[::2], "v": [values(r, r)]},
    "ragged": lambda r: np.arange(r * 7000).reshape(r, 7000).T,
}


@pytest.mark.parametrize("make", PAYLOADS.values(), ids=PAYLOADS)
def test_any_payload_travels_with_the_values_that_it_had_at_the_call(comm, make):
    rank, everyone, out = comm.rank, range(comm.size), mpjpy.Buffer()
    inputs = [make(1), [make(r) for r in everyone], make(rank), make(rank)]
    inputs.append([make(rank + r) for r in everyone])
    with ahead_of_the_others(comm):
        requests = [
            comm.ibcast(inputs[0], out=out),
            comm.iscatter(inputs[1]),
            comm.igather(inputs[2]),
            comm.iallgather(inputs[3]),
            comm.ialltoall(inputs[4]),
        ]
        overwrite(inputs)
    parts = [make(r) for r in everyone]
    expected = [make(rank), None if rank else parts, parts, [make(r + rank) for r in everyone]]
    assert_same(mpjpy.wait_all(requests)[1:], expected)
    assert_same(out.get(), make(1))


@each_count
def test_an_array_may_change_as_soon_as_the_call_returns(comm, count):
    for offset in range(3):
        calls, out = on_arrays(comm, count, offset), np.zeros(count)
        with ahead_of_the_others(comm):
            requests = []
            for name, (arguments, _) in calls.items():
                # Without `out`, the result of the root of a bcast is its own array.
                options = {"out": out} if name == "bcast" else {}
                requests.append(start(comm, name, *arguments, **options))
                overwrite(list(arguments))
        assert_same(mpjpy.wait_all(requests), [expected for _, expected in calls.values()])


def halve_and_add(lower, higher):
    return lower / 2 + higher


def noise(rank, count):
    return np.random.default_rng(rank).normal(size=count) ** 9


REDUCTIONS = {
    "bits of a sum": (noise, "sum"),
    "strided": (lambda r, n: noise(r, 2 * n)[::2].astype(">f4")[::-1], "max"),
    "checked integers": (lambda r, n: np.arange(n) * 2**40 + r, "sum"),
    "mean of integers": (lambda r, n: np.arange(n) + r, "mean"),
    "float16": (lambda r, n: (values(r, n) % 7).astype("f2"), "sum"),
    "booleans": (lambda r, n: np.arange(n) % (r + 2) == 0, "sum"),
    "minloc": (noise, "minloc"),
    "ufunc": (noise, np.hypot),
    "number": (lambda r, n: 2**70 + r * n, "sum"),
    "container": (lambda r, n: {"w": [noise(r, n), np.full(3, r, "f4")], "loss": r}, "mean"),
    "container and ufunc": (lambda r, n: [noise(r, n), {"n": r}], np.maximum),
    "function": (noise, halve_and_add),
    "function of lists": (lambda r, n: [str(r) * n], operator.add),
}


@pytest.mark.parametrize("count", [6, 30_000])
@pytest.mark.parametrize(("make", "op"), REDUCTIONS.values(), ids=REDUCTIONS)
def test_a_reduction_equals_the_blocking_one_though_its_input_changes(comm, make, op, count):
    inputs = [make(comm.rank, count) for _ in range(2)]
    expected = [comm.allreduce(inputs[0], op), comm.reduce(inputs[1], op, 1)]
    with ahead_of_the_others(comm):
        requests = [comm.iallreduce(inputs[0], op), comm.ireduce(inputs[1], op, 1)]
        overwrite(inputs)
    assert_same(mpjpy.wait_all(requests), expected)


@each_count
def test_a_container_is_reduced_into_itself(comm, count):
    step = {"w": [values(comm.rank, count), np.ones(2, "f4")], "loss": comm.rank}
    comm.iallreduce(step, out=step).wait()
    total = sum(values(r, count) for r in range(comm.size))
    expected = {"w": [total, np.full(2, comm.size, "f4")], "loss": sum(range(comm.size))}
    assert_same(step, expected)


@each_count
def test_an_exact_sum_is_rounded_once(comm, count):
    total = math.fsum(np.concatenate([noise(r, count) for r in range(comm.size)]))
    mine = noise(comm.rank, count)
    requests = [comm.iexact_sum(mine), comm.iexact_sum(2**70 + comm.rank)]
    overwrite(mine)
    assert mpjpy.wait_all(requests) == [total, sum(2**70 + r for r in range(comm.size))]


def fail(lower, higher):
    raise ZeroDivisionError("in the op")


MISTAKES = {
    "roots": ("bcast", lambda r, n: (values(r, n), r % 2)),
    "no such root": ("gather", lambda r, n: (values(r, n), 0 if r else 99)),
    "ops": ("allreduce", lambda r, n: (values(r, n), "min" if r else "max")),
    "no such op": ("reduce", lambda r, n: (values(r, n), "sum" if r else "total")),
    "shapes": ("allreduce", lambda r, n: (values(r, n + r),)),
    "dtypes": ("exact_sum", lambda r, n: (np.ones(n, "f8" if r else "i8"),)),
    "too few parts": ("alltoall", lambda r, n: ([values(r, n)],)),
    "no parts": ("scatter", lambda r, n: (None,)),
    "unsendable": ("allgather", lambda r, n: (values(r, n) if r else object(),)),
    "overflow": ("allreduce", lambda r, n: (np.full(n, 100, "i1"),)),
    "op raises": ("allreduce", lambda r, n: (values(r, n), fail)),
    "dtype of out": ("bcast", lambda r, n: (values(r, n),)),
    "shape of out": ("allgather", lambda r, n: (values(r, n),)),
    "out of a sum": ("allreduce", lambda r, n: (values(r, n),)),
}


@pytest.mark.parametrize("count", [6, 30_000])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_wait_raises_the_error_of_the_blocking_form_and_later_calls_go_on(comm, mistake, count):
    name, make = MISTAKES[mistake]
    arguments, out = make(comm.rank, count), np.zeros(count, "i8")
    options = {"out": out} if "out" in mistake else {}
    with pytest.raises(Exception) as blocking:
        getattr(comm, name)(*arguments, **options)
    before, request = comm.iallreduce(1), start(comm, name, *arguments, **options)
    after = comm.iallreduce(values(0, count))
    assert_same(after.wait(), values(0, count) * comm.size)
    for report in request.wait, request.test, request.wait:
        with pytest.raises(blocking.type) as caught:
            report()
        assert caught.type is blocking.type
        assert str(caught.value).replace(f"i{name}", name) == str(blocking.value)
    assert_same(getattr(caught.value, "payload", None), getattr(blocking.value, "payload", None))
    assert before.wait() == comm.size
    assert not out.any()


def test_ranks_that_start_different_collectives_all_learn_who_called_what(comm):
    request = comm.ibarrier() if comm.rank else comm.iallreduce(values(0, 30_000))
    with pytest.raises(mpjpy.CollectiveMismatchError, match=r"(?s)allreduce.*barrier"):
        request.wait()
    assert comm.allreduce(1) == comm.size


def test_a_blocking_collective_does_not_match_its_non_blocking_form(comm):
    with pytest.raises(mpjpy.CollectiveMismatchError, match="rank 0 called ibarrier"):
        comm.barrier() if comm.rank else comm.ibarrier().wait()
    assert comm.allreduce(1) == comm.size


@each_count
def test_without_out_the_root_of_a_bcast_keeps_its_object(comm, count):
    mine = values(comm.rank, count)
    with ahead_of_the_others(comm):
        request = comm.ibcast(mine)
        overwrite(mine)
    got = request.wait()
    assert np.array_equal(got, values(0, count)) if comm.rank else got is mine


def test_an_op_cannot_start_a_collective_inside_its_own(comm):
    def add(lower, higher):
        comm.barrier(timeout=5)
        return lower + higher

    with pytest.raises(mpjpy.Error, match="from inside a step or a collective"):
        comm.iallreduce(1, add).wait(timeout=10)
    assert comm.allreduce(1) == comm.size


def test_an_out_that_a_pending_collective_fills_is_refused(comm):
    out = np.zeros(6)
    first = comm.iallreduce(values(0, 6), out=out)
    with pytest.raises(ValueError, match="still pending"):
        comm.irecv(left(comm), out=out[2:])
    with pytest.raises(ValueError, match="still pending"):
        comm.ibcast(values(1, 6), out=out).wait()
    assert_same(first.wait(), values(0, 6) * comm.size)


@each_count
@pytest.mark.parametrize("way", ["wait", "wait_all", "wait_any", "test"])
def test_each_rank_may_wait_in_an_order_of_its_own(comm, way, count):
    requests, expected = start_all(comm, count)
    order = np.random.default_rng(comm.rank).permutation(len(NAMES)).tolist()
    requests, expected = [requests[i] for i in order], [expected[i] for i in order]
    if way == "wait_all":
        assert_same(mpjpy.wait_all(requests), expected)
    elif way == "wait_any":
        ended = dict(mpjpy.wait_any(requests) for _ in NAMES)
        assert_same([ended[i] for i in range(len(NAMES))], expected)
    while way == "test" and not all(request.test() for request in requests):
        time.sleep(0)  # ranks that are threads share the GIL
    assert_same([request.wait() for request in requests], expected)


def test_hundreds_may_be_pending(comm):
    with ahead_of_the_others(comm):
        requests = [comm.iallreduce(np.full(1 + n % 3 * 1500, n)) for n in range(200)]
    for n, request in reversed(list(enumerate(requests))):
        assert_same(request.wait(), np.full(1 + n % 3 * 1500, n * comm.size))


@each_count
def test_they_overlap_with_blocking_collectives_plans_and_messages(comm, count):
    grid = mpjpy.Grid(comm, (comm.size, count), dims=(comm.size, 1), periodic=True, halo=(1, 0))
    for step in range(3):
        first, expected = start_all(comm, count, step)
        u, v = (np.full(grid.local_shape, comm.rank + n) for n in (0, step))
        started = grid.start_exchange(u)
        assert comm.scan(step) == step * (comm.rank + 1)
        last = comm.iallgather(comm.rank)
        grid.exchange(v)
        got = comm.sendrecv(values(comm.rank, count), right(comm), left(comm))
        assert_same(got, values(left(comm), count))
        assert_same(
            mpjpy.wait_all([last, started, *first]), [list(range(comm.size)), None, *expected]
        )
        assert (
            u[:, -1].tolist() == (v[:, 0] - step).tolist() == [left(comm), comm.rank, right(comm)]
        )


@each_count
def test_two_communicators_need_no_common_order(comm, count):
    with comm.dup() as other:
        comms = (comm, other) if comm.rank % 2 else (other, comm)
        for requests, expected in [start_all(each, count, each is comm) for each in comms]:
            assert_same(mpjpy.wait_all(requests), expected)


@each_count
def test_a_dropped_request_still_serves_the_others_and_fills_its_out(comm, count):
    out, calls = np.zeros(count), on_arrays(comm, count)
    with ahead_of_the_others(comm):
        requests, expected = start_all(comm, count)
        comm.iallreduce(*calls["allreduce"][0], out=out)
        if comm.rank == 0:
            requests = expected = []
    assert_same(mpjpy.wait_all(requests), expected)
    comm.barrier()
    assert_same(out, calls["allreduce"][1])


def test_the_error_of_a_dropped_request_is_raised_once_by_a_later_call(comm):
    comm.iallreduce(values(0, 3 + comm.rank))
    with pytest.raises(mpjpy.CollectiveMismatchError) as caught:
        comm.barrier()
    assert "dropped" in caught.value.__notes__[0]
    assert comm.allreduce(1) == comm.size


def test_close_raises_the_error_of_a_request_that_was_never_waited_for(comm):
    inner = comm.dup()
    request = inner.iallreduce(values(0, 3 + comm.rank))
    inner.barrier()
    with pytest.raises(mpjpy.CollectiveMismatchError):
        inner.close()
    with pytest.raises(mpjpy.CollectiveMismatchError):
        request.wait()


@each_count
def test_close_ends_those_that_are_pending_and_holds_nobody_up(comm, count):
    inner, out = comm.dup(), np.zeros(count)
    if comm.rank == 0:
        requests = [inner.iallreduce(values(0, count), out=out), inner.ibarrier()]
        with pytest.raises(mpjpy.WrongStateError, match="closed before"):
            inner.close()
        for request in requests:
            with pytest.raises(mpjpy.WrongStateError, match="closed"):
                request.wait()
        out[:] = 7
        meet(comm)
    else:
        meet(comm)
        with pytest.raises((mpjpy.PeerError, mpjpy.WrongStateError)):
            requests = [inner.iallreduce(values(0, count))]
            try:
                requests.append(inner.ibarrier())  # which is refused if the first has failed by now
            finally:
                mpjpy.wait_all(requests)
        inner.close()
    comm.barrier()
    assert comm.rank or (out == 7).all()


@each_count
def test_a_wait_that_times_out_leaves_the_request_pending(comm, count):
    with ahead_of_the_others(comm):
        requests, expected = start_all(comm, count)
        for request in requests if comm.rank == 0 else ():
            assert not request.test()
            with pytest.raises(TimeoutError) as caught:
                request.wait(timeout=0.001)
            assert caught.value.request is request
    assert_same(mpjpy.wait_all(requests), expected)
    assert comm.allreduce(1) == comm.size


@pytest.mark.threads(up_to=3)
@pytest.mark.parametrize("count", [6, 150_000])
def test_they_advance_while_a_rank_computes(comm, tmp_path, count):
    folder = comm.bcast(tmp_path)
    for step in range(2):
        with ahead_of_the_others(comm):
            requests, expected = start_all(comm, count, step)
            requests.append(comm.iallreduce([comm.rank], operator.add))
        if comm.rank == 0:
            deadline = time.monotonic() + 60
            while len(list(folder.glob(f"{step}-*"))) < comm.size - 1:
                assert time.monotonic() < deadline
                np.sort(noise(0, 20_000))
        assert_same(mpjpy.wait_all(requests), [*expected, list(range(comm.size))])
        (folder / f"{step}-{comm.rank}").touch()
