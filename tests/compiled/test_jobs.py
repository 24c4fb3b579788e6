"""What needs a process of its own: numba's cache, reports, signals and the end of a program."""

import sys
import textwrap

import pytest

from jobs import run_command

pytest.importorskip("numba")
pytest.importorskip("jax")
pytestmark = pytest.mark.job

START = """\
import os, signal, threading
import numpy as np
import mpjpy
comm = mpjpy.world()
"""
# Each defines step(), a compiled allreduce, and receive(), which waits for the other rank.
COMPILED = {
    "numba": """
        import numba
        total = numba.njit(nogil=True)(lambda comm: comm.allreduce(1.0))
        wait = numba.njit(nogil=True)(lambda comm: comm.recv(1 - comm.rank, out=np.zeros(1)))
        step = lambda: total(comm)
        receive = lambda: wait(comm)  # the line
        """,
    "jax": """
        import jax
        step = jax.jit(lambda: mpjpy.jax.allreduce(comm, (np.eye(300) @ jax.numpy.eye(300))[0, 0]))
        ends = mpjpy.PROC_NULL, 1 - comm.rank
        wait = jax.jit(lambda x: mpjpy.jax.sendrecv(comm, x @ x, *ends))  # the line
        receive = lambda: wait(np.eye(300)).block_until_ready()
        """,
}
both = pytest.mark.parametrize("library", COMPILED)


def run(folder, *parts, options=()):
    (folder / "job.py").write_text(START + "".join(map(textwrap.dedent, parts)))
    command = sys.executable, "-m", "mpjpy_launch", "run", "-n", 2, *options, "job.py"
    return run_command(command, cwd=folder)


def test_numba_loads_a_cached_function_in_a_later_job(tmp_path):
    program = """
        import numba
        @numba.njit(cache=True, nogil=True)
        def step(comm, grid, u):
            grid.exchange(u)
            return comm.allreduce(u.sum(), "max")
        grid = mpjpy.Grid(comm, (4,), periodic=True, halo=1)
        assert step(comm, grid, np.array([0.0, 1, 1, 0])) == 4
        print(len(step.stats.cache_hits))
        """
    first, second = run(tmp_path, program), run(tmp_path, program)
    assert (first.returncode, first.stderr, second.stderr) == (0, "", "")
    assert second.stdout.split() == ["1", "1"]


def test_numba_takes_a_global_communicator(tmp_path):
    job = run(tmp_path, "import numba; print(numba.njit(lambda: comm.allreduce(comm.rank + 1))())")
    assert job.stdout.split() == ["3", "3"], job.stderr


@both
def test_a_deadlock_names_the_programs_line(library, tmp_path):
    job = run(tmp_path, COMPILED[library], "receive()")
    lines = (tmp_path / "job.py").read_text().splitlines()
    number = next(n for n, line in enumerate(lines, 1) if line.endswith("# the line"))
    assert job.returncode and "DeadlockError" in job.stderr and f"job.py:{number}" in job.stderr


@both
def test_ctrl_c_ends_a_wait(library, tmp_path):
    program = """
        if comm.rank == 0:
            threading.Timer(3, os.kill, [os.getpid(), signal.SIGINT]).start()
            receive()
        threading.Event().wait(50)
        """
    job = run(tmp_path, COMPILED[library], program)
    assert job.returncode and "KeyboardInterrupt" in job.stderr


@both
def test_the_profile_counts_compiled_calls_and_none_is_lost_at_exit(library, tmp_path):
    job = run(tmp_path, COMPILED[library], "for _ in range(37): step()", options=["--profile"])
    assert job.returncode == 0, job.stderr
    row = next(line for line in (job.stdout + job.stderr).splitlines() if "allreduce" in line)
    assert "74" in row.split()


FAILS_LATE = """
    import jax
    slowly = lambda a: jax.lax.fori_loop(0, 20, lambda _, a: a @ a, a)[0]
    other = 1 - comm.rank
    jax.jit(lambda a: mpjpy.jax.sendrecv(comm, slowly(a), other, other, like=a))(np.eye(300))
    """


def test_an_error_whose_result_is_never_read_fails_the_job(tmp_path):
    job = run(tmp_path, FAILS_LATE)
    assert job.returncode == 1 and "ShapeMismatchError" in job.stderr


def test_the_next_plain_call_raises_that_error_and_later_ones_work(tmp_path):
    program = """
        try:
            comm.barrier()
        except jax.errors.JaxRuntimeError:
            print(comm.allreduce(1))
        """
    job = run(tmp_path, FAILS_LATE, program)
    assert (job.returncode, job.stdout.split()) == (0, ["2", "2"]), job.stderr


def test_a_second_error_while_closing_does_not_hide_the_first(tmp_path):
    program = """
        import jax
        def rank(comm):
            comm.irecv(1 - comm.rank, 9, out=np.zeros(2))
            comm.send(np.zeros(5), 1 - comm.rank, 9, sync=True)
            jax.jit(lambda: mpjpy.jax.sendrecv(comm, 1.0, mpjpy.PROC_NULL, 1 - comm.rank))().item()
            print("a result")
        mpjpy.run_threads(rank, 2)
        """
    job = run(tmp_path, program)
    assert job.returncode and not job.stdout and "Exception ignored on" not in job.stderr
