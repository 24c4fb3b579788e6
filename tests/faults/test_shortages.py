"""A call that finds no memory for its data has changed nothing, and can be made again."""

import pytest

pytestmark = pytest.mark.job


@pytest.mark.parametrize("window", [1, 0])
@pytest.mark.quick("0")
def test_at_any_limit_of_the_arena_a_retry_transfers_the_message_once(succeeds, window):
    source = """
    import itertools
    import mpjpy.memory

    comm, data = mpjpy.world(), np.arange(120_000.0)
    payloads = [
        data[:5], data[:6000:2], data, data[::2], {"a": data[:3], "b": [data[::3], "text", 2**70]},
        ["long" * 20_000, data[:4000]],
    ]

    def transfer(payload, with_request):
        if rank == 0:
            comm.isend(payload, 1, sync=True) if with_request else comm.send(payload, 1)
            return None
        return comm.irecv(0, 0).wait() if with_request else comm.recv(0, 0)

    failures = 0
    for payload, with_request, limited in itertools.product(payloads, (False, True), (0, 1)):
        expected = mpjpy.dumps(payload, byteorder="little")
        for n in itertools.count():  # until the limit is high enough
            if rank == limited:
                mpjpy.memory.max_bytes = mpjpy.memory.total_bytes() + int(1.5**n) - 1
            try:
                got, sufficed = transfer(payload, with_request), True
            except MemoryError as error:
                mpjpy.memory.max_bytes, sufficed = None, False
                failures += 1
                request = getattr(error, "request", None)
                got = request.wait() if request and not rank else transfer(payload, with_request)
            mpjpy.memory.max_bytes = None
            if rank == 0:
                comm.send("next", 1)
            else:
                assert mpjpy.dumps(got, byteorder="little") == expected, (n, with_request, limited)
                assert comm.recv(0, 0) == "next", (n, with_request, limited)
            if comm.allreduce(sufficed, "land"):
                break
    assert comm.allreduce(failures)
    """
    assert succeeds(2, source, WINDOW=window)


@pytest.mark.slow
@pytest.mark.parametrize("window", [1, 0])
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


def test_dropped_comms_are_freed_and_running_out_of_context_ids_is_a_limit_error(succeeds):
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
def test_a_lack_of_memory_in_a_large_reduction_is_an_error_on_every_rank(succeeds):
    source = """
    import mpjpy.memory
    comm, data = mpjpy.world(), np.ones(4_000_000)[::2]  # a view needs a temporary slab
    comm.barrier()
    if rank == 1:
        mpjpy.memory.max_bytes = mpjpy.memory.total_bytes() + 100_000
    with raises(MemoryError) if rank == 1 else raises(mpjpy.PeerError, "broken"):
        comm.allreduce(data, out=data)
    barrier()
    """
    assert succeeds(3, source)
