"""Plans and collectives of processes, whose direct routes meet a failure or a limit."""

import pytest

from faults.test_interrupts import CTRL_C, NO_PROGRESS_THREAD

pytestmark = pytest.mark.job

each_window = pytest.mark.parametrize("window", [1, 0])
WARM_PLANS = """
    def warm_plan(comm, width, both_ways=True):
        send = {1 - rank: [0]} if both_ways or rank == 0 else {}
        plan = mpjpy.Exchange(comm, send, {1 - rank: [1]} if both_ways or rank == 1 else {})
        field = np.full((2, width), float(rank))
        for _ in range(3):
            plan.run(field)
        return plan, field
"""


@each_window
@pytest.mark.quick("1")
def test_nothing_is_written_to_out_after_ctrl_c_in_a_bcast(succeeds, window):
    source = """
    import itertools
    mpi, data = MPI.COMM_WORLD, np.ones(3_000_000)
    for step, has_begun, earlier_calls in itertools.product((1, 2), (False, True), (0, 2)):
        inner, u = comm.dup(), np.zeros(step * data.size)[::step]
        for _ in range(earlier_calls):
            inner.bcast(data, out=u)
        u[:] = 0
        if rank == 0:
            turns = [mpi.recv(source=1)]

            def hand_over():  # the root moves only while the receiver stands still
                if turns[-1]:
                    mpi.send(None, 1)
                    turns.append(mpi.recv(source=1))

            with contextlib.suppress(mpjpy.PeerError), waits.at_each_look(comm, hand_over):
                inner.bcast(data)
            inner.close()
            barrier()
            continue

        def look():
            if has_begun and not u[0]:
                mpi.send(True, 0)
                mpi.recv(source=0)
            else:
                signal.raise_signal(signal.SIGINT)

        with raises(KeyboardInterrupt), waits.at_each_look(comm, look):
            inner.bcast(out=u)
        u[:] = 7
        mpi.send(False, 0)
        inner.close()
        barrier()
        comm.iprobe()
        assert (u == 7).all(), (step, has_begun, earlier_calls)
    assert comm.allreduce(1) == 2
    """
    assert succeeds(2, CTRL_C + source, WINDOW=window, env=NO_PROGRESS_THREAD)


def test_ctrl_c_in_the_wait_for_a_collective_leaves_it_pending(succeeds):
    source = """
    for count in 3, 3, 300_000, 300_000:
        request = comm.iallreduce(np.ones(count)) if rank else None
        assert not rank or interrupt(request.wait) is request
        barrier()
        assert ((request or comm.iallreduce(np.ones(count))).wait() == 2).all()
    """
    assert succeeds(2, CTRL_C + source)


@pytest.mark.slow
@each_window
@pytest.mark.parametrize(("limit", "side"), [("1MiB", 600), ("256MiB", 6000)])
@pytest.mark.timeout(300)
def test_a_rank_with_a_bad_out_goes_on_whatever_its_peer_has_for_it(succeeds, window, limit, side):
    source = f"""
    comm, side, bad = mpjpy.world(), {side}, np.zeros(3)
    here, there = (mpjpy.Grid(comm, (side, side), dims=(cut, 1)) for cut in ([0, side], [side, 0]))
    field = np.broadcast_to(1.0, here.local_shape)
    for call in [
        lambda out: here.redistribute(field, there, out=out),
        lambda out: here.gather(field, out=out),
        lambda out: comm.bcast(field, 1, out=out),
        lambda out: comm.gather(field, axis=0, out=out),
    ]:
        for _ in range(2):
            if rank == 0:
                with raises(mpjpy.ShapeMismatchError):
                    call(bad)
            else:
                with contextlib.suppress(mpjpy.CollectiveMismatchError):
                    call(None)
            comm.barrier()
            got = call(None)
            assert rank or got.shape == (side, side) and got.min() == 1
    """
    # With the counters of `make coverage`, the larger case takes minutes.
    assert succeeds(2, source, WINDOW=window, MAX_BUFFERED=limit, timeout=240)


@pytest.mark.slow
@pytest.mark.parametrize(("count", "window"), [(8_000_000, 1), (16_000_000, 1), (16_000_000, 0)])
def test_a_reduction_of_a_large_view_into_itself_takes_a_few_slabs(succeeds, count, window):
    source = f"""
    import resource
    comm = mpjpy.world()
    v = np.ones(2 * {count})[::2]
    peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    before = peak()
    for call, total in (comm.allreduce, 2), (comm.scan, 2 + 2 * rank), (comm.allreduce, 6):
        call(v, out=v)
        assert v.min() == v.max() == total
        assert peak() - before < 40 << 20, (call, peak() - before)
    """
    assert succeeds(2, source, WINDOW=window)


