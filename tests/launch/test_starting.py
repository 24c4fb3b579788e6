"""Processes that MPI cannot join to the job: a rank's children, and tasks of other launchers."""

import subprocess
import sys

import pytest

from jobs import launcher, run_command, run_job, run_script

pytestmark = pytest.mark.job
heavy = pytest.mark.heavy

POOL = """
import concurrent.futures, multiprocessing, sys
from mpi4py import MPI
import mpjpy

method, kind, place = sys.argv[1:]
if place == "module":
    mpjpy.world()

if __name__ == "__main__":
    comm, context = mpjpy.world(), multiprocessing.get_context(method)
    log = open(f"log{comm.rank}", "w")
    log.write("unsaved")
    start = mpjpy.world if place == "initializer" else None
    if comm.rank == 0:
        executor = concurrent.futures.ProcessPoolExecutor
        with context.Pool(2, start) if kind == "pool" else executor(2, context, start) as pool:
            print(*pool.map(abs, [-1, -2]))
    comm.barrier()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        "spawn pool module",
        pytest.param("forkserver pool module", marks=heavy),
        pytest.param("spawn pool initializer", marks=heavy),
        pytest.param("forkserver pool initializer", marks=heavy),
    ],
)
def test_a_pool_whose_workers_call_world_says_once_what_to_do(tmp_path, case):
    (tmp_path / "program.py").write_text(POOL)
    command = [sys.executable, "-m", "mpjpy_launch", "run", "-n", "2", "program.py", *case.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as job:
        try:
            # From Python 3.13 on, the fork server imports the program, and its failure is raised.
            said = next(line for line in job.stderr if line.startswith("mpjpy: "))
        finally:
            job.terminate()
        rest = job.stderr.read()
    assert 'under `if __name__ == "__main__":`' in said or "rank 0 of 2 failed" in said
    assert "mpjpy: the workers" not in rest


@heavy
def test_an_executor_whose_workers_call_world_ends_the_job(tmp_path):
    (tmp_path / "program.py").write_text(POOL)
    job = run_job(2, "program.py", "spawn", "executor", "module", cwd=tmp_path)
    assert job.returncode != 0
    assert "a multiprocessing worker of a rank cannot join" in job.stderr
    assert (tmp_path / "log0").read_text() == "unsaved"


@pytest.mark.parametrize("method", ["spawn", pytest.param("forkserver", marks=heavy)])
def test_a_pool_works_with_world_under_the_main_guard(tmp_path, method):
    (tmp_path / "program.py").write_text(POOL)
    command = [sys.executable, "-m", "mpjpy_launch", "run", "-n", 2, "program.py"]
    job = run_command([*command, method, "pool", "main"], cwd=tmp_path)
    assert (job.returncode, job.stdout) == (0, "1 2\n"), job.stderr


CHILD = """
import os, subprocess, sys, mpjpy
def size(*prefix, **options):
    code = "import mpjpy; comm = mpjpy.world(); comm.rank or print(comm.size)"
    words = [*prefix, sys.executable, "-c", code]
    job = subprocess.run(words, capture_output=True, text=True, **options)
    return job.stdout.strip() or job.stderr.splitlines()[-1]
"""


@pytest.mark.slow
def test_behind_a_wrapper_a_ranks_subprocess_is_refused_until_it_follows_the_cure():
    source = """
if mpjpy.world().rank == 0:
    print(size(close_fds=False))
    print(size(env={k: v for k, v in os.environ.items() if not k.startswith(("PMI", "OMPI_"))}))
"""
    wrapper = ["sh", "-c", '"$@"; exit $?', "sh", sys.executable]
    command = [*launcher(), "-n", 2, *wrapper, "-c", CHILD + source]
    job = run_command(command, env={"SLURM_STEP_NUM_TASKS": "2"})
    assert job.returncode == 0, job.stderr
    refusal, alone = job.stdout.splitlines()
    assert "LaunchError: this process was started by a rank" in refusal
    assert alone == "1"


@pytest.mark.slow
def test_a_serial_program_in_an_allocation_starts_jobs_and_subprocesses_of_its_own():
    if "OpenRTE" in run_command([launcher()[0], "--version"]).stdout:
        pytest.skip("the mpiexec of Open MPI 4 does not start from a process that runs MPI")
    source = f"""
daemons = {{**os.environ, "SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_ID": "0"}}
print(mpjpy.world().size, size(), size(*{launcher()}, "-n", "2"))
print(size(*{launcher()}, "-n", "1", env=daemons))
"""
    job = run_script(None, CHILD + source, env={"SLURM_NTASKS": "4", "SLURM_PROCID": "0"})
    assert (job.returncode, job.stdout.split()) == (0, ["1", "1", "2", "1"]), job.stderr


def test_tasks_that_mpi_cannot_join_are_told_how_to_start():
    source = """
    import os, mpjpy
    from mpi4py import MPI

    def outcome(start, **variables):
        os.environ.update(variables)
        try:
            return start().size
        except mpjpy.LaunchError as error:
            return error
        finally:
            for name in variables:
                del os.environ[name]

    def world():
        with mpjpy.world() as comm:
            return comm

    srun = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_ID": "0"}
    print(outcome(lambda: mpjpy.Comm.from_mpi(MPI.COMM_WORLD), **srun))
    print(outcome(world, **srun))
    print(outcome(world, **srun, PMI_SIZE="2", PMI_JOBID="7.0"))
    print(outcome(world, **srun, SLURM_PTY_PORT="1", SLURM_TASK_PID=str(os.getpid())))
    print(outcome(world, FLUX_JOB_SIZE="2", PMI_SIZE="2"))
    print(outcome(world, JSM_NAMESPACE_SIZE="2"))
    print(outcome(world, PALS_RANKID="1"))
    print(outcome(world, **srun, SLURM_PTY_PORT="1", SLURM_TASK_PID="1"))
    print(outcome(world, SLURM_STEP_NUM_TASKS="1", SLURM_NTASKS="4"))
    """
    job = run_script(None, source)
    *by_srun, flux, jsrun, pals, in_terminal, one_task = job.stdout.splitlines()
    option = "--mpi=pmi2" if len(launcher()) == 1 else "--mpi=pmix"
    assert [line.startswith("srun started 2") and option in line for line in by_srun] == [True] * 4
    assert "flux run -o pmi=" in flux
    assert "jsrun started 2" in jsrun and "use the mpiexec that belongs to" in pals
    assert in_terminal == one_task == "1"
