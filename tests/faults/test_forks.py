"""Only the process that made a Comm uses it."""

import pytest

pytestmark = pytest.mark.job


@pytest.mark.parametrize("window", [1, 0])
@pytest.mark.quick("1")
def test_a_forked_child_is_refused_and_its_exit_leaves_the_job_alone(succeeds, window):
    source = """
    warnings.simplefilter("ignore", DeprecationWarning)
    with mpjpy.world().dup() as comm:
        grid = mpjpy.Grid(comm, 4, periodic=True, halo=1)
        comm.sendrecv(0, 1 - rank)
        pending = comm.irecv(1 - rank, 1)
        for status in 0, 3:
            if not (child := os.fork()):
                for call in (
                    lambda: comm.send("child", 1 - rank), lambda: comm.isend(np.zeros(50_000), 0),
                    comm.recv, comm.iprobe, comm.barrier, comm.dup, pending.wait, pending.test,
                    lambda: grid.exchange(grid.empty()), mpjpy.world,
                    lambda: mpjpy.Comm.from_mpi(MPI.COMM_WORLD),
                ):
                    with raises(mpjpy.WrongStateError, "forked"):
                        call()
                assert mpjpy.run_threads(lambda own: own.allreduce(1), 2) == [2, 2]
                raise SystemExit(status)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == status
        comm.send("parent", 1 - rank, 1)
        assert (pending.wait(), comm.allreduce(1), comm.iprobe()) == ("parent", 2, None)
        comm.barrier()
    """
    assert succeeds(2, source, WINDOW=window)
