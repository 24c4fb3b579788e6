import inspect
import threading

import numpy as np
import pytest

import mpjpy
import waits
from jobs import run_script
from mpjpy import DeadlockError, run_threads

DEADLOCK_AFTER = 0.02
LONG = 8 * DEADLOCK_AFTER
pytestmark = [pytest.mark.timeout(60), pytest.mark.filterwarnings("ignore:.*closed a communicator")]


@pytest.fixture(autouse=True)
def early_detection(monkeypatch):
    monkeypatch.setattr(mpjpy.settings, "DEADLOCK_AFTER", DEADLOCK_AFTER)


def report(function, size):
    with pytest.raises(DeadlockError) as caught:
        run_threads(function, size)
    return str(caught.value)


@pytest.mark.parametrize("size", [1, 2, 64])
def test_every_rank_of_a_cycle_raises_and_can_go_on(size):
    together = threading.Barrier(size)

    def cycle(comm):
        source = (comm.rank + 1) % size
        with pytest.raises(DeadlockError) as caught:
            comm.recv(source, 7)
        together.wait(30)
        return str(caught.value), comm.sendrecv(comm.rank, (comm.rank - 1) % size, source)

    for rank, (text, value) in enumerate(run_threads(cycle, size)):
        assert f"rank {rank} waits in recv from rank {(rank + 1) % size} with tag 7" in text
        assert text.count("waits in") == (1 if size == 64 else size)
        assert ("ranks 0-63 wait alike" in text) == (size == 64)
        assert value == (rank + 1) % size


def reports_of_all(wait, size):
    together = threading.Barrier(size)

    def program(comm):
        # On a slow machine a rank may first hear that another has given its collective up.
        with pytest.raises((DeadlockError, mpjpy.PeerError)) as caught:
            wait(comm)
        together.wait(30)
        assert caught.type is DeadlockError or "ended with DeadlockError" in str(caught.value)
        return caught.type is DeadlockError and str(caught.value)

    reports = list(filter(None, run_threads(program, size)))
    assert reports
    return reports


def test_a_report_puts_the_odd_rank_first_and_groups_the_others():
    # In a ring, nothing is certain before every rank waits, so all ranks get one report.
    def wait(comm):
        comm.probe(18, 9) if comm.rank == 17 else comm.recv((comm.rank + 1) % 40)

    for text in reports_of_all(wait, 40):
        _, odd, group, _ = text.splitlines()
        assert odd.startswith("  rank 17 waits in probe from rank 18 with tag 9")
        assert group == "  ranks 0-16, 18-39 wait alike, such as:"


def test_a_report_names_the_rank_that_misses_a_collective_whoever_comes_late():
    for text in reports_of_all(lambda c: c.recv(0, 9) if c.rank == 17 else c.barrier(), 40):
        assert "\n  rank 17 waits in recv from rank 0 with tag 9" in text
        assert "waits in barrier" in text and len(text.splitlines()) <= 21


def test_a_report_fits_a_screen_even_if_no_two_ranks_are_alike():
    def wait(comm):
        exec("\n" * comm.rank + "comm.recv((comm.rank + 1) % comm.size)")

    for rank, text in enumerate(reports_of_all(wait, 60)):
        assert len(text.splitlines()) <= 21 and "and ranks 18-59" in text
        assert f"rank {rank} waits in" in text


@pytest.mark.parametrize("others", ["leave", "wait for one", "wait for any"])
def test_wildcards_among_many_ranks_are_stuck_only_once_every_message_is_taken(others):
    waiters = range(40) if others != "leave" else (3, 4, 30)
    together = threading.Barrier(len(waiters))

    def program(comm):
        comm.send(comm.rank, 3 + comm.rank % 2)
        if comm.rank in waiters:
            got, source = [], mpjpy.ANY_SOURCE if others != "wait for one" or comm.rank < 5 else 3
            with pytest.raises(DeadlockError):
                while True:
                    got.append(comm.recv(source))
            together.wait(30)
            return len(got)

    assert run_threads(program, 40)[3:5] == [20, 20]


@pytest.mark.parametrize("size", [3, 20])
def test_a_token_that_passes_between_wildcards_is_never_taken_for_a_deadlock(size, monkeypatch):
    monkeypatch.setattr(mpjpy.settings, "DEADLOCK_AFTER", 1e-4)
    holders = np.random.default_rng(size).integers(size, size=1500).tolist()

    def program(comm):
        if comm.rank == 0:
            comm.send(0, holders[0])
        while (step := comm.recv()) is not None:
            for dest in holders[step + 1 : step + 2] or range(size):
                comm.send(step + 1 if step + 1 < len(holders) else None, dest)
        return True

    assert all(run_threads(program, size))


