"""The lower rank of a connection listens and the higher connects, so many tests run both ways."""

import signal
import sys

import pytest

pytestmark = pytest.mark.job
both_ways = pytest.mark.parametrize("rank", [0, 1])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_large_message_streams_in_bounded_memory_to_a_receiver_that_pauses(bridge):
    program = """
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10

        array = np.full(160 << 17, 1.0 + comm.rank)
        comm.barrier()
        before = peak()
        if comm.rank:
            comm.send(array[::-1], 0)
        else:
            comm.probe(1)
            request = comm.irecv(1, out=array)
            request.test()
            time.sleep(1)
            request.wait()
        assert peak() - before < 48 << 20, peak() - before
        assert array.min() == array.max() == 2
    """
    for job in bridge.pair(program):
        job.succeeds()


@pytest.mark.slow
def test_a_payload_with_a_very_long_description_arrives(bridge):
    program = """
        payload = {"k" * 9_000_000: np.arange(3)}
        got = comm.allgather(payload)[peer]
        assert {key: list(got[key]) for key in got} == {"k" * 9_000_000: [0, 1, 2]}
    """
    for job in bridge.pair(program):
        job.succeeds()


def test_an_isend_arrives_while_its_sender_is_elsewhere(bridge):
    receiver, sender = bridge.pair("""
        data = np.arange(3_000_000)
        if comm.rank:
            request = comm.isend(data, 0)
            input()
            request.wait()
        else:
            assert np.array_equal(comm.recv(1), data)
            print("arrived")
    """)
    receiver.says("arrived")
    sender.resume()
    receiver.succeeds()
    sender.succeeds()


@both_ways
@pytest.mark.quick("0")
def test_what_a_rank_sent_before_it_ended_arrives_and_then_it_is_gone(bridge, rank):
    program = f"""
        data = np.arange(3_000_000)
        if comm.rank == {rank}:
            comm.send("first", peer)
            comm.send(data, peer)
            comm.send("last", peer)
            sys.exit()
        time.sleep(0.3)
        assert comm.recv(peer) == "first"
        assert np.array_equal(comm.recv(peer), data)
        assert comm.recv(peer) == "last"
        try:
            comm.recv(peer)
        except mpjpy.PeerError as error:
            print(error)
    """
    jobs = bridge.pair(program)
    for job in jobs:
        job.succeeds()
    assert f"rank {rank}" in jobs[1 - rank].output


def test_a_large_message_that_nobody_receives_keeps_no_job_from_ending(bridge):
    program = "request = comm.isend(np.zeros(3_000_000), peer); comm.barrier()"
    for job in bridge.pair(program, MAX_BUFFERED="1MiB"):
        job.succeeds()
        assert "never received 1 message" in job.output


@pytest.mark.slow
@both_ways
def test_what_a_failing_rank_sent_arrives_although_the_receiver_was_held_up(bridge, rank):
    jobs = bridge.pair(f"""
        import ctypes
        comm.barrier()
        if comm.rank == {rank}:
            input()
            for number in range(300):
                comm.send(number, peer)
            raise ValueError("on purpose")
        print("held up")
        ctypes.PyDLL(None).getchar()  # keeps the GIL
        assert [comm.recv(peer) for _ in range(300)] == list(range(300))
        comm.recv(peer)
    """)
    jobs[1 - rank].says("held up")
    jobs[rank].resume()
    jobs[rank].fails_with("on purpose")
    jobs[1 - rank].resume()
    jobs[1 - rank].fails_with("PeerError", f"rank {rank}", "was lost")


# What the victim does before its end, and the survivor before and after it.
SCENARIOS = {
    "recv": ("pass", "pass", "comm.recv(peer)"),
    "barrier": ("pass", "pass", "comm.barrier()"),
    "mid-recv": (
        "request = comm.isend(data, peer)",
        "comm.probe(peer); request = comm.irecv(peer); request.test()",
        "request.wait()",
    ),
    "mid-send": (
        "comm.probe(peer); request = comm.irecv(peer); request.test()",
        "request = comm.isend(data, peer)",
        "request.wait()",
    ),
    "clogged": ("pass", "pass", "[comm.send(data[:7000], peer) for _ in range(10_000)]"),
}


