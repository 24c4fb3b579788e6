import json
import os

import numpy as np
import pytest

from clusters import CLUSTER, ROOT, assert_removed, name_in, run_cluster, write_script
from jobs import run_command, run_job

pytestmark = pytest.mark.job

TRAFFIC = """
import json, os, shutil, socket, sys
from pathlib import Path
import numpy as np
import mpjpy
from sibling import payload

def received():
    return int(Path("/sys/class/net/eth0/statistics/rx_bytes").read_text())

comm = mpjpy.world()
before = received()
comm.barrier()
for shift in 1, comm.size // 2:
    source = (comm.rank - shift) % comm.size
    send = comm.isend(payload(comm.rank), (comm.rank + shift) % comm.size)
    assert np.array_equal(comm.recv(mpjpy.ANY_SOURCE), payload(source))
    send.wait()
    comm.barrier()
ranks = comm.gather({
    "host": socket.gethostname(),
    "received": received() - before,
    "shm": shutil.disk_usage("/dev/shm").total,
    "args": sys.argv[1:],
    "depth": mpjpy.settings.MAX_DEPTH,
})
if comm.rank == 0:
    Path("ranks.json").write_text(json.dumps(ranks))
"""
PAYLOAD = """
import numpy as np

def payload(rank):
    return (np.arange(6 << 20, dtype="f8") + rank)[::2]
"""


@pytest.mark.timeout(900)
def test_make_cluster_gives_the_one_rank_answer_on_four_containers(tmp_path):
    np.save(tmp_path / "in put.npy", np.random.default_rng(1).normal(size=(150, 200)))
    alone = run_job(None, "-m", "mpjpy.app", "in put.npy", "-o", "alone.npy", cwd=tmp_path)
    assert alone.returncode == 0, alone.stderr

    variables = ["BASE_IMAGE=mpjpy-base", f"DATA={tmp_path}", "ARGS='in put.npy' -o out.npy --json"]
    job = run_command(
        ["make", "--no-print-directory", "cluster", *variables], cwd=ROOT, timeout=800
    )
    assert job.returncode == 0, job.stderr
    assert_removed(name_in(job.stderr))
    report = json.loads(job.stdout)
    assert report["verified"]
    assert len(report["ranks"]) == len({rank["host"] for rank in report["ranks"]}) == 4
    assert (tmp_path / "out.npy").read_bytes() == (tmp_path / "alone.npy").read_bytes()
    assert (tmp_path / "out.npy").stat().st_uid == os.getuid()


def test_with_parallel_io_four_containers_write_the_one_rank_answer(tmp_path):
    np.save(tmp_path / "in.npy", np.random.default_rng(1).normal(size=(600, 2000)))
    alone = run_job(None, "-m", "mpjpy.app", "in.npy", "-o", "alone.npy", cwd=tmp_path)
    assert alone.returncode == 0, alone.stderr

    job = run_cluster("in.npy", "-o", "out.npy", "--parallel-io", "--json", DATA=tmp_path)
    assert job.returncode == 0, job.stderr
    report = json.loads(job.stdout)
    assert report["verified"] and len({rank["host"] for rank in report["ranks"]}) == 4
    assert (tmp_path / "out.npy").read_bytes() == (tmp_path / "alone.npy").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["alone.npy", "in.npy", "out.npy"]


def test_a_script_sends_more_than_dev_shm_holds_within_and_between_containers(tmp_path):
    script = write_script(tmp_path / "my code", TRAFFIC)
    script.with_name("sibling.py").write_text(PAYLOAD)
    data = tmp_path / "a:b, $c 'd'"
    data.mkdir(0o700)
    if os.getuid() == 0:
        os.chown(data, 1234, 20)
    args = ["two words", "", 'it\'s "$HOME"; *', "-n", "--help"]
    job = run_cluster(
        *args, NODES=2, RANKS_PER_NODE=3, SCRIPT=script, DATA=data, MPJPY_MAX_DEPTH=17
    )
    assert job.returncode == 0, job.stderr

    assert (data / "ranks.json").stat().st_uid == data.stat().st_uid
    ranks = json.loads((data / "ranks.json").read_text())
    hosts = [rank["host"] for rank in ranks]
    assert hosts == [hosts[0]] * 3 + [hosts[3]] * 3 and hosts[0] != hosts[3]
    for rank in ranks:
        assert (rank["shm"], rank["args"], rank["depth"]) == (64 << 20, args, 17)
        # Of the six messages of 24 MiB that a container takes in, four come from the other one.
        assert 4 * 24 << 20 <= rank["received"] < 5 * 24 << 20


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("NODES", "0"),
        ("NODES", "four"),
        ("RANKS_PER_NODE", "-1"),
        ("SCRIPT", "missing.py"),
        ("SCRIPT", "."),
        ("DATA", "missing"),
    ],
)
def test_a_bad_variable_is_refused_before_anything_starts(variable, value, tmp_path):
    job = run_command([CLUSTER], env={variable: value}, cwd=tmp_path)
    assert job.returncode == 1
    [line] = job.stderr.splitlines()
    assert f"{variable} must be" in line and f"'{value}'" in line
    assert not any(tmp_path.iterdir())


def test_a_rank_count_is_refused_rather_than_ignored():
    job = run_command(["make", "cluster", "RANKS=8"], cwd=ROOT)
    assert job.returncode and "NODES and RANKS_PER_NODE" in job.stderr


@pytest.mark.heavy
@pytest.mark.timeout(1800)
def test_twenty_runs_in_a_row_never_hang():
    for _ in range(20):
        job = run_cluster("--json")
        assert job.returncode == 0, job.stderr
        report = json.loads(job.stdout)
        assert report["verified"] and len({rank["host"] for rank in report["ranks"]}) == 4
