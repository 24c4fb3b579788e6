import re

import pytest

import mpjpy


def advice(owner, name):
    with pytest.raises(AttributeError, match=f"no attribute '{name}'") as caught:
        getattr(owner, name)
    return str(caught.value).partition("; ")[2]


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("Get_rank", "comm.rank"),
        ("Get_size", "comm.size"),
        ("Bcast", "comm.bcast("),
        ("Send", "comm.send("),
        ("ssend", "sync=True"),
        ("Irecv", "comm.irecv("),
        ("Gatherv", "axis=0"),
        ("Allreduce", "out="),
        ("Split", "comm.split("),
        ("Free", "comm.close()"),
        ("Create_cart", "mpjpy.Grid"),
        ("Send_init", "mpjpy.Exchange"),
        ("Ibarrier", "comm.ibarrier("),
        ("Ibcast", "comm.ibcast("),
        ("Iscatter", "comm.iscatter("),
        ("Igatherv", "comm.igather("),
        ("Iallgather", "comm.iallgather("),
        ("Ialltoallv", "comm.ialltoall("),
        ("Ireduce", "comm.ireduce("),
        ("Iallreduce", "comm.iallreduce("),
        ("Ialltoallw", "comm.mpi"),
        ("Ireduce_scatter_block", "comm.mpi"),
        ("Iexscan", "comm.mpi"),
        ("Abort", "comm.mpi"),
    ],
)
def test_a_method_of_mpi4py_is_answered_with_our_spelling(name, spelling):
    (comm,) = mpjpy.run_threads(lambda comm: comm, 1)
    assert spelling in advice(comm, name)
    assert all(hasattr(mpjpy.Comm, ours) for ours in re.findall(r"comm\.(\w+)", advice(comm, name)))


def test_so_are_those_of_requests_statuses_and_the_module():
    (request,) = mpjpy.run_threads(lambda comm: comm.isend(1, mpjpy.PROC_NULL), 1)
    assert "request.wait()" in advice(request, "Wait")
    assert "wait_all" in advice(mpjpy.Request, "Waitall")
    assert "status.source" in advice(mpjpy.Status(), "Get_source")
    assert "mpjpy.world()" in advice(mpjpy, "COMM_WORLD")
    assert "out=array" in advice(mpjpy, "IN_PLACE")
    assert advice(mpjpy, "nonsense") == advice(request, "nonsense") == ""
