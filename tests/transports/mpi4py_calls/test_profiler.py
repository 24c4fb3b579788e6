"""Profiles and traces of programs that call mpi4py."""

import json
import re
import sys

import pytest

from debugged import RUN, needs_wrappers, written
from jobs import run_command
from traces import arrows_of, totals_of

pytestmark = [pytest.mark.job, needs_wrappers]


def traced(folder, source, ranks):
    path, places = written(folder, source)
    job = run_command([*RUN, "-n", ranks, "--profile", "--trace", "t.json", path], cwd=folder)
    assert job.returncode == 0, job.stderr
    return job.stderr, json.loads((folder / "t.json").read_text()), places


def test_one_table_and_timeline_have_both_libraries_calls_and_bytes(tmp_path):
    source = """
        import mpjpy, pickle; ours = mpjpy.world()
        for _ in range(3):
            request = comm.Irecv(np.empty(9), other)
            comm.Send([np.ones(9), 5], other)
            request.Wait()
            comm.sendrecv(bytes(1000), other)
            comm.Bcast(np.ones(7))
            ours.allreduce(1.0)
        window = MPI.Win.Allocate(8); window.Fence(); window.Free()
    """
    table, trace, _ = traced(tmp_path, source, 2)
    totals = {k: (v["calls"], v["sent"], v["received"]) for k, v in totals_of(trace, 1).items()}
    assert totals["MPI.Send"] == (3, 120, 0) and totals["MPI.Wait"] == (3, 0, 120)
    assert totals["MPI.Bcast"] == (3, 0, 168) and totals["Win.Fence"][0] == 1
    assert 3000 < totals["MPI.sendrecv"][1] == totals["MPI.sendrecv"][2] < 3100
    assert totals["allreduce"][0] == 3 and "MPI.allgather" not in totals
    assert all(name in table for name in totals)
    arrows = [(send["name"], receive["name"]) for send, receive in arrows_of(trace)]
    assert arrows.count(("MPI.Send", "MPI.Wait")) == 6


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        "comm.Barrier()",
        "comm.Iallreduce(np.ones(1), np.ones(1)).Wait()",
        "[comm.send(0, n) for n in (0, 1)] if rank == 2 else comm.recv()",
        "[comm.recv() for _ in (0, 1)] if rank == 2 else comm.ssend(0, 2)",
    ],
    ids=["barrier", "request", "receive", "send"],
)
def test_the_finding_names_the_late_rank_of_the_steps_and_not_that_of_start_up(tmp_path, call):
    source = f"""
        time.sleep(1.5 * (rank == 0)); comm.bcast(0)
        for _ in range(4):
            time.sleep(0.2 * (rank == 2))
            {call}  # here
    """
    table, _, (place,) = traced(tmp_path, source, 3)
    *_, start_up, finding = table.splitlines()
    assert float(re.search(r"start-up: the first (\S+) s", start_up)[1]) > 1.5
    assert finding.startswith("The others wait for rank 2") and place in finding


@pytest.mark.slow
def test_report_shows_a_part_of_the_run(tmp_path):
    traced(tmp_path, "comm.Barrier(); time.sleep(1); comm.bcast(0)", 2)

    def report(*options):
        command = sys.executable, "-m", "mpjpy_launch", "report", "t.json", *options
        return run_command(command, cwd=tmp_path)

    trace = json.loads((tmp_path / "t.json").read_text())
    middle = min(e["ts"] for e in trace["traceEvents"] if e["name"] == "MPI.bcast") / 1e6 - 0.01
    early, late = report("--to", middle), report("--from", middle, "--plot", "t.png")
    assert "Barrier" in early.stdout and "bcast" not in early.stdout
    assert "bcast" in late.stdout and "Barrier" not in late.stdout
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")
    refused = report("--from", 999)
    assert refused.returncode == 1 and "none from 999" in refused.stderr
