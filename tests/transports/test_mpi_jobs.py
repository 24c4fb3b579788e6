"""What depends on a setting, or on how a process starts and ends."""

import shutil
import sys

import pytest

import waits
from jobs import run_script

pytestmark = pytest.mark.job

SHARED_MEMORY = {
    "on": {"MPJPY_WINDOW": "1"},
    "off": {"MPJPY_WINDOW": "0"},
    "tiny": {"MPJPY_WINDOW": "1", "MPJPY_WINDOW_SIZE": "256k"},
}
# At this level no thread advances a transfer, so a test can stall one.
NO_PROGRESS_THREAD = {"MPI4PY_RC_THREAD_LEVEL": "serialized"}
IMPORTS = f"""
    {waits.IMPORT}
    import resource, sys
    import numpy as np
    from mpi4py import MPI
    import mpjpy
"""


def output(ranks, source, *arguments, **options):
    job = run_script(ranks, IMPORTS + source, *arguments, **options)
    assert (job.returncode, job.stderr) == (0, "")
    return job.stdout.split()


@pytest.mark.parametrize(
    ("segment", "routes"),
    [
        ("on", "eager fifo fifo fifo fifo fifo direct"),
        ("off", "eager direct direct eager chunked chunked direct"),
        ("tiny", "eager fifo fifo fifo chunked fifo direct"),
    ],
)
def test_each_message_takes_its_route(segment, routes):
    if segment == "on" and shutil.disk_usage("/dev/shm").free < 32 << 20:
        pytest.skip("needs 32 MiB free in /dev/shm, where jobs that were killed leave MPI's files")
    source = """
    comm = mpjpy.world()
    transport, data = comm._members.network.transport, np.arange(600_000.0)
    for send, payload in [
        (comm.send, data[:100]), (comm.send, data[:400_000]), (comm.send, data),
        (comm.isend, data[:4000:2]), (comm.isend, data[:200_000:2]), (comm.send, data[::2]),
        (lambda *given: comm.isend(*given, copy=False).wait(), data),
    ]:
        if comm.rank == 0:
            before = transport.routes
            send(payload, 1)
            routes = transport.routes
            print(*[name for name in routes if routes[name] > before[name]] or ["eager"])
        else:
            assert np.array_equal(comm.recv(0), payload)
        comm.mpi.Barrier()
    """
    assert output(2, source, env=SHARED_MEMORY[segment]) == routes.split()


def test_a_full_segment_falls_back_to_chunks_and_is_used_again():
    source = """
    comm = mpjpy.world()
    transport, data = comm._members.network.transport, np.arange(4000.0)[::2]
    for _ in range(2):
        before = transport.routes
        sends = [comm.isend(data + n, 1 - comm.rank, n, byteorder="big") for n in range(40)]
        sends += [comm.isend(data[::-1], 1 - comm.rank, 40) for _ in range(40)]
        comm.mpi.Barrier()
        assert all(np.array_equal(comm.recv(tag=40), data[::-1]) for _ in range(40))
        assert all(np.array_equal(comm.recv(tag=n), data + n) for n in reversed(range(40)))
        mpjpy.wait_all(sends)
        comm.mpi.Barrier()
        if comm.rank == 0:
            print(all(transport.routes[name] > before[name] for name in ("fifo", "chunked")))
    """
    assert output(2, source, env=SHARED_MEMORY["tiny"]) == ["True", "True"]


@pytest.mark.parametrize("segment", ["on", "off"])
@pytest.mark.parametrize("count", [10, 500, 4000, 100_000])
@pytest.mark.quick("10-on", "100000-off")
def test_senders_wait_at_the_buffering_limit_and_then_go_on(segment, count):
    source = """
    comm, count = mpjpy.world(), int(sys.argv[1])
    if comm.rank == 0:
        try:
            for n in range(100_000):
                comm.send(np.full(count, n, "i8"), 1)
        except mpjpy.DeadlockError as error:  # so no more room will come
            comm.mpi.Barrier()
            waiting = comm.isend(n, 1, 1)
            mpjpy.wait_all([error.request, waiting])
            print(n)
    else:
        try:
            comm.recv(0, 1)
        except mpjpy.DeadlockError:
            comm.mpi.Barrier()
        for n in range(comm.recv(0, 1) + 1):
            assert (comm.recv(0, 0) == n).all()
    """
    limit = 4 << 20
    env = {
        **SHARED_MEMORY[segment],
        "MPJPY_MAX_BUFFERED": str(limit),
        "MPJPY_DEADLOCK_AFTER": "0.1",
    }
    (sent,) = output(2, source, count, env=env)
    in_senders_fifos = 3 * (segment == "on" and count == 100_000)  # as many as its credits cover
    assert (int(sent) - in_senders_fifos) * count * 8 <= limit
    assert int(sent) * (count * 8 + 1000) >= limit / 2


