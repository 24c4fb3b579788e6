"""Ranks that wait for each other or disagree, and ranks that only seem to."""

import pytest

pytestmark = pytest.mark.job


@pytest.mark.parametrize("window", [1, 0])
@pytest.mark.quick("1")
def test_a_deadlock_says_who_waits_for_what(succeeds, window):
    source = """
    world = mpjpy.world()
    left, right = (rank - 1) % 3, (rank + 1) % 3

    @contextlib.contextmanager
    def deadlock(*phrases):
        with raises(mpjpy.DeadlockError, "program.py:", *phrases) as caught:
            yield caught
        barrier()

    with deadlock(*[f"rank {r} waits in recv from rank {(r + 1) % 3}" for r in range(3)]):
        world.recv(right)
    with deadlock("recv from any rank"):
        world.recv()
    world.send("near", right, 8)
    with deadlock("with tag 7", "rank 0 sent tag 8"):
        world.recv(left, 7)
    assert world.recv(left, 8) == "near"

    megabyte, large = np.arange(125_000.0), np.arange(1e6)
    world.send(megabyte, right)
    assert np.array_equal(world.recv(left), megabyte)
    with deadlock("send to rank", "MPJPY_MAX_BUFFERED") as caught:
        world.send(large, right)
    assert np.array_equal(world.recv(left), large)
    caught.error.request.wait()

    grid, field = mpjpy.Grid(world, 3, periodic=True, halo=1), np.zeros(3)
    for _ in range(2):  # cold, then warm
        with deadlock("a plan's exchange with rank 0") as caught:
            grid.exchange(field) if rank else world.recv(1)
        caught.error.request.wait() if rank else grid.exchange(field)

    comm = world.dup()
    with deadlock("barrier", "rank 0 waits in recv from rank 1"):
        comm.barrier() if rank else comm.recv(1)
    """
    assert succeeds(3, source, DEADLOCK_AFTER=0.1, MAX_BUFFERED="4MiB", WINDOW=window)


@pytest.mark.slow
def test_a_peer_that_is_busy_elsewhere_causes_no_deadlock_error(succeeds):
    source = """
    comm = mpjpy.world()
    for _ in range(2):
        if rank == 0:
            with waits.after_waiting(comm, 0.3, lambda: comm.mpi.send(None, 2)):
                assert comm.recv(1) == "late"
        elif rank == 1:
            comm.mpi.recv(source=2)
            comm.send("late", 0)
        else:
            comm.mpi.recv(source=0)
            comm.mpi.send(None, 1)
    if rank == 0:
        with raises(TimeoutError, "recv from rank 1"):
            comm.recv(1, timeout=0.3)
        comm.send("at last", 1)
    elif rank == 1:
        assert comm.recv(0) == "at last"
    comm.barrier()
    """
    assert succeeds(3, source, DEADLOCK_AFTER=0.03)


def test_collectives_that_disagree_raise_on_every_rank_and_leave_the_comm_usable(succeeds):
    source = """
    comm, odd = mpjpy.world(), rank == 2
    for size in 6, 300_000:
        a = np.ones(size)
        for call, *phrases in [
            (lambda: comm.barrier() if odd else comm.allreduce(a), "barrier", "allreduce"),
            (lambda: comm.gather(a) if odd else comm.bcast(a), "gather", "bcast"),
            (lambda: comm.bcast(a, root=2 * odd), "root=0", "root=2"),
            (lambda: comm.reduce(a, root=odd + 0), "root=0", "root=1"),
            (lambda: comm.allreduce(a, "max" if odd else "sum"), "max", "sum"),
            (lambda: comm.allreduce(a.astype("i8") if odd else a), "int64", "float64"),
            (lambda: comm.allreduce(a.reshape(2, -1) if odd else a), f"({size},)", "(2, "),
        ]:
            with raises(mpjpy.CollectiveMismatchError, "ranks 0-1 called", "rank 2", *phrases):
                call()
            assert comm.allgather(rank) == [0, 1, 2]
    for kind, call in [
        (mpjpy.UnsupportedTypeError, lambda: comm.bcast(None if rank else object())),
        (ValueError, lambda: comm.scatter(None if rank else [1, 2])),
        (ValueError, lambda: comm.gather(1, root=0 if rank else 7)),
    ]:
        with raises(mpjpy.CollectiveMismatchError, "rank 0") if rank else raises(kind):
            call()
        assert comm.allreduce(rank) == 3
    """
    assert succeeds(3, source)


def test_a_long_wait_sleeps_between_its_polls_and_shows_in_the_stats(succeeds):
    source = """
    import resource
    comm, data, polls = mpjpy.world(), np.zeros(1000), []

    def note_poll():
        # The kernel counts a sleep as a voluntary switch, and a yield as none.
        polls.append((resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw, time.monotonic()))
        if len(polls) > 1 and polls[-2][0] < polls[0][0] + 500 <= polls[-1][0]:
            comm.mpi.send("has slept 500 times", 0)

    if rank == 0:
        comm.mpi.recv(source=1), comm.mpi.recv(source=2)
        comm.send(data, 1)
        sent = comm.stats()[1]
        assert (sent.messages_sent, sent.bytes_sent) == (1, len(mpjpy.dumps(data)))
    elif rank == 1:
        start = time.monotonic()
        with waits.at_each_look(comm, note_poll):
            comm.recv()
        (peer, got), = comm.stats().items()
        assert (peer, got.messages_received, got.bytes_received) == (0, 1, len(mpjpy.dumps(data)))
        assert polls[-1][1] - polls[0][1] <= got.wait_seconds <= time.monotonic() - start
    with waits.at_each_look(comm, note_poll if rank == 2 else None):
        comm.barrier()
    if rank:
        _, between_sleeps = np.unique([sleeps for sleeps, _ in polls], return_counts=True)
        assert np.median(between_sleeps) < 200, between_sleeps
    """
    assert succeeds(3, source, DEADLOCK_AFTER=0.2)


@pytest.mark.slow
def test_a_rank_that_gives_up_a_collective_releases_those_that_wait_in_it(succeeds):
    source = """
    comm = mpjpy.world()
    if rank == 0:
        with raises(TimeoutError):
            comm.allreduce(1, timeout=0.01)
    barrier()
    if rank:
        with raises(mpjpy.PeerError, "rank 0", "allreduce ended with TimeoutError"):
            for _ in range(2):  # the first may need no more than rank 0 has sent
                comm.allreduce(1)
    barrier()
    """
    assert succeeds(3, source)
