"""Making and closing communicators, and what mistakes in a collective do to one."""

import gc
import sys

import numpy as np
import pytest

import mpjpy
from conformance.ring import assert_same, left, meet, right, values

DISAGREEMENTS = {
    "call": lambda comm, odd: comm.barrier() if odd else comm.allreduce(1),
    "root": lambda comm, odd: comm.bcast(np.zeros(9000), int(odd)),
    "op": lambda comm, odd: comm.allreduce(1, "min" if odd else "max"),
    "shape": lambda comm, odd: comm.allreduce(np.zeros(20_000 if odd else 2)),
    "dtype": lambda comm, odd: comm.scan(np.zeros(2, "f4" if odd else "i4")),
    "axis": lambda comm, odd: comm.gather(np.zeros((2, 2)), axis=int(odd)),
    "other axes": lambda comm, odd: comm.allgather(np.zeros((2, 2 + odd)), axis=0),
    "redistribution": lambda comm, odd: comm.redistribute(np.zeros((2, 2 + odd)), 1, 0),
    "division": lambda comm, odd: comm.dup() if odd else comm.split(0),
}
BAD_ARGUMENTS = {
    "payload": (mpjpy.UnsupportedTypeError, lambda comm, bad: comm.bcast(object() if bad else 0)),
    "parts": (ValueError, lambda comm, bad: comm.scatter([1] if bad else None)),
    "axis": (ValueError, lambda comm, bad: comm.scatter(np.zeros(3), axis=int(bad))),
    "root": (ValueError, lambda comm, bad: comm.gather(1, comm.size * bad)),
    "out": (
        ValueError,
        lambda comm, bad: comm.bcast(1, out=np.broadcast_to(0, 2) if bad else None),
    ),
    "op": (ValueError, lambda comm, bad: comm.reduce(1.0, "band" if bad else "sum")),
    "timeout": (ValueError, lambda comm, bad: comm.barrier(timeout=-1 if bad else None)),
}


@pytest.mark.parametrize("call", DISAGREEMENTS.values(), ids=DISAGREEMENTS)
def test_a_disagreement_is_raised_everywhere_and_leaves_the_comm_usable(comm, call):
    with pytest.raises(mpjpy.CollectiveMismatchError, match="rank 1 called"):
        call(comm, comm.rank == 1)
    assert comm.allgather(comm.rank) == list(range(comm.size))


@pytest.mark.parametrize(("error", "call"), BAD_ARGUMENTS.values(), ids=BAD_ARGUMENTS)
def test_a_bad_argument_on_the_root_is_an_error_everywhere(comm, error, call):
    with pytest.raises(mpjpy.CollectiveMismatchError if comm.rank else error) as caught:
        call(comm, comm.rank == 0)
    assert comm.rank == 0 or f"failed with {error.__name__}" in str(caught.value)
    assert comm.allreduce(1) == comm.size


def test_a_timeout_breaks_that_comm_only(comm):
    with comm.dup() as doomed:
        if comm.rank:
            with pytest.raises(TimeoutError, match="barrier"):
                doomed.barrier(timeout=0.05)
            for call in doomed.barrier, lambda: doomed.send(1, 0):
                with pytest.raises(mpjpy.WrongStateError, match="TimeoutError"):
                    call()
        assert comm.allreduce(1) == comm.size


@pytest.mark.parametrize("wait", ["barrier", "dup", "from_mpi"])
def test_pending_requests_advance_during_a_collective(comm, wait):
    request = comm.irecv(0) if comm.rank == 1 else None
    if comm.rank == 0:
        comm.send(values(0, 150_000), 1, sync=True)
    if wait == "barrier":
        comm.barrier()
    else:
        (mpjpy.Comm.from_mpi(comm.mpi) if wait == "from_mpi" and comm.mpi else comm.dup()).close()
    if request is not None:
        assert_same(request.wait(), values(0, 150_000))


def test_a_wildcard_receive_never_takes_a_collectives_message(comm):
    request = comm.irecv()
    assert comm.allreduce(1) == comm.size
    assert request.cancel()
    comm.barrier()


def test_split_groups_by_color_and_orders_by_key(comm):
    part = comm.split(None if comm.rank == 0 else -(comm.rank % 2), key=-comm.rank)
    if comm.rank == 0:
        assert part is None
        return
    ranks = [r for r in range(comm.size - 1, 0, -1) if r % 2 == comm.rank % 2]
    with part:
        assert part.allgather(comm.rank) == ranks
        assert part.sendrecv(comm.rank, right(part), left(part)) == ranks[left(part)]
        assert part.mpi is None or part.mpi.allgather(comm.rank) == ranks


def test_a_dup_has_messages_of_its_own(comm):
    with comm.dup() as twin:
        twin.send("twin", right(comm))
        comm.send("first", right(comm))
        assert (comm.recv(left(comm)), twin.recv(left(comm))) == ("first", "twin")
    twin.close()
    with pytest.raises(mpjpy.WrongStateError, match="closed"):
        twin.barrier()


def test_a_collective_names_a_rank_that_has_closed(comm):
    with comm.split(comm.rank // 2) as pair:
        if pair.size == 2 and pair.rank == 0:
            with pytest.raises(mpjpy.PeerError, match="rank 1"):
                pair.barrier()
    meet(comm)


@pytest.mark.threads(up_to=3)
@pytest.mark.parametrize("count", [300, pytest.param(5000, marks=pytest.mark.heavy)])
def test_communicators_in_a_row_leak_nothing(comm, count):
    def blocks_after(rounds):
        for index in range(rounds):
            with comm.dup() if index % 2 else comm.split(comm.rank % 2) as new:
                assert new.allreduce(1) == new.size
        comm.barrier()
        gc.collect()
        blocks = sys.getallocatedblocks()
        comm.barrier()
        return blocks

    before = blocks_after(20)
    assert blocks_after(count) - before < count / 2


@pytest.mark.mpi(min_size=2)
def test_mpi_is_right_whatever_communicator_was_closed_before(comm):
    rank, size = comm.rank, comm.size
    shapes = [(0, rank), (0, -rank), (rank % 2, 0), (None if rank else 0, 0)]
    for first in shapes:
        for second in shapes:
            for user in None, 0:
                if (old := comm.split(*first)) is not None:
                    assert rank != user or old.mpi.size == old.size
                    old.close()
                new = comm.split(*second)
                assert old is None or not old.mpi
                if new is not None:
                    with new:
                        assert new.mpi.allgather(rank) == new.allgather(rank)
    with comm.dup() as last:
        assert last.mpi.size == size