@pytest.mark.parametrize("segment", ["on", "off"])
@pytest.mark.parametrize("ending", ["pass", "MPI.Finalize()"])
@pytest.mark.quick("pass-on", "MPI.Finalize()-off")
def test_a_dropped_isend_arrives_although_its_sender_ends(segment, ending):
    source = f"""
    comm, data = mpjpy.world(), np.arange(300_000.0)
    for payload in data[:3], data, data[::2]:
        if comm.rank == 0:
            comm.isend(payload, 1)
        else:
            print(np.array_equal(comm.recv(0), payload))
    {ending}
    if MPI.Is_finalized():
        for call in comm.recv, lambda: mpjpy.Comm.from_mpi(MPI.COMM_WORLD):
            try:
                call()
            except mpjpy.WrongStateError:
                continue
            sys.exit("no error after Finalize")
    """
    assert output(2, source, env=SHARED_MEMORY[segment]) == ["True"] * 3


def test_sub_communicators_work_before_and_without_the_world():
    source = """
    world, data = MPI.COMM_WORLD, np.arange(50_000.0)
    for part in world.Split(world.rank // 2), world.Split(world.rank % 2), world:
        ranks, comm = part.allgather(world.rank), mpjpy.Comm.from_mpi(part)
        got = comm.sendrecv((data + world.rank)[::2], (comm.rank + 1) % comm.size)
        same = world.gather(np.array_equal(got, data[::2] + ranks[comm.rank - 1]))
        if same:
            print(all(same))
    """
    assert output(3, source) == ["True"] * 3


def test_a_process_without_a_launcher_is_a_world_of_one():
    source = """
    print(mpjpy.world().size, mpjpy.world().sendrecv("me", 0))
    """
    assert output(None, source) == ["1", "me"]


@pytest.mark.heavy
@pytest.mark.parametrize("segment", ["on", "off"])
def test_a_transfer_that_stalls_times_out_with_its_request(segment):
    source = """
    comm, data = mpjpy.world(), np.arange(4e6)[::2]
    if comm.rank == 0:
        try:
            comm.send(data, 1, sync=True, timeout=0)
        except TimeoutError as error:
            comm.mpi.Barrier()
            comm.mpi.Barrier()
            error.request.wait()
    else:
        comm.mpi.Barrier()
        comm.probe(0)
        try:
            comm.recv(0, timeout=0.01)
        except TimeoutError as error:
            comm.mpi.Barrier()
            print(np.array_equal(error.request.wait(), data))
    """
    assert output(2, source, env=SHARED_MEMORY[segment] | NO_PROGRESS_THREAD) == ["True"]


@pytest.mark.heavy
@pytest.mark.skipif(sys.maxsize < 2**32, reason="needs a 64-bit address space")
@pytest.mark.parametrize("segment", ["on", "off"])
def test_two_and_a_half_gibibytes_arrive(segment):
    source = """
    comm, size = mpjpy.world(), 5 << 29
    pattern = np.random.default_rng(0).integers(0, 256, 1_000_003, np.uint8)
    if comm.rank == 0:
        data = np.resize(pattern, size)
        comm.send(data, 1)
        comm.send(data[::-1], 1)
    else:
        status = mpjpy.Status()
        data = comm.recv(0, status=status)
        pieces = np.split(data, range(pattern.size, size, pattern.size))
        intact = lambda: all(np.array_equal(piece, pattern[: piece.size]) for piece in pieces)
        print(intact(), status.nbytes)
        data[:] = 0
        comm.recv(0, out=data[::-1])
        print(intact())
    """
    assert output(2, source, env=SHARED_MEMORY[segment], timeout=110) == [
        "True",
        str(5 << 29),
        "True",
    ]


@pytest.mark.heavy
@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss counts KiB on Linux")
@pytest.mark.parametrize("segment", ["on", "off"])
def test_a_strided_gibibyte_streams_in_bounded_memory(segment):
    source = """
    comm, rows = mpjpy.world(), 1 << 20
    view = np.full((rows, 130), -1.0)[:, 1:-1]
    row, column = np.arange(128.0), np.arange(rows)[:, None] * 128.0
    if comm.rank == 0:
        np.add(row, column, out=view)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if comm.rank == 0:
        comm.send(view, 1)
    else:
        comm.probe(0)
        comm.recv(0, out=view)
    extra = comm.mpi.gather(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    view -= row
    view -= column
    assert not view.any()
    print(*extra or ())
    """
    extra = output(2, source, env=SHARED_MEMORY[segment], timeout=110)
    assert [int(kibibytes) < 64 << 10 for kibibytes in extra] == [True, True]


