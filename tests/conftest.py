"""Options and profiles for the whole suite. pyproject.toml describes the markers."""

import os

import pytest
from hypothesis import HealthCheck, settings

from mpjpy_launch.run.machine import forbids_cma

# The tests use a plain mpiexec, so they take the step that `mpjpy run` takes in a container. This
# spelling of the variable yields to MPIR_CVAR_CH4_CMA_ENABLE, which some tests set or look for.
if forbids_cma():
    os.environ["MPICH_CH4_CMA_ENABLE"] = "0"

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


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("--heavy"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("heavy")])
        items[:] = [item for item in items if not item.get_closest_marker("heavy")]
