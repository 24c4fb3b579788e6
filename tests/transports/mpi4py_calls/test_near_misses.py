"""Correct mpi4py programs that resemble faulty ones. `--debug` says and changes nothing."""

import subprocess

import pytest

from debugged import debugged, needs_wrappers

pytestmark = [pytest.mark.job, needs_wrappers]

# C code that needs no mpi.h: it is given mpi4py's handles, and linked against nothing.
C_CODE = """
typedef void *handle;
int MPI_Send(void *, int, handle, int, int, handle), MPI_Bcast(void *, int, handle, int, handle);
int MPI_Recv(void *, int, handle, int, int, handle, void *);
int give(void *data, int count, handle type, int to, handle comm) {
    return MPI_Send(data, count, type, to, 0, comm);
}
int take(void *data, int count, handle type, int from, handle comm) {
    long status[16];
    return MPI_Recv(data, count, type, from, 0, comm, status);
}
int share(void *data, int count, handle type, int root, handle comm) {
    return MPI_Bcast(data, count, type, root, comm);
}
"""
WITH_C = """
        import ctypes
        ctypes.CDLL(MPI.__file__, ctypes.RTLD_GLOBAL)
        def in_c(name, data, peer, library=ctypes.CDLL("./c_code.so")):
            types = MPI.Datatype.fromcode(data.dtype.char).handle, comm.handle
            kind, world = (ctypes.c_void_p(each) for each in types)
            assert not library[name](data.ctypes, data.size, kind, peer, world)
"""
NEAR_MISSES = {
    "bytes-into-array": """
        data = np.empty(2)
        comm.Sendrecv(np.ones(2).tobytes(), other, recvbuf=data)
        assert data.tolist() == [1, 1]
    """,
    "array-as-bytes": """
        comm.Sendrecv([np.ones(2), MPI.BYTE], other, recvbuf=[np.empty(16, "u1"), MPI.BYTE])
    """,
    "long-and-long-long": """
        comm.Sendrecv(np.ones(2, "l"), other, recvbuf=np.empty(2, "q"))
    """,
    "complex-as-doubles": """
        comm.Sendrecv([np.ones(2, complex), MPI.DOUBLE], other, recvbuf=np.empty(4))
    """,
    "array-module": """
        import array
        comm.Sendrecv(array.array("d", [1, 2]), other, recvbuf=np.empty(2))
    """,
    "longer-buffer": """
        status = MPI.Status()
        comm.Sendrecv(np.ones(2), other, 7, np.empty(9), status=status)
        assert (status.source, status.tag, status.Get_count(MPI.DOUBLE)) == (other, 7, 2)
    """,
    "empty-of-any-dtype": """
        comm.Sendrecv(np.array([]), other, recvbuf=np.empty(3, "i4"))
    """,
    "column-into-row": """
        column, row = MPI.DOUBLE.Create_vector(3, 1, 4).Commit(), np.empty(3)
        request = comm.Isend([np.arange(12.0), 1, column], other)
        column.Free()
        comm.Recv(row); request.Wait()
        assert row.tolist() == [0, 4, 8]
    """,
    "records": """
        from mpi4py.util.dtlib import from_numpy_dtype
        data = np.ones(3, np.dtype("i2,f8", align=True))
        comm.Sendrecv_replace([data, from_numpy_dtype(data.dtype).Commit()], other)
    """,
    "packed": """
        packed = bytearray(99)
        end = MPI.DOUBLE.Pack(np.ones(2), packed, 0, comm)
        comm.Sendrecv([packed, end, MPI.PACKED], other, recvbuf=np.empty(2))
    """,
    "two-dtypes-one-tag-waited-backwards": """
        requests = [comm.Irecv(np.empty(2, code), other) for code in "dq"]
        for code in "dq": comm.Send(np.zeros(2, code), other)
        for request in requests[::-1]: request.Wait()
    """,
    "two-dtypes-two-communicators": """
        copy = comm.Dup()
        sends = comm.Isend(np.zeros(2), other), copy.Isend(np.zeros(2, "q"), other)
        copy.Recv(np.empty(2, "q")); comm.Recv(np.empty(2)); MPI.Request.Waitall(sends)
    """,
    "any-source-by-probe": ("""
        if rank: comm.Send(np.zeros(2, "dq"[rank - 1]), 0)
        for _ in range(2 * (rank == 0)):
            comm.Probe(status=(status := MPI.Status()))
            comm.Recv(np.empty(2, "dq"[status.source - 1]), status.source)
    """, 3),
    "pickle-as-bytes": """
        import pickle
        comm.send([1], other); comm.Recv(data := bytearray(99))
        comm.Send(data, other)
        assert comm.recv() == pickle.loads(data) == [1]
    """,
    "caught-truncation": """
        if rank == 0: comm.Send(np.ones(9), 1); comm.Send(np.arange(2), 1)
        else:
            try: comm.Recv(np.empty(2), 0)
            except MPI.Exception as error: assert "72 bytes" in error.__notes__[0]
            comm.Recv(np.empty(2, int), 0)
    """,
    "pkl5": """
        from mpi4py.util import pkl5
        wrapped = pkl5.Intracomm(comm)
        request = wrapped.isend([np.ones(1 << 17)], other)
        assert wrapped.mprobe().irecv().wait()[0].sum() == 1 << 17
        request.wait()
    """,
    "fortran-at-both-ends": """
        comm.Sendrecv(np.ones((2, 3), order="F"), other, recvbuf=np.empty((2, 3), order="F"))
    """,
    "fortran-into-transpose": """
        comm.Sendrecv(np.ones((2, 3), order="F"), other, recvbuf=np.empty((3, 2)))
    """,
    "fortran-into-flat": """
        comm.Bcast(np.empty(6) if rank else np.ones((2, 3), order="F"))
    """,
    "fortran-of-one-column": """
        comm.Sendrecv(np.ones((5, 1), order="F"), other, recvbuf=np.empty((5, 1)))
    """,
    "fortran-columns-scattered": """
        comm.Scatter(np.ones((5, 2), order="F"), np.empty(5))
        comm.Gather(np.ones((5, 3), order="F"), np.empty((5, 6), order="F"))
    """,
    "one-call-on-two-lines": """
        if rank == 0: comm.Barrier(); comm.Bcast(np.ones((2, 3)), 0)
        else: comm.barrier(); comm.Bcast([np.ones(9), 6, MPI.DOUBLE], root=0)
    """,
    "in-place-on-the-root": """
        comm.Reduce(*[(MPI.IN_PLACE, np.ones(3)), (np.ones(3), None)][rank])
        comm.Gather(*[(MPI.IN_PLACE, np.ones(6)), (np.ones(3), None)][rank])
        comm.Scatterv(*[([np.ones(5), [2, 3]], MPI.IN_PLACE), (None, np.ones(3))][rank])
    """,
    "junk-off-the-root": """
        comm.Gather(np.ones(2), np.ones(1, "i2") if rank else np.ones(4))
    """,
    "own-ops": """
        op = MPI.Op.Create(lambda *_: None)
        comm.Allreduce(np.ones(1), np.ones(1), op)
        assert comm.allreduce(1, [MPI.SUM, lambda a, b: a + b][rank]) == 2
    """,
    "objects-of-any-size": """
        assert len(comm.allgather([0] * 99 * rank)[1]) == 99
    """,
    "empty-part-of-another-dtype": """
        comm.Gatherv(np.array([]) if rank else np.arange(2), [np.empty(2, int), [2, 0]])
    """,
    "gaps-and-reversed-parts": """
        comm.Allgatherv(np.ones(2), [np.ones(9), [2, 2], [6, 1], MPI.DOUBLE])
    """,
    "scatter-with-halos": """
        comm.Scatterv([np.ones(6), [4, 4], [0, 2], MPI.DOUBLE], np.ones(4))
    """,
    "interleaved-columns": """
        column = MPI.DOUBLE.Create_vector(3, 1, 2).Create_resized(0, 8).Commit()
        comm.Gatherv(np.ones(3), [np.ones((3, 2)), [1, 1], [0, 1], column])
    """,
    "halves-do-different-things": ("""
        half = comm.Split(rank % 2)
        half.Barrier() if rank % 2 else (half.bcast(1), half.allreduce(1))
        if rank: half.Free()
    """, 4),
    "collectives-waited-in-any-order": """
        requests = [comm.Ibarrier(), comm.Ibcast(np.ones(2))]
        for request in requests[:: 1 - 2 * rank]: request.Wait()
    """,
    "slow-sender": """
        time.sleep(0.6 * rank); comm.send(1, 0) if rank else comm.recv()
    """,
    "slow-rank-in-a-chain": ("""
        if rank == 2: time.sleep(0.6); comm.send(1, 1)
        if rank == 1: comm.Ssend(np.ones(comm.recv()), 0)
        if rank == 0: comm.Recv(np.ones(1), 1)
        comm.Barrier()
    """, 3),
    "slow-collective": """
        assert comm.allreduce(1, lambda a, b: time.sleep(0.6) or a + b) == 2
    """,
    "slow-unpickling": """
        class Slow:
            def __reduce__(self): return time.sleep, (0.6,)
        comm.sendrecv(Slow(), other, source=other)
    """,
    "slow-to-end": """
        time.sleep(0.6 * rank)
    """,
    "any-source-with-one-rank-gone": ("""
        if rank == 2: time.sleep(0.6); comm.send(1, 0)
        if rank == 0: comm.recv()
    """, 3),
    "short-send-buffered-beside-a-slow-receive": ("""
        if rank == 0:
            MPI.Request.Waitall([comm.Irecv(np.ones(1), 2), comm.Isend(np.ones(1), 1, tag=1)])
            comm.Sendrecv(np.ones(1), 1, 1, np.ones(1), 2)
            comm.send(0, 1, tag=2)
        if rank == 1: comm.recv(tag=2); comm.Recv(np.ones(1)); comm.Recv(np.ones(1))
        for _ in range(2 * (rank == 2)): time.sleep(0.5); comm.Send(np.ones(1), 0)
    """, 3),
    "a-thread-sends": """
        import threading
        threading.Timer(0.6, comm.send, [1, other]).start()
        comm.recv()
    """,
    "mixed-with-a-slow-rank": ("""
        import mpjpy; ours = mpjpy.world()
        if rank == 2: time.sleep(0.6); comm.send(1, 1)
        if rank == 1: ours.send(comm.recv(), 0)
        if rank == 0: ours.recv()
    """, 3),
    "rest-of-the-array-changes": """
        data = np.ones(8)
        requests = [comm.Isend([data, 4], other), comm.Irecv(data[4:6], other, tag=1)]
        data[6:] = 2
        comm.Recv(np.ones(4), tag=0); comm.Send(np.ones(2), other, tag=1)
        MPI.Request.Waitall(requests, [MPI.Status()] * 2)
    """,
    "persistent-buffer-changes-between-starts": """
        data, got = np.zeros(1), np.zeros(1)
        requests = comm.Send_init(data, other), comm.Recv_init(got, other)
        for data[0] in range(3):
            MPI.Prequest.Startall(requests); MPI.Request.Waitall(requests)
            assert got == data
    """,
    "buffer-changes-after-a-test": """
        data = np.ones(1)
        request = comm.Isend(data, other); comm.Recv(np.ones(1))
        while not request.Get_status(): pass
        data[0] = 2; request.Wait()
    """,
    "in-place-request": """
        comm.Iallreduce(MPI.IN_PLACE, data := np.ones(3)).Wait()
        assert data.sum() == 6
    """,
    "temporary-buffer": """
        requests = [comm.Isend(np.ones(1 << 17) * n, other) for n in range(3)]
        requests += [comm.Irecv(np.empty(1 << 17)) for _ in range(3)]
        while MPI.Request.Waitsome(requests): pass
    """,
    "cancelled-and-freed-requests": """
        comm.Irecv(data := np.ones(1), other, tag=9).Cancel()
        comm.Isend(data, other, tag=1).Free()
        comm.Recv(np.ones(1), other, tag=1); comm.Isend(data, MPI.PROC_NULL); comm.Barrier()
    """,
    "copied-request": """
        copy = MPI.Request(comm.Irecv(np.ones(1), other))
        comm.Send(np.ones(1), other); copy.Wait()
    """,
    "exit-hook-communicates": ("""
        import atexit
        atexit.register(lambda: sys.modules["mpi4py.MPI"].COMM_WORLD.send(1, 0) if rank else 0)
        from mpi4py import MPI
        rank = MPI.COMM_WORLD.rank
        rank or MPI.COMM_WORLD.recv()
    """, 2, "import sys\n"),
    "c-sends-and-receives": WITH_C + """
        if rank == 0:
            comm.Send(np.zeros(2), 1); in_c("give", np.arange(2), 1); comm.Send(np.zeros(2, int), 1)
        else:
            in_c("take", np.empty(2), 0)
            comm.Irecv(data := np.empty(2, int), 0).Wait(); comm.Recv(np.empty(2, int), 0)
            assert data.tolist() == [0, 1]
    """,
    "c-meets-a-collective": WITH_C + """
        data = np.full(2, rank)
        in_c("share", data, 0) if rank else comm.Bcast(data)
        assert comm.allreduce(data.sum()) == 0
    """,
}  # fmt: skip


@pytest.mark.parametrize("name", NEAR_MISSES)
@pytest.mark.quick("pkl5", "slow-rank-in-a-chain", "c-sends-and-receives")
def test_a_correct_program_runs_without_a_word(tmp_path, name):
    if name.startswith("c-"):
        command = "cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "c_code.so"
        subprocess.run(command, input=C_CODE, text=True, check=True)
    program = NEAR_MISSES[name]
    job, _ = debugged(tmp_path, *([program] if isinstance(program, str) else program))
    assert job.returncode == 0 and "mpjpy" not in job.stderr, job.stderr
