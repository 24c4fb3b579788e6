import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mpjpy
from conformance.ring import left, right
from ghosts import exchanged, local_of
from mpjpy import Exchange, Grid


@pytest.mark.parametrize(
    ("shape", "halo", "periodic", "corners"),
    [
        ((1,), 2, True, True),
        ((3, 4), (1, 3), (False, True), True),
        ((5, 4, 3), 1, True, False),
        ((3, 5, 4000), (2, 1, 0), True, True),
    ],
)
def test_halos_are_right_across_layouts_and_byte_orders(
    comm, shape, halo, periodic, corners, earlier_steps
):
    comm.byteorder = ("little", "big")[comm.rank % 2]
    whole = np.arange(math.prod(shape), dtype="f8").reshape(shape)
    dims = (comm.size, 1, 1) if shape[-1] > 100 else None
    grid = Grid(comm, shape, dims=dims, periodic=periodic, halo=halo)
    first = local_of(whole, grid)
    second = first.astype(">i4", order="CF"[comm.rank % 2])
    for _ in range(earlier_steps):
        grid.exchange(np.zeros_like(first), np.zeros_like(second), corners=corners)
    grid.exchange(first, second, corners=corners)
    assert_array_equal(first, exchanged(whole, grid, corners))
    assert_array_equal(second, first)
    root = comm.size - 1
    again = grid.scatter(grid.gather(first, root), root)
    assert_array_equal(again[grid.interior], whole[grid.slices])


@pytest.mark.parametrize("depth", [1, 3000])
def test_a_model_with_its_own_layout_deposits_staggers_and_turns(comm, depth):
    comm.byteorder = ("little", "big")[comm.rank % 2]
    lengths = [(3 * rank + 2) % 5 for rank in range(comm.size)]
    shape, padding = (sum(lengths), 6), [(1, 2), (2, 2), (0, 0)]
    whole = np.arange(math.prod(shape) * depth, dtype="f8").reshape(*shape, depth)
    grid = Grid(comm, shape, dims=(lengths, 1), periodic=True, halo=padding[:2], order="F")
    faces, columns = grid.staggered(0), Grid(comm, shape, dims=(1, comm.size))
    copies = np.zeros(shape[0])
    for rank in range(comm.size):
        rows = grid.slices_of(rank)[0]
        np.add.at(copies, np.arange(rows.start - 1, rows.stop + 2) % shape[0], 1)
    copies = np.outer(copies, [2, 2, 1, 1, 2, 2])[..., None]
    for _ in range(2):
        flux = faces.scatter(whole)
        faces.exchange(flux)
        rows = np.arange(grid.slices[0].start - 1, grid.slices[0].stop + 3)
        assert_array_equal(
            flux, np.pad(whole.take(rows, 0, mode="wrap"), [(0, 0), *padding[1:]], "wrap")
        )
        field = grid.scatter(np.pad(whole, padding, "wrap"), halo=True)
        grid.accumulate(field)
        assert_array_equal(grid.redistribute(field, columns), (copies * whole)[columns.slices])


def test_all_fields_go_in_one_message_for_each_neighbour(comm):
    grid = Grid(comm, (comm.size, 3), dims=(comm.size, 1), periodic=True, halo=1)
    before = {rank: peer.messages_sent for rank, peer in comm.stats().items()}
    grid.exchange(grid.empty("f8"), grid.empty("i2"), grid.empty("c8"))
    for rank in left(comm), right(comm):
        assert comm.stats()[rank].messages_sent == before.get(rank, 0) + 1


def test_started_exchanges_keep_apart_and_free_the_interior(comm):
    whole = np.arange(comm.size * 9000.0).reshape(comm.size, -1)
    grids = [Grid(comm, whole.shape, dims=(comm.size, 1), periodic=True, halo=1) for _ in range(2)]
    fields = [local_of(whole * n, grid) for n, grid in enumerate(grids, 1)]
    order = (0, 1) if comm.rank % 2 else (1, 0)
    requests = [grids[n].start_exchange(fields[n]) for n in order]
    for field in fields:
        field[1, 1:-1] = 0
    assert comm.sendrecv(comm.rank, right(comm)) == left(comm)
    assert mpjpy.wait_all(requests) == [None, None]
    for n, field in enumerate(fields, 1):
        assert_array_equal(field[::2], exchanged(whole * n, grids[0])[::2])


