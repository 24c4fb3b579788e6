"""Hosts that come from a batch system other than Slurm, or from the launcher's own options."""

import os
import socket
import sys

import pytest

from jobs import launcher, run_command
from mpjpy import LaunchError
from mpjpy_launch.run.allocations import allocation, hosts_in_options
from mpjpy_launch.run.placement import JobOptions, place

SLOTS = {"n01.lan": 2, "n02.lan": 1}


@pytest.fixture
def hostfile(tmp_path):
    def write(text):
        (tmp_path / "hosts").write_bytes(text.encode())
        return str(tmp_path / "hosts")

    return write


# The forms are those of each system's manual.
@pytest.mark.parametrize(
    ("variable", "text"),
    [
        ("PBS_NODEFILE", "n01.lan\nn02.lan\nn01.lan\n"),
        ("LSB_DJOB_HOSTFILE", "n01.lan\nn01.lan\nn02.lan\n"),
        ("PE_HOSTFILE", "n01.lan 2 all.q@n01.lan UNDEFINED\nn02.lan 1 all.q@n02.lan 0,0\n"),
        ("HYDRA_HOST_FILE", "\ufeff# rack 1\r\nn01.lan:2 binding=user:0,1\r\n\r\nn02.lan ifhn=a"),
        ("PRTE_MCA_prte_default_hostfile", "me@n01.lan max_slots=8 slots=2\nn02.lan # slots=9"),
    ],
)
def test_a_node_file_gives_each_node_its_tasks_unless_it_is_for_another_mpi(
    variable, text, hostfile, monkeypatch
):
    monkeypatch.setenv(variable, hostfile(text))
    if variable.startswith(("HYDRA", "PRTE")) and ("PRTE" in variable) != (len(launcher()) > 1):
        assert allocation() is None
    else:
        assert list(allocation().tasks.items()) == list(SLOTS.items())


def test_lsf_may_list_its_nodes_in_a_variable(monkeypatch):
    monkeypatch.setenv("LSB_MCPU_HOSTS", "n01.lan 2 n02.lan 1 ")
    assert allocation().tasks == SLOTS


@pytest.mark.parametrize(
    "options",
    [
        "-f {}",
        "-iface ib0 -machinefile {} -ppn 2",
        "--hostfile={}",
        "-hosts n01.lan:2,n02.lan",
        "-H n01.lan,n02.lan --host n01.lan",
    ],
)
def test_the_launchers_options_name_hosts(options, hostfile):
    assert hosts_in_options(options.format(hostfile("n01.lan:2\nn02.lan")).split()) == SLOTS


@pytest.mark.parametrize(("text", "cause"), [(None, "No such file"), ("# none\n", "has no host")])
def test_a_node_file_without_nodes_is_not_taken_for_this_host(text, cause, hostfile, monkeypatch):
    monkeypatch.setenv("PBS_NODEFILE", hostfile(text) if text else "missing")
    with pytest.raises(LaunchError, match=f"PBS_NODEFILE names.*{cause}"):
        allocation()


def test_bridged_jobs_divide_the_tasks_of_a_batch_job(hostfile, monkeypatch):
    monkeypatch.setenv("PBS_NODEFILE", hostfile("a\na\nb\nb\n"))
    placements = place([JobOptions(ranks=3), JobOptions()], allocation())
    assert [each.hosts for each in placements] == [{"a": 2, "b": 1}, {"b": 1}]


def test_a_node_file_may_spell_this_host_with_its_domain(hostfile, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "n01")
    monkeypatch.setenv("PBS_NODEFILE", hostfile("n01.lan\nn02.lan"))
    places = [place([JobOptions(ranks=ranks)], allocation())[0] for ranks in (1, 2)]
    assert [each.elsewhere for each in places] == [False, True]


@pytest.mark.slow
@pytest.mark.job
@pytest.mark.parametrize("way", ["pbs", "options"])
def test_the_ranks_are_set_up_as_with_the_option_hosts(way, hostfile, remote):
    code = (
        "import os; print(*map(os.environ.get, "
        "['THIS_HOST', 'PHYSICS', 'OMP_NUM_THREADS', 'MPIR_CVAR_CH4_NETMOD']))"
    )

    def ranks(*options, **variables):
        command = [sys.executable, "-m", "mpjpy_launch", "run", *options, "-c", code]
        job = run_command(command, env={**remote, "PHYSICS": "on", **variables})
        assert job.returncode == 0, job.stderr
        return sorted(job.stdout.splitlines())

    path = hostfile("127.0.0.2\n127.0.0.3\n")
    if way == "pbs":
        found = ranks(PBS_NODEFILE=path, PBS_JOBID="7.server", HYDRA_LAUNCHER="ssh")
    else:
        options = "-H 127.0.0.2,127.0.0.3" if len(launcher()) > 1 else f"-f {path} -ppn 1"
        found = ranks(f"--launcher-args={options}")
    assert [line.split()[:2] for line in found] == [["127.0.0.2", "on"], ["127.0.0.3", "on"]]
    assert found == ranks("--hosts", "127.0.0.2,127.0.0.3")


@pytest.fixture
def one_core_of_quota():
    """The words that start a command in a new cgroup, which has one core's worth of time."""
    version_1 = os.path.isdir("/sys/fs/cgroup/cpu")
    group = f"/sys/fs/cgroup/{'cpu/' * version_1}mpjpy-test-{os.getpid()}"
    try:
        os.mkdir(group)
    except OSError:
        pytest.skip("needs the right to make a cgroup")
    limit = "cpu.cfs_quota_us" if version_1 else "cpu.max"
    try:
        if not os.path.exists(f"{group}/{limit}"):
            pytest.skip("needs the CPU controller of cgroups")
        enter = f'echo 100000 >{group}/{limit} && echo $$ >{group}/cgroup.procs && exec "$@"'
        yield ["sh", "-c", enter, "sh"]
    finally:
        os.rmdir(group)


@pytest.mark.job
def test_the_default_number_of_ranks_follows_the_cpu_quota(one_core_of_quota):
    command = [sys.executable, "-m", "mpjpy_launch", "run", "-c", "print('a rank')"]
    assert run_command([*one_core_of_quota, *command]).stdout == "a rank\n"
