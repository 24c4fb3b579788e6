"""What every transport must do. Each test is the program of one rank, for any size from 2.

A test that takes `comm` runs on the ranks of an MPI job under --with-mpi, and on thread ranks
otherwise; with MPJPY_BRIDGE set, on the ranks of the bridge (tests/bridge starts those). On threads
its other fixtures and parameters are shared by all ranks. Mark it `ranks(up_to=7)` if more ranks
would take too much memory or time.
"""

import inspect

import pytest

import mpjpy
from mpjpy import settings

THREAD_RANKS = {3: (), 7: (), 16: pytest.mark.heavy, 64: pytest.mark.heavy}


def pytest_generate_tests(metafunc):
    if "comm" not in metafunc.fixturenames:
        return
    limit = metafunc.definition.get_closest_marker("ranks")
    most = limit.kwargs["up_to"] if limit else max(THREAD_RANKS)
    transports = [pytest.param("mpi", marks=pytest.mark.mpi(min_size=2))]
    if not metafunc.definition.get_closest_marker("mpi"):
        transports += [
            pytest.param(size, marks=marks, id=f"threads{size}")
            for size, marks in THREAD_RANKS.items()
            if size <= most
        ]
    if settings.BRIDGE:
        transports = [] if metafunc.definition.get_closest_marker("mpi") else ["bridge"]
    metafunc.parametrize("comm", transports, indirect=True)


@pytest.fixture
def comm(request):
    """A Comm, or the number of thread ranks for which `pytest_pyfunc_call` will make one each."""
    if request.param == "bridge":
        with mpjpy.world().dup() as comm:
            yield comm
        return
    if request.param != "mpi":
        yield request.param
        return
    from mpi4py import MPI

    with mpjpy.Comm.from_mpi(MPI.COMM_WORLD) as comm:
        yield comm


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    size = pyfuncitem.funcargs.get("comm")
    if not isinstance(size, int):
        return None
    test = pyfuncitem.obj
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    mpjpy.run_threads(lambda comm: test(**arguments | {"comm": comm}), size)
    return True
