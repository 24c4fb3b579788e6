import numpy as np
import pytest

import mpjpy
from conformance.ring import COUNTS, assert_same, left, meet, others, right, shift, values
from mpjpy import ANY_SOURCE, ANY_TAG, PROC_NULL


def test_messages_of_mixed_sizes_do_not_overtake(comm):
    sizes = COUNTS * 4
    sends = [comm.isend(values(n, size), right(comm), n) for n, size in enumerate(sizes)]
    for n, size in enumerate(sizes):
        status = mpjpy.Status()
        assert_same(comm.recv(ANY_SOURCE if n % 2 else left(comm), status=status), values(n, size))
        assert (status.source, status.tag) == (left(comm), n)
    mpjpy.wait_all(sends)


def test_tags_select_among_waiting_messages(comm):
    for n, tag in enumerate([0, 2**31 - 1, 5, 2**31 - 1, 0]):
        comm.send(n, right(comm), tag)
    tags = [5, 2**31 - 1, ANY_TAG, 0, ANY_TAG]
    assert [comm.recv(left(comm), tag) for tag in tags] == [2, 1, 0, 4, 3]


def test_the_oldest_matching_receive_wins(comm):
    source = left(comm)
    patterns = [(source, 2), (ANY_SOURCE, 1), (source, ANY_TAG), (source, 1), (ANY_SOURCE, ANY_TAG)]
    receives = [comm.irecv(*pattern) for pattern in patterns]
    for n, tag in enumerate([1, 1, 1, 1, 2]):
        comm.send(n, right(comm), tag)
    assert mpjpy.wait_all(receives) == [4, 0, 1, 2, 3]


def test_any_source_keeps_each_senders_order(comm):
    for n in range(50):
        for rank in others(comm):
            comm.send((comm.rank, n), rank)
    got = [comm.recv() for _ in range(50 * (comm.size - 1))]
    expected = [(rank, n) for rank in others(comm) for n in range(50)]
    assert sorted(got, key=lambda pair: pair[0]) == expected


@pytest.mark.parametrize("count", COUNTS)
def test_probe_describes_a_message_without_taking_it(comm, count):
    assert comm.iprobe(left(comm), 3) is None
    meet(comm)
    send = comm.isend(np.ones((2, count), "f4"), right(comm), 3, byteorder="big")
    expected = mpjpy.Status(left(comm), 3, 8 * count, "big", np.dtype("f4"), (2, count))
    status = mpjpy.Status()
    assert comm.probe(ANY_SOURCE, 3) == comm.iprobe(left(comm), ANY_TAG) == expected
    assert comm.irecv(status=status).wait().all()
    assert status == expected
    send.wait()
    shift(comm, [1], status=status)
    assert (status.tag, status.dtype, status.shape) == (0, None, None)


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("call", ["send", "isend"])
def test_a_rank_can_send_to_itself(comm, count, call):
    getattr(comm, call)(values(1, count)[::-1], comm.rank, byteorder="big")
    assert_same(comm.recv(comm.rank), values(1, count)[::-1])


def test_proc_null_ends_at_once_with_an_empty_status(comm):
    out, status = np.ones(3), mpjpy.Status(nbytes=5)
    comm.send(out, PROC_NULL, sync=True)
    assert comm.isend(out, PROC_NULL).test()
    assert comm.irecv(PROC_NULL).wait() is None
    assert comm.recv(PROC_NULL, 4, out=out, status=status) is out
    assert status == comm.probe(PROC_NULL, 4) == mpjpy.Status(PROC_NULL, ANY_TAG)
    assert comm.sendrecv(np.zeros(3), PROC_NULL, PROC_NULL, out=out).all()


def test_sendrecv_shifts_along_an_open_line(comm):
    dest = comm.rank + 1 if comm.rank + 1 < comm.size else PROC_NULL
    got = comm.sendrecv(
        comm.rank, dest, left(comm) if comm.rank else PROC_NULL, sendtag=3, recvtag=3
    )
    assert got == (left(comm) if comm.rank else None)


@pytest.mark.parametrize("count", [*COUNTS, 1_200_000])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("distance", [0, 1])
def test_sendrecv_out_may_overlap_the_payload(comm, count, step, distance):
    dest, source = (comm.rank + distance) % comm.size, (comm.rank - distance) % comm.size
    data = values(comm.rank, count)
    comm.sendrecv(data[:-1][::step], dest, source, out=data[1:])
    assert_same(data[1:], values(source, count)[:-1][::step])


@pytest.mark.parametrize(
    ("call", "word"),
    [
        (lambda comm: comm.send(1, comm.size), "dest"),
        (lambda comm: comm.send(1, ANY_SOURCE), "dest"),
        (lambda comm: comm.isend(1, 0.0), "dest"),
        (lambda comm: comm.send(1, 0, ANY_TAG), "tag"),
        (lambda comm: comm.send(1, 0, 2**31), "tag"),
        (lambda comm: comm.send(1, 0, byteorder="middle"), "byteorder"),
        (lambda comm: comm.send(1, 0, timeout=-1), "timeout"),
        (lambda comm: comm.recv(2**70), "source"),
        (lambda comm: comm.recv(timeout=float("nan")), "timeout"),
        (lambda comm: comm.irecv(status=object()), "status"),
        (lambda comm: comm.sendrecv(1, 0, comm.size), "source"),
        (lambda comm: comm.probe(0, -7), "tag"),
        (lambda comm: mpjpy.wait_all([None]), "requests"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_sent(comm, call, word):
    with pytest.raises(ValueError, match=word):
        call(comm)
    meet(comm)
    assert comm.iprobe() is None


def test_what_was_sent_before_close_arrives_and_then_the_peer_is_gone(comm):
    if comm.rank == 0:
        for rank in others(comm):
            comm.isend(values(0, 50_000)[::2], rank)
        pending = comm.irecv(1)
        with pytest.warns(RuntimeWarning, match="got no message"):
            comm.close()
        for call in pending.wait, comm.recv, comm.iprobe, lambda: comm.send(1, 1):
            with pytest.raises(mpjpy.WrongStateError, match="closed"):
                call()
    else:
        assert_same(comm.recv(0), values(0, 50_000)[::2])
        for call in comm.recv, comm.probe, lambda rank: comm.send(1, rank):
            with pytest.raises(mpjpy.PeerError, match="rank 0"):
                call(0)


@pytest.mark.parametrize("names_source", [True, False])
def test_a_tight_loop_of_iprobe_sees_every_message(comm, names_source):
    source = left(comm) if names_source else ANY_SOURCE
    for n, size in enumerate(COUNTS * 3):
        assert comm.iprobe(source, n) is None
        comm.barrier()
        request = comm.isend(values(n, size), right(comm), n)
        while (status := comm.iprobe(source, n)) is None:
            pass
        assert (status.source, status.tag, status.shape) == (left(comm), n, values(n, size).shape)
        assert_same(comm.recv(source, n), values(n, size))
        request.wait()
