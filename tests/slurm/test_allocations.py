"""`mpjpy run` and the tools within sbatch and salloc."""

import os
import re
import runpy
import time
from pathlib import Path

import numpy as np
import pytest

from surveys import SURVEY, ranks_in

ROOT = Path(__file__).parents[2]
CORES = len(os.sched_getaffinity(0))
heavy = pytest.mark.heavy


def survey(slurm, request, options="", *, env=None):
    """Return the ranks of `mpjpy run OPTIONS`, under the sbatch or salloc line `request`."""
    if request.startswith("sbatch"):
        line = f"mpjpy run {options} {SURVEY}"
        output = slurm.batch(request.removeprefix("sbatch"), "--wrap", line, env=env)
    else:
        job = slurm.run(f"{request} -Q mpjpy run {options}", SURVEY, env=env)
        assert job.returncode == 0, job.stderr
        output = job.stdout + job.stderr
    assert len(output.splitlines()) == 1, output
    return ranks_in(output)


def nodes_of(ranks):
    return "".join(rank.host.removeprefix("node") for rank in ranks)


def test_the_manuals_batch_script_checks_the_links_and_solves_its_system(slurm):
    script = ROOT / "examples/batch.sh"
    assert script.read_text() in (ROOT / "docs/clusters.md").read_text()
    output = slurm.batch("", script)
    assert "4 ranks on 2 hosts" in output and "6 of 6 pairs passed" in output
    entries, b = runpy.run_path(str(ROOT / "examples/conjugate_gradients.py"))["network"]()
    matrix = np.zeros((len(b), len(b)))
    for row, column, value in entries.tolist():
        matrix[row, column] += value
    (norm,) = re.findall(r"norm of the solution: (\S+)", output)
    assert float(norm) == pytest.approx(np.linalg.norm(np.linalg.solve(matrix, b)))


@pytest.mark.parametrize(
    ("request_line", "options", "nodes"),
    [
        ("salloc -N2 -n4", "", "1112"),
        *(
            pytest.param(*case, marks=heavy)
            for case in [
                ("sbatch -N2 -n4", "", "1112"),
                ("sbatch -N2", "", "12"),
                ("sbatch -N1 -n3 -w node2", "", "222"),
                ("salloc -N1 -n2 -w node2", "", "22"),
                ("salloc -N2 --ntasks-per-node=2 -c2", "", "1122"),
                ("sbatch -N2 --ntasks-per-node=2", "-n 3", "112"),
                ("sbatch -N2 -n4", "-n 2", "11"),
                ("salloc -N2 -n2", "-n 5", "11122"),
                ("sbatch -N2 -n4", "--hosts node2:2,localhost", "122"),
                ("sbatch -N2 -n4", "--hosts node2:2", "22"),
            ]
        ),
    ],
)
def test_ranks_and_nodes_come_from_the_allocation(slurm, request_line, options, nodes):
    assert nodes_of(survey(slurm, request_line, options)) == nodes


@heavy
def test_the_launchers_own_options_can_place_the_ranks(slurm):
    option = "-ppn=1" if slurm.plugin == "pmi2" else "--map-by=node"
    words = " ".join(f"--launcher-args={word}" for word in option.split("="))
    assert nodes_of(survey(slurm, "sbatch -N2 -n4", f"-n 2 {words}")) == "12"


@heavy
def test_a_host_outside_the_allocation_is_refused(slurm):
    job = slurm.run("salloc -N1 -w node1 mpjpy run --hosts node2 -c 0")
    assert job.returncode == 1
    assert "node2 is not a node of this Slurm allocation, which has node1" in job.stderr


@heavy
@pytest.mark.parametrize(
    ("request_line", "options", "threads"),
    [
        ("sbatch -N2 -n2", "", 1),
        ("sbatch -N2 -n2 -c2", "", min(CORES, 2)),
        ("sbatch -N2 -n2 -c1 --exclusive", "", 1),
        ("sbatch -N2 -n2 --exclusive", "", min(CORES, 4)),
        ("sbatch -N1 -n4", "-n 1", min(CORES, 4)),
        ("salloc -N2 -n2", "--threads 3", 3),
    ],
)
def test_threads_follow_the_cpus_that_slurm_has_granted(slurm, request_line, options, threads):
    assert {rank.threads for rank in survey(slurm, request_line, options)} == {str(threads)}


@heavy
def test_ranks_see_the_jobs_variables_that_the_launcher_must_not(slurm):
    for options in "", "-n 2":
        for rank in survey(slurm, "sbatch -N2 --ntasks-per-node=2 -c2", options):
            assert rank.variables["SLURM_CPUS_PER_TASK"] == "2"
            assert rank.variables["SLURM_TASKS_PER_NODE"] == "2(x2)"
            assert rank.variables["SLURM_NODELIST"] == "node[1-2]"


