"""A signal handler or a timeout may end any call, and no message changes or is lost."""

import pytest

pytestmark = pytest.mark.job

# At this level no thread advances a transfer, so one can be made to stand still.
NO_PROGRESS_THREAD = {"MPI4PY_RC_THREAD_LEVEL": "serialized"}
ALARM = """
    comm = mpjpy.world()

    def on_alarm(*_):
        raise TimeoutError("alarm")

    signal.signal(signal.SIGALRM, on_alarm)

    def interrupt(call, *arguments, **options):
        with raises(TimeoutError, "alarm") as caught:
            with waits.once_waiting(comm, waits.signalling(signal.SIGALRM)):
                call(*arguments, **options)
        return caught.error.request
"""


@pytest.mark.slow
@pytest.mark.parametrize("window", [1, 0])
def test_an_interrupted_send_delivers_the_values_that_it_was_given(succeeds, window):
    source = """
    for count, step in (40_000, 1), (300_000, 1), (1_200_000, 1), (1_200_000, 2):
        plan = mpjpy.Exchange(comm, {1 - rank: slice(0, 1)}, {1 - rank: slice(1, 2)})
        expected = np.arange(count, dtype=float)
        for call in "send", "sendrecv", "plan":
            field = np.zeros((2, count * step))[:, ::step]
            out = np.zeros(count * 2)[::2] if call == "sendrecv" else field[1]
            field[0] = expected
            if rank == 0:
                request = {
                    "send": lambda: interrupt(comm.send, field[0], 1, sync=True),
                    "sendrecv": lambda: interrupt(comm.sendrecv, field[0], 1, 1),
                    "plan": lambda: interrupt(plan.run, field),
                }[call]()
                field[0] = -1
                barrier()
                request.wait()
            else:
                barrier()
                plan.run(field) if call == "plan" else comm.recv(0, out=out)
                assert np.array_equal(out, expected), (count, step, call)
            barrier()
    """
    assert succeeds(2, ALARM + source, WINDOW=window, env=NO_PROGRESS_THREAD)


@pytest.mark.parametrize("window", [1, 0])
def test_an_interrupted_receive_leaves_out_alone_and_keeps_its_message(succeeds, window):
    source = """
    import gc

    for count, step in (5, 1), (600_000, 1), (600_000, 2):
        for way in "request", "same out", "other out", "no out":
            expected = np.arange(count, dtype=float)
            out, other = np.zeros((2, count * step))[:, ::step]
            barrier()
            if rank == 0:
                for payload in expected, expected:
                    comm.send(np.repeat(payload, step)[::step], 1)
                comm.send("after", 1, 1)
                continue
            # If the last request were dropped later, its clean-up would get the signal.
            caught = None
            gc.collect()
            comm.recv(0, 0, out=out)  # so that a small one is unpacked as it arrives
            comm.probe(0, 0)
            with raises(TimeoutError, "alarm") as caught:
                waits.with_signal_pending(signal.SIGALRM, comm.recv, 0, 0, out=out)
            out[:] = 7
            assert comm.recv(0, 1) == "after" and (out == 7).all()
            if way == "request":
                got = caught.error.request.wait()
            else:
                got = comm.recv(0, 0, out={"same out": out, "other out": other}.get(way))
            assert np.array_equal(got, expected), (count, step, way)
            assert got is out or (out == 7).all()
    """
    assert succeeds(2, ALARM + source, WINDOW=window)


@pytest.mark.parametrize("window", [1, 0])
def test_a_receive_that_stands_still_writes_nothing_after_its_interrupt(succeeds, window):
    source = """
    expected, out = np.arange(1e6), np.zeros(2_000_000)[::2]
    if rank == 0:
        request = interrupt(comm.send, {"u": np.repeat(expected, 2)[::2]}, 1, sync=True)
        barrier()
        barrier()  # the packed payload stands still meanwhile
        request.wait()
        comm.send("after", 1, 1)
    else:
        barrier()
        interrupt(comm.recv, 0, 0, out={"u": out})
        out[:] = 7
        barrier()
        assert comm.recv(0, 1) == "after" and (out == 7).all()
        assert np.array_equal(comm.recv(0, 0, out={"u": out})["u"], expected)
    """
    assert succeeds(2, ALARM + source, WINDOW=window, env=NO_PROGRESS_THREAD)


