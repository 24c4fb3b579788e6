"""The threads and the cores that `mpjpy run` gives each rank. Jobs here get two cores at most."""

import sys

import pytest

from jobs import launcher, run_command
from mpjpy_system import cpu_quota, cpus
from surveys import SURVEY, ranks_in

heavy = pytest.mark.heavy
TWO = sorted(cpus())[:2]
VARIABLES = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"]


@pytest.fixture(autouse=True)
def unset_variables(monkeypatch):
    for name in [*VARIABLES, "PRTE_MCA_rmaps_default_mapping_policy"]:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def open_mpi():
    return len(launcher()) > 1


def run(options, *words, cpus=TWO, env=None):
    if len(TWO) < 2 or cpu_quota() == 1:
        pytest.skip("needs 2 cores")
    mask = ["taskset", "-c", ",".join(map(str, cpus))]
    command = [*mask, sys.executable, "-m", "mpjpy_launch", "run", *options.split(), *words]
    return run_command(command, env=env)


def survey(options, *words, **details):
    job = run(options, *words, SURVEY, **details)
    assert job.returncode == 0, job.stderr
    return ranks_in(job.stdout)


@pytest.mark.job
@pytest.mark.parametrize(
    ("options", "threads", "bound"),
    [
        ("-n 1", ["2"], False),
        ("-n 2", ["1"] * 2, True),
        pytest.param("-n 2 --threads 2", ["2"] * 2, False, marks=heavy),
        pytest.param("-n 3", ["1"] * 3, False, marks=heavy),
        pytest.param("--hosts localhost:2", ["1"] * 2, True, marks=heavy),
        pytest.param(
            "--job --hosts localhost --job --hosts localhost", ["1"] * 2, True, marks=heavy
        ),
        pytest.param("--job -n 2 --job -n 1 --threads 3", ["1", "1", "3"], False, marks=heavy),
    ],
)
def test_ranks_divide_the_cores_and_are_bound_unless_they_share_them(
    options, threads, bound, open_mpi
):
    ranks = survey(options)
    for name in VARIABLES:
        assert [rank.variables[name] for rank in ranks] == threads
    shares = [[cpu] for cpu in TWO] if bound and open_mpi else [TWO] * len(ranks)
    assert sorted(rank.cpus for rank in ranks) == shares


@pytest.mark.job
def test_numpy_starts_no_more_threads_than_the_ranks_share():
    code = "import os, numpy; numpy.linalg.inv(numpy.eye(500))\n"
    code += "print(len(os.listdir('/proc/self/task')))"
    assert run("-n 2 -c", code).stdout.split() == ["1", "1"]


@pytest.mark.slow
@pytest.mark.job
@pytest.mark.parametrize(
    ("given", "options", "expected"),
    [
        ({"OMP_NUM_THREADS": "2,1"}, "", ["2,1", None, None, None]),
        pytest.param({"MKL_NUM_THREADS": "2"}, "", ["1", "1", "2", "1"], marks=heavy),
        pytest.param(dict.fromkeys(VARIABLES, "1"), "--threads 2", ["2"] * 4, marks=heavy),
    ],
)
def test_the_users_threads_stand_and_are_not_bound_to_one_core(given, options, expected):
    for rank in survey(f"-n 2 {options}", env=given):
        assert [rank.variables.get(name) for name in VARIABLES] == expected
        assert rank.cpus == TWO


@pytest.mark.job
def test_a_rank_stays_within_the_affinity_mask_of_the_command():
    (rank,) = survey("-n 1", cpus=TWO[1:])
    assert (rank.cpus, rank.threads) == (TWO[1:], "1")


@heavy
@pytest.mark.job
def test_the_users_binding_stands_and_bounds_the_threads():
    (rank,) = survey("-n 1", "--launcher-args=--bind-to hwthread")
    assert (len(rank.cpus), rank.threads) == (1, "1")
    assert [rank.cpus for rank in survey("-n 2", "--launcher-args=--bind-to none")] == [TWO] * 2


@heavy
@pytest.mark.job
def test_each_host_divides_its_own_cores(remote, open_mpi):
    code = (
        "import os; e = os.environ; print(e['THIS_HOST'], e['OMP_NUM_THREADS'], "
        "len(os.sched_getaffinity(0)), e.get('OMPI_MCA_mpi_yield_when_idle', 'spins'))"
    )
    job = run("--hosts 127.0.0.2,127.0.0.3:2,127.0.0.5,127.0.0.4:3 -c", code, env=remote)
    assert sorted(job.stdout.splitlines()) == [
        "127.0.0.2 2 2 spins",
        *[f"127.0.0.3 1 {1 if open_mpi else 2} spins"] * 2,
        *[f"127.0.0.4 1 2 {1 if open_mpi else 'spins'}"] * 3,
        "127.0.0.5 1 1 spins",
    ], job.stderr


@pytest.mark.job
@pytest.mark.parametrize("count", ["0", pytest.param("many", marks=heavy)])
def test_a_bad_number_of_threads_is_refused(count):
    job = run(f"--threads {count} -c 0")
    assert job.returncode == 2
    assert f"--threads: expected a whole number from 1 to 2147483647, not '{count}'" in job.stderr


# The files are as the kernel's cgroup-v2.rst and sched-bwc.rst describe them.
@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/docker/hidden", {"cpu.max": "50000 100000"}, 1),
        ("3:cpuset:/b\n2:cpu,cpuacct:/a\n0::/", {"cpu/a/cpu.cfs_quota_us": "200000"}, 2),
        ("1:cpu:/a", {"cpu/a/cpu.cfs_quota_us": "-1"}, None),
    ],
)
def test_the_tightest_quota_of_the_cgroups_counts(tmp_path, groups, files, cores):
    files = {**files, "cpu/a/cpu.cfs_period_us": "100000"}
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cpu_quota(tmp_path) == cores