@each_window
@pytest.mark.parametrize("ending", ["sys.exit(0)", "1 / 0"])
@pytest.mark.quick("sys.exit(0)-1", "1 / 0-0")
def test_warm_calls_with_a_rank_that_has_left_raise_peer_error(launch, ending, window):
    source = f"""
    world = mpjpy.world()
    plans = [warm_plan(world, width) for width in (2, 100_000)]
    comms, data = [world.dup() for _ in range(3)], np.ones(100_000)
    for comm in comms * 3:
        comm.allreduce(data)
    if rank == 1:
        barrier()
        {ending}
    pending = comms[2].iallreduce(data)
    barrier()
    for plan, field in plans:
        with raises(mpjpy.PeerError, "rank 1", "has left the job"):
            plan.run(field)
    for wait in comms[0].barrier, lambda: comms[1].allreduce(data), pending.wait:
        with raises(mpjpy.PeerError, "rank 1", "has left the job"):
            wait()
    print("survived", flush=True)
    """
    job = launch(2, WARM_PLANS + source, WINDOW=window, ABORT=0)
    assert (job.returncode, job.stdout) == (int(ending == "1 / 0"), "survived\n"), job.stderr


def test_a_rank_that_is_killed_ends_a_job_that_waits_in_a_warm_step(launch):
    source = """
    plan, field = warm_plan(mpjpy.world(), 2)
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    plan.run(field)
    print("a step without its message")
    """
    job = launch(2, WARM_PLANS + source)
    assert job.returncode != 0
    assert "a step without" not in job.stdout


