"""What holds for a plan's channels, which start in the engine and then change to a direct route."""

import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mpjpy
from conformance.ring import left, meet, right
from mpjpy import Exchange, Grid

pytestmark = pytest.mark.threads(up_to=3)

each_width = pytest.mark.parametrize("width", [2, 40_000], ids=["short", "long"])


def one_way(comm, width, earlier_steps):
    """Return a plan that copies row 0 from rank 0 to rank 1."""
    plan = Exchange(comm, {1: [0]} if comm.rank == 0 else {}, {0: [0]} if comm.rank == 1 else {})
    for _ in range(earlier_steps):
        plan.run(np.zeros((1, width)))
    return plan


def ring(comm):
    """Return a plan that copies row 0 to row 1 of the rank on the right."""
    return Exchange(comm, {right(comm): [0]}, {left(comm): [1]})


def row(step, width):
    return np.arange(width, dtype=float)[None] + step


def run_in_order(comm, plan, width, steps):
    field = np.zeros((1, width))
    for step in steps:
        field[:] = row(step, width) * (comm.rank == 0)
        plan.run(field)
        assert comm.rank > 1 or np.array_equal(field, row(step, width)), step


@each_width
@pytest.mark.parametrize("start", ["run", "start"])
@pytest.mark.quick("*short", "*start-long", "warm*run-long")
def test_a_sender_may_be_a_hundred_runs_ahead(comm, width, earlier_steps, start):
    plan, field = one_way(comm, width, earlier_steps), np.zeros((1, width))
    for first in 0, 200:  # the second time, the channel has once left its direct route
        steps, requests = range(first, first + 100), []
        for step in steps if comm.rank != 1 else ():
            field[:] = row(step, width)
            requests.append(getattr(plan, start)(field))
        comm.barrier()
        if comm.rank == 1:
            run_in_order(comm, plan, width, steps)
        mpjpy.wait_all(list(filter(None, requests)))
        run_in_order(comm, plan, width, range(first + 100, first + 110))


@pytest.mark.mpi(min_size=2)
@each_width
@pytest.mark.quick("*short", "warm-long")
def test_it_may_be_so_far_ahead_of_a_receiver_that_waits_in_mpi4py(comm, width, earlier_steps):
    plan, mpi = one_way(comm, width, earlier_steps), comm.mpi
    if comm.rank != 1:
        run_in_order(comm, plan, width, range(100))
    mpi.Barrier()
    run_in_order(comm, plan, width, range(100 * (comm.rank != 1), 110))


@pytest.mark.mpi(min_size=2)
@pytest.mark.parametrize("taken", [3, 8, 20])
def test_a_last_step_that_offers_a_new_route_without_credits_arrives(comm, taken):
    width, mpi = 40_000, comm.mpi
    plan = one_way(comm, width, 2)
    turns = [(0, range(100)), (1, range(taken)), (0, [100]), (1, range(taken, 101))]
    for turn, steps in turns:
        if (comm.rank == 1) == turn:
            run_in_order(comm, plan, width, steps)
        if steps is not turns[-1][1]:
            mpi.Barrier()


@each_width
def test_many_runs_of_a_plan_may_be_in_flight_beside_blocking_ones(comm, width, earlier_steps):
    plan = ring(comm)
    for _ in range(earlier_steps):
        plan.run(np.zeros((2, width)))
    fields = [np.full((2, width), 100.0 * step + comm.rank) for step in range(24)]
    requests = [(plan.start if step % 6 else plan.run)(field) for step, field in enumerate(fields)]
    for index in np.random.default_rng(comm.rank).permutation(len(fields)):
        assert requests[index] is None or requests[index].wait() is None
        assert (fields[index][1] == 100 * index + left(comm)).all()


