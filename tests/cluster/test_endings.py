import os
import re
import signal

import pytest

from clusters import docker, inspect, parts, run_cluster, start_cluster, write_script

pytestmark = pytest.mark.job

WAITING = """
import socket, time
import mpjpy

comm = mpjpy.world()
hosts = comm.gather(socket.gethostname())
if comm.rank == 0:
    print(f"hosts: {' '.join(hosts)} are waiting")
time.sleep(600)
"""
FAILING = """
from mpi4py import MPI

if MPI.COMM_WORLD.rank == 1:
    open("result.txt", "w")
MPI.COMM_WORLD.Barrier()
"""


def waiting(tmp_path, name="log"):
    script = write_script(tmp_path / f"{name}-code", WAITING)
    return start_cluster(tmp_path / name, NODES=2, SCRIPT=script)


def hosts_of(cluster):
    """Return each rank's host name, which is its container's ID."""
    cluster.wait_for("are waiting")
    return re.search("hosts: (.*) are waiting", cluster.output)[1].split()


def test_a_failing_rank_ends_the_job_and_nothing_is_written_without_a_data_folder(tmp_path):
    job = run_cluster(NODES=2, SCRIPT=write_script(tmp_path / "code", FAILING))
    assert job.returncode != 0
    assert "Read-only file system: 'result.txt'" in job.stderr


def test_killing_a_container_ends_its_job_and_spares_another_cluster(tmp_path):
    with waiting(tmp_path, "one") as one, waiting(tmp_path, "two") as two:
        hosts = hosts_of(one), hosts_of(two)
        docker("kill", hosts[0][0])
        assert one.finish() != 0
        assert "lost the container" in one.output

        assert two.process.poll() is None
        assert all(node["State"]["Running"] for node in inspect("container", *hosts[1]))
        docker("kill", hosts[1][1])
        assert two.finish() != 0
        assert "lost the container" in two.output


def test_a_cluster_is_private_and_unprivileged_and_ctrl_c_removes_it(tmp_path):
    with waiting(tmp_path) as cluster:
        hosts = hosts_of(cluster)
        [network] = inspect("network", *parts(cluster.name, "network"))
        assert network["Internal"]
        for node in inspect("container", *hosts):
            assert list(node["NetworkSettings"]["Networks"]) == [network["Name"]]
            assert not node["NetworkSettings"]["Ports"]
            assert not node["HostConfig"]["Privileged"]
            status = docker("exec", node["Id"], "cat", "/proc/1/status")
            assert re.search(r"CapBnd:\s+0+\n", status) and not re.search(r"Uid:\s+0\s", status)

        os.killpg(cluster.process.pid, signal.SIGINT)
        assert cluster.finish() == 130


def test_a_signal_while_the_containers_start_leaves_nothing(tmp_path):
    with waiting(tmp_path) as cluster:
        cluster.wait_for("Starting")
        while not parts(cluster.name, "network"):
            assert cluster.process.poll() is None, cluster.output
        os.killpg(cluster.process.pid, signal.SIGTERM)
        assert cluster.finish() == 143


@pytest.mark.heavy
@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("fault", ["pause", "disconnect"])
def test_a_silent_container_ends_the_job(fault, rank, tmp_path):
    with waiting(tmp_path) as cluster:
        host = hosts_of(cluster)[rank]
        if fault == "pause":
            docker("pause", host)
        else:
            docker("network", "disconnect", *parts(cluster.name, "network"), host)
        assert cluster.finish() != 0
        assert "lost the container" in cluster.output
