"""Faulty mpi4py programs. `--debug` ends each, and names the fault, the ranks and the lines."""

import re

import pytest

from debugged import IMPATIENT, debugged, needs_wrappers, written
from jobs import run_job

pytestmark = [pytest.mark.job, needs_wrappers]

# Each case has what the report must match, the program, and perhaps its number of ranks.
FAULTS = {
    "dtype-same-size": ("different dtypes.*32 bytes of float64.*receives int64", """
        if rank == 0: comm.Send(np.ones(4), 1)  # here
        else: comm.Recv(np.empty(4, "i8"), 0)  # here
    """),
    "dtype-shorter": ("different dtypes.*float32.*float64", """
        if rank == 0: comm.Send(np.zeros(4, "f4"), 1, tag=3)  # here
        else: comm.Recv(np.empty(4))  # here
    """),
    "dtype-truncated": ("different dtypes.*int64.*int32", """
        if rank == 0: comm.Send(np.arange(4), 1)  # here
        else: comm.Recv([np.empty(4, "i4"), MPI.INT], 0)  # here
    """),
    "dtype-half-an-item": ("different dtypes.*12 bytes of float32", """
        if rank == 0: comm.Send(np.ones(3, "f4"), 1)  # here
        else: comm.Irecv([np.empty(3), 3, MPI.DOUBLE]).Wait()  # here
    """),
    "dtype-declared": ("int64 declared as int32", """
        if rank == 0: comm.Send([np.arange(4), 4, MPI.INT], 1)  # here
        else: comm.Recv(np.empty(4, "i4"), 0)  # here
    """),
    "dtype-requests": ("different dtypes", """
        send = comm.Isend(np.ones(50_000, "if"[rank]), other)  # here
        receive = comm.Irecv(np.empty(50_000, "if"[rank]), other)  # here
        MPI.Request.Waitall([send, receive])
    """),
    "dtype-persistent": ("different dtypes", """
        make = comm.Recv_init if rank else comm.Send_init
        request = make(np.ones(3, "qd"[rank]), other)
        request.Start()  # here
        while not request.Test(): pass
    """),
    "dtype-sendrecv-split": ("different dtypes", """
        part = comm.Split(0, -rank).Dup()
        part.Sendrecv_replace(np.ones(3, "qd"[rank]), rank, source=rank)  # here
    """),
    "dtype-derived": ("different dtypes.*float64.*int64", """
        column = MPI.DOUBLE.Create_vector(3, 1, 4).Commit()
        if rank == 0: comm.Send([np.arange(12.0), 1, column], 1)  # here
        else: comm.Recv(np.empty(3, "i8"), 0)  # here
    """),
    "dtype-matched-probe": ("different dtypes", """
        if rank == 0: comm.Send(np.ones(2), 1)  # here
        else: comm.Mprobe().Recv(np.empty(4, "f4"))  # here
    """),
    "pickle-into-array": ("a pickled object.*float64", """
        if rank == 0: comm.send([1.0, 2.0], 1)  # here
        else: comm.Recv(np.empty(99), 0)  # here
    """),
    "array-into-pickle": ("float64.*a pickled object", """
        if rank == 0: comm.Send(np.ones(3), 1)  # here
        else: comm.recv(source=0)  # here
    """),
    "dtype-bcast": ("different dtypes", """
        comm.Bcast(np.zeros(3, "qd"[rank]))  # here
    """),
    "dtype-reduction-declared": ("combines an array of float32 declared as float64", """
        comm.Allreduce(MPI.IN_PLACE, [np.ones(4, "f4"), MPI.DOUBLE])  # here
    """),
    "dtype-gather-root": ("int64 in one buffer, but .* float64", """
        comm.Gather(np.arange(2), np.empty(4))  # here
    """),
    "order-send": ("scrambled.*Fortran-ordered array of shape .2, 3.*C-ordered", """
        if rank == 0: comm.Send(np.arange(6.0).reshape(3, 2).T, 1)  # here
        else: comm.Recv(np.empty((2, 3)), 0)  # here
    """),
    "order-receive": ("scrambled", """
        if rank == 0: comm.Isend(np.eye(3), 1).Wait()  # here
        else: comm.Irecv(np.empty((3, 3), order="F"), 0).Wait()  # here
    """),
    "order-bcast": ("scrambled", """
        comm.Bcast(np.ones((4, 5), order="FC"[rank]))  # here
    """),
    "order-allreduce": ("scrambled", """
        comm.Allreduce(np.ones((4, 5), order="F"), np.empty((4, 5)))  # here
    """),
    "order-scatter": ("rows of a Fortran-ordered", """
        comm.Scatter(np.ones((2, 5), order="F"), np.empty(5))  # here
    """),
    "order-gatherv": ("scrambled", """
        comm.Gatherv(np.ones((2 + rank, 3), order="F"), [np.empty((5, 3)), [6, 9]])  # here
    """),
    "kind": ("different calls.*rank 0 calls Bcast.*rank 1 calls Allreduce", """
        if rank == 0: comm.Bcast(np.ones(1))  # here
        else: comm.Allreduce(np.ones(1), np.ones(1))  # here
    """),
    "kind-case": ("different calls.*bcast.*Bcast", """
        if rank == 0: comm.bcast(np.ones(1))  # here
        else: comm.Bcast(np.ones(1))  # here
    """),
    "kind-non-blocking": ("different calls", """
        if rank == 0: comm.Barrier()  # here
        else: comm.Ibarrier().Wait()  # here
    """),
    "root": ("different roots.*root=0.*root=1", """
        comm.bcast(1, root=rank)  # here
    """),
    "root-of-four": ("different roots.*rank 3 calls Reduce with root=1", """
        comm.Reduce(np.ones(1), np.ones(1), root=rank // 3)  # here
    """, 4),
    "op": ("different ops.*MPI.SUM.*MPI.MAX", """
        comm.Allreduce(np.ones(1), np.ones(1), [MPI.SUM, MPI.MAX][rank])  # here
    """),
    "op-lower-case": ("different ops", """
        comm.allreduce(1, op=[MPI.MIN, MPI.MAX][rank])  # here
    """),
    "size-bcast": ("different sizes.*32 bytes.*24 bytes", """
        comm.Bcast(np.ones(4 - rank))  # here
    """),
    "size-allgather": ("different sizes", """
        comm.Iallgather(np.ones(1 + rank), np.ones(2 + 2 * rank)).Wait()  # here
    """),
    "size-gatherv": ("different sizes.*rank 0.*16 bytes.*rank 2.*8 bytes", """
        comm.Gatherv(np.ones(1), [np.ones(5), [1, 1, 2, 1]])  # here
    """, 4),
    "size-alltoallv": ("different sizes", """
        comm.Alltoallv([np.ones(4), [2, 2]], [np.ones(5), [2, 3 - rank]])  # here
    """),
    "counts-allgatherv": ("different counts", """
        comm.Allgatherv(np.ones(1), [np.ones(3), [[1, 2], [2, 1]][rank]])  # here
    """),
    "overlap": ("overlap: the items 0:3 are rank 0's, and 2:5 rank 1's", """
        comm.Gatherv(np.ones(3), [np.ones(6), [3, 3], [0, 2], MPI.DOUBLE])  # here
    """),
    "overlap-stride": ("overlap", """
        comm.Alltoallv(np.ones(4), [np.ones(4), (2, 1)])  # here
    """),
    "past-the-end": ("items 4:7 for rank 1, but its buffer has 6", """
        comm.Scatterv([np.ones(6), ([3, 3], [0, 4])], np.ones(3))  # here
    """),
    "skip-to-the-end": ("skips.*rank 1 has reached the end", """
        if rank == 0: comm.bcast(1)  # here
    """),
    "skip-to-finalize": ("skips.*rank 0 has reached the end", """
        if rank == 1: comm.Barrier()  # here
        MPI.Finalize()
    """),
    "skip-to-free": ("skips", """
        part = comm.Dup()
        if rank == 0: part.Bcast(np.ones(1))  # here
        part.Free()  # here
    """),
    "skip-split": ("different calls", """
        if rank != 2: comm.Split(0)  # here
        comm.Barrier()  # here
    """, 3),
    "deadlock-receives": ("deadlock.*rank 0 waits in recv from rank 1.*rank 1 waits", """
        comm.recv(source=other)  # here
    """),
    "deadlock-sends": ("deadlock.*waits in Send to rank.*receive first", """
        comm.Send(np.ones(1 << 20), other)  # here
        comm.Recv(np.ones(1 << 20), other)
    """),
    "deadlock-tag": ("deadlock.*with tag 2.*sent tag 1", """
        comm.send(0, other, tag=1)  # here
        comm.recv(source=other, tag=2)  # here
    """),
    "deadlock-any-source": ("deadlock.*ranks 0-3 wait alike.*any rank", """
        comm.Probe()  # here
    """, 4),
    "deadlock-collective": ("deadlock.*waits in Barrier.*waits in Recv", """
        if rank == 0: comm.Barrier()  # here
        if rank == 1: comm.Recv(np.ones(1), 0)  # here
        if rank == 2: comm.Barrier()
    """, 3),
    "deadlock-two-communicators": ("deadlock", """
        both = [comm, comm.Dup()]
        both[rank].Barrier()  # here
    """),
    "deadlock-waitall": ("deadlock.*waits in Waitall.*for Irecv from rank . with tag 5", """
        requests = [comm.Isend(np.ones(1), other), comm.Irecv(np.ones(1), other)]
        requests.append(comm.Irecv(np.ones(1), other, tag=5))  # here
        MPI.Request.Waitall(requests)  # here
    """),
    "deadlock-waitany": ("deadlock.*waitany", """
        MPI.Request.waitany([comm.irecv(source=other, tag=n) for n in (1, 2)])  # here
    """),
    "deadlock-ended": ("deadlock.*rank 0 has reached the end|rank 1 waits.*rank 0 has reached", """
        if rank == 1: comm.recv(source=0)  # here
    """),
    "deadlock-self": ("deadlock.*Ssend to rank 0", """
        comm.Ssend(np.ones(1), 0)  # here
    """, 1),
    "deadlock-mixed": ("wait for each other.*rank 0 waits in recv.*rank 1 waits in Allreduce", """
        import mpjpy; ours = mpjpy.world()
        if rank == 0: ours.recv(1)  # here
        comm.Allreduce(np.ones(1), np.ones(1))  # here
    """),
    "deadlock-mixed-collective": ("wait for each other", """
        import mpjpy; ours = mpjpy.world().dup()
        if rank == 0: ours.mpi.recv(source=1)  # here
        ours.allreduce(1)  # here
    """),
    "deadlock-beside-a-thread": ("deadlock", """
        import threading; threading.Thread(target=time.sleep, args=[99], daemon=True).start()
        comm.recv(source=other)  # here
    """),
    "changed-send": ("buffer has changed.*Isend|buffer has changed.*not what was sent", """
        data = np.ones(4)
        request = comm.Isend(data, other)  # here
        data[3] = 2
        comm.Recv(np.empty(4), other)
        request.Wait()
    """),
    "changed-receive": ("buffer has changed", """
        data = np.empty(4)
        request = comm.Irecv(data, other)  # here
        comm.Ssend(np.ones(4), other); comm.Barrier()
        data[:] = 0
        request.Wait()
    """),
    "changed-collective": ("buffer has changed.*Iallreduce", """
        data = np.ones(4)
        request = comm.Iallreduce(data, np.ones(4))  # here
        data += 1
        request.Wait()
    """),
    "freed-send": ("freed while its request is pending.*Isend", """
        if rank == 0: comm.Isend(np.ones(1 << 20), 1)  # here
        else: comm.Recv(np.ones(1 << 20), 0)
    """),
    "freed-receive": ("freed while its request is pending.*Irecv", """
        def post():
            request = comm.Irecv(np.empty((4, 4))[1], other)  # here
        post()
    """),
    "freed-memory": ("freed while its request is pending.*Irecv", """
        memory = MPI.Alloc_mem(64)
        request = comm.Irecv(memory, other)  # here
        MPI.Free_mem(memory)
    """),
    "never-completed": ("never completed.*Irecv.*still pending", """
        request = comm.Irecv(np.ones(1), other)  # here
    """),
    "never-completed-dropped": ("never completed.*isend.*dropped", """
        if rank == 0: comm.isend("x", 1)  # here
        comm.Barrier()
    """),
}  # fmt: skip


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.quick("dtype-same-size", "order-scatter", "root", "deadlock-mixed", "freed-send")
def test_a_fault_ends_the_job_and_is_named_with_its_lines(tmp_path, name):
    words, *program = FAULTS[name]
    job, places = debugged(tmp_path, *program)
    assert job.returncode == 1, job.stderr
    assert re.search(words, job.stderr, re.DOTALL), job.stderr
    assert [place for place in places if not re.search(rf"{place}\b", job.stderr)] == []
    assert job.stderr.count("mpjpy --debug") <= 1