def halo(comm):
    grid = mpjpy.Grid(comm, (8,), halo=1)
    return comm.recv(0) if comm.rank else grid.exchange(grid.empty(float))


def plan(comm):
    rows = {1 - comm.rank: slice(2)}
    exchange = mpjpy.Exchange(comm, send=rows, recv=rows)
    return comm.recv(0) if comm.rank else exchange.start(np.zeros(4)).wait()


def crossed(comm):
    other = comm.dup()
    return (other if comm.rank else comm).barrier()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda c: c.recv(), "recv from any rank with any tag"),
        (lambda c: c.probe(1 - c.rank, 3), "probe from rank 1 with tag 3"),
        (lambda c: c.send(1, 1 - c.rank, 4, sync=True), "sync send to rank 1 with tag 4"),
        (lambda c: c.sendrecv(1, 1 - c.rank, 1 - c.rank, recvtag=2), "recv from rank 1 with tag 2"),
        (
            lambda c: mpjpy.wait_any([c.irecv(0, 1), c.irecv(1, 2)]),
            "recv from rank 0 with tag 1 or recv from rank 1 with tag 2",
        ),
        (
            lambda c: mpjpy.wait_all([c.irecv(1 - c.rank, tag) for tag in range(5)]),
            "recv from rank 1 with tag 0 and recv from rank 1 with tag 1 and recv from rank 1 "
            "with tag 2 (and 2 more)",
        ),
        (lambda c: c.recv(0) if c.rank else c.allreduce(1), "allreduce with rank 1"),
        (crossed, "barrier with rank 1"),
        (halo, "a plan's exchange with rank 1"),
        (plan, "a plan's exchange with rank 1"),
    ],
)
def test_the_report_names_the_call_and_the_users_file(function, words):
    text = report(function, 2)
    assert f"rank 0 waits in {words}, at {__file__}:" in text and "rank 1 waits in" in text


def test_the_report_gives_lines_and_messages_that_nearly_match():
    lines = {}

    def function(comm):
        other = comm.dup()
        if comm.rank == 0:
            comm.send(1, 1, 8)
            other.send(1, 1, 7)
            other.send(1, 1, 7)
        lines[comm.rank] = inspect.currentframe().f_lineno + 1
        comm.recv(1 - comm.rank, 7)

    assert report(function, 2).splitlines() == [
        "these ranks wait for each other:",
        f"  rank 0 waits in recv from rank 1 with tag 7, at {__file__}:{lines[0]}",
        f"  rank 1 waits in recv from rank 0 with tag 7, at {__file__}:{lines[1]}",
        "    rank 0 sent tag 7 on another communicator 2 times, which has arrived and does not "
        "match",
        "    rank 0 sent tag 8, which has arrived and does not match",
    ]


