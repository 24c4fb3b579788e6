"""Profiles and traces of real jobs, whose programs know nothing of either."""

import json
import re
import shutil
import sys
import textwrap
from pathlib import Path

import pytest

import waits
from jobs import launcher, run_command, run_job
from traces import arrows_of, slices_of, totals_of

pytestmark = pytest.mark.job
HEAD = "import sys, time, numpy as np, mpjpy; comm = mpjpy.world()\n"
RING = """
    grid = mpjpy.Grid(comm, (9 * comm.size, 40_000), dims=(comm.size, 1), periodic=True, halo=1)
    for step in range(5):
        request = comm.irecv((comm.rank - 1) % comm.size)
        comm.send(np.zeros(1000), (comm.rank + 1) % comm.size)
        mpjpy.wait_all(each for each in [request])
        grid.exchange(grid.empty())
        comm.allreduce(1.0)
"""


def program(folder, source, name="job.py"):
    (folder / name).write_text(HEAD + textwrap.dedent(source).lstrip("\n"))
    return folder / name


def mpjpy(*words, cwd):
    return run_command([sys.executable, "-m", "mpjpy_launch", *words], cwd=cwd)


def table_in(errors):
    """With mpi4py 3, a note comes first, which says that its calls are left out."""
    return errors[errors.index("mpjpy profile of") :]


def profile(folder, source, ranks):
    job = mpjpy("run", "-n", ranks, "--profile", program(folder, source), cwd=folder)
    assert (job.returncode, job.stderr.count("mpjpy profile of")) == (0, 1), job.stderr
    assert [path.name for path in folder.iterdir()] == ["job.py"]
    return table_in(job.stderr)


# What these records lead to depends on their times, so test_bottleneck.py makes its own.
@pytest.mark.parametrize(
    "call",
    ["comm.allreduce(1.0)", "comm.send(np.ones(1 << 21), 2, sync=True) if comm.rank != 2 else 0"],
    ids=["collective", "send"],
)
@pytest.mark.quick("collective")
def test_the_waits_for_a_straggler_lead_to_it_and_have_their_line(tmp_path, call):
    source = f"""
        {waits.IMPORT}
        [(comm.mpi.recv(), time.sleep(0.01)) for _ in range(3) if comm.rank == 2]
        with waits.once_waiting(comm, lambda: comm.rank == 2 or comm.mpi.send("waits", 2)):
            {call}
        [comm.recv() for _ in range(3) if comm.rank == 2 and {"send" in call}]
    """
    job, trace = traced(tmp_path, 4, source)
    assert job.returncode == 0, job.stderr
    late = {2}
    for rank in [0, 1, 3] * 3:
        (line,) = totals_of(trace, rank).values()
        assert line["line"] == 5 and 0 < line["waiting"] <= line["seconds"]
        if late.intersection(peer for peer, _ in line["waited_for"]):
            late.add(rank)
    assert late == {0, 1, 2, 3}


def test_a_loop_of_small_calls_is_one_row_with_all_its_calls(tmp_path):
    source = """
        for _ in range(2000):
            comm.sendrecv(1.0, 1 - comm.rank)
    """
    _, _, row, *_ = profile(tmp_path, source, 2).splitlines()
    assert row.split()[:4] == ["job.py:3", "sendrecv", "2", "4,000"]


def test_a_program_that_makes_no_calls_has_no_bottleneck(tmp_path):
    assert profile(tmp_path, "", 2).splitlines()[-1].startswith("Nothing stands out")


def test_a_trace_has_every_call_and_message_and_gives_the_same_table(tmp_path):
    name = "$a$ [b]\x1b[31m é.py"
    words = "--profile", "--trace", "t.json", program(tmp_path, RING, name)
    job = mpjpy("run", "-n", 3, *words, cwd=tmp_path)
    trace = json.loads((tmp_path / "t.json").read_text())
    step = ["irecv", "send", "wait_all", "Grid.exchange", "allreduce"]
    for rank in range(3):
        assert [call["name"] for call in slices_of(trace, rank)] == ["Grid()", *step * 5]
        assert totals_of(trace, rank)["send"]["line"] == 5
        assert 40_000 < totals_of(trace, rank)["wait_all"]["received"] < 41_000
    ends = [(a["pid"], b["name"], b["pid"]) for a, b in arrows_of(trace) if a["name"] == "send"]
    assert sorted(ends) == sorted([(0, "wait_all", 1), (1, "wait_all", 2), (2, "wait_all", 0)] * 5)
    report = mpjpy("report", "t.json", "--plot", "t.png", cwd=tmp_path)
    assert (report.stdout, report.stderr) == (table_in(job.stderr), "")
    assert "$a$ [b]\\x1b[31m é.py:5 " in report.stdout
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")


