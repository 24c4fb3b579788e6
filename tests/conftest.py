"""Options and profiles for the whole suite. pyproject.toml describes the markers."""

import gc
import os
import shutil
from collections import defaultdict
from fnmatch import fnmatchcase

import pytest
from hypothesis import HealthCheck, settings

from mpjpy_system import cpu_quota, cpus, forbids_cma

# The tests use a plain mpiexec, so they take the step that `mpjpy run` takes in a container. This
# spelling of the variable yields to MPIR_CVAR_CH4_CMA_ENABLE, which some tests set or look for.
if forbids_cma():
    os.environ["MPICH_CH4_CMA_ENABLE"] = "0"

# XLA needs a thread for each thread rank that calls mpjpy.jax.
os.environ["PJRT_NPROC"] = "4"

# Derandomized, so that every run and every rank of a job draws the same examples.
# Choose a profile with --hypothesis-profile.
for name, examples in {"few": 10, "default": 100, "many": 2000}.items():
    settings.register_profile(
        name,
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
settings.load_profile("default")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--heavy", action="store_true", help="also run the tests marked heavy")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers() -> int:
    """A worker for each core, if the machine has room for the jobs that each of them starts."""
    cores = len(cpus())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    shared = shutil.disk_usage("/dev/shm").free if os.path.isdir("/dev/shm") else 0
    workers = min(cores, cpu_quota() or cores, memory // (3 << 30), shared // (256 << 20), 8)
    return workers if workers > 1 else 0


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("--heavy"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("heavy")])
        items[:] = [item for item in items if not item.get_closest_marker("heavy")]
    thinned = defaultdict(list)
    for item in items:
        if marker := item.get_closest_marker("quick"):
            thinned[item.nodeid.partition("[")[0], marker.args].append(item)
    for (test, patterns), cases in thinned.items():
        slow = [c for c in cases if not any(fnmatchcase(c.callspec.id, p) for p in patterns)]
        if slow == cases and "not slow" in config.getoption("markexpr"):
            raise pytest.UsageError(f"no case of {test} matches its quick marker {patterns}")
        for case in slow:
            case.add_marker(pytest.mark.slow)


def pytest_collection_finish() -> None:
    # Otherwise each full collection of garbage walks through every library and every test.
    gc.collect()
    gc.freeze()
