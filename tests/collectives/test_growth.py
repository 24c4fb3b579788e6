"""The manual's table of what each call costs on many ranks, against the counts."""

import math
import re
import threading
from pathlib import Path

import numpy as np
import pytest

import mpjpy
from mpjpy.comm import engine_and_members
from mpjpy_launch.bench.counting import count
from mpjpy_launch.bench.suites.ranks import SUITE

PAGE = (Path(__file__).parents[2] / "docs" / "performance.md").read_text("utf-8")
ROWS = [[cell.strip() for cell in line.split("|")[1:-1]] for line in PAGE.splitlines()]
TABLE = {row[1]: row for row in ROWS if len(row) == 5 and row[1] in SUITE.cases}
UNITS = {"kB": 1000, "MiB": 1 << 20}
HOLDS_ALL = "allgather", "alltoall", "split", "gather-one"


def value(formula, call, ranks):
    size = re.search(r"n = (\d+) (\w+)", call)
    names = {"P": ranks, "L": math.log2(ranks), "n": size and int(size[1]) * UNITS[size[2]]}
    return eval(re.sub(r"(?<=\w) (?=\w)", "*", formula), names)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("ranks", [64, pytest.param(1024, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("case", SUITE.cases)
def test_a_call_costs_what_the_manual_says(case, ranks, monkeypatch):
    is_stuck, (call, _, messages, nbytes, _) = case.startswith("deadlock"), TABLE[case]
    monkeypatch.setattr(mpjpy.settings, "DEADLOCK_AFTER", ranks / 300 * is_stuck)
    ranks = min(ranks, SUITE.cases[case].most_ranks)
    cost, promised = count(SUITE.cases[case], ranks), value(messages, call, ranks)
    if is_stuck:
        assert promised / 2 < cost.control_messages / ranks < promised + math.log2(ranks)
    else:
        assert (cost.messages or cost.control_messages) / ranks == pytest.approx(promised, rel=0.15)
        assert cost.control_messages / ranks <= promised + math.log2(ranks)
        assert cost.most_messages <= 2 * promised
    if nbytes:
        assert cost.bytes / ranks == pytest.approx(value(nbytes, call, ranks), rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("case", [case for case in SUITE.cases if not case.startswith(HOLDS_ALL)])
def test_the_memory_of_a_call_does_not_grow_with_the_ranks(case, monkeypatch):
    monkeypatch.setattr(mpjpy.settings, "DEADLOCK_AFTER", 0.2 * case.startswith("deadlock"))
    few, many = (count(SUITE.cases[case], ranks).memory / ranks for ranks in (8, 64))
    # With 32 bits a rank's objects are half as large, but its buffers of a fixed size are not.
    assert many < 3 * few * (8 // np.dtype(np.intp).itemsize) + 8000


@pytest.mark.parametrize("ranks", [4, 64])
def test_a_gather_of_one_huge_part_into_out_takes_a_few_megabytes(ranks):
    assert count(SUITE.cases["gather-one-100MiB"], ranks).memory < 4 << 20


def test_the_exit_tells_only_the_ranks_that_were_talked_to():
    def program(comm):
        comm.sendrecv(1, (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size)
        return engine_and_members(comm)[0]

    assert max(engine.controls_sent for engine in mpjpy.run_threads(program, 100)) <= 4


def test_among_many_ranks_a_sender_starts_with_its_share_of_the_receivers_room():
    part, tried = np.zeros(1000), threading.Event()

    def program(comm):
        if comm.rank == 0:
            assert tried.wait(30)
            return [comm.recv(1) for _ in range(600)]
        sends = [comm.isend(part, 0) for _ in range(600 * (comm.rank == 1))]
        unasked = sum(request.test() for request in sends)
        if sends:
            tried.set()
        mpjpy.wait_all(sends)
        return unasked * part.nbytes

    share = mpjpy.settings.MAX_BUFFERED / 256
    assert 0.8 * share < mpjpy.run_threads(program, 256)[1] <= share


def test_stats_count_what_collectives_and_plans_move():
    def program(comm):
        grid = mpjpy.Grid(comm, (4, 10**5), dims=(2, 1), halo=(1, 0))
        totals = []
        for call in (
            int,
            lambda: comm.allreduce(np.ones(2_500_000)),
            lambda: grid.exchange(grid.empty()),
        ):
            call()
            stats = comm.stats()[1 - comm.rank]
            totals.append((stats.bytes_sent, stats.bytes_received))
        return np.diff(totals, axis=0)

    for moved in mpjpy.run_threads(program, 2):
        np.testing.assert_allclose(moved, [[20e6, 20e6], [8e5, 8e5]], rtol=0.001)