def traced(folder, ranks, source, *python):
    job = run_job(
        ranks, *python, program(folder, source), env={"MPJPY_TRACE": "t.json"}, cwd=folder
    )
    return job, json.loads((folder / "t.json").read_text())


EVERY_CALL = {
    "send": "comm.send(1, 0)",
    "probe": "comm.probe()",
    "iprobe": "comm.iprobe()",
    "recv": "comm.recv()",
    "isend": "sent = comm.isend(1, 0)",
    "irecv": "received = comm.irecv()",
    "test": "sent.test()",
    "wait_any": "mpjpy.wait_any([received])",
    "wait_all": "mpjpy.wait_all([sent])",
    "wait": "sent.wait()",
    "sendrecv": "comm.sendrecv(1, 0)",
    "barrier": "comm.barrier()",
    "redistribute": "comm.redistribute(np.ones((2, 2)), 0, 1)",
    "dup": "comm.dup()",
    "split": "comm.split(0)",
    **{
        name: f"comm.{name}(np.ones(1))"
        for name in (
            *("bcast", "scatter", "gather", "allgather", "alltoall", "allreduce", "reduce"),
            *("reduce_scatter", "scan", "exscan", "exact_sum", "share"),
        )
    },
    "ibarrier": "pending = [comm.ibarrier()]",
    **{
        name: f"pending.append(comm.{name}(np.ones(1)))"
        for name in (
            *("ibcast", "iscatter", "igather", "iallgather", "ialltoall", "iallreduce", "ireduce"),
            "iexact_sum",
        )
    },
    "Grid()": "grid = mpjpy.Grid(comm=comm, shape=4, halo=1)",
    "Grid.along": "grid.along(0)",
    "Grid.staggered": "grid.staggered(0)",
    "Grid.scatter": "field = grid.scatter(np.ones(4))",
    "Grid.gather": "grid.gather(field)",
    "Grid.exchange": "grid.exchange(field)",
    "Grid.accumulate": "grid.accumulate(field)",
    "Grid.redistribute": "grid.redistribute(field, grid)",
    "Grid.dump": "grid.dump('field.npy', field)",
    "Grid.load": "grid.load('field.npy')",
    "Grid.start_exchange": "first = grid.start_exchange(grid.empty())",
    "Exchange()": "mpjpy.Exchange(comm)",
    "Exchange.from_ids": "plan = mpjpy.Exchange.from_ids(comm, range(5), [0])",
    "Exchange.run": "plan.run(field)",
    "Exchange.reverse": "plan.reverse(field)",
    "Exchange.start": "second = plan.start(field)",
}


def test_every_call_that_communicates_is_one_slice_with_its_line(tmp_path):
    source = "\n".join([*EVERY_CALL.values(), "mpjpy.wait_all([first, second, *pending])"])
    job, trace = traced(tmp_path, None, source)
    assert job.returncode == 0, job.stderr
    found = [(call["args"]["line"], call["name"]) for call in slices_of(trace, 0)]
    assert found == list(enumerate([*EVERY_CALL, "wait_all"], 2))


def test_warm_steps_and_collectives_keep_their_arrows_and_bytes(tmp_path):
    source = """
        plan = mpjpy.Exchange(comm, {1 - comm.rank: [0]}, {1 - comm.rank: [1]})
        for step in range(20):
            plan.run(np.zeros((2, 10_000)))
            comm.allreduce(np.zeros(500))
    """
    job, trace = traced(tmp_path, 2, source)
    assert job.returncode == 0, job.stderr
    ends = [(a["name"], a["pid"], b["name"], b["pid"]) for a, b in arrows_of(trace)]
    for rank in range(2):
        for name, nbytes in ("Exchange.run", 80_000), ("allreduce", 4000):
            assert ends.count((name, rank, name, 1 - rank)) == 20
            assert totals_of(trace, rank)[name]["received"] == pytest.approx(20 * nbytes, rel=0.05)


def test_a_call_that_raises_ends_there_even_if_the_program_keeps_the_error(tmp_path):
    source = """
        errors = []
        for call in lambda: comm.recv(0, timeout=0), lambda: mpjpy.Grid(comm, -1), comm.barrier:
            try:
                call()
            except (TimeoutError, ValueError) as error:
                errors.append(error)
        assert len(errors) == 2
    """
    job, trace = traced(tmp_path, None, source)
    assert job.returncode == 0, job.stderr
    assert [call["name"] for call in slices_of(trace, 0)] == ["recv", "Grid()", "barrier"]


