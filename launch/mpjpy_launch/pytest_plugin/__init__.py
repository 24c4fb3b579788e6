"""The pytest plugin: the `comm` fixture and the `ranks` marker.

pytest loads this into every project of an environment. So it imports neither mpjpy nor MPI until
a test needs them, and its hooks are ones that old versions of pytest have too.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from mpjpy_launch.pytest_plugin.collection import JOB, Collection
from mpjpy_launch.pytest_plugin.fixture_use import takes_comm
from mpjpy_launch.pytest_plugin.threads import ThreadRanks

if TYPE_CHECKING:
    from mpjpy import Comm


def _with_mpi(config: pytest.Config) -> bool:
    return bool(config.getoption("--with-mpi", False) or config.getoption("--only-mpi", False))


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "mpjpy_patience",
        "seconds that the other ranks get to leave a test that has ended badly on one",
        default="60",
    )


@pytest.hookimpl(trylast=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "ranks(*sizes): run a test that takes `comm` on that many ranks: threads, or with "
        "--with-mpi the first ranks of the job",
    )
    if _with_mpi(config):
        config.pluginmanager.register(Collection(config))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("ranks")
    if marker is None or not takes_comm(metafunc.definition):
        return
    # pytest.param gives a size marks of its own.
    sizes = [size.values[0] if hasattr(size, "marks") else size for size in marker.args]
    if marker.kwargs or not sizes or any(type(size) is not int or size < 1 for size in sizes):
        pytest.fail(
            f"{metafunc.definition.name}: the ranks marker takes whole numbers from 1 up, as in "
            f"ranks(2, 4), not {marker.kwargs or marker.args}",
            pytrace=False,
        )
    metafunc.parametrize("comm", marker.args, indirect=True, ids=lambda size: f"ranks{size}")


def pytest_itemcollected(item: pytest.Item) -> None:
    if _with_mpi(item.config) and takes_comm(item):
        item.add_marker("mpi")


@pytest.fixture
def comm(request: pytest.FixtureRequest) -> Iterator[Comm | ThreadRanks]:
    """An mpjpy communicator that is new for each test.

    With --with-mpi it has the ranks of the job. Otherwise it has the thread ranks that the `ranks`
    marker asks for, or just one rank.
    """
    import mpjpy

    job = request.config.pluginmanager.get_plugin(JOB)
    if job is not None:
        yield from job.lend_comm()
    elif hasattr(request, "param"):
        yield ThreadRanks(request.param)
    elif mpjpy.world().size > 1:
        pytest.fail("pytest runs on several ranks; give it --with-mpi", pytrace=False)
    else:
        with mpjpy.world().dup() as alone:
            yield alone


@pytest.hookimpl(hookwrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, Any, None]:
    ranks, test = pyfuncitem.funcargs.get("comm"), pyfuncitem.obj
    if isinstance(ranks, ThreadRanks):
        pyfuncitem.obj = lambda **arguments: ranks.run(test, arguments)
    yield
    pyfuncitem.obj = test