@pytest.mark.parametrize(
    ("scenario", "ending", "rank"),
    [
        pytest.param(scenario, ending, rank, marks=() if (n + rank) % 2 else pytest.mark.heavy)
        for n, scenario in enumerate(SCENARIOS)
        for ending in ("SIGKILL", "SIGSTOP")
        for rank in (0, 1)
    ],
)
@pytest.mark.quick("mid-recv-SIGKILL-1", "barrier-SIGSTOP-0")
def test_a_killed_or_cut_off_peer_is_a_peer_error(bridge, scenario, ending, rank):
    victim, before, after = SCENARIOS[scenario]
    program = f"""
        data = np.zeros(5_000_000)
        comm.barrier()
        if comm.rank == {rank}:
            {victim}
        else:
            {before}
        print("ready")
        input()
        {after}
    """
    jobs = bridge.pair(program, BRIDGE_SILENCE=1.5)
    for job in jobs:
        job.says("ready")
    jobs[rank].process.send_signal(getattr(signal, ending))
    jobs[1 - rank].resume()
    jobs[1 - rank].fails_with("PeerError", f"rank {rank}", "was lost")


@pytest.mark.slow
def test_a_stopped_peer_is_a_peer_error_where_tcp_has_no_counters(bridge):
    program = """
        from mpjpy_bridge import tcp
        tcp.HAS_COUNTERS = False
        comm = mpjpy.world()
        if comm.rank:
            comm.recv(0)
            os.kill(os.getpid(), signal.SIGSTOP)
        comm.sendrecv(None, 1)
    """
    jobs = [bridge.start(f"{job}/2", program, BRIDGE_SILENCE=1.5) for job in range(2)]
    jobs[0].fails_with("PeerError", "rank 1", "was lost")


def test_the_survivors_of_a_killed_job_go_on_talking(bridge):
    program = """
        comm = mpjpy.world()
        comm.barrier()
        if comm.rank == 1:
            comm.recv(0), comm.recv(2)
            os.kill(os.getpid(), signal.SIGKILL)
        comm.send(None, 1)
        try:
            comm.recv(1)
        except mpjpy.PeerError:
            comm.send(comm.rank, 2 - comm.rank)
            print("got", comm.recv(2 - comm.rank))
    """
    jobs = [bridge.start(f"{job}/3", program) for job in range(3)]
    for rank in 0, 2:
        jobs[rank].succeeds()
        assert jobs[rank].output == f"got {2 - rank}\n"


@pytest.mark.slow
def test_a_peer_that_computes_while_it_holds_the_gil_is_not_lost(bridge):
    program = """
        import ctypes
        comm.barrier()
        if comm.rank == 0:
            ctypes.PyDLL(None).sleep(4)
        assert comm.allgather(np.ones(500_000))[peer].sum() == 500_000
    """
    for job in bridge.pair(program, BRIDGE_SILENCE=1.5):
        job.succeeds()


def test_a_deadlock_across_jobs_is_reported_on_every_rank(bridge):
    program = """
        comm = mpjpy.world()
        comm.allgather(np.zeros(500_000))
        try:
            comm.recv((comm.rank + 1) % 3)
        except mpjpy.DeadlockError:
            print("deadlock")
    """
    jobs = [bridge.start(f"{n}/2", program, (2, None)[n], DEADLOCK_AFTER=0.2) for n in range(2)]
    for job in jobs:
        job.succeeds()
    assert [job.output.count("deadlock") for job in jobs] == [2, 1]


@pytest.mark.slow
def test_a_job_that_finalizes_mpi_itself_still_delivers_and_ends(bridge):
    program = """
        comm = mpjpy.world()
        if comm.rank < 2:
            from mpi4py import MPI
            comm.send(np.arange(500_000), 2)
            MPI.Finalize()
        else:
            assert all(np.array_equal(comm.recv(rank), np.arange(500_000)) for rank in (0, 1))
    """
    for job in bridge.start("0/2", program, ranks=2), bridge.start("1/2", program):
        job.succeeds()