@pytest.mark.parametrize("forms", [9, 40])
@pytest.mark.parametrize("width", [2, 3000], ids=["short", "long"])
def test_more_forms_take_turns_than_a_channel_or_a_plan_keeps(comm, forms, width):
    plan = ring(comm)
    turns = [*range(forms)] * 3 + np.random.default_rng(0).integers(forms, size=60).tolist()
    for step, form in enumerate(turns):
        field = np.full((2, width + form // 2), step + comm.rank, ("f8", "i8")[form % 2])
        plan.run(field)
        assert (field[1] == step + left(comm)).all()
    for form in 0, forms - 1:  # an error still has the description
        field = np.full((2, width + form // 2), comm.rank, ("f8", "i8")[comm.rank == 0])
        if 0 in (comm.rank, left(comm)):
            with pytest.raises(mpjpy.TypeMismatchError) as caught:
                plan.run(field)
            assert (np.ravel(caught.value.payload) == left(comm)).all()
        else:
            plan.run(field)


LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda field: field.astype(field.dtype.newbyteorder()),
    lambda field: np.repeat(field, 2, -1)[:, ::2],
    lambda field: field[::-1, ::-1].copy()[::-1, ::-1],
]


@each_width
def test_one_rank_alone_may_change_its_layout_and_byte_order(comm, width):
    plan = ring(comm)
    for step in range(6 * len(LAYOUTS)):
        field = np.repeat(row(10 * step + comm.rank, width), 2, 0)
        if comm.rank == 0:
            field = LAYOUTS[step // 3 % len(LAYOUTS)](field)
            comm.byteorder = (None, "big", "little")[step // 10]
        plan.run(field)
        assert_array_equal(field[1:], row(10 * step + left(comm), width))


def test_messages_may_grow_and_shrink_while_the_sender_is_ahead(comm):
    widths = [width for width in (1, 300, 5000, 300_000, 2, 70_000, 0, 9) for _ in range(3)]
    plan = one_way(comm, 1, 2)
    if comm.rank == 1:
        meet(comm)
    for step, width in enumerate(widths):
        run_in_order(comm, plan, width, [step])
    if comm.rank != 1:
        meet(comm)


@each_width
def test_what_a_rank_sent_before_it_closed_arrives_and_then_its_peer_is_told(
    comm, width, earlier_steps
):
    with comm.dup() as inner:
        plan = one_way(inner, width, earlier_steps)
        if comm.rank == 0:
            run_in_order(inner, plan, width, range(3))
            meet(comm)
            inner.close()
        else:
            meet(comm)
        if comm.rank == 1:
            run_in_order(inner, plan, width, range(3))
            with pytest.raises(mpjpy.PeerError, match="rank 0, which has closed"):
                plan.run(np.zeros((1, width)))
    comm.barrier()


@each_width
def test_a_sender_is_told_that_its_peer_has_closed(comm, width):
    with comm.dup() as inner:
        plan = one_way(inner, width, 3)
        if comm.rank == 1:
            inner.close()
        meet(comm)
        if comm.rank == 0:
            with pytest.raises(mpjpy.PeerError, match="rank 1"):
                run_in_order(inner, plan, width, range(100))
    comm.barrier()


@each_width
def test_a_warm_step_that_waits_lets_another_thread_run(comm, width):
    plan, in_step = one_way(comm, width, 3), threading.Event()
    if comm.rank == 1:
        thread = threading.Thread(target=lambda: in_step.wait(60) and comm.send(None, 0))
        thread.start()
        in_step.set()
        run_in_order(comm, plan, width, [5])
        thread.join()
    elif comm.rank == 0:
        comm.recv(1)
        run_in_order(comm, plan, width, [5])


@pytest.mark.mpi(min_size=2)
def test_a_long_warm_step_releases_the_gil_even_if_it_never_waits(comm):
    grid = Grid(
        comm, (comm.size, 2, 500_000), dims=(comm.size, 1, 1), periodic=True, halo=(0, 1, 0)
    )
    field, gate, seen = grid.empty(), threading.Lock(), []
    for _ in range(3):
        grid.exchange(field)
    gate.acquire()
    thread = threading.Thread(target=lambda: seen.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so only a call that releases the GIL lets the thread run
    try:
        thread.start()
        gate.release()
        for _ in range(2000):
            if not seen:
                grid.exchange(field)
        assert seen
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_an_equal_dtype_that_is_another_object_is_warm(comm):
    plan, entered = ring(comm), []
    for step in range(4):
        records = np.full((2, 3), comm.rank + step, [("a", "f8"), ("skip", "i2"), ("b", "i4")])
        view = records[["a", "b"]]
        comm.barrier()
        if step == 3:
            sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame))
        plan.run(view)
        sys.setprofile(None)
        assert records[1, 0].item() == (left(comm) + step, comm.rank + step, left(comm) + step)
    modules = {frame.f_globals["__name__"] for frame in entered}
    assert not [m for m in modules if m.startswith(("mpjpy.plans", "mpjpy.wire", "mpjpy.codec"))]


def test_names_that_are_changed_in_place_count_at_the_next_step(comm, earlier_steps):
    plan, field = ring(comm), np.zeros(2, [("a", "i4"), ("b", "i4")])
    for _ in range(earlier_steps):
        plan.run(field)
    if comm.rank == 0:
        field.dtype.names = "b", "a"
    field["a"], field["b"] = comm.rank, 100 + comm.rank
    plan.run(field)
    assert (field["a"][1], field["b"][1]) == (left(comm), 100 + left(comm))
    field.dtype.names = "x", "y"
    field[0] = comm.rank, -comm.rank
    plan.run(field)
    assert (field["x"][1], field["y"][1]) == (left(comm), -left(comm))


@each_width
def test_the_request_of_a_redistribute_that_timed_out_gives_the_array(comm, width, earlier_steps):
    whole = np.arange(comm.size**2 * width, dtype=float).reshape(comm.size, -1)
    rows, columns = (Grid(comm, whole.shape, dims=d) for d in ((comm.size, 1), (1, comm.size)))
    for _ in range(earlier_steps):
        rows.redistribute(np.zeros(rows.local_shape), columns)
    mine = whole[rows.slices].copy()
    if comm.rank == 0:
        with pytest.raises(TimeoutError) as caught:
            rows.redistribute(mine, columns, timeout=0.001)
        mine[:] = -1
    meet(comm)
    got = rows.redistribute(mine, columns) if comm.rank else caught.value.request.wait()
    assert_array_equal(got, whole[columns.slices])


def test_close_raises_for_a_step_that_is_still_pending(comm, earlier_steps):
    inner = comm.dup()
    plan = one_way(inner, 2, earlier_steps)
    if comm.rank == 1:
        request = plan.start(np.zeros((1, 2)))
        with pytest.raises(mpjpy.WrongStateError):
            inner.close()
        with pytest.raises(mpjpy.WrongStateError):
            request.wait()
    comm.barrier()
    inner.close()
