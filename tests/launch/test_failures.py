"""A rank fails or leaves under `mpjpy run`. Peers that sleep would outlast the time limit."""

import gzip
import os
import re
import subprocess
import sys

import pytest

from jobs import run_command

pytestmark = pytest.mark.job
heavy = pytest.mark.heavy

RUN = [sys.executable, "-m", "mpjpy_launch", "run"]
START = """
import atexit, ctypes, gzip, os, signal, sys, threading, time
rank = int(os.getenv("PMI_RANK") or os.getenv("PMIX_RANK") or os.environ["MPJPY_BRIDGE_JOB"][0])
"""
UNSAVED = """
if rank:
    plain, packed = open("plain", "w"), gzip.open("packed", "wt")
    for file in plain, packed, sys.stdout:
        file.write("unsaved")
    atexit.register(print, " and the hook")
import mpjpy
"""
MPI = "from mpi4py import MPI"
WORLD = "comm = mpjpy.world()"
FROM_MPI = f"{MPI}; comm = mpjpy.Comm.from_mpi(MPI.COMM_WORLD)"
TWO, BRIDGED = ["-n", 2], ["--job", "-n", 1, "--job", "-n", 1]


def run(folder, source, options=TWO, **env):
    command = [*RUN, *options, "-c", START + source]
    return run_command(command, cwd=folder, env={"PYTHONUNBUFFERED": "", **env})


@pytest.mark.parametrize(
    ("options", "start", "failure", "peer", "status", "said"),
    [
        (TWO, WORLD, "sys.exit(3)", "comm.mpi.Barrier()", 3, ""),
        (TWO, WORLD, "1 / 0", "comm.recv()", 1, "ZeroDivisionError"),
        (TWO, MPI, "import absent", WORLD, 1, "No module named 'absent'"),
        (BRIDGED, WORLD, "sys.exit(3)", "pass", 3, "job 1 failed"),
        pytest.param(TWO, FROM_MPI, "sys.exit('why')", "pass", 1, "why", marks=heavy),
        pytest.param(TWO, WORLD, "with comm: sys.exit(3)", "comm.recv()", 3, "", marks=heavy),
        pytest.param(BRIDGED, WORLD, "with comm: sys.exit(3)", "comm.recv()", 3, "", marks=heavy),
    ],
    ids=["exit", "exception", "before world", "bridged", "from_mpi", "closed", "bridged, closed"],
)
def test_a_failure_ends_the_job_with_its_status_and_loses_nothing(
    tmp_path, options, start, failure, peer, status, said
):
    source = f"{UNSAVED}{start}\nif rank:\n    {failure}\n{peer}\ntime.sleep(999)"
    job = run(tmp_path, source, options)
    assert (job.returncode, job.stdout) == (status, "unsaved and the hook\n"), job.stderr
    assert said in job.stderr
    assert "was killed" not in job.stderr
    assert (tmp_path / "plain").read_text() == "unsaved"
    assert gzip.decompress((tmp_path / "packed").read_bytes()) == b"unsaved"


@heavy
def test_an_exit_that_blocks_is_cut_short_with_the_open_files_saved(tmp_path):
    source = "threading.Thread(target=comm.mpi.recv).start(); sys.exit(4 * rank)"
    job = run(tmp_path, f"{UNSAVED}{WORLD}\n{source}")
    assert (job.returncode, (tmp_path / "plain").read_text()) == (4, "unsaved")
    assert "a thread or an exit hook kept it running" in job.stderr


@heavy
@pytest.mark.parametrize("options", [TWO, ["--hosts", "127.0.0.2:2"]], ids=["here", "elsewhere"])
def test_a_rank_that_fails_with_another_finishes_a_long_save(tmp_path, remote, options):
    source = f"""
import mpjpy; {WORLD}
def save():
    with open("state", "wb") as file:
        for _ in range(7 * rank):
            file.write(bytes(1 << 20))
            ctypes.PyDLL(None).sleep(1)  # which keeps the GIL, as h5py does
rank and atexit.register(save)
comm.barrier()
sys.exit(2)
"""
    assert run(tmp_path, source, options, **remote).returncode == 2
    assert (tmp_path / "state").stat().st_size == 7 << 20


