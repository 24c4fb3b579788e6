"""The collectives that move data, against NumPy."""

import tracemalloc

import numpy as np
import pytest

import mpjpy
from conformance.ring import COUNTS, assert_same, values
from mpjpy import Indexed

RECORD = np.dtype([("id", ">i2"), ("at", "f8", 3), ("name", "S3")], align=True)
PAYLOADS = {
    "none": lambda r: None,
    "objects": lambda r: {"n": 2**70 + r, (1, "k"): [b"x" * r, "é", np.float32(r)]},
    "ragged": lambda r: np.arange(r * 700.0).reshape(r, 700)[:, ::-2],
    "long description": lambda r: [str(r) * 9000, *(np.arange(r + i) for i in range(20))],
    "dtype by rank": lambda r: np.arange(5).astype([">f4", "u1", "M8[s]"][r % 3]),
    "0-d": lambda r: np.array(r),
    "array or not": lambda r: np.arange(3000) if r % 2 else "text",
}


def disguised(array, rank):
    """Return equal values in a layout and byte order that depend on the rank."""
    array = array.astype(array.dtype.newbyteorder("<>"[rank % 2]), order="CFC"[rank % 3])
    return np.repeat(array, 2, -1)[..., ::2] if rank % 3 == 2 else array


@pytest.mark.threads(up_to=16)
@pytest.mark.parametrize("make", PAYLOADS.values(), ids=PAYLOADS)
def test_every_collective_carries_any_payload(comm, make):
    root, everyone = comm.size - 1, [make(r) for r in range(comm.size)]
    mine, is_root = everyone[comm.rank], comm.rank == root
    got = comm.bcast(mine if is_root else None, root)
    assert got is mine if is_root else assert_same(got, everyone[root]) is None
    assert_same(comm.scatter(everyone if is_root else None, root), mine)
    assert_same(comm.gather(mine, root), everyone if is_root else None)
    assert_same(comm.allgather(mine), everyone)
    got = comm.alltoall([make(comm.rank + 2 * r) for r in range(comm.size)])
    assert_same(got, [make(r + 2 * comm.rank) for r in range(comm.size)])


@pytest.mark.parametrize(("shape", "axis"), [((3, 4), 1), ((2, 0), 0), ((5, 70, 9), -2)])
def test_cutting_and_joining_ignore_layout_and_byte_order(comm, shape, axis):
    comm.byteorder = [None, "big", "little"][comm.rank % 3]
    whole = np.arange(np.prod(shape), dtype=float).reshape(shape)
    mine = np.array_split(whole, comm.size, axis)[comm.rank]
    assert_same(comm.scatter(disguised(whole, 1) if comm.rank == 1 else None, 1, axis=axis), mine)
    part = disguised(mine, comm.rank)
    assert_same(comm.gather(part, 1, axis=axis), whole if comm.rank == 1 else None)
    out = disguised(whole * 0, comm.rank + 1)
    assert comm.allgather(part, axis=axis, out=out) is out
    assert np.array_equal(out, whole)


