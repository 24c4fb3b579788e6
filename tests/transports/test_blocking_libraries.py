"""A rank posts a receive, and then waits for the sender in a library that keeps the GIL."""

import textwrap

import pytest

from jobs import run_script

pytestmark = pytest.mark.job

SHARED_MEMORY = {
    "on": {"MPJPY_WINDOW": "1"},
    "off": {"MPJPY_WINDOW": "0"},
    "tiny": {"MPJPY_WINDOW": "1", "MPJPY_WINDOW_SIZE": "256k"},
}
PRELUDE = """
import ctypes, sys, time
import numpy as np
from mpi4py import MPI
import mpjpy

comm = mpjpy.world()
kind = ctypes.c_int if MPI._sizeof(MPI.Comm) == 4 else ctypes.c_void_p
handle = kind.from_address(MPI._addressof(MPI.COMM_WORLD))

def barrier_with_gil():
    ctypes.PyDLL(MPI.__file__).MPI_Barrier(handle)
"""
every_route = pytest.mark.parametrize("segment", SHARED_MEMORY)


def succeeds(source, segment, level="multiple", **env):
    env |= SHARED_MEMORY[segment] | {"MPI4PY_RC_THREAD_LEVEL": level}
    job = run_script(2, PRELUDE + textwrap.dedent(source) + "\nprint('done')", env=env)
    assert (job.returncode, job.stderr) == (0, "")
    return job.stdout.count("done") == 2


@every_route
@pytest.mark.parametrize("level", ["multiple", "funneled"])
@pytest.mark.quick("multiple-on", "funneled-off")
def test_a_send_returns_and_its_receiver_needs_it_no_more(segment, level):
    source = """
    def polling(data, dest):
        request = comm.isend(data, dest)
        while not request.test():
            pass

    def check(send, count, view=lambda a: a, out=None):
        data = view(np.arange(float(count)))
        if comm.rank == 0:
            barrier_with_gil()
            send(data, 1)
            data[...] = -1
        else:
            request = comm.irecv(0, out=out)
            barrier_with_gil()
        barrier_with_gil()
        if comm.rank == 1:
            assert np.array_equal(request.wait(), data)
        barrier_with_gil()  # the sender is here while the receiver takes the data

    for count in 10_000, 1 << 18, 5_000_000:
        check(comm.send, count)
        check(comm.send, count, lambda a: a[::-1], np.zeros(count)[::-1])
    check(comm.send, 600_000, lambda a: a.reshape(600, 1000).T, np.zeros((600, 1000)).T)
    check(comm.send, 600_000, lambda a: a.reshape(1000, 600), np.zeros((600, 1000)).T)
    check(lambda *given: comm.send(*given, timeout=30), 1 << 18)
    check(lambda *given: comm.isend(*given).wait(), 5_000_000)
    check(polling, 5_000_000)
    """
    assert succeeds(source, segment, level)


@every_route
@pytest.mark.quick("off")
def test_the_receiver_may_have_begun_to_take_the_message(segment):
    source = """
    data = np.arange(3e6)
    for out in None, np.zeros(data.size)[::-1]:
        if comm.rank == 0:
            comm.send(changing := data.copy(), 1)
            changing[:] = -1
        else:
            comm.probe(0)
            request = comm.irecv(0, out=out)
            request.test()
        barrier_with_gil()
        if comm.rank == 1:
            assert np.array_equal(request.wait(), data)
        barrier_with_gil()
    """
    assert succeeds(source, segment, "funneled")


@every_route
@pytest.mark.quick("on")
def test_sends_go_on_past_the_credits_and_with_long_descriptions(segment):
    source = """
    payloads = [np.full(1 << 17, n) for n in range(20)] + [list(range(100_000))]
    payloads += [np.full(500, n) for n in range(100)]
    if comm.rank == 0:
        for payload in payloads:
            comm.send(payload, 1)
    else:
        requests = [comm.irecv(0) for _ in payloads]
    barrier_with_gil()
    if comm.rank == 1:
        assert all(map(np.array_equal, mpjpy.wait_all(requests), payloads))
    """
    assert succeeds(source, segment, "funneled")


@every_route
@pytest.mark.quick("off")
def test_an_isend_arrives_while_its_sender_is_in_the_library(segment):
    source = """
    data = np.arange(1e6)
    for view, copy in (data, True), (data, False), (data[::-1], False):
        if comm.rank == 0:
            request = comm.isend(view, 1, copy=copy)
        else:
            assert np.array_equal(comm.recv(0), view)
        barrier_with_gil()
        if comm.rank == 0:
            request.wait()
    """
    assert succeeds(source, segment)


def test_a_senders_copies_stay_within_the_buffering_limit():
    source = """
    data = np.arange(3 << 17)  # 3 MiB
    for _ in range(2):  # a copy that has been received counts no longer
        if comm.rank == 0:
            comm.send(data, 1)
            comm.send(data, 1)
            try:
                comm.send(data, 1, timeout=0.3)
            except TimeoutError as error:
                request = error.request
        barrier_with_gil()
        if comm.rank == 0:
            request.wait()
            del request
        else:
            assert all(np.array_equal(comm.recv(0), data) for _ in range(3))
        comm.barrier()
        barrier_with_gil()
    """
    assert succeeds(source, "off", "funneled", MPJPY_MAX_BUFFERED="8MiB")
