"""Every request's error reaches the program, and nothing is dropped without a word."""

import contextlib
import threading

import numpy as np
import pytest

import mpjpy
from conformance.ring import left, meet, right

pytestmark = pytest.mark.threads(up_to=3)

WAITS = {
    "recv": lambda comm: comm.recv(comm.rank, 5),
    "send": lambda comm: comm.send(1, mpjpy.PROC_NULL),
    "probe": lambda comm: comm.probe(comm.rank, 5),
    "iprobe": lambda comm: comm.iprobe(comm.rank, 6),
    "wait": lambda comm: comm.isend(1, mpjpy.PROC_NULL).wait(),
    "test": lambda comm: comm.isend(1, mpjpy.PROC_NULL).test(),
    "wait_all": lambda comm: mpjpy.wait_all([comm.irecv(mpjpy.PROC_NULL)]),
    "wait_any": lambda comm: mpjpy.wait_any([comm.irecv(mpjpy.PROC_NULL)]),
    "barrier": lambda comm: comm.barrier(),
    "close": lambda comm: comm.close(),
}
OUTS = {
    "array": lambda a: a,
    "indexed": lambda a: mpjpy.Indexed(a, [1, 0], op="sum"),
}


def failed_receive(comm, out):
    comm.send(np.array([2, 4], np.int64), comm.rank, 1)
    comm.probe(comm.rank, 1)
    request = comm.irecv(comm.rank, 1, out=out)
    comm.iprobe(comm.rank, 1)
    return request


@pytest.mark.parametrize("form", OUTS.values(), ids=OUTS)
@pytest.mark.parametrize("name", WAITS)
def test_the_next_wait_raises_the_error_of_a_dropped_request_once(comm, name, form):
    out = np.ones(2)
    with comm.dup() as inner:
        if name != "close":
            inner.send("kept", comm.rank, 5)
        failed_receive(inner, form(out))
        comm.barrier()  # another communicator is not concerned
        with pytest.raises(mpjpy.TypeMismatchError, match="int64") as caught:
            WAITS[name](inner)
        assert "dropped" in caught.value.__notes__[0]
        assert (caught.value.payload.tolist(), out.tolist()) == ([2, 4], [1, 1])
        if name != "close":
            assert (inner.recv(comm.rank, 5), inner.allreduce(1)) == ("kept", comm.size)


def test_a_receive_during_which_a_dropped_request_fails_keeps_its_message(comm):
    comm.irecv(left(comm), 1, out=np.zeros(2))
    sends = [comm.isend(np.zeros(3), right(comm), 1), comm.isend("next", right(comm), 2)]
    with pytest.raises(mpjpy.ShapeMismatchError):
        comm.recv(left(comm), 2)
    assert comm.recv(left(comm), 2) == "next"
    mpjpy.wait_all(sends)


def test_close_raises_the_error_of_a_request_that_was_never_waited_for(comm):
    inner = comm.dup()
    held, seen = failed_receive(inner, np.ones(2)), failed_receive(inner, np.ones(3, np.int64))
    with pytest.raises(mpjpy.ShapeMismatchError):
        seen.test()
    with pytest.raises(mpjpy.TypeMismatchError) as caught:
        inner.close()
    assert len(caught.value.__notes__) == 1
    with pytest.raises(mpjpy.TypeMismatchError):
        held.wait()


def test_wait_all_names_every_error(comm):
    requests = [failed_receive(comm, np.ones(2)), failed_receive(comm, np.ones(3, np.int64))]
    with pytest.raises(mpjpy.TypeMismatchError) as caught:
        mpjpy.wait_all(requests)
    assert "ShapeMismatchError" in caught.value.__notes__[0]
    del requests
    comm.barrier()


def test_polling_for_a_rank_that_has_left_raises_peer_error(comm):
    inner = comm.dup()
    if comm.rank == 0:
        inner.send("last", 1)
        meet(comm)
        inner.close()
    elif comm.rank == 1:
        inner.irecv(0, 7, out=np.zeros(2))
        request = inner.irecv(0, 8)
        assert inner.probe(0).source == 0
        meet(comm)
        with pytest.raises(mpjpy.PeerError) as caught:
            inner.recv(1, timeout=60)
        assert "dropped" in caught.value.__notes__[0]
        with pytest.raises(mpjpy.PeerError, match="rank 0"):
            while not request.test():
                pass
        left_over = []
        while inner.iprobe(0):
            left_over.append(inner.recv(0))
        assert left_over == ["last"]
        with pytest.raises(mpjpy.PeerError, match="rank 0"):
            while inner.iprobe(0) is None:
                pass
    else:
        meet(comm)
    meet(comm)
    inner.close()


def test_a_receive_that_is_unmatched_at_close_is_reported(comm):
    inner = comm.dup()
    inner.irecv(left(comm), 3)
    for rank in range(comm.size):  # catching warnings is not safe on threads
        if rank == comm.rank:
            words = f"got no message for 1 receive: 1 from rank {left(comm)} with tag 3"
            with pytest.warns(RuntimeWarning, match=words):
                inner.close()
        comm.barrier()


def test_a_dropped_comm_closes_once_its_requests_have_ended(comm):
    inner = comm.dup()
    if comm.rank == 0:
        request = inner.irecv(1)
        del inner
        meet(comm)
        assert request.wait() == "late"
    else:
        meet(comm)
        if comm.rank == 1:
            inner.send("late", 0)
        with pytest.raises(mpjpy.PeerError, match="rank 0, which has dropped"):
            inner.recv(0)
    meet(comm)


def test_a_thread_that_polls_starves_no_other(comm):
    stop = threading.Event()

    def poll():
        with contextlib.suppress(mpjpy.PeerError):
            while not stop.is_set():
                comm.iprobe(left(comm), 9)

    poller = threading.Thread(target=poll)
    poller.start()
    try:
        for n in range(20):
            assert comm.sendrecv(n, right(comm), left(comm), recvtag=0) == n
    finally:
        stop.set()
        poller.join()