def test_an_exit_hook_can_pickle_the_objects_of_a_failed_module(tmp_path):
    (tmp_path / "program.py").write_text(
        "import atexit, pickle\nclass State: pass\n"
        "atexit.register(lambda: print(len(pickle.dumps(State())) > 0))\nraise SystemExit(3)"
    )
    job = run_command([*RUN, "-n", 1, "-m", "program"], cwd=tmp_path)
    assert (job.returncode, job.stdout) == (3, "True\n"), job.stderr


@pytest.mark.slow
def test_neither_status_0_nor_a_forked_childs_exit_ends_the_others(tmp_path):
    source = f"""
import mpjpy; {WORLD}
for ending in "sys.exit(5)", "1 / 0", "sys.exit(0)":
    os.fork() or exec(ending)
    rank or print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
comm.barrier()
rank and sys.exit(0)
time.sleep(1)
print("went on")
"""
    job = run(tmp_path, source)
    assert (job.returncode, job.stdout) == (0, "5\n1\n0\nwent on\n"), job.stderr


@heavy
@pytest.mark.parametrize(("failure", "status"), [("1 / 0", 1), ("sys.exit(3)", 3)])
def test_without_abort_the_others_get_peer_error_and_go_on(tmp_path, failure, status):
    source = f"""
import mpjpy; {WORLD}
rank and {failure}
try:
    comm.recv(1)
except mpjpy.PeerError:
    time.sleep(2)
    print("went on", flush=True)
"""
    job = run(tmp_path, source, MPJPY_ABORT="0")
    assert (job.returncode, job.stdout) == (status, "went on\n")


@heavy
def test_after_a_signal_every_rank_may_save_before_it_fails():
    source = f"""
import mpjpy; {WORLD}
def save(*_):
    time.sleep(2 * rank)
    print("saved")
    sys.exit(9)
signal.signal(signal.SIGTERM, save)
print("ready")
while True:
    time.sleep(0.01)
"""
    command = [*RUN, "-n", "2", "-c", START + source]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        try:
            assert [job.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
            job.terminate()
            assert (job.communicate(timeout=60)[0], job.returncode) == ("saved\n" * 2, 9)
        finally:
            job.kill()


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    [
        f"rank and sys.exit(0)\ntime.sleep(0.5)\n{MPI}",
        pytest.param(f"{MPI}\nrank and os._exit(0)\nMPI.COMM_WORLD.recv()", marks=heavy),
    ],
    ids=["never started", "never finalized"],
)
def test_a_rank_that_leaves_the_others_waiting_for_mpi_fails_the_job(tmp_path, source):
    job = run(tmp_path, source)
    assert job.returncode == 1
    assert "ended without" in job.stderr or "improperly" in job.stderr


@heavy
@pytest.mark.parametrize(("finalize", "status"), [("MPI.Finalize()", 0), ("", 1)])
def test_ranks_that_all_skip_their_exit_hooks_may_finish_their_work(tmp_path, finalize, status):
    source = f"{MPI}\n{finalize}\ntime.sleep(rank / 2); print('saved', flush=True); os._exit(0)"
    job = run(tmp_path, source)
    assert (job.returncode, job.stdout) == (status, "saved\n" * 2), job.stderr


@heavy
def test_a_rank_that_may_wait_unseen_for_one_that_never_started_mpi_says_so(remote):
    source = f"rank and sys.exit(0)\n{MPI}"
    command = [*RUN, "--hosts", "127.0.0.[2-3]", "-c", START + source]
    environment = {**os.environ, **remote}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as job:
        try:
            assert any(re.search("the job will hang|improperly", line) for line in job.stderr)
        finally:
            job.terminate()
