import pytest

from jobs import run_script

FAULTY_METHOD = """
    import sys
    import numpy as np
    from mpi4py import MPI
    import mpjpy
    from mpjpy_launch.bench import pingpong, timing, trials

    pair = trials.Pair(mpjpy.world(), MPI.COMM_WORLD)
    source, out = np.ones(8), np.zeros(8)
    data = pingpong.InPlace([(source, np.s_[:4])], [(out, np.s_[:4])])
    moved = np.s_[: int(sys.argv[1])]
    method = pingpong.into_out(pair, data, source[moved], out[moved])
    trial = trials.Trial(32, {trials.OURS: method, "raw": pingpong.raw(pair, 32)})
    try:
        timing.measure(pair, trial, timing.QUICK)
    except timing.WrongValuesError as error:
        print(error)
"""


@pytest.mark.job
@pytest.mark.parametrize(
    "count", [3, pytest.param(5, marks=pytest.mark.heavy)], ids=["too few", "too many"]
)
def test_a_method_that_moves_the_wrong_cells_is_refused_on_both_ranks(count):
    job = run_script(2, FAULTY_METHOD, count)
    assert job.stdout.count("mpjpy delivered wrong values") == 2, job.stderr


FRESH_DATA = """
    import numpy as np
    from mpi4py import MPI
    import mpjpy
    from mpjpy_launch.bench import timing, trials

    pair = trials.Pair(mpjpy.world(), MPI.COMM_WORLD)
    source, out = np.zeros((2, 1024, 2))
    rewritten = []

    def method(sendrecv):
        def step():
            sendrecv()
            rewritten.append(out[:, 0].all() and not out[:, 1].any())
            source.fill(0)

        return trials.method_of_step(step, int, lambda: True, [(source, np.s_[:, 0])])

    methods = {
        trials.OURS: method(lambda: pair.comm.sendrecv(source, pair.peer, pair.peer, out=out)),
        "raw": method(lambda: pair.mpi.Sendrecv(source, pair.peer, recvbuf=out)),
    }
    timing.measure(pair, trials.Trial(source.nbytes, methods), timing.QUICK)
    checked, timed = rewritten[:2], rewritten[2:]
    assert timed and all(timed) and not any(checked)
"""


@pytest.mark.job
def test_every_timed_call_of_a_large_case_sends_rewritten_sources():
    job = run_script(2, FRESH_DATA)
    assert job.returncode == 0, job.stderr
