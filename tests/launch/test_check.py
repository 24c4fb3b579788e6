"""`mpjpy check` on real ranks, with real faults."""

import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from jobs import run_command, run_job, run_script
from system import require

pytestmark = pytest.mark.job

CHECK = ["-m", "mpjpy_launch", "check"]
HOST = socket.gethostname()
# Runs the check after FAULT, which may change what a rank does.
FAULTY = """
import os, signal, sys, time
from mpjpy_launch.check import cases, pair
from mpjpy_launch.cli import main
rank = int(os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
payload = cases.CheckCase.payload
FAULT
sys.exit(main(["check", *sys.argv[1:]]))
"""
STOPPING = """
def stopping(case, seed):
    if rank == RANK and case.name == "small gathered section of S5, big-endian":
        os.kill(os.getpid(), signal.SIGSTOP)
    return payload(case, seed)
cases.CheckCase.payload = stopping
"""


def run_faulty(ranks, fault, *options):
    return run_script(ranks, FAULTY.replace("FAULT", fault), *options)


def test_started_alone_it_checks_two_ranks_and_saves_the_matrices(tmp_path):
    job = run_job(None, *CHECK, "--json", tmp_path / "links.json")
    assert job.returncode == 0, job.stderr
    saved = json.loads((tmp_path / "links.json").read_text())
    # A busy machine may add that the pair is slow.
    assert "1 of 1 pair passed" in job.stdout
    assert f". {saved['messages_verified']} messages verified" in job.stdout
    assert saved["passed"] and saved["hosts"] == [HOST, HOST]
    for matrix in saved["latency_seconds"], saved["bandwidth_bytes_per_second"]:
        assert matrix[0][0] is None and matrix[0][1] > 0 and matrix[1][0] > 0


@pytest.mark.heavy
def test_a_flipped_bit_and_a_refused_message_are_named_and_other_pairs_pass(tmp_path):
    fault = """
def faulty(case, seed):
    sent = payload(case, seed)
    if rank == 2 and case.name == "large contiguous array of float64, little-endian":
        sent.view("u8").flat[70000] ^= 1
    if rank == 2 and case.name == "small contiguous array of int8, big-endian":
        return object()
    return sent
cases.CheckCase.payload = faulty
"""
    job = run_faulty(3, fault, "--json", tmp_path / "links.json")
    assert job.returncode == 1
    assert "1 of 3 pairs passed" in job.stdout and "2 failed" in job.stdout
    for dest in 0, 1:
        assert f"FAILED rank 2 ({HOST}) -> rank {dest} ({HOST}): " in job.stderr
    failures = json.loads((tmp_path / "links.json").read_text())["failures"]
    assert sorted((f["source"], f["dest"], f["case"][:5]) for f in failures) == [
        (2, dest, size) for dest in (0, 1) for size in ("large", "small")
    ]
    for failure in failures:
        words = "element 70000 is" if "large" in failure["case"] else "UnsupportedTypeError"
        assert words in failure["problem"]


@pytest.mark.slow
@pytest.mark.parametrize("stopped", [1, pytest.param(0, marks=pytest.mark.heavy)])
def test_a_stopped_rank_is_named_and_the_job_ends(stopped):
    for seconds in 1, 4, 16:  # the limit is for all cases, so a slow machine needs a longer one
        job = run_faulty(2, STOPPING.replace("RANK", str(stopped)), "--timeout", seconds)
        if "S5, big-endian" in job.stderr:
            break
    assert job.returncode != 0
    assert (
        f"FAILED rank {stopped} ({HOST}) -> rank {1 - stopped} ({HOST}): "
        "small gathered section of S5, big-endian: no answer"
    ) in job.stderr


@pytest.mark.heavy
def test_a_rank_that_never_joins_does_not_hang_the_others():
    job = run_faulty(2, "if rank: time.sleep(600)", "--timeout", 1)
    assert job.returncode != 0
    assert f"a rank on {HOST} could not reach all the others within 20 s" in job.stderr


@pytest.mark.heavy
def test_the_links_that_take_longer_by_the_checks_clock_are_marked(tmp_path):
    fault = """
import types
take, steps = pair.PairCheck._take, []
pair.time = types.SimpleNamespace(monotonic=time.monotonic, perf_counter=lambda: sum(steps))
def slowed(self, out):
    steps.append(0.05 if 3 in (rank, self.peer) else 0.005)
    take(self, out)
pair.PairCheck._take = slowed
"""
    job = run_faulty(4, fault, "--json", tmp_path / "links.json")
    assert job.returncode == 0, job.stderr
    slow = json.loads((tmp_path / "links.json").read_text())["slow"]
    for measure in "latency", "bandwidth":
        marked = {(link["source"], link["dest"]) for link in slow if link["measure"] == measure}
        assert marked == {(0, 3), (1, 3), (2, 3), (3, 0), (3, 1), (3, 2)}


@pytest.mark.heavy
def test_a_throttled_cable_is_marked_in_its_direction(tmp_path):
    require(shutil.which("tc"), "iproute2")
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"], timeout=60).returncode:
        pytest.skip("needs root, with the right to make namespaces")
    throttle = """
import platform
if platform.node() == "host2":
    assert not os.system("tc qdisc add dev cable root tbf rate 100mbit burst 64k latency 100ms")
"""
    (tmp_path / "program.py").write_text(FAULTY.replace("FAULT", throttle))
    script = Path(__file__).parents[1] / "network" / "namespaces.sh"
    command = [script, "program.py", "--json", "links.json"]
    job = run_command(command, env={"PYTHON": sys.executable}, cwd=tmp_path)
    assert job.returncode == 0, job.stderr
    saved = json.loads((tmp_path / "links.json").read_text())
    (_, free), (throttled, _) = saved["bandwidth_bytes_per_second"]
    assert throttled < 13e6
    # A busy machine can slow the other direction too.
    marked = [(s["source"], s["dest"]) for s in saved["slow"] if s["measure"] == "bandwidth"]
    assert ((1, 0) in marked) == (free > 3 * throttled)
    assert "slow: rank 1 (host2) -> rank 0 (host1)" in job.stdout or (1, 0) not in marked


@pytest.mark.heavy
def test_it_runs_over_a_bridge_of_lone_processes(tmp_path):
    pytest.importorskip("zmq")
    from mpjpy_bridge import write_key

    write_key(tmp_path / "key")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"

    def run(job):
        env = {"MPJPY_BRIDGE": address, "MPJPY_BRIDGE_KEY_FILE": str(tmp_path / "key")}
        return run_job(None, *CHECK, env=env | {"MPJPY_BRIDGE_JOB": job})

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(run, ["0/2", "1/2"])
    assert (first.returncode, second.returncode) == (0, 0), first.stderr + second.stderr
    assert "bridged, within a host" in first.stdout and "1 of 1 pair passed" in first.stdout
    assert "passed; job 0 has the report" in second.stdout


@pytest.mark.heavy
def test_one_rank_and_a_file_that_cannot_be_written_are_refused(tmp_path):
    alone = run_job(1, *CHECK)
    assert alone.returncode == 1 and "needs 2 ranks" in alone.stderr
    job = run_job(2, *CHECK, "--json", tmp_path / "missing" / "links.json")
    assert (job.returncode, job.stdout) == (1, "")
    assert job.stderr.count("cannot write") == 1
