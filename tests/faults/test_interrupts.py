"""Ctrl-C and timeouts, in any wait."""

import pytest

pytestmark = pytest.mark.job

# At this level no thread advances a transfer, so one can be made to stand still.
NO_PROGRESS_THREAD = {"MPI4PY_RC_THREAD_LEVEL": "serialized"}
CTRL_C = """
    comm = mpjpy.world()
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupt(call, *arguments, **options):
        with raises(KeyboardInterrupt) as caught:
            with waits.once_waiting(comm, waits.signalling(signal.SIGINT)):
                call(*arguments, **options)
        return getattr(caught.error, "request", None)

    def interrupt_at_once(call, *arguments, **options):
        with raises(KeyboardInterrupt) as caught:
            waits.with_signal_pending(signal.SIGINT, call, *arguments, **options)
        return getattr(caught.error, "request", None)
"""


@pytest.mark.parametrize("window", [1, 0])
@pytest.mark.quick("1")
def test_a_large_message_interrupted_on_both_sides_arrives_once(succeeds, window):
    source = """
    for payload in np.arange(1e6), np.arange(2e6)[::2]:
        for way in "request", "recv", "recv twice", "request of the second":
            out = np.zeros(2 * payload.size)[::2]
            barrier()
            if rank == 0:
                request = interrupt(comm.send, payload, 1, 4, sync=True)
                comm.send("after", 1, 4)
                barrier()
                barrier()  # a packed payload stands still meanwhile
                request.wait()
                continue
            barrier()
            comm.probe(0)
            if payload.flags.contiguous:  # MPI may not need the sender, so interrupt at once
                requests = [interrupt_at_once(comm.recv, out=out)]
            else:
                requests = [interrupt(comm.recv, out=out)]
                if way in ("recv twice", "request of the second"):
                    requests.append(interrupt(comm.recv, out=out))
            barrier()
            if way.startswith("request") and requests[-1]:
                got = requests.pop().wait()
            else:
                assert comm.probe().shape == payload.shape
                got = comm.recv(0, 4, out=out if way == "recv" else None)
            assert np.array_equal(got, payload) and comm.recv(0) == "after"
            for stale in filter(None, requests):
                with raises(mpjpy.WrongStateError, "later receive"):
                    stale.wait()
    """
    assert succeeds(2, CTRL_C + source, WINDOW=window, env=NO_PROGRESS_THREAD)


def test_an_interrupt_in_the_last_step_of_a_receive_does_not_lose_its_result(succeeds):
    source = """
    import gc
    data = np.arange(4e6)
    for payload in data, {"x": data[::2]}, list(range(300_000)):
        gc.collect()  # cleaning up the last request must not take the signal before the receive
        barrier()
        if rank == 0:
            comm.send(payload, 1)
            comm.send("after", 1, 1)
        else:
            comm.recv(0, 1)  # by now the whole message waits here
            assert interrupt_at_once(comm.recv, 0)
            assert mpjpy.dumps(comm.recv(0)) == mpjpy.dumps(payload)
    """
    assert succeeds(2, CTRL_C + source)


def test_a_message_is_added_once_whenever_its_scatter_is_interrupted(succeeds):
    source = """
    import itertools
    data = np.arange(5.0)
    for moment in itertools.count():
        # NumPy adds into the other byte order. The kernels' own sum cannot be interrupted.
        total, events = np.ones(5, data.dtype.newbyteorder()), itertools.count()

        def interrupt_at_moment(frame, *_):
            name = frame.f_globals["__name__"]
            if name.startswith(("mpjpy.selections", "numpy")) and next(events) == moment:
                sys.setprofile(None)
                signal.raise_signal(signal.SIGINT)

        out = mpjpy.Indexed(total, np.arange(5), op="sum")
        request = comm.irecv(rank, out=out)
        comm.send(data, rank)
        try:
            sys.setprofile(interrupt_at_moment)
            request.wait()
            sys.setprofile(None)
            break
        except KeyboardInterrupt:
            request.wait()
        finally:
            assert np.array_equal(total, data + 1)
    assert moment > 5
    """
    assert succeeds(1, CTRL_C + source)


def test_every_wait_can_be_interrupted_or_time_out(succeeds):
    source = """
    comms = [comm.dup() for _ in range(3)]
    grid = mpjpy.Grid(comm, (4,), periodic=True, halo=1)
    field = np.full(grid.local_shape, rank)
    if rank == 0:
        pending = comm.irecv(1, 5)
        for wait in comm.recv, comm.probe, pending.wait:
            assert interrupt(wait) is (pending if wait == pending.wait else None)
            with raises(TimeoutError, "timed out"):
                wait(timeout=0.01)
        for wait in mpjpy.wait_all, mpjpy.wait_any:
            interrupt(wait, [pending])
        exchange = interrupt(grid.exchange, field)
        interrupt(comms[0].allreduce, np.ones(300_000))
        with raises(TimeoutError, "bcast timed out"):
            comms[1].bcast(1, timeout=0.01)
        for broken in comms[:2]:
            with raises(mpjpy.WrongStateError, "broken"):
                broken.barrier()
        barrier()
        exchange.wait()
        assert (pending.wait(), comm.recv()) == ("first", "second")
    else:
        barrier()
        grid.exchange(field)
        comm.send("first", 0, 5)
        comm.send("second", 0)
    assert field.tolist() == [1 - rank, rank, rank, 1 - rank]

    # In the middle of a large collective.
    data = np.ones(1 << 23)
    with raises(mpjpy.PeerError) if rank else contextlib.nullcontext(), comms[2] as doomed:
        def for_ever():
            while True:
                doomed.bcast(None if rank else data)
        for_ever() if rank else interrupt(for_ever)
    assert comm.allreduce(1) == 2
    """
    assert succeeds(2, CTRL_C + source)


def test_a_receive_that_is_never_resumed_is_reported_at_close(succeeds):
    source = """
    import warnings
    inner = comm.dup()
    if rank == 0:
        interrupt(inner.send, np.arange(4e6)[::2], 1, 4, sync=True)
        barrier()
        barrier()
    else:
        barrier()
        interrupt(inner.recv, out=np.zeros(4_000_000)[::2])
        barrier()
        with warnings.catch_warnings(record=True) as caught:
            inner.close()
        assert "never received 1 message: 1 from rank 0 with tag 4" in str(caught[0].message)
    """
    assert succeeds(2, CTRL_C + source, env=NO_PROGRESS_THREAD)


def test_an_interrupted_reverse_is_finished_through_its_request_cold_and_warm(succeeds):
    source = """
    plan = mpjpy.Exchange(comm, {1 - rank: [0]}, {1 - rank: [1]})
    for _ in range(3):
        field = np.array([1.0, 2.0])
        request = interrupt(plan.reverse, field) if rank else None
        barrier()
        request.wait() if rank else plan.reverse(field)
        assert field.tolist() == [3, 2]
    """
    assert succeeds(2, CTRL_C + source)


def test_short_messages_survive_a_signal_that_comes_as_their_calls_end(succeeds):
    source = """
    for payload, out in (np.arange(3), np.zeros(3, int)), ({"n": 1}, None):
        for _ in range(3):  # the first messages run Python code, which would take the signal
            comm.sendrecv(payload, 1 - rank, out=out)
        if rank == 0:
            interrupt_at_once(comm.send, payload, 1).wait()
            comm.send("after", 1)
        barrier()
        if rank == 1:
            assert interrupt_at_once(comm.recv, 0, out=out) is not None
            assert np.array_equal(comm.recv(0), payload) and comm.recv(0) == "after"
        barrier()
    """
    assert succeeds(2, CTRL_C + source)
