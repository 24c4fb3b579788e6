"""Long dense collectives without shared memory, which take turns with MPI's own."""

import pytest

from faults.test_interrupts import CTRL_C

pytestmark = pytest.mark.job

ARRAYS = """
    from mpjpy.comm import engine_and_members

    def has_used_mpi(comm):
        engine, members = engine_and_members(comm)
        return bool(members.private.mpi) or engine.oversubscribed

    def table(seed, dtype="f8"):
        return np.random.default_rng(seed).integers(0, 999, (2, 2, 3, 30_000)).astype(dtype)
"""


def test_every_call_of_the_trial_and_after_it_gives_the_right_values(succeeds):
    source = """
    for dtype in "f8", ">i4", "c8":
        for name in "bcast", "scatter", "gather", "allgather", "alltoall":
            with mpjpy.world().dup() as comm:
                for seed in range(9):
                    whole, root = table(seed, dtype), seed % 2
                    arguments, expected = {
                        "bcast": ((whole[rank, 0], root), whole[root, 0]),
                        "scatter": ((whole[rank], root), whole[root, rank]),
                        "gather": ((whole[rank, 0], root), whole[:, 0]),
                        "allgather": ((whole[rank, 0],), whole[:, 0]),
                        "alltoall": ((whole[rank],), whole[:, rank]),
                    }[name]
                    out = np.zeros_like(expected)
                    if name == "bcast" and rank == root:
                        out = arguments[0]
                    result = getattr(comm, name)(*arguments, out=out)
                    if name == "gather" and rank != root:
                        assert result is None and not out.any()
                    else:
                        assert result is out and np.array_equal(out, expected), (name, seed)
                assert has_used_mpi(comm), name
    """
    assert succeeds(2, ARRAYS + source, WINDOW=0)


def test_one_rank_alone_may_have_arrays_that_do_not_suit_mpi(succeeds):
    source = """
    comm = mpjpy.world()
    oddities = "none", "strided", "swapped", "no out", "in place", "timeout"
    for seed, oddity in enumerate(oddities * 3):
        whole, oddity = table(seed), oddity if rank else "none"
        parts = whole[rank].copy()
        out = {
            "strided": np.zeros((2, 3, 60_000))[..., ::2],
            "swapped": np.zeros(parts.shape, parts.dtype.newbyteorder()),
            "no out": None,
            "in place": parts,
        }.get(oddity, np.zeros_like(parts))
        result = comm.alltoall(parts, out=out, timeout=30 if oddity == "timeout" else None)
        assert np.array_equal(result, whole[:, rank]), oddity
    for _ in range(4):
        out = np.zeros((3, 30_000), "i8")
        with raises(mpjpy.TypeMismatchError) if rank else contextlib.nullcontext():
            comm.bcast(whole[0, 0], out=out if rank else None)
        assert not out.any()
    assert has_used_mpi(comm)
    """
    assert succeeds(2, ARRAYS + source, WINDOW=0)


def test_ctrl_c_at_any_point_of_a_call_leaves_no_rank_in_mpi(succeeds):
    source = """
    import random
    random.seed(1)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    parts, out = np.ones((2, 40_000)), np.empty((2, 40_000))
    for _ in range(60):
        inner = comm.dup()
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-3) * rank)
            while True:
                inner.alltoall(parts, out=out)
        except (KeyboardInterrupt if rank else mpjpy.PeerError):
            out[:] = 7
        inner.close()
        barrier()
        assert (out == 7).all()
    """
    assert succeeds(2, CTRL_C + source, WINDOW=0)
