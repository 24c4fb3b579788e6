import itertools
import signal

import pytest

pytestmark = pytest.mark.job
JOIN = "mpjpy.world()"
ORDERS = [
    pytest.param(order, marks=() if order == (2, 0, 1) else pytest.mark.heavy, id=str(order))
    for order in itertools.permutations(range(3))
]


@pytest.mark.parametrize("order", ORDERS)
def test_jobs_start_in_any_order_and_ranks_are_numbered_in_job_order(bridge, order):
    program = """
        import mpjpy_bridge
        print("starting")
        comm, job = mpjpy.world(), int(os.environ["MPJPY_BRIDGE_JOB"][0])
        assert comm.allgather(job) == [0, 1, 1, 2]
        assert ("mpi4py.MPI" in sys.modules) == (job == 1)
    """
    for job in order:
        bridge.start(f"{job}/3", program, ranks=2 if job == 1 else None).says("starting")
    for job in bridge.jobs:
        job.succeeds()


def test_a_missing_job_is_named_on_every_rank(bridge):
    program = """
        try:
            mpjpy.world()
        except mpjpy.LaunchError as error:
            print(error)
    """
    job = bridge.start("0/3", program, ranks=2, BRIDGE_TIMEOUT=0.2)
    job.succeeds()
    assert job.output.count("job 1, 2 of 3 did not join") == 2


@pytest.mark.slow
def test_a_job_that_waits_for_the_others_learns_that_job_0_is_lost(bridge):
    program = """
        from mpjpy_bridge.liveness import Liveness
        sys.setprofile(lambda frame, *_: frame.f_code is Liveness.check.__code__ and print("waits"))
        mpjpy.world()
    """
    first, second = bridge.start("0/3", JOIN), bridge.start("1/3", program, BRIDGE_SILENCE=1.5)
    second.says("waits")
    first.process.send_signal(signal.SIGSTOP)
    second.fails_with("LaunchError", "was lost before all jobs had joined")


def test_a_rank_that_cannot_be_reached_is_named(bridge):
    program = """
        import socket, zmq
        mute = socket.create_server(("127.0.0.1", 0))
        zmq.Socket.getsockopt_string = lambda *_: "tcp://{}:{}".format(*mute.getsockname())
        mpjpy.world()
    """
    first = bridge.start("0/2", program)
    first.until(lambda: len(first.listening()) == 3)
    impatient_once_answered = """
        from mpjpy_bridge.liveness import ConnectTimeout
        start = ConnectTimeout.__init__
        def hurried(*arguments):
            mpjpy.settings.BRIDGE_TIMEOUT = 0.2
            start(*arguments)
        ConnectTimeout.__init__ = hurried
        mpjpy.world()
    """
    bridge.start("1/2", impatient_once_answered).fails_with("rank 1 could not connect to rank 0")


def test_a_missing_job_0_is_named(bridge):
    job = bridge.start("1/2", JOIN, BRIDGE_TIMEOUT=0.2)
    job.fails_with("LaunchError", f"job 0 gave no answer at tcp://127.0.0.1:{bridge.port}")


@pytest.mark.parametrize(
    ("numbers", "change", "cause"),
    [
        (["0/3", "1/3", "1/3"], "", "two jobs have the number 1"),
        (["0/2", "1/3"], "", "job 1 counts 3 jobs, but job 0 counts 2"),
        (
            ["0/2", "1/2"],
            "from mpjpy_bridge import address_exchange as a; a.PROTOCOL = 99\n",
            "version 99",
        ),
    ],
    ids=["number", "count", "version"],
)
@pytest.mark.quick("count")
def test_jobs_that_disagree_all_learn_why(bridge, numbers, change, cause):
    bridge.start(numbers[0], JOIN)
    for number in numbers[1:]:
        bridge.start(number, change + JOIN)
    for job in bridge.jobs:
        job.fails_with("LaunchError", cause)


@pytest.mark.slow
def test_late_jobs_with_numbers_in_use_are_turned_away_and_disturb_nothing(bridge):
    jobs = bridge.pair('print("joined"); input(); assert comm.allgather(comm.rank) == [0, 1]')
    jobs[0].says("joined")
    late = bridge.start("0/2", JOIN), bridge.start("1/2", JOIN)
    late[0].fails_with("job 0 cannot listen")
    late[1].fails_with("two jobs have the number 1")
    for job in jobs:
        job.resume()
    for job in jobs:
        job.succeeds()


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        *[
            ("BRIDGE", address, "must be like tcp://host:port")
            for address in ("", "127.0.0.1:5", "tcp://*:5", "tcp://[::1]:5", "tcp://127.0.0.1:0")
        ],
        ("BRIDGE", "tcp://0.0.0.0:5", "one address"),
        *[("BRIDGE_JOB", job, "like 1/3") for job in ("", "1", "2/2", "-1/2")],
        ("BRIDGE_KEY_FILE", "", "mpjpy keygen"),
        ("BRIDGE_SILENCE", 0, "MPJPY_BRIDGE_SILENCE must be from"),
        ("BRIDGE_TIMEOUT", 1e9, "MPJPY_BRIDGE_TIMEOUT must be from"),
    ],
)
def test_a_bad_setting_is_named(bridge, monkeypatch, name, value, cause):
    from mpjpy import LaunchError, settings
    from mpjpy_bridge.options import Options

    good = {"BRIDGE": "tcp://127.0.0.1:5", "BRIDGE_JOB": "1/2", "BRIDGE_KEY_FILE": bridge.key_file}
    for setting in (good | {name: value}).items():
        monkeypatch.setattr(settings, *setting)
    with pytest.raises(LaunchError, match=cause):
        Options.read()
