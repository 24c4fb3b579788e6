"""Deadlocks of ranks that have other threads, signal handlers or timeouts."""

import pytest

pytestmark = pytest.mark.job

REPORT = "these ranks wait for each other, and go on waiting"


@pytest.mark.slow
def test_idle_threads_and_handlers_are_reported_at_once_and_only_delay_the_error(launch):
    source = """
    import threading
    from concurrent.futures import ThreadPoolExecutor
    from tqdm import tqdm
    comm, stopping = mpjpy.world(), []
    list(tqdm(range(3), disable=True))
    pool = ThreadPoolExecutor(2)
    assert pool.submit(int).result() == 0
    threading.Thread(target=time.sleep, args=(100,), daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(os.getpid()))
    with raises(mpjpy.DeadlockError, "rank 0 waits in recv", "rank 1 waits in recv"):
        comm.recv(1 - rank)
    barrier()
    """
    job = launch(2, source, DEADLOCK_AFTER=0.1)
    assert job.returncode == 0 and REPORT in job.stderr, job.stderr


@pytest.mark.slow
def test_a_cycle_that_something_may_still_end_is_reported_and_goes_on(launch, tmp_path):
    source = """
    import threading
    from concurrent.futures import ThreadPoolExecutor
    comm = mpjpy.world()
    warnings.simplefilter("ignore")

    class Stderr:
        def write(self, text):
            sys.__stderr__.write(text)
            if "go on waiting" in text:
                reported()
        def flush(self):
            pass

    class Rescuer:
        def __init__(self):
            self.link = comm
        def rescue(self, *_):
            self.link.send("rescued", 1)

    def after_the_report(wait):
        wait()
        Rescuer().rescue()

    def spin():
        while not event.is_set():
            pass

    def has_called():
        comm.iprobe()
        event.wait()

    def thread(wait, daemon):
        threading.Thread(target=after_the_report, args=(wait,), daemon=daemon).start()

    def raised():
        raise InterruptedError

    sys.stderr = Stderr()
    for way in "thread", "busy", "caller", "task", "handler", "timeout", "poll":
        barrier()
        if rank == 1:
            comm.send(comm.recv(0), 0)
            continue
        event, options = threading.Event(), {}
        reported = event.set
        if way in ("thread", "busy", "caller"):
            thread({"thread": event.wait, "busy": spin, "caller": has_called}[way], way != "thread")
        elif way == "task":
            (pool := ThreadPoolExecutor()).submit(after_the_report, event.wait)
        elif way == "handler":
            signal.signal(signal.SIGALRM, Rescuer().rescue)
            reported = lambda: signal.setitimer(signal.ITIMER_REAL, 0.1)
        else:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            reported = raised
            with raises(InterruptedError):
                while way == "poll":
                    comm.iprobe(1)
                comm.recv(1, timeout=3600)
            Rescuer().rescue()
        assert comm.recv(1) == "rescued"
        if way == "task":
            pool.shutdown()
    """
    job = launch(2, source, DEADLOCK_AFTER=0.1)
    assert job.returncode == 0, job.stderr
    for words in (
        "(after_the_report)' may still send",
        "ThreadPoolExecutor",
        "may still send, which delays the error by 1 s",
        "its handler of SIGALRM may still send",
        "its wait has a timeout of 3600 s",
        "rank 0 polls for probe from rank 1",
    ):
        assert words in job.stderr
    assert job.stderr.count(REPORT) >= 7


def test_a_handler_alone_is_named_in_the_report_and_only_delays_the_error(launch):
    source = """
    comm = mpjpy.world()
    signal.signal(signal.SIGUSR1, lambda *_: comm.send("never", 1 - rank))
    with raises(mpjpy.DeadlockError, "rank 0 waits in recv", "rank 1 waits in recv"):
        comm.recv(1 - rank)
    barrier()
    """
    job = launch(2, source, DEADLOCK_AFTER=0.05)
    assert job.returncode == 0, job.stderr
    assert "its handler of SIGUSR1 may still send, which delays the error" in job.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "start",
    [
        "threading.Thread(target=work_and_send, args=(compute,), daemon=True).start()",
        "threading.Thread(target=work_and_send, args=(time.sleep,)).start()",
        "(pool := ThreadPoolExecutor()).submit(work_and_send, time.sleep)",
    ],
    ids=["daemon that computes", "thread that sleeps", "task that sleeps"],
)
def test_a_thread_with_work_may_send_long_after_the_delay_has_passed(launch, start):
    source = f"""
    import threading
    from concurrent.futures import ThreadPoolExecutor
    comm = mpjpy.world()

    def compute(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            pass

    def work_and_send(work):
        work(2.5)
        comm.send("late", 0)

    {start}
    assert comm.recv(0) == "late"
    """
    job = launch(1, source, DEADLOCK_AFTER=0.1)
    assert job.returncode == 0 and REPORT in job.stderr, job.stderr


def test_a_handler_does_not_keep_a_wait_for_any_rank_from_ending_once_all_have_left(succeeds):
    source = """
    comm = mpjpy.world()
    signal.signal(signal.SIGTERM, lambda *_: comm.close())
    if rank == 0:
        with raises(mpjpy.PeerError, "all the others have left"):
            comm.recv()
    """
    assert succeeds(2, source)


def test_from_mpi_on_one_rank_alone_is_a_named_error(succeeds):
    source = """
    world = mpjpy.world()
    with raises(mpjpy.DeadlockError, "from_mpi with rank 1", "barrier with rank 0"):
        world.barrier() if rank else mpjpy.Comm.from_mpi(MPI.COMM_WORLD)
    barrier()
    warnings.simplefilter("ignore")
    """
    assert succeeds(2, source, DEADLOCK_AFTER=0.1)