def test_an_interrupted_scatter_is_resumed_by_an_equal_selection(succeeds):
    source = """
    class Interrupting:
        pass

    def decode(_):
        return signals and signal.raise_signal(signals.pop())

    mpjpy.register(Interrupting, encode=lambda _: 0, decode=decode)
    for op, expected in (None, [2, 3]), ("sum", [4, 4]):
        total, signals = np.ones(2), [signal.SIGALRM]
        comm.send([np.array([1.0, 2.0, 3.0]), Interrupting()], 0)
        with raises(TimeoutError, "alarm"):
            comm.recv(out=[mpjpy.Indexed(total, [0, 0, 1], op=op), None])
        with raises(mpjpy.WrongStateError, "same selection"):
            comm.recv()
        comm.recv(out=[mpjpy.Indexed(total, [0, 0, 1], op=op), None])
        assert total.tolist() == expected
    """
    assert succeeds(1, ALARM + source)


def test_the_last_step_that_nobody_waited_for_fails_the_job(launch):
    source = """
    grid = mpjpy.Grid(mpjpy.world(), (4,), periodic=True, halo=1)
    request = grid.start_exchange(np.zeros(grid.local_shape))
    """
    job = launch(2, source)
    assert job.returncode and "never waited for" in job.stderr


def test_a_sendrecv_that_times_out_leaves_its_message_to_the_next_receive(succeeds):
    source = """
    comm, out = mpjpy.world(), np.zeros(3)
    if rank == 0:
        comm.send(np.ones(3), 0)
        with raises(TimeoutError):
            comm.sendrecv(np.ones(1_000_000), 1, 0, out=out, timeout=0)
        out[:] = 7
        assert comm.recv(0, timeout=5).tolist() == [1, 1, 1] and (out == 7).all()
    barrier()
    assert rank == 0 or comm.recv(0).all()
    """
    assert succeeds(2, source)


def test_an_exception_of_a_handler_in_a_decoder_keeps_the_message(succeeds):
    source = """
    import functools

    class Slow:
        def __reduce__(self):
            return decode, (0,)

    class Registered:
        pass

    def decode(_):
        if signals:
            signal.raise_signal(signals.pop())
        return "decoded"

    def forgetful(number, frame):
        del number, frame
        raise ValueError("alarm")

    mpjpy.register(Registered, encode=lambda _: 0, decode=decode)
    comm.pickle = True
    for handler in on_alarm, forgetful, functools.partial(on_alarm, "more"):
        signal.signal(signal.SIGALRM, handler)
        for payload in Registered(), Slow():
            for way in "recv", "wait", "test", "wait_all", "wait_any":
                signals = [signal.SIGALRM] * 4
                comm.send(payload, 0)
                request = None if way == "recv" else comm.irecv(0)
                call = {
                    "recv": comm.recv,
                    "wait": lambda: request.wait(),
                    "test": lambda: request.test() and request.wait(),
                    "wait_all": lambda: mpjpy.wait_all([request])[0],
                    "wait_any": lambda: mpjpy.wait_any([request])[1],
                }[way]
                for _ in range(4):
                    with raises((TimeoutError, ValueError), "alarm"):
                        call()
                assert call() == "decoded"

    mpjpy.register(Registered, encode=lambda _: 0, decode=lambda _: on_alarm())
    signal.signal(signal.SIGALRM, forgetful)
    try:
        signal.raise_signal(signal.SIGALRM)
    except ValueError:  # which becomes the context of the decoder's own error
        comm.send(Registered(), 0)
        comm.send("next", 0)
        with raises(TimeoutError):
            comm.recv()
        assert comm.recv() == "next"
    """
    assert succeeds(1, ALARM + source)