def test_an_exchange_that_times_out_can_be_finished(comm, earlier_steps):
    grid = Grid(comm, comm.size, periodic=True, halo=1)
    field = np.full(3, comm.rank)
    for _ in range(earlier_steps):
        grid.exchange(field * 0)
    if comm.rank == 0:
        with pytest.raises(TimeoutError) as caught:
            grid.exchange(field, timeout=0.01)
    comm.barrier()
    (grid.start_exchange(field) if comm.rank else caught.value.request).wait()
    assert field.tolist() == [left(comm), comm.rank, right(comm)]


def test_a_reverse_that_times_out_still_sums(comm, earlier_steps):
    plan, field = Exchange(comm, {right(comm): [0]}, {left(comm): [1]}), np.array([1, comm.rank])
    for _ in range(earlier_steps):
        plan.reverse(field.copy())
    if comm.rank == 0:
        with pytest.raises(TimeoutError) as caught:
            plan.reverse(field, timeout=0.01)
    comm.barrier()
    plan.reverse(field) if comm.rank else caught.value.request.wait()
    assert field[0] == 1 + right(comm)


def test_a_mistake_on_one_rank_is_an_error_on_all(comm):
    last = comm.rank == comm.size - 1
    with pytest.raises(mpjpy.CollectiveMismatchError, match=r"halo=\(1,\).*halo=\(2,\)"):
        Grid(comm, 8, halo=1 + last)
    grid = Grid(comm, 8)
    with pytest.raises(ValueError, match=r"has shape \(7,\)"):
        grid.scatter(np.zeros(7) if comm.rank == 0 else None)
    with pytest.raises(mpjpy.CollectiveMismatchError, match="float32"):
        grid.gather(grid.empty("f4" if last else "f8"))


@pytest.mark.parametrize(
    ("recv", "cause"), [({0: slice(3)}, "3 rows"), ({}, "nothing")], ids=["count", "absent"]
)
def test_plans_that_disagree_are_refused_on_every_rank(comm, recv, cause):
    with pytest.raises(
        mpjpy.CollectiveMismatchError, match=f"rank 0 sends 2 rows to rank 1, which expects {cause}"
    ):
        Exchange(comm, {1: [4, 2]} if comm.rank == 0 else {}, recv if comm.rank == 1 else {})


def test_rows_are_read_before_they_are_written(comm, earlier_steps):
    count = 100_000
    plan = Exchange(comm, {right(comm): slice(None)}, {left(comm): np.arange(count)[::-1]})
    field = np.arange(count) + comm.rank
    for _ in range(earlier_steps):
        plan.run(field * 0)
    plan.run(field)
    assert_array_equal(field, np.arange(count)[::-1] + left(comm))


def test_ghosts_go_forward_and_sum_back_in_rank_order(comm):
    comm.byteorder = ("little", "big")[comm.rank % 2]
    send = dict.fromkeys(reversed(range(comm.size)), (0,)) if comm.rank == 0 else None
    plan = Exchange(comm, send, {0: slice(-1, None)})
    field = np.array([comm.rank + 0.1, 0.0])
    plan.run(field)
    assert field[1] == 0.1
    terms = np.random.default_rng(0).normal(size=comm.size) * 1e3
    field[1] = terms[comm.rank]
    plan.reverse(field)
    assert field[0] == (comm.rank + 0.1 if comm.rank else np.cumsum([0.1, *terms])[-1])


@pytest.mark.parametrize("root", [None, 0])
def test_a_checkpoint_loads_on_another_cut(comm, tmp_path, root):
    comm.byteorder = ("little", "big")[comm.rank % 2]
    path, whole = comm.bcast(tmp_path / "state"), np.arange(900_000.0).reshape(900, 1000)
    columns, rows = Grid(comm, whole.shape, dims=(1, comm.size), halo=1), Grid(comm, whole.shape)
    columns.dump(path, {"u": local_of(whole, columns)}, shared={"step": 3}, root=root)
    assert_array_equal(mpjpy.load(path)["u"], whole)
    state = rows.load(path, out={"u": rows.empty(), "step": None}, root=root)
    assert_array_equal(state["u"], whole[rows.slices])
    assert state["step"] == 3
