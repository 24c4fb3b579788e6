"""A failed allocation leaves the engine whole: a call that raised can be made again."""

import importlib.util

import pytest

pytestmark = pytest.mark.job

# One rank fails its n-th allocation, for each n, until the transfer has needed fewer than n.
EACH_IN_TURN = """
    comm, data = mpjpy.world(), np.arange(120_000.0)
    payloads = [
        data[:5], data[:6000:2], data, data[::2], {"a": data[:3], "b": [data[::3], "text", 2**70]},
        ["long" * 20_000, data[:4000]],
    ]

    def transfer(payload, way):
        if rank == 0:
            comm.isend(payload, 1, sync=True) if way else comm.send(payload, 1)
            return None
        return comm.irecv(0, 0).wait() if way else comm.recv(0, 0)

    failures = 0
    for payload, way, victim in itertools.product(payloads, (False, True), (0, 1)):
        expected = mpjpy.dumps(payload, byteorder="little")
        for n in itertools.count():
            got = error = None
            if rank == victim:
                got, sufficed = failing(n)(transfer, payload, way)
            else:
                got, sufficed = transfer(payload, way), True
            if isinstance(got, MemoryError):
                failures += 1
                request = getattr(got, "request", None)
                got = request.wait() if request and not rank else transfer(payload, way)
            if rank == 0:
                comm.send("next", 1)
            else:
                assert mpjpy.dumps(got, byteorder="little") == expected, (n, way, victim, got)
                assert comm.recv(0, 0) == "next", (n, way, victim)
            if comm.allreduce(sufficed, "land"):
                break
    assert failures
"""
OF_PYTHON = """
    import _testcapi, gc, itertools

    gc.disable()  # a collection allocates too, and Python 3.15 prints that failure

    def failing(n):
        def call_with_failure(call, *given):
            _testcapi.set_nomemory(n, n + 1)
            try:
                got = call(*given)
            except MemoryError as error:
                got = error
            try:  # if the failure is still to come, it comes here
                for _ in range(n + 1):
                    bytes(n + 100)
            except MemoryError:
                return got, True
            finally:
                _testcapi.remove_mem_hooks()
            return got, False
        return call_with_failure
"""
OF_THE_ARENA = """
    import itertools

    def failing(n):
        def call_with_failure(call, *given):
            mpjpy.memory.max_bytes = mpjpy.memory.total_bytes() + int(1.5**n) - 1
            try:
                return call(*given), True
            except MemoryError as error:
                return error, False
            finally:
                mpjpy.memory.max_bytes = None
        return call_with_failure
"""


@pytest.mark.parametrize("window", [1, 0])
@pytest.mark.skipif(not importlib.util.find_spec("_testcapi"), reason="needs CPython's _testcapi")
@pytest.mark.quick("1")
def test_each_of_pythons_allocations_may_fail(succeeds, window):
    assert succeeds(2, OF_PYTHON + EACH_IN_TURN, WINDOW=window)


def test_each_of_the_arenas_allocations_may_fail(succeeds):
    assert succeeds(2, "\n    import mpjpy.memory" + OF_THE_ARENA + EACH_IN_TURN, WINDOW=0)


@pytest.mark.parametrize("window", [1, 0])
@pytest.mark.quick("0")
def test_under_a_limit_on_memory_a_retry_gets_the_same_message_once(succeeds, window):
    source = """
    import resource
    comm, data = mpjpy.world(), np.arange(2e7)
    unlimited = resource.getrlimit(resource.RLIMIT_AS)

    @contextlib.contextmanager
    def short_of_memory():
        pages = int(open("/proc/self/statm").read().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (pages * 4096 + (60 << 20), unlimited[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_AS, unlimited)

    for payload in data, {"a": data[::2]}:
        if rank == 0:
            with short_of_memory():
                with raises(mpjpy.LimitError):
                    comm.isend(payload, 1)
                comm.send(payload, 1)
            comm.send("second", 1)
            comm.send("third", 1)
        else:
            with short_of_memory():
                with raises(mpjpy.LimitError):
                    comm.recv(0)
                first, second = comm.irecv(0), comm.irecv(0)
                with raises(mpjpy.LimitError):
                    first.wait()
            assert mpjpy.dumps(comm.recv(0)) == mpjpy.dumps(payload)
            assert (second.wait(), comm.recv(0)) == ("second", "third")
    """
    assert succeeds(2, source, WINDOW=window)


def test_dropped_comms_are_freed_and_a_real_shortage_is_a_limit_error(succeeds):
    source = """
    comm = mpjpy.world()
    if MPI.get_vendor()[0] == "MPICH":  # it has 2,048 context ids; take most of them
        taken = []
        with contextlib.suppress(MPI.Exception):
            while True:
                taken.append(MPI.COMM_SELF.Dup())
        for _ in range(20):
            taken.pop().Free()
        held = []
        with raises(mpjpy.LimitError, "no more communicators"):
            while True:
                held.append(comm.dup())
        assert held[-1].allreduce(1) == comm.allreduce(1) == 2
        del held
    for n in range(60):
        inner = comm.dup() if n % 2 else comm.split(0)
        inner.itself = inner  # only the garbage collector frees it
        assert inner.allreduce(1) == 2
    assert comm.split(MPI.UNDEFINED) is None
    kept = comm.dup().mpi
    assert comm.dup().allreduce(1) == kept.allreduce(1) == 2
    """
    assert succeeds(2, source)


@pytest.mark.slow
def test_a_shortage_in_a_large_reduction_is_an_error_on_every_rank(succeeds):
    source = """
    import mpjpy.memory
    comm, data = mpjpy.world(), np.ones(2_000_000)
    comm.barrier()
    if rank == 1:
        mpjpy.memory.max_bytes = mpjpy.memory.total_bytes() + 100_000
    with raises(MemoryError) if rank == 1 else raises(mpjpy.PeerError, "broken"):
        comm.allreduce(data, out=data)
    barrier()
    """
    assert succeeds(3, source)
