"""On a large communicator, only connected peers get a close notice. The others must ask."""

import threading

import numpy as np
import pytest

import mpjpy
from jobs import run_script
from mpjpy import PeerError, run_threads

SIZE = 24
pytestmark = [pytest.mark.timeout(60), pytest.mark.filterwarnings("ignore:.*closed a communicator")]


def poll(comm):
    request = comm.irecv(0)
    while not request.test():
        pass


def probe(comm):
    while comm.iprobe(0) is None:
        pass


def retry(comm):
    while True:
        try:
            return comm.recv(0, timeout=0.001)
        except TimeoutError:
            pass


def flood(comm):
    while True:
        comm.send(1, 0)
        comm.iprobe(comm.rank)


def drop(comm):
    comm.irecv(0, out=np.zeros(1))
    comm.recv(comm.rank, timeout=30)


WAITS = [
    lambda comm: comm.recv(0),
    lambda comm: comm.probe(0),
    lambda comm: comm.send(1, 0, sync=True),
    lambda comm: mpjpy.wait_any([comm.irecv(comm.rank), comm.irecv(0)]),
    lambda comm: mpjpy.wait_all([comm.irecv(0)]),
    *[poll, probe, retry, flood, drop],
]


@pytest.mark.parametrize("wait", WAITS)
@pytest.mark.parametrize("how", ["has closed", "has left", "has dropped"])
def test_an_unconnected_peer_learns_that_a_rank_has_left_even_while_that_computes(wait, how):
    gone, learnt = threading.Event(), threading.Event()

    def program(world):
        comm = world.dup()
        if world.rank == 0:
            if how == "has closed":
                comm.close()
            elif how == "has dropped":
                del comm
                world.iprobe()
            gone.set()
            assert how == "has left" or learnt.wait(30)
            return comm if how == "has left" else None
        if world.rank == 13:
            assert gone.wait(30)
            with pytest.raises(PeerError, match=f"rank 0,? (which )?{how}"):
                wait(comm)
            learnt.set()
        assert learnt.wait(30)

    run_threads(program, SIZE)


@pytest.mark.slow
def test_a_wait_for_any_rank_gets_every_message_and_ends_once_all_have_left():
    def program(comm):
        if comm.rank:
            return comm.send(comm.rank, 0) if comm.rank % 5 == 0 else None
        got = []
        with pytest.raises(PeerError, match="all the others have left"):
            while True:
                got.append(comm.recv())
        return sorted(got)

    assert run_threads(program, 100)[0] == list(range(5, 100, 5))


@pytest.mark.parametrize("timeout", [None, 3600])
def test_every_rank_in_a_collective_names_the_one_that_left(timeout):
    together = threading.Barrier(99)

    def program(comm):
        if comm.rank != 37:
            with pytest.raises(PeerError, match="in barrier for rank 37, which has left the job"):
                comm.barrier(timeout=timeout)
            together.wait(30)

    run_threads(program, 100)


def test_every_rank_in_a_collective_names_the_one_that_gave_it_up():
    together, failed = threading.Barrier(SIZE), threading.Event()

    def program(comm):
        if comm.rank == 5:
            with pytest.raises(TimeoutError):
                comm.barrier(timeout=0)
            failed.set()
        else:
            assert failed.wait(30)
            with pytest.raises(PeerError, match=r"rank 5, .* barrier ended with TimeoutError"):
                comm.barrier()
        together.wait(30)

    run_threads(program, SIZE)


@pytest.mark.slow
def test_a_rank_that_has_closed_a_thousand_communicators_since_still_answers():
    def program(world):
        comm, others = world.dup(), world.split(world.rank < 10)
        if world.rank == 0:
            comm.close()
        for _ in range(1030 * (world.rank < 10)):
            others.dup().close()
        world.barrier()
        if world.rank == 13:
            with pytest.raises(PeerError, match="rank 0, which has closed"):
                comm.recv(0)

    run_threads(program, SIZE)


@pytest.mark.job
@pytest.mark.slow
def test_processes_learn_of_unconnected_peers_that_are_in_mpi4py_or_have_exited():
    source = """
    import mpjpy
    world = mpjpy.world()
    comm = world.dup()

    def fails(call, words):
        try:
            call()
        except mpjpy.PeerError as error:
            assert words in str(error), error
            print("learnt", flush=True)

    if comm.rank == 0:
        comm.close()
    elif comm.rank == 7:
        fails(lambda: comm.recv(0), "rank 0, which has closed")
    request = world.mpi.Ibarrier()
    while not request.Test():
        __import__("time").sleep(0.01)
    if comm.rank == 7:
        fails(lambda: world.recv(0), "rank 0, which has left")
        fails(world.recv, "all the others have left")
    """
    job = run_script(10, source)
    assert (job.returncode, job.stdout.count("learnt")) == (0, 3), job.stderr