@each_window
def test_a_deadlock_of_warm_calls_is_found(succeeds, window):
    source = """
    comm = mpjpy.world()
    for width in 2, 100_000:
        plans = [warm_plan(comm, width) for _ in range(2)]
        (first, u), (second, v) = plans[::-1] if rank else plans
        u[1] = v[1] = -1
        with raises(mpjpy.DeadlockError, "rank 0 waits", "rank 1 waits") as caught:
            first.run(u)
        barrier()
        second.run(v)
        caught.error.request.wait()
        assert (u[1] == 1 - rank).all() and (v[1] == 1 - rank).all()

        comms = [comm.dup() for _ in range(2)]
        for inner in comms * 3:
            inner.allreduce(u)
        request = comms[rank].iallreduce(u)
        with raises(mpjpy.DeadlockError, "iallreduce"):
            request.wait()
        barrier()
        assert np.array_equal(comms[1 - rank].iallreduce(u).wait(), request.wait())
    """
    assert succeeds(2, WARM_PLANS + source, WINDOW=window, DEADLOCK_AFTER=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("size", ["256KiB", "4MiB"])
def test_plans_that_find_the_shared_memory_full_go_through_the_engine(succeeds, size):
    source = """
    comm = mpjpy.world()
    for turn in range(2):  # the second plans get the memory of the first
        plans = [warm_plan(comm, (2, 900, 30_000)[n % 3]) for n in range(150)]
        for step in range(3):
            for n, (plan, field) in enumerate(plans):
                field[0] = 1000 * step + 2 * n + rank
            if step == 1:
                mpjpy.wait_all([plan.start(field) for plan, field in plans[:: 1 - 2 * rank]])
            for n, (plan, field) in enumerate(plans):
                step == 1 or plan.run(field)
                assert (field[1] == 1000 * step + 2 * n + 1 - rank).all()
        data = np.arange(400_000.0)
        assert np.array_equal(comm.sendrecv(data, 1 - rank), data)
        assert np.array_equal(comm.allreduce(data), 2 * data)
        del plans
    """
    assert succeeds(2, WARM_PLANS + source, WINDOW_SIZE=size)


@each_window
@pytest.mark.parametrize("ending", ["pass", "comm.close()", "MPI.Finalize()"])
@pytest.mark.quick("pass-0", "comm.close()-0")
def test_a_job_ends_cleanly_with_packets_that_nobody_has_read(launch, ending, window):
    source = f"""
    comm = mpjpy.world()
    plans = [warm_plan(comm, width, both_ways=False) for width in (2, 3000, 100_000)]
    for plan, field in plans * 3 if rank == 0 else ():
        plan.run(field)
    comm.barrier()
    {ending}
    """
    job = launch(2, WARM_PLANS + source, WINDOW=window, python=("-W", "ignore::RuntimeWarning"))
    assert (job.returncode, job.stdout, job.stderr) == (0, "", "")


@each_window
@pytest.mark.quick("1")
def test_started_steps_leave_their_receiver_no_more_than_the_buffering_limit(succeeds, window):
    source = """
    import resource
    comm, peak = mpjpy.world(), lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    plan, field = warm_plan(comm, 1 << 20, both_ways=False)
    before = peak()
    requests = [plan.start(field) for _ in range(12 * (rank == 0))]
    for _ in range(200):  # meanwhile rank 1 takes whatever comes
        comm.sendrecv(None, 1 - rank)
    assert rank == 0 or peak() - before < 32 << 20, peak() - before
    for _ in range(12 * rank):
        plan.run(field)
    mpjpy.wait_all(requests)
    """
    assert succeeds(2, WARM_PLANS + source, WINDOW=window, MAX_BUFFERED="4MiB")


def test_a_rank_that_only_receives_frees_the_routes_of_dropped_plans(succeeds):
    source = """
    from mpjpy.memory import total_bytes
    comm = mpjpy.world()
    before = total_bytes()
    for _ in range(200):
        plan, field = warm_plan(comm, 10_000, both_ways=False)
        plan = None if rank else plan  # so the reader closes first
        comm.barrier()
    assert total_bytes() - before < 8 << 20, total_bytes() - before
    """
    assert succeeds(2, WARM_PLANS + source, WINDOW=0)


@pytest.mark.slow
def test_the_progress_thread_writes_nothing_after_close(succeeds):
    source = """
    comm, u = mpjpy.world(), np.ones(1 << 22)
    for _ in range(60):
        inner = comm.dup()
        u[:] = 1 - rank
        request = inner.ibcast(u, out=u)
        with contextlib.suppress(mpjpy.PeerError, mpjpy.WrongStateError):
            while rank and not u[1 << 17]:
                time.sleep(1e-4)
            inner.close() if rank else request.wait()
        seen = u[::512].sum()
        inner.close()
        comm.barrier()
        assert u[::512].sum() == seen
    """
    assert succeeds(2, source)


def test_a_request_can_be_shown_while_the_progress_thread_decodes_its_result(succeeds):
    source = """
    comm = mpjpy.world()
    comm.pickle = True

    class SlowToDecode:
        def __reduce__(self):
            return time.sleep, (0.005,)

    parts = [SlowToDecode() if dest == rank else np.ones(1500) for dest in range(2)]
    for _ in range(30):
        if rank == 0:
            barrier()
        request = comm.ialltoall(parts)
        if rank == 1:
            barrier()
            for _ in range(10):
                assert repr(request).startswith("<Request")
                time.sleep(1e-3)
        assert request.wait()[1 - rank].sum() == 1500
    """
    assert succeeds(2, source)


@pytest.mark.slow
def test_a_root_may_drop_its_array_after_an_error_in_a_long_bcast(succeeds):
    source = """
    inner, u = comm.dup(), np.ones(1 << 23)
    for _ in range(2):
        inner.bcast(u, out=u)
    if rank == 1:
        with raises(KeyboardInterrupt), waits.at_each_look(comm, waits.signalling(signal.SIGINT)):
            inner.bcast(out=u)
    barrier()
    if rank == 0:
        with contextlib.suppress(mpjpy.PeerError):
            inner.bcast(u)
        del u  # an array of this size is unmapped
    barrier()
    inner.close()
    assert comm.allreduce(1) == 2
    """
    assert succeeds(2, CTRL_C + source, WINDOW=0, env=NO_PROGRESS_THREAD)


@pytest.mark.slow
def test_a_rank_says_so_if_its_partner_leaves_a_collective_pending_for_long(launch):
    source = """
    comm = mpjpy.world()
    if rank == 0:
        barrier()
    request = comm.iallreduce(np.ones(300_000))
    if rank == 1:
        barrier()
    else:
        with contextlib.suppress(TimeoutError):
            request.wait(2)
    barrier()
    assert request.wait().min() == 2
    """
    job = launch(2, source, DEADLOCK_AFTER=0.02, env=NO_PROGRESS_THREAD)
    assert job.returncode == 0, job.stderr
    assert job.stderr.count("Rank 1 does not answer. If it has started this iallreduce") == 1


@pytest.mark.slow
@each_window
def test_both_kinds_of_store_deliver_parts_of_any_length_and_alignment(succeeds, window):
    source = """
    comm, random = mpjpy.world(), np.random.default_rng(3)
    for _ in range(40):  # far more than a writer's trial of the two kinds
        sizes = random.choice([1, 63, 4095, 4097, 8191, 70_001, 300_007], 6)
        parts = [random.integers(0, 256, 2 * n + 5, "u1")[n % 5 :: 1 + n % 3 % 2] for n in sizes]
        for arrived in comm.bcast(parts), comm.sendrecv(parts, 1 - rank, 1 - rank):
            assert all(map(np.array_equal, arrived, parts))
    """
    assert succeeds(2, source, WINDOW=window)