def test_the_module_does_the_same_under_any_launcher(tmp_path):
    path, places = written(tmp_path, "print(f'{sys.argv[1:]} {__name__}')\ncomm.recv()  # here")
    job = run_job(2, "-u", "-m", "mpjpy.debug", path, "-n", env=IMPATIENT)
    assert job.returncode != 0 and job.stdout.count("['-n'] __main__") == 2
    assert "deadlock" in job.stderr and places[0] in job.stderr


@pytest.mark.parametrize("start", ["rc.thread_level = 'single'", "rc.initialize = False"])
@pytest.mark.slow
def test_a_deadlock_is_found_however_the_program_starts_mpi(tmp_path, start):
    head = f"from mpi4py import rc; {start}\nfrom mpi4py import MPI\n"
    job, _ = debugged(
        tmp_path, "MPI.Is_initialized() or MPI.Init(); MPI.COMM_WORLD.recv()", 2, head
    )
    assert job.returncode == 1 and "deadlock" in job.stderr


@pytest.mark.slow
def test_an_untested_mpi4py_is_refused(tmp_path):
    head = "import mpi4py; mpi4py.__version__ = '9.0.0'\n"
    job, _ = debugged(tmp_path, "from mpi4py import MPI", 1, head)
    assert job.returncode == 1 and "needs mpi4py 4.0 or 4.1, but this is 9.0.0" in job.stderr