@pytest.mark.parametrize("segment", ["on", "off"])
@pytest.mark.quick("off")
def test_interrupted_receives_lose_no_message(segment):
    source = """
    import signal
    comm, data = mpjpy.world(), np.arange(2e6)[::2]
    if comm.rank == 0:
        try:
            comm.send(data, 1, sync=True, timeout=0)
        except TimeoutError as error:
            comm.send("after", 1)
            comm.mpi.Barrier()
            comm.mpi.Barrier()
            error.request.wait()
    else:
        comm.mpi.Barrier()  # until now nothing was taken in, so the transfer cannot end
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for tag in 5, 0:
            comm.probe(0)
            try:
                with waits.once_waiting(comm, waits.signalling(signal.SIGINT)):
                    comm.recv(0, tag)
            except KeyboardInterrupt as error:
                print(error.request is not None)
        comm.mpi.Barrier()
        print(np.array_equal(comm.recv(0, out=np.zeros(data.size)), data), comm.recv(0))
    """
    env = SHARED_MEMORY[segment] | NO_PROGRESS_THREAD
    assert output(2, source, env=env) == ["False", "True", "True", "after"]


def test_a_payload_that_waits_keeps_its_mpi_tag_from_later_ones():
    source = """
    from mpjpy_mpi import network
    transport = network.MpiTransport  # as an MPI with tags for three payloads would make it
    network.MpiTransport = lambda *given: transport(*given[:5], 6, *given[6:])
    comm = mpjpy.world()
    if comm.rank == 0:
        comm.isend(np.full(40_000, 1.0), 1, 1, copy=False)
        for _ in range(5):
            comm.send(np.zeros(40_000), 1, 0)
        sends = [comm.isend(np.full(40_000, float(tag)), 1, tag, copy=False) for tag in (2, 3)]
        try:
            comm.isend(np.zeros(40_000), 1, 4, copy=False)
        except mpjpy.LimitError:
            print("refused")
        comm.mpi.Barrier()
    else:
        for _ in range(5):
            comm.recv(0, 0)
        comm.mpi.Barrier()
        assert [comm.recv(0, tag)[0] for tag in (3, 2, 1)] == [3, 2, 1]
    """
    assert output(2, source, env={"MPJPY_MAX_BUFFERED": "0"}) == ["refused"]


@pytest.mark.slow
def test_a_sender_sleeps_while_its_receiver_computes_for_long():
    source = """
    import time
    comm, data = mpjpy.world(), np.arange(3e6)
    comm.barrier()
    if comm.rank == 0:
        before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
        comm.send(data, 1)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before > 50)
    else:
        time.sleep(2)
        assert np.array_equal(comm.recv(0), data)
    """
    assert output(2, source, env=NO_PROGRESS_THREAD) == ["True"]


def test_an_error_of_mpis_is_raised_as_mpi4pys_exception():
    source = """
    from mpjpy.engine import add_transport, wait_until
    from mpjpy_mpi._transport import MpiTransport
    from mpjpy_mpi.network import private_copy, process_engine

    # The transport believes in a second rank, and so asks MPI for that rank's messages.
    comm, engine = private_copy(MPI.COMM_WORLD), process_engine()
    transport = MpiTransport(comm, comm, comm, None, np.zeros((2, 2), int), 100, False)
    add_transport(engine, transport, True)
    try:
        wait_until(engine, lambda: False, 30)
    except MPI.Exception as error:
        print(error.Get_error_class() == MPI.ERR_RANK)
    """
    assert output(1, source) == ["True"]


@pytest.mark.slow
@pytest.mark.parametrize("before", ["", "mpjpy.world()"], ids=["first", "after-world"])
def test_ranks_say_what_they_wait_for_when_another_does_not_make_the_comm(before):
    source = f"""
    {before}
    world = MPI.COMM_WORLD.Dup()

    class Reporting:
        def write(self, text):
            if text:
                sys.__stderr__.write(text)
                MPI.COMM_WORLD.send(None, 2)
        flush = sys.__stderr__.flush

    sys.stderr = Reporting()
    if world.rank == 2:
        MPI.COMM_WORLD.recv(source=0), MPI.COMM_WORLD.recv(source=1)
    assert mpjpy.Comm.of(world).allreduce(1) == 3
    """
    job = run_script(3, IMPORTS + source)
    assert job.returncode == 0
    for rank, line in zip((0, 1), sorted(job.stderr.splitlines()), strict=True):
        assert line.startswith(f"mpjpy: rank {rank} has waited {5 + rank} s at <string>:")
        assert "first Comm.of are collective: all 3 ranks" in line
