"""A rank fails, leaves, or was started wrongly."""

import pytest

from jobs import launcher, run_script

pytestmark = pytest.mark.job


@pytest.mark.parametrize(
    "start", ["if comm := mpjpy.world():", "with mpjpy.world() as comm:"], ids=["open", "closed"]
)
@pytest.mark.quick("open")
def test_an_exception_ends_the_job_with_that_ranks_traceback_alone(launch, start):
    source = f"""
    {start}
        barrier()
        if rank == 1:
            print("said before")
            1 / 0
        comm.recv(1) if rank == 0 else barrier()
    """
    job = launch(3, source)
    assert job.returncode != 0
    assert "said before" in job.stdout
    assert "rank 1 of 3 failed" in job.stderr
    assert "ZeroDivisionError" in job.stderr
    assert job.stderr.count("Traceback") == 1


@pytest.mark.parametrize(
    ("ending", "status", "settings"),
    [
        ("sys.exit(0)", 0, {}),
        ("sys.exit(3)", 3, {"WINDOW": 0}),
        ("1 / 0", 1, {"ABORT": 0}),
    ],
)
@pytest.mark.quick("sys.exit(3)*")
def test_every_wait_for_a_rank_that_left_raises_peer_error(launch, ending, status, settings):
    source = f"""
    world, data = mpjpy.world(), np.arange(300_000.0)
    comms = [world.dup() for _ in range(3)]
    pair = world.split(None if rank == 1 else 0)
    grid = mpjpy.Grid(world, (9,), periodic=True, halo=1)
    if rank == 2:
        for dest in 0, 1:
            world.send("last words", dest)
            world.isend(data[::2], dest)
        time.sleep(0.1)
        {ending}
    for wait in [
        lambda: world.recv(2, 9) if rank else world.send(data, 2, sync=True),
        lambda: world.probe(2, 9),
        lambda: world.send(1, 2),
        lambda: mpjpy.wait_any([world.irecv(2, 9)]),
        lambda: grid.exchange(grid.empty(float)),
        comms[0].barrier,
        lambda: comms[1].allreduce(data),
        lambda: comms[2].bcast(data),
    ]:
        with raises(mpjpy.PeerError, "rank 2", "has left the job"):
            wait()
    if pair:
        with raises(mpjpy.PeerError, "any rank"):
            pair.recv()
    assert world.recv(2) == "last words" and np.array_equal(world.recv(2), data[::2])
    print("survived", flush=True)
    """
    job = launch(3, source, **settings)
    assert (job.returncode, job.stdout.count("survived")) == (status, 2), job.stderr


def test_a_closed_communicator_gives_peer_error_and_spares_the_others(succeeds):
    source = """
    world = mpjpy.world()
    comm = world.dup()
    if rank:
        comm.send("before", 0)
        comm.close()
    else:
        with raises(mpjpy.PeerError, "rank 1, which has closed the communicator"):
            comm.recv(1, 9)
        assert comm.recv() == "before"
    assert world.allreduce(1) == 2
    """
    assert succeeds(2, source)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "python"),
    [("1 / 0", []), ("1 / 0", ["-m", "mpi4py"]), ("sys.exit(3)", ["-m", "mpi4py"])],
)
def test_a_failure_ends_a_job_that_waits_in_mpi4py_and_never_called_world(launch, ending, python):
    source = f"""
    comm = mpjpy.Comm.of(MPI.COMM_WORLD)
    print("started", flush=True)
    barrier()
    if rank:
        comm.isend(np.zeros(300_000), 0)
        {ending}
    barrier()
    """
    job = launch(2, source, python=python)
    assert (job.returncode != 0, job.stdout.count("started")) == (True, 2)


@pytest.mark.slow
def test_a_rank_that_ends_early_under_mpi4pys_runner_still_delivers(succeeds):
    source = """
    comm, data = mpjpy.Comm.from_mpi(MPI.COMM_WORLD), np.arange(300_000.0)
    for payload in data[:3], data, data[::2]:
        if rank:
            comm.isend(payload, 0)
        else:
            time.sleep(1.3 * (payload.size == 3))
            assert np.array_equal(comm.recv(1), payload)
    """
    assert succeeds(2, source, python=["-m", "mpi4py"])