def test_a_deadlock_in_a_sub_communicator_is_found_while_the_others_compute():
    found = threading.Event()

    def function(comm):
        half = comm.split(comm.rank // 2)
        if comm.rank < 2:
            return found.wait(30)
        with pytest.raises(DeadlockError) as caught:
            half.recv()
        found.set()
        return str(caught.value)

    *others, text, _ = run_threads(function, 4)
    assert all(others) and text.count("waits in") == 2
    assert "rank 3 (rank 1 of the communicator that it uses) waits" in text


def test_a_wildcard_does_not_count_on_a_rank_that_has_left():
    assert report(lambda comm: comm.rank and comm.recv(), 3).count("waits in") == 2


def test_a_deadlock_in_a_collective_breaks_the_communicator():
    def function(comm):
        with pytest.raises(DeadlockError):
            comm.recv(0) if comm.rank else comm.barrier()
        if comm.rank == 0:
            comm.barrier()

    with pytest.raises(mpjpy.WrongStateError, match="barrier ended with DeadlockError"):
        run_threads(function, 2)


@pytest.mark.parametrize("earlier_calls", [0, 3], ids=["cold", "warm"])
@pytest.mark.parametrize("count", [1, 100_000])
def test_a_deadlock_in_the_wait_for_a_collective_leaves_it_pending(count, earlier_calls):
    together = threading.Barrier(3)

    def function(comm):
        for _ in range(earlier_calls):
            comm.allreduce(np.ones(count))
        request = comm.iallreduce(np.ones(count)) if comm.rank else None
        if comm.rank < 2:  # the last rank only depends on the cycle, and may not be told of it
            with pytest.raises(DeadlockError, match="iallreduce"):
                request.wait() if request else comm.recv(1)
        together.wait(30)
        return (request or comm.iallreduce(np.ones(count))).wait().min()

    assert run_threads(function, 3) == [3] * 3


@pytest.mark.parametrize("size", [2, 5])
def test_a_pending_collective_does_not_hide_a_deadlock_of_messages(size):
    def function(comm):
        requests = [comm.ibarrier() for _ in range(1 + comm.rank % 2)]
        comm.recv((comm.rank + 1) % size)
        return requests

    assert "waits in recv" in report(function, size)


@pytest.mark.parametrize("count", [1, 100_000])
def test_ranks_that_wait_for_collectives_and_messages_in_any_order_are_not_deadlocked(count):
    waited = threading.Semaphore(0)

    def function(comm):
        for step in range(3):
            if comm.rank == 4:
                assert all(waited.acquire(timeout=30) for _ in range(4))
            requests = [comm.iallreduce(np.full(count, step)), comm.iallgather(comm.rank)]
            with waits.after_waiting(comm, LONG / 2, waited.release if comm.rank < 4 else int):
                if comm.rank % 2:  # the sender needs this rank's part of the collectives first
                    comm.recv(comm.rank - 1)
                assert requests[1].wait() == list(range(5))
            if comm.rank in (0, 2):
                comm.send(None, comm.rank + 1)
            assert requests[0].wait().min() == 5 * step

    run_threads(function, 5)


@pytest.mark.parametrize("width", [1, 100_000])
def test_warm_plans_in_opposite_orders_are_a_deadlock_and_a_late_peer_is_none(width):
    together, waited = threading.Barrier(2), threading.Event()

    def function(comm):
        peer, fields = 1 - comm.rank, np.full((2, 2, width), comm.rank)
        plans = [mpjpy.Exchange(comm, {peer: [0]}, {peer: [1]}) for _ in fields]
        for plan in plans * 3:
            plan.run(fields[0].copy())
        assert comm.rank == 0 or waited.wait(30)
        with waits.after_waiting(comm, LONG, waited.set):
            plans[0].run(fields[0].copy())
        with pytest.raises(DeadlockError) as caught:
            plans[comm.rank].run(fields[0])
        together.wait(30)
        plans[peer].run(fields[1])
        caught.value.request.wait()
        assert (fields[:, 1] == peer).all()

    run_threads(function, 2)


@pytest.mark.parametrize("choice", [False, True])
def test_one_rank_that_computes_keeps_wildcards_and_choices_waiting(choice):
    waiting, waited = threading.Barrier(2), threading.Semaphore(0)

    def function(comm):
        if comm.rank == 2:
            assert waited.acquire(timeout=30) and waited.acquire(timeout=30)
            return [comm.send(5, dest) for dest in (0, 1)]
        waiting.wait(30)
        with waits.after_waiting(comm, LONG, waited.release):
            if choice:
                return mpjpy.wait_any([comm.irecv(1 - comm.rank), comm.irecv(2)])[1]
            return comm.recv()

    assert run_threads(function, 3)[:2] == [5, 5]


def test_a_wait_with_a_timeout_is_no_part_of_a_deadlock():
    def function(comm):
        if comm.rank:
            return comm.recv(0)
        with pytest.raises(TimeoutError):
            comm.recv(1, timeout=LONG)
        comm.send(5, 1)

    assert run_threads(function, 2) == [None, 5]


def test_the_error_comes_once_the_other_thread_has_ended_without_sending():
    def function(comm):
        threading.Timer(LONG, int).start()
        comm.recv(1 - comm.rank)

    assert report(function, 2).count("waits in") == 2


@pytest.mark.job
def test_processes_raise_for_a_cycle_and_not_for_ranks_that_are_busy_elsewhere():
    source = f"""
    {waits.IMPORT}
    import threading, warnings
    import mpjpy
    comm = mpjpy.world()
    if comm.rank < 2:
        comm.mpi.recv(source=2)
        comm.barrier()
    else:
        with waits.after_waiting(comm, 0.4, lambda: [comm.mpi.send(0, dest) for dest in (0, 1)]):
            comm.barrier()

    # A thread that is inside run_threads can still send afterwards.
    warnings.simplefilter("ignore")
    got = []
    waiter = threading.Thread(target=lambda: got.append(comm.recv((comm.rank + 1) % 3)))
    waited = threading.Event()
    with waits.after_waiting(comm, 0.4, waited.set):
        waiter.start()
        mpjpy.run_threads(lambda _: (waited.wait(), comm.mpi.Barrier()), 1)
    comm.send(5, (comm.rank - 1) % 3)
    waiter.join()
    assert got == [5]
    try:
        comm.recv()
    except mpjpy.DeadlockError as error:
        print(str(error).count("waits in recv from any rank"), end="")
    """
    job = run_script(3, source, env={"MPJPY_DEADLOCK_AFTER": "0.1"})
    assert (job.returncode, job.stdout) == (0, "333"), job.stderr