@pytest.mark.slow
@pytest.mark.parametrize("window", [1, 0])
def test_no_python_code_runs_under_the_engines_lock(succeeds, window):
    source = """
    import gc, weakref
    from mpjpy.engine import send_detector_note

    comm, places = mpjpy.world(), set()
    engine = waits.engine_and_members(comm)[0]
    own = engine.local.endpoint(engine.local)

    def take_the_lock(frame, event, _):
        try:
            event != "call" or send_detector_note(engine, own, b"")
        except mpjpy.WrongStateError:
            places.add(frame.f_code.co_qualname)

    def finalized(array):
        weakref.finalize(array, lambda: None)
        return array

    sys.setprofile(take_the_lock)
    gc.callbacks.append(lambda *_: None)
    gc.set_threshold(1, 1000, 1000)
    for source in range(comm.size):
        comm.send(None, source)
    for source in range(comm.size):
        comm.recv(source)
    after, before = (rank + 1) % comm.size, (rank - 1) % comm.size
    for payload in [[1], {"a": []}], np.float32(1), np.ones(3, "f4"):
        for byteorder in "big", "little", "big":
            comm.sendrecv(payload, after, before, byteorder=byteorder)
    for step in 1, 2:
        inner = comm.dup()
        inner.isend(finalized(np.ones(600_000))[::step], after, copy=False)
        request = inner.irecv(before)
        del inner
        request.wait()
    comm.barrier()
    comm.close()
    sys.setprofile(None)
    assert not places and gc.isenabled(), places
    """
    assert succeeds(3, source, WINDOW=window)


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_broken_world_names_the_way_out(succeeds, ranks):
    source = """
    comm = mpjpy.world()
    for _ in range(2):
        with raises(KeyboardInterrupt) if rank == 0 else raises(mpjpy.PeerError):
            if rank == 0 and comm.size > 1:
                with waits.once_waiting(comm, waits.signalling(signal.SIGINT)):
                    comm.barrier()
            elif rank == 0:
                with mpjpy.comm.collective(comm, "barrier"):
                    raise KeyboardInterrupt
            else:
                barrier()
                comm.barrier()
                comm.barrier()
        rank or barrier()
        with raises(mpjpy.WrongStateError, "broken", "close()", "mpjpy.world()"):
            mpjpy.world().allreduce(1)
        mpjpy.world().close()
        comm = mpjpy.world()
        assert comm.allreduce(1) == comm.size
    """
    assert succeeds(
        ranks, "\n    signal.signal(signal.SIGINT, signal.default_int_handler)" + source
    )


def test_mpi4pys_constants_are_named_with_their_cure(succeeds):
    source = """
    comm = mpjpy.world()
    for call in comm.recv, comm.irecv, comm.probe, comm.iprobe:
        for name in "ANY_SOURCE", "PROC_NULL":
            with raises(ValueError, f"MPI.{name}", f"write mpjpy.{name}"):
                call(getattr(MPI, name))
    with raises(ValueError, "write mpjpy.PROC_NULL"):
        comm.send(1, MPI.PROC_NULL)
    with raises(ValueError, "write mpjpy.PROC_NULL"):
        mpjpy.Exchange(comm, {MPI.PROC_NULL: [0]}, {})
    with raises(ValueError, "only a receive"):
        comm.send(1, 0, MPI.ANY_TAG)
    with raises(ValueError, "status=mpjpy.Status()"):
        comm.recv(status=MPI.Status())
    """
    assert succeeds(1, source)


def test_a_call_that_another_thread_may_not_make_changes_nothing(succeeds):
    source = """
    from concurrent.futures import ThreadPoolExecutor
    comm = mpjpy.world()
    grid = mpjpy.Grid(comm, (2,), periodic=True, halo=1)
    field = np.full(3, rank)
    with ThreadPoolExecutor(1) as pool:
        for call in [comm.barrier, lambda: grid.exchange(field)] * rank:
            with raises(mpjpy.WrongStateError, "thread level"):
                pool.submit(call).result()
    grid.exchange(field)
    assert field.tolist() == [1 - rank, rank, 1 - rank] and comm.allreduce(1) == 2
    """
    assert succeeds(2, source, env=NO_PROGRESS_THREAD)