def test_records_join_whatever_their_padding(comm):
    part = np.zeros(2, RECORD if comm.rank % 2 else [("id", "i2"), ("at", "f8", 3), ("name", "S3")])
    part["id"] = comm.rank
    assert comm.allgather(part, axis=0)["id"].tolist() == [r // 2 for r in range(2 * comm.size)]


@pytest.mark.parametrize("count", COUNTS)
def test_bcast_fills_every_form_of_out(comm, count):
    data = values(0, count)
    payload = data if comm.rank == 0 else None
    for out in np.zeros(count), disguised(np.zeros(count), comm.rank + 1):
        assert comm.bcast(payload, out=out) is out
        assert np.array_equal(out, data)
    out = np.ones(count)
    comm.bcast(payload, out=Indexed(out, np.arange(count)[::-1], op="sum"))
    assert_same(out, data[::-1] + 1)
    assert_same(comm.bcast(payload, out=mpjpy.Buffer()).get(), data)
    got = comm.bcast({"u": data, "n": 3} if comm.rank == 0 else None, out={"u": out, "n": None})
    assert got["u"] is out
    assert_same(got, {"u": data, "n": 3})
    out = values(comm.rank, count)
    assert_same(comm.bcast(out, out=out), data)


def test_lists_of_results_fill_every_form_of_out(comm):
    mine, expected = values(comm.rank, 400), [values(r, 400) for r in range(comm.size)]
    rows = np.zeros((comm.size, 400))
    assert comm.allgather(mine, out=rows) is rows
    assert_same(list(rows), expected)
    out = [np.zeros(400), *[None] * (comm.size - 1)]
    got = comm.allgather(mine, out=out)
    assert got[0] is out[0]
    assert_same(got, expected)
    assert_same(comm.allgather(mine, out=mpjpy.Buffer()).get(), expected)
    out = [{"u": np.zeros(400)} for _ in expected]
    comm.allgather({"u": mine}, out=out)
    assert_same([item["u"] for item in out], expected)
    assert comm.allgather(comm.rank / 2, out=np.zeros(comm.size))[-1] == (comm.size - 1) / 2
    flat = np.zeros(400 * comm.size)
    comm.allgather(mine, axis=0, out=Indexed(flat, np.arange(flat.size)[::-1]))
    assert_same(flat[::-1], np.concatenate(expected))


def test_out_may_be_the_input(comm):
    table = np.arange(comm.size**2 * 300.0).reshape(comm.size, comm.size, 300)
    mine = table[comm.rank].copy()
    assert_same(comm.alltoall(mine, out=mine), table[:, comm.rank])
    whole = np.zeros_like(mine)
    whole[comm.rank] = table[0, comm.rank]
    assert_same(comm.allgather(whole[comm.rank], out=whole), table[0])
    memory = table[comm.rank].copy()
    comm.redistribute(memory[None], 1, 0, out=memory[:, None])
    assert_same(memory, table[:, comm.rank])


@pytest.mark.parametrize("axis", [None, 0])
def test_a_wrong_out_is_untouched_and_holds_nobody_up(comm, axis):
    mine = values(comm.rank, 300 + (comm.rank == 1))
    expected = [values(r, 300 + (r == 1)) for r in range(comm.size)]
    if comm.rank:
        comm.allgather(mine, axis=axis)
    else:
        out = np.zeros((comm.size, 300))
        with pytest.raises(mpjpy.ShapeMismatchError) as caught:
            comm.allgather(mine, axis=axis, out=out)
        assert not out.any()
        assert_same(caught.value.payload, expected if axis is None else np.concatenate(expected))
    out = np.zeros(5000, "i8")
    with pytest.raises(mpjpy.TypeMismatchError) as caught:
        comm.bcast(values(0, 5000), out=out)
    assert_same(caught.value.payload, values(0, 5000))
    assert not out.any()


@pytest.mark.parametrize(("split", "concat"), [(0, 1), (2, 0), (1, -1)])
def test_redistribute_moves_the_cut_to_another_axis(comm, split, concat):
    whole = np.arange(5 * 2 * 67).reshape(5, 2, 67) * 1j
    mine = disguised(np.array_split(whole, comm.size, concat)[comm.rank], comm.rank)
    expected = np.array_split(whole, comm.size, split)[comm.rank]
    assert_same(comm.redistribute(mine, split, concat), expected)
    out = disguised(expected * 0, comm.rank + 1)
    assert comm.redistribute(mine, split, concat, out=out) is out
    assert np.array_equal(out, expected)


@pytest.mark.threads(up_to=3)
def test_parts_of_several_steps_arrive_whole(comm):
    counts = [5 + 34_000_000 // 8 * (r == 1) for r in range(comm.size)]
    mine, long = np.arange(counts[comm.rank]), np.arange(counts[1])
    assert np.array_equal(comm.bcast(mine[::-1], 1), long[::-1])
    assert np.array_equal(comm.allgather(mine)[1], long)
    got = comm.alltoall([mine if r == 0 else None for r in range(comm.size)])
    assert np.array_equal(got[1], long) if comm.rank == 0 else got == [None] * comm.size


@pytest.mark.heavy
@pytest.mark.threads(up_to=3)
def test_more_than_2_gib_in_all(comm):
    rows = 2**31 // 2**20 // comm.size + 2
    row = (np.arange(2**20) % 251).astype("u1")
    whole = comm.gather(np.broadcast_to(row + np.uint8(comm.rank), (rows, 2**20)), axis=0)
    if comm.rank == 0:
        assert whole.nbytes > 2**31
        assert all(np.array_equal(got, row + np.uint8(i // rows)) for i, got in enumerate(whole))
    mine = comm.scatter(whole, axis=0)
    assert mine.shape == (rows, 2**20)
    assert all(np.array_equal(got, row + np.uint8(comm.rank)) for got in mine)


@pytest.mark.mpi(min_size=2)
def test_redistribute_into_out_makes_no_whole_temporary(comm):
    mine = np.full((512, 4096 * comm.size), float(comm.rank))
    out = np.empty((512 * comm.size, 4096))
    tracemalloc.start()
    try:
        comm.redistribute(mine, 1, 0, out=out)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < mine.nbytes / 4
    assert_same(out[::512, -1], np.arange(float(comm.size)))


@pytest.mark.parametrize("kind", "US")
def test_texts_of_several_widths_join_as_in_numpy(comm, kind):
    parts = [np.array(["x" * (1 + rank % 3)], kind) for rank in range(comm.size)]
    assert_same(comm.allgather(parts[comm.rank], axis=0), np.concatenate(parts))


@pytest.mark.threads(up_to=16)
def test_long_values_without_arrays_reach_every_rank(comm):
    def value(rank):
        return [str(rank) * 70_000, *range(3000 * rank)]

    ranks, root = range(comm.size), comm.size // 2
    everyones = list(map(value, ranks))
    assert comm.bcast(value(comm.rank), root) == value(root)
    assert comm.allgather(value(comm.rank)) == everyones
    assert comm.scatter(everyones, root) == value(comm.rank)
    assert comm.igather(value(comm.rank), root).wait() == (everyones if comm.rank == root else None)
    assert comm.alltoall(everyones) == [value(comm.rank)] * comm.size
    with pytest.raises(mpjpy.ShapeMismatchError) as caught:
        comm.scatter(everyones, root, out=np.zeros(3))
    assert caught.value.payload == value(comm.rank)