def test_ranks_whose_clocks_are_hours_apart_share_one_timeline(tmp_path):
    shifted = "unshare", "--time", "--fork", "--monotonic", "9000"
    if not shutil.which("unshare") or run_command([*shifted, "true"]).returncode:
        pytest.skip("needs the right to make a time namespace")
    python = sys.executable, program(tmp_path, RING)
    command = [*launcher(), "-n", 1, *python, ":", "-n", 1, *shifted, *python]
    assert not run_command(command, env={"MPJPY_TRACE": "t.json"}, cwd=tmp_path).returncode
    trace = json.loads((tmp_path / "t.json").read_text())
    assert len(arrows_of(trace)) >= 30
    assert all(slices_of(trace, rank)[0]["ts"] < 100e6 for rank in range(2))


@pytest.mark.slow
def test_a_long_run_keeps_exact_totals_and_its_latest_calls_and_says_so(tmp_path):
    source = """
        for _ in range(70_000):
            comm.sendrecv(b"12345678", 0)
        comm.barrier()
    """
    _, trace = traced(tmp_path, None, source)
    totals, calls = totals_of(trace, 0)["sendrecv"], slices_of(trace, 0)
    assert (totals["calls"], totals["sent"]) == (70_000, 70_000 * calls[0]["args"]["bytes_sent"])
    assert (len(calls), calls[-1]["name"]) == (32_768, "barrier")
    assert "the latest 32,768 of 70,001 calls" in mpjpy("report", "t.json", cwd=tmp_path).stdout


RAISING = f"""
{waits.IMPORT}
if comm.rank == 0:
    comm.mpi.send("is elsewhere", 2)
    time.sleep(600)
if comm.rank == 1:
    with waits.once_waiting(comm, lambda: comm.mpi.send("waits", 2)):
        comm.recv(0)
comm.mpi.recv(), comm.mpi.recv(), 1 / 0
"""


@pytest.mark.parametrize(
    ("ending", "shown"),
    [
        (RAISING, "Zero"),
        ("time.sleep(comm.rank / 4); comm.recv((comm.rank + 1) % 3)", "DeadlockError"),
    ],
    ids=["exception", "deadlock"],
)
@pytest.mark.quick("exception")
def test_a_job_that_fails_leaves_the_record_of_every_rank(tmp_path, ending, shown):
    job, trace = traced(tmp_path, 3, f"comm.barrier()\n{ending}")
    assert job.returncode and shown in job.stderr
    assert all(slices_of(trace, rank)[0]["name"] == "barrier" for rank in range(3))
    assert slices_of(trace, 1)[-1]["name"] == "recv"


@pytest.mark.slow
def test_a_job_that_mpjpy_run_ends_for_a_ranks_status_leaves_a_profile(tmp_path):
    source = "comm.barrier(); comm.mpi.Barrier(); sys.exit(3) if comm.rank else time.sleep(600)"
    job = mpjpy("run", "-n", 2, "--profile", program(tmp_path, source), cwd=tmp_path)
    assert job.returncode == 3
    assert re.search(r"job.py:2 +barrier +2 +2 ", job.stderr)


def test_ranks_that_are_threads_are_traced(tmp_path):
    source = f"""\
import numpy as np, mpjpy
def main(comm):
{textwrap.indent(textwrap.dedent(RING), "    ")}
mpjpy.run_threads(main, 4)
"""
    job = run_job(None, "-c", source, env={"MPJPY_TRACE": "t.json"}, cwd=tmp_path)
    trace = json.loads((tmp_path / "t.json").read_text())
    assert [len(slices_of(trace, rank)) for rank in range(4)] == [26] * 4, job.stderr
    assert sum(a["name"] == "Grid.exchange" for a, _ in arrows_of(trace)) == 4 * 2 * 5


def test_a_rank_that_lacks_the_setting_holds_nobody_up(tmp_path):
    source = """
import os
if os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) == "0":
    os.environ["MPJPY_PROFILE"] = "1"
import mpjpy
mpjpy.world().barrier()
"""
    job = run_job(2, "-c", source)
    assert job.returncode == 0
    assert "No record came from rank 1." in job.stderr


def test_a_trace_that_cannot_be_written_is_an_error_that_keeps_the_table(tmp_path):
    source = program(tmp_path, "comm.barrier()")
    job = run_job(None, source, env={"MPJPY_TRACE": str(tmp_path / "no" / "t.json")})
    assert job.returncode == 1
    assert "cannot write the trace" in job.stderr and "job.py:2" in job.stderr
    assert "end in .json" in mpjpy("run", "--trace", source, "-c", "", cwd=tmp_path).stderr
    assert Path(source).read_text().startswith(HEAD)