@heavy
def test_a_nodes_ranks_are_not_confined_to_the_cpus_of_one_task(confining_slurm):
    # As Slurm's manual advises. Some releases pass --cpus-per-task on to srun unasked.
    env = {"SRUN_CPUS_PER_TASK": "1"}
    ranks = survey(confining_slurm, "salloc -N2 --ntasks-per-node=2 -c1", env=env)
    assert nodes_of(ranks) == "1122"
    for first, second in ranks[:2], ranks[2:]:
        assert len({*first.cpus, *second.cpus}) == 2
        if confining_slurm.plugin == "pmix":
            assert len(first.cpus) == len(second.cpus) == 1


@heavy
def test_a_job_stays_on_the_cpu_that_it_was_given_beside_another(confining_slurm):
    confining_slurm.submit("-n1 -w node1", "--wrap", "sleep infinity")
    given = confining_slurm.batch(
        "-n1 -w node1", "--wrap", "grep Cpus_allowed_list /proc/$$/status"
    )
    (rank,) = survey(confining_slurm, "sbatch -n1 -w node1")
    assert (rank.cpus, rank.threads) == ([int(given.split()[1])], "1")


@pytest.mark.parametrize(
    ("request_line", "options", "nodes", "jobs", "address"),
    [
        ("sbatch -N2 -n3", "--job -n 2 --job", "112", "001", "10.0.0.1"),
        *(
            pytest.param(*case, marks=heavy)
            for case in [
                ("salloc -N2 --ntasks-per-node=2", "--job --job", "1122", "0011", "10.0.0.1"),
                ("salloc -N2 -n4", "--job -n 1 --job", "1112", "0111", "10.0.0.1"),
                ("sbatch -N2 -n3", "--job --hosts node2 --job", "211", "011", "10.0.0.2"),
                ("sbatch -N1 -n3", "--job -n 1 --job", "111", "011", "127.0.0.1"),
            ]
        ),
    ],
)
def test_bridged_jobs_divide_the_allocation_and_reach_each_other(
    slurm, request_line, options, nodes, jobs, address
):
    ranks = survey(slurm, request_line, options)
    assert nodes_of(ranks) == nodes
    assert "".join(rank.variables["MPJPY_BRIDGE_JOB"][0] for rank in ranks) == jobs
    assert ranks[0].variables["MPJPY_BRIDGE"].startswith(f"tcp://{address}:")


@heavy
def test_bench_takes_the_first_and_last_node_of_a_batch_job(slurm):
    output = slurm.batch("-N2 -n3", "--wrap", "mpjpy bench --quick small -k into-out")
    assert re.findall(r"rank \d: (\w+)", output) == ["node1", "node2"]


@heavy
def test_check_has_two_ranks_even_in_an_allocation_of_one_task(slurm):
    assert "1 of 1 pair passed" in slurm.batch("-n1", "--wrap", "mpjpy check")


@heavy
def test_a_rank_that_fails_on_another_node_ends_the_batch_job_with_its_status(slurm, tmp_path):
    (program := tmp_path / "program.py").write_text(
        "import sys, time, mpjpy\nmpjpy.world().rank and sys.exit(7)\ntime.sleep(600)"
    )
    number, output = slurm.submit("-N2 -n2", "--wrap", f"mpjpy run {program}")
    assert slurm.status(number) == 7, output.read_text()


@heavy
def test_a_warning_signal_to_the_batch_script_reaches_every_rank(slurm, tmp_path):
    (program := tmp_path / "program.py").write_text(
        "import signal, time, mpjpy\nheard = []\n"
        "signal.signal(signal.SIGUSR1, lambda *_: heard.append(1))\n"
        "comm = mpjpy.world()\nprint('started')\nwhile not heard: time.sleep(0.05)\n"
        "print('saved', comm.allreduce(len(heard)))"
    )
    number, output = slurm.submit("-N2 -n2", "--wrap", f"exec mpjpy run {program}")
    while not (output.exists() and output.read_text().count("started") == 2):
        time.sleep(0.1)
    slurm.run(f"scancel --batch --signal USR1 {number}")
    assert slurm.status(number) == 0, output.read_text()
    assert output.read_text().count("saved 2") == 2


def test_the_doctor_names_the_plugin_that_fits_and_tries_it(slurm):
    job = slurm.run("salloc -N2 -n4 mpjpy doctor")
    assert job.returncode == 0, job.stdout
    assert re.search(rf"ok +Slurm +`srun --mpi={slurm.plugin}` fits [\w .]+\n", job.stdout)
    assert re.search(r"ok +allocation +4 tasks on 2 nodes", job.stdout)
    assert re.search(r"ok +srun job", job.stdout)


@heavy
@pytest.mark.parametrize("prefix", ["", "srun -n1"])
def test_the_doctor_works_on_the_login_host_and_as_one_task(slurm, prefix):
    job = slurm.run(f"{prefix} mpjpy doctor", env={"SLURM_MPI_TYPE": slurm.plugin})
    assert job.returncode == 0, job.stdout + job.stderr
    assert re.search(rf"--mpi={slurm.plugin}` fits .*, which is the default here", job.stdout)
    assert ("srun job" in job.stdout) == bool(prefix)
