"""Programs and tools as the tasks of `srun`."""

import json
import shlex

import pytest

from surveys import SURVEY, ranks_in

heavy = pytest.mark.heavy
ANY_SOURCE = """
import numpy as np, mpjpy
comm = mpjpy.world()
field = np.arange(2.0**18)
send = comm.isend(field + comm.rank, (comm.rank + 1) % comm.size)
assert np.array_equal(comm.recv(mpjpy.ANY_SOURCE), field + (comm.rank - 1) % comm.size)
send.wait()
print(comm.rank, comm.allreduce(1))
"""


def test_check_runs_as_the_job_that_srun_starts(slurm):
    job = slurm.run(f"srun -Q --mpi={slurm.plugin} -N2 -n2 mpjpy check")
    assert (job.returncode, job.stderr) == (0, "")
    assert job.stdout.count("2 ranks on 2 hosts") == job.stdout.count("1 of 1 pair passed") == 1


@heavy
def test_bench_measures_between_the_nodes_of_that_job(slurm, tmp_path):
    line = f"srun --mpi={slurm.plugin} -N2 -n2 mpjpy bench --quick small -k into-out --json"
    job = slurm.run(line, results := tmp_path / "results.json")
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("rank 0: node1") == job.stdout.count("rank 1: node2") == 1
    assert list(json.loads(results.read_text())["suites"]) == ["small"]


@heavy
def test_a_program_exchanges_arrays_within_and_between_nodes(slurm):
    job = slurm.run(f"srun -Q --mpi={slurm.plugin} -N2 -n4 python -c", ANY_SOURCE)
    assert (job.returncode, job.stderr) == (0, "")
    assert sorted(job.stdout.splitlines()) == [f"{rank} 4" for rank in range(4)]


@pytest.mark.parametrize(
    ("command", "other_plugin"),
    [
        ("mpjpy check", False),
        pytest.param("mpjpy check", True, marks=heavy),
        pytest.param("mpjpy bench", False, marks=heavy),
        pytest.param("mpjpy bench", True, marks=heavy),
        pytest.param(f"python {SURVEY}", False, marks=heavy),
        pytest.param(f"python {SURVEY}", True, marks=heavy),
    ],
)
def test_with_a_plugin_that_does_not_fit_the_tasks_name_the_right_one(slurm, command, other_plugin):
    (other,) = {"pmi2", "pmix"} - {slurm.plugin}
    job = slurm.run(f"srun --mpi={other if other_plugin else 'none'} -N2 -n2 {command}")
    assert job.returncode != 0
    assert f"use `srun --mpi={slurm.plugin}`" in job.stderr


@heavy
@pytest.mark.parametrize("with_pmi", [False, True])
@pytest.mark.parametrize("command", ["run -c 0", "doctor"])
def test_several_tasks_do_not_each_start_a_job(slurm, command, with_pmi):
    job = slurm.run(f"srun --mpi={slurm.plugin if with_pmi else 'none'} -N2 -n2 mpjpy {command}")
    assert (job.returncode, job.stdout) == (1, "")
    assert f"srun has started 2 copies of `mpjpy {command.split()[0]}`" in job.stderr


@heavy
@pytest.mark.parametrize("with_pmi", [False, True])
def test_one_task_starts_its_ranks_on_its_own_node(slurm, with_pmi):
    step = f"srun --mpi={slurm.plugin if with_pmi else 'none'} -N1 -n1 -w node2"
    job = slurm.run(f"salloc -N2 -n4 {step} mpjpy run -n 2", SURVEY)
    assert [rank.host for rank in ranks_in(job.stdout + job.stderr)] == ["node2"] * 2


@heavy
@pytest.mark.parametrize("tool", ["check", "bench"])
def test_one_task_is_too_few_for_a_tool_that_needs_two(slurm, tool):
    job = slurm.run(f"srun -n1 mpjpy {tool}")
    assert job.returncode == 1
    assert "needs 2 ranks but has 1" in job.stderr


@heavy
@pytest.mark.parametrize(
    "terminal", ["srun -N2 -n2 --pty", "salloc -N2 -n2 srun --interactive --preserve-env --pty"]
)
def test_the_shell_of_an_interactive_job_starts_jobs_on_all_of_it(slurm, terminal):
    commands = f"[ -t 0 ] || exit 0; mpjpy run {SURVEY} </dev/null && mpjpy check </dev/null; true"
    line = f"{terminal} --mpi={slurm.plugin} sh -c {shlex.quote(commands)}"
    output = slurm.run("script --quiet /dev/null --command", line).stdout
    assert [rank.host for rank in ranks_in(output)] == ["node1", "node2"]
    assert "2 ranks on 2 hosts" in output
