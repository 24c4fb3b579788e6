"""What `run_threads` adds to the conformance suite."""

import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import mpjpy


@pytest.mark.parametrize("size", [1, 2, 16, 64])
def test_results_come_in_rank_order(size):
    got = mpjpy.run_threads(lambda comm: (comm.scan(1), comm.allgather(comm.rank), comm.mpi), size)
    assert got == [(rank + 1, list(range(size)), None) for rank in range(size)]


@pytest.mark.parametrize("wait", ["recv", "barrier", "dup"])
def test_an_exception_ends_the_other_ranks_and_reaches_the_caller(wait):
    unwound, before = [], set(threading.enumerate())

    def program(comm):
        try:
            with comm.dup() as twin:
                comm.barrier()
                if comm.rank == 2:
                    raise KeyError("lost")
                getattr(twin, wait)()
        finally:
            unwound.append(comm.rank)

    with pytest.raises(KeyError, match="lost") as caught:
        mpjpy.run_threads(program, 4)
    assert caught.value.__notes__ == ["This was raised on rank 2 of 4."]
    assert sorted(unwound) == [0, 1, 2, 3]
    assert set(threading.enumerate()) <= before


def test_the_roots_bad_argument_is_the_error_that_is_raised():
    with pytest.raises(mpjpy.UnsupportedTypeError):
        mpjpy.run_threads(lambda comm: comm.bcast(object()), 5)


def test_waiting_for_a_rank_that_has_returned_is_an_error():
    with pytest.raises(mpjpy.PeerError, match="rank 0"):
        mpjpy.run_threads(lambda comm: comm.rank and comm.barrier(), 2)


def test_ranks_share_no_payload():
    data = np.arange(5000.0)
    _, got = mpjpy.run_threads(lambda comm: comm.bcast(data), 2)
    assert np.array_equal(got, data)
    assert not np.shares_memory(got, data)


@pytest.mark.parametrize(("function", "size"), [(print, 0), (print, 2.0), (None, 2)])
def test_bad_arguments_are_refused(function, size):
    with pytest.raises(ValueError, match=r"size must|expected a function"):
        mpjpy.run_threads(function, size)


def test_no_mpi_is_started():
    source = "import mpjpy, sys; mpjpy.run_threads(mpjpy.Comm.barrier, 2); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", source], text=True, timeout=60).split()
    assert "mpjpy_threads" in modules
    assert "mpi4py.MPI" not in modules


@pytest.mark.slow
def test_a_deadlock_in_a_collective_is_reported_and_breaks_the_comm():
    def program(comm):
        with pytest.raises(mpjpy.DeadlockError):
            comm.recv(0) if comm.rank else comm.barrier()
        if comm.rank == 0:
            with pytest.raises(mpjpy.WrongStateError, match="DeadlockError"):
                comm.barrier()

    mpjpy.run_threads(program, 2)


def test_a_comm_cannot_be_made_directly():
    with pytest.raises(TypeError, match=r"mpjpy\.world\(\)"):
        mpjpy.Comm()


def test_tracemalloc_may_stop_while_requests_advance():
    def rank(comm):
        tracemalloc.start()
        request = comm.irecv()
        for _ in range(3):
            sum(range(50_000))  # keeps the GIL while the thread that advances requests wakes
            tracemalloc.stop()
            tracemalloc.start()
        tracemalloc.stop()
        comm.send("whole", 0)
        return request.wait()

    assert [mpjpy.run_threads(rank, 1) for _ in range(10)] == [["whole"]] * 10
