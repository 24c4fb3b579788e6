import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mpjpy
from conformance.ring import COUNTS, assert_same, left, meet, right, shift, values


@pytest.mark.parametrize("count", [4100, *COUNTS])
def test_irecv_needs_no_size_and_test_alone_completes_it(comm, count):
    receive = comm.irecv(left(comm))
    send = comm.isend(values(comm.rank, count), right(comm))
    while not (receive.test() & send.test()):
        pass
    assert_same(receive.wait(), values(left(comm), count))
    assert receive.wait() is receive.wait()
    assert send.wait() is None


@pytest.mark.parametrize("count", [5000, *COUNTS])
def test_dropped_requests_still_complete(comm, count):
    out = np.zeros(count)
    comm.irecv(left(comm), 1, out=out)
    comm.isend(np.full(count, 1.0), right(comm), 0)
    comm.send(np.full(count, 9.0), right(comm), 1, sync=True)
    assert (comm.recv(left(comm), 0) == 1).all()
    while not out.all():
        comm.iprobe(comm.rank)
    assert (out == 9).all()


def test_a_dropped_request_still_combines_into_its_out(comm):
    out = np.ones(3)
    comm.irecv(left(comm), out=mpjpy.Indexed(out, [2, 2], op="sum"))
    comm.send(np.array([2.0, 4.0]), right(comm))
    meet(comm)
    assert out.tolist() == [1, 1, 7]


@pytest.mark.mpi
@pytest.mark.slow
def test_dropped_receives_have_filled_out_once_a_later_message_has_come(comm):
    """The last message may be there already, or the progress thread may be busy with the others."""
    count, rows = 3000, np.array([1])
    for _ in range(20):
        totals = np.zeros(2)
        for _ in range(count):
            comm.irecv(left(comm), out=mpjpy.Indexed(totals, rows, op="sum"))
        for _ in range(count):
            comm.send(np.ones(1), right(comm))
        comm.sendrecv(None, right(comm), left(comm))
        assert totals.tolist() == [0, count]


def test_only_an_unmatched_receive_can_be_cancelled(comm):
    out = np.zeros(3)
    cancelled, matched = comm.irecv(left(comm), 0, out=out), comm.irecv(left(comm), 0)
    assert cancelled.cancel()
    meet(comm)
    send = comm.isend(np.ones(3), right(comm), sync=True)
    assert not send.cancel()
    meet(comm)
    assert not matched.cancel()
    assert_same(mpjpy.wait_all([cancelled, matched, send]), [None, np.ones(3), None])
    assert not out.any()


@pytest.mark.parametrize("count", COUNTS)
def test_a_sync_send_ends_only_once_it_is_matched(comm, count):
    with pytest.raises(TimeoutError, match=f"send to rank {right(comm)} with tag 4") as caught:
        comm.send(values(comm.rank, count), right(comm), 4, sync=True, timeout=0.01)
    request = caught.value.request
    comm.probe(left(comm), 4)
    meet(comm)
    assert not request.test()
    meet(comm)
    assert_same(comm.recv(left(comm), 4), values(left(comm), count))
    request.wait()


@pytest.mark.parametrize("timeout", [0, 0.01])
def test_a_wait_that_times_out_has_taken_no_message(comm, timeout):
    pending, source = comm.irecv(left(comm), 1), left(comm)
    for wait, request in [
        (lambda timeout: comm.recv(source, 0, timeout=timeout), None),
        (lambda timeout: comm.probe(source, 0, timeout=timeout), None),
        (pending.wait, pending),
        (lambda timeout: mpjpy.wait_all([pending], timeout), pending),
        (lambda timeout: mpjpy.wait_any([pending], timeout), None),
    ]:
        with pytest.raises(TimeoutError, match=f"from rank {source}") as caught:
            wait(timeout)
        assert caught.value.request is request
    meet(comm)
    comm.send("one", right(comm), 1)
    assert (shift(comm, "zero"), pending.wait()) == ("zero", "one")


def test_a_matched_receive_outlasts_its_timeout(comm):
    data = values(0, 2_000_000)[::2]
    if comm.rank == 0:
        with pytest.raises(TimeoutError) as caught:
            comm.send(data, 1, sync=True, timeout=0)
        comm.send(None, 1, 1)
        time.sleep(0.05)
        caught.value.request.wait()
    elif comm.rank == 1:
        comm.recv(0, 1)
        assert_same(comm.recv(0, 0, timeout=0), data)


@pytest.mark.parametrize("removes", [False, True])
def test_wait_any_gives_the_right_index_in_a_long_list(comm, removes):
    tags = list(range(200))
    requests = [comm.irecv(left(comm), tag) for tag in tags]
    order, seen = np.random.default_rng(0).permutation(tags).tolist(), []
    for sent in order:
        comm.send(-sent, right(comm), sent)
        index, value = mpjpy.wait_any(requests)
        assert value == -tags[index]
        seen.append(tags[index])
        if removes:
            del requests[index], tags[index]
    assert sorted(seen) == sorted(order)


def test_wait_any_gives_each_request_once_as_it_ends(comm):
    requests = [comm.irecv(left(comm), tag) for tag in range(3)]
    for tag in 2, 0, 1:
        comm.send(-tag, right(comm), tag)
        assert mpjpy.wait_any(requests) == (tag, -tag)
        meet(comm)
    with pytest.raises(ValueError, match="not yet returned"):
        mpjpy.wait_any(requests)
    assert mpjpy.wait_all([]) == []


def test_a_failure_in_wait_all_loses_no_other_value(comm):
    requests = [comm.irecv(left(comm), out=np.zeros(2)), comm.irecv(left(comm))]
    for payload in np.zeros(3), "kept":
        comm.send(payload, right(comm))
    with pytest.raises(mpjpy.ShapeMismatchError):
        mpjpy.wait_all(requests)
    assert requests[1].wait(0) == "kept"


def test_threads_share_a_comm(comm):
    def talk(tag):
        for n, count in enumerate(COUNTS * 6):
            step = (-1) ** n
            comm.send((values(comm.rank, count) + tag)[::step], right(comm), tag)
            assert_same(comm.recv(left(comm), tag), (values(left(comm), count) + tag)[::step])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(talk, range(4)))


@pytest.mark.parametrize("wait", [mpjpy.wait_all, mpjpy.wait_any])
def test_cancelling_wakes_a_thread_that_waits(comm, wait):
    request = comm.irecv(comm.rank)
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(wait, [request], 20)
        with contextlib.suppress(TimeoutError):
            waiter.result(0.02)
        assert request.cancel()
        assert waiter.result(10) in ([None], (0, None))
    meet(comm)