@pytest.mark.parametrize("action", ["default", "error"])
@pytest.mark.quick("default")
def test_unreceived_messages_are_reported_at_close_and_at_exit(launch, action):
    source = """
    world = mpjpy.world()
    comm = world.dup()
    if rank:
        comm.send(1, 0, 5)
        comm.send(np.zeros(300_000), 0, 5)
        world.send(2, 0, 6)
    world.barrier()
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        comm.close()
    print(*[warning.message for warning in seen])
    """
    job = launch(2, source, python=["-W", f"{action}::RuntimeWarning"])
    assert job.returncode == (action == "error")
    assert "never received 2 messages: 2 from rank 1 with tag 5" in job.stdout
    assert "never received 1 message: 1 from rank 1 with tag 6" in job.stderr


@pytest.mark.parametrize("start", ["", "from mpi4py import MPI; "], ids=["first", "after mpi4py"])
def test_the_other_mpis_launcher_is_a_launch_error_with_the_cure(start):
    variable = "PMI_SIZE" if "--oversubscribe" in launcher() else "OMPI_COMM_WORLD_SIZE"
    job = run_script(None, start + "import mpjpy; mpjpy.world()", env={variable: "4"})
    assert job.returncode != 0
    assert "LaunchError" in job.stderr
    assert "use the mpiexec that belongs to" in job.stderr


@pytest.mark.slow
def test_a_healthy_rank_under_mpi4pys_runner_stays_until_its_message_is_taken(succeeds):
    source = """
    import atexit
    atexit.register(lambda: rank and not request.test() and print("left early", file=sys.stderr))
    comm = mpjpy.Comm.from_mpi(MPI.COMM_WORLD)
    if rank:
        request = comm.isend(np.arange(300_000.0), 0)
    else:
        time.sleep(1.3)
        assert comm.recv(1)[-1] == 299_999
    """
    assert succeeds(2, source, python=["-m", "mpi4py"])


@pytest.mark.parametrize("start", ["", "from mpi4py import MPI"], ids=["mpjpy", "mpi4py"])
@pytest.mark.quick("mpjpy")
def test_an_error_at_exit_lets_the_exit_hooks_of_every_rank_use_mpi_and_finish(start):
    source = f"""
    import atexit, time
    {start}
    @atexit.register
    def save():
        time.sleep(0.5 * (comm.rank == 0))
        print(f"size {{mpi.Get_size()}}")
    import numpy as np, mpjpy
    comm = mpjpy.world()
    mpi = comm.mpi
    if comm.rank:
        held = comm.irecv(0, out=np.zeros(3))
    else:
        comm.send(np.zeros(3, int), 1, sync=True)
    mpi.Barrier()
    """
    job = run_script(2, source)
    assert (job.returncode, job.stdout.count("size 2")) == (1, 2), job.stderr


def test_calls_after_mpi_has_ended_are_errors(succeeds):
    source = """
    comm = mpjpy.world()
    request = comm.isend(1, 1 - rank, sync=True)
    comm.probe()
    warnings.simplefilter("ignore")
    MPI.Finalize()
    with raises(mpjpy.WrongStateError, "MPI is finalized"):
        request.test()
    with raises(mpjpy.WrongStateError, "MPI is not running"):
        mpjpy.world()
    """
    assert succeeds(2, source)


def test_below_the_highest_thread_level_other_threads_are_refused(succeeds):
    source = """
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor() as pool:
        if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
            with raises(mpjpy.WrongStateError, "main thread may make a Comm"):
                pool.submit(mpjpy.world).result()
            with raises(mpjpy.WrongStateError, "main thread may communicate"):
                pool.submit(mpjpy.world().send, 1, rank).result()
    """
    assert succeeds(2, source, env={"MPI4PY_RC_THREAD_LEVEL": "serialized"})


@pytest.mark.parametrize("keep", ["", "held = "])
@pytest.mark.quick("held*")
def test_an_error_that_no_call_has_raised_fails_the_exit_and_holds_nobody_up(launch, keep):
    source = f"""
    comm = mpjpy.world()
    if rank:
        {keep}comm.irecv(0, out=np.zeros(100_000))
    else:
        comm.send(np.zeros(100_000, np.int64), 1, sync=True)
        print("done")
    barrier()
    """
    job = launch(2, source)
    assert (job.returncode, job.stdout.split()[0]) == (1, "done")
    assert "TypeMismatchError: rank 1 expected float64" in job.stderr
