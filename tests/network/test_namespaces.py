import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jobs import launcher, run_command
from system import require

SCRIPT = Path(__file__).with_name("namespaces.sh")
PROGRAM = """
import platform
import numpy as np
import mpjpy

comm = mpjpy.world()
peer = 1 - comm.rank
assert comm.allgather(platform.node()) == ["host1", "host2"]

def payloads(rank):
    field = np.arange(2.0**20).reshape(1024, 1024) + rank
    return [field[0, :1], field[:30], field[:99], field, field[::-1, ::2], field.T.astype(">f4")]

sends = [comm.isend(payload, peer, tag) for tag, payload in enumerate(payloads(comm.rank) * 2)]
sources = [peer, mpjpy.ANY_SOURCE] * 3
for source, expected in zip(sources + sources[::-1], payloads(peer) * 2):
    np.testing.assert_array_equal(comm.recv(source), expected)
mpjpy.wait_all(sends)
for mine, theirs in zip(payloads(comm.rank), payloads(peer)):
    np.testing.assert_array_equal(comm.allreduce(mine), mine + theirs)
print("all arrived")
"""
POLLING_PROGRAM = """
import random
import mpjpy

comm = mpjpy.world()
draw = random.Random(1)
for turn in range(8000):
    text, root = bytes(draw.choice([1, 40, 200, 900])), draw.choice([0, 1, 2])
    if comm.rank == root:
        request = comm.irecv(3)
        while not request.test():
            pass
        assert request.wait() == text
    elif comm.rank == 3:
        comm.send(text, root)
    comm.mpi.Barrier()
print("all arrived")
"""
pytestmark = pytest.mark.job


@pytest.fixture(autouse=True)
def _namespaces():
    require(shutil.which("ip"), "iproute2")
    # No package can grant this, so even CI skips without it.
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"], timeout=60).returncode:
        pytest.skip("needs root, with the right to make namespaces")


@pytest.mark.parametrize("mpich_network", ["ofi", pytest.param("ucx", marks=pytest.mark.slow)])
def test_messages_and_reductions_cross_a_tcp_link_between_two_hosts(tmp_path, mpich_network):
    (tmp_path / "program.py").write_text(PROGRAM)
    env = {"PYTHON": sys.executable, "MIN_BYTES": str(8 << 20)}
    env["MPIR_CVAR_CH4_NETMOD"] = mpich_network
    job = run_command([SCRIPT, "program.py"], env=env, cwd=tmp_path)
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("all arrived") == 2


@pytest.mark.slow
def test_messages_arrive_whole_where_a_probe_sees_what_a_posted_receive_will_take(tmp_path):
    # Libfabric's `sockets` provider matches a posted receive later, in a thread of its own.
    if len(launcher()) > 1:
        pytest.skip("only MPICH uses libfabric here")
    (tmp_path / "program.py").write_text(POLLING_PROGRAM)
    env = {"PYTHON": sys.executable, "RANKS": "3 1", "MIN_BYTES": "1", "FI_PROVIDER": "sockets"}
    job = run_command([SCRIPT, "program.py"], env=env, cwd=tmp_path)
    assert job.returncode == 0, job.stderr
    assert job.stdout.count("all arrived") == 4


@pytest.mark.slow
def test_the_same_bytes_cross_to_each_of_three_uneven_hosts_once():
    env = {"PYTHON": sys.executable, "RANKS": "3 1 2", "MPJPY_WINDOW": "1"}
    job = run_command([SCRIPT, SCRIPT.with_name("crossings.py")], env=env, timeout=120)
    assert job.returncode == 0, job.stderr
    parts = json.loads(job.stdout.splitlines()[0])
    assert parts["hosts"] == ["host1"] * 3 + ["host2"] + ["host3"] * 2
    for call in "bcast", "share":
        assert parts[call] == pytest.approx({"host1": 1, "host2": 1, "host3": 0}, abs=0.1)
    assert parts["allgather"] == pytest.approx({"host1": 3, "host2": 5, "host3": 4}, abs=0.2)
    # As for three lone ranks: each host but one must send its sum and get the total.
    assert sum(parts["allreduce"].values()) == pytest.approx(4, abs=0.2)
    assert sum(parts["pieces"].values()) == pytest.approx(4, abs=0.4)
