"""Projects that use none of the plugin's fixtures run as they would without it."""

import re
import sys

import pytest

from jobs import launcher

pytestmark = pytest.mark.job

RANK_IN_IDS = """
import pytest
from mpi4py import MPI

@pytest.fixture(autouse=True, params=[f"rank{MPI.COMM_WORLD.rank}"])
def rank_in_id():
    pass
"""
OWN_COMM = """
import pytest
from mpi4py import MPI

@pytest.fixture(scope="session")
def comm():
    return MPI.COMM_WORLD
"""
PROJECTS = {
    "rank in ids": (
        {"conftest": RANK_IN_IDS},
        "import mpjpy\ndef test_it(): assert mpjpy.world().allreduce(1) == 2",
        [],
    ),
    "other tests on each rank": (
        {},
        "import mpjpy, pytest\n"
        "@pytest.mark.parametrize('rank', [mpjpy.world().rank])\ndef test_it(rank): pass",
        [],
    ),
    "starts MPI itself": (
        {},
        "import sys\ndef test_it(): assert not {'mpi4py.MPI', 'mpjpy'} & set(sys.modules)",
        [],
    ),
    "comm from a plugin": (
        {"own": OWN_COMM, "conftest": RANK_IN_IDS},
        "import mpjpy\ndef test_it(comm): assert comm.Get_size() == 2",
        ["-p", "own"],
    ),
    "ours deselected": (
        {"conftest": RANK_IN_IDS},
        "def test_it(): pass\ndef test_ported(comm): pass",
        ["-k", "not ported"],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("project", PROJECTS)
def test_every_rank_runs_and_reports_its_own_tests(pytester, project):
    files, source, options = PROJECTS[project]
    pytester.makepyfile(test_project=source, **files)
    command = [*launcher(), "-n", "2", sys.executable, "-m", "pytest", "--with-mpi", *options]
    result = pytester.run(*command, timeout=100)
    assert (result.ret, len(re.findall("1 passed", result.stdout.str()))) == (0, 2)
