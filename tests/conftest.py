"""Options and profiles for the whole suite. pyproject.toml describes the markers."""

import sys

import pytest
from hypothesis import HealthCheck, settings
from pytest_mpi import MPIPlugin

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


class RankOutput:
    """With --no-summary, each rank of a job prints its failures and little else."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # pytest-mpi would add twenty lines about the MPI library for every rank.
        plugins = session.config.pluginmanager
        for plugin in plugins.get_plugins():
            if isinstance(plugin, MPIPlugin):
                plugins.unregister(plugin)

    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        # A rank never reaches the end of the session if its clean-up waits for the others.
        if report.failed:
            print(f"\nFAILED {report.nodeid}\n{report.longreprtext}", file=sys.stderr, flush=True)

    pytest_collectreport = pytest_runtest_logreport


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("no_summary"):
        config.pluginmanager.register(RankOutput())


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("--heavy"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("heavy")])
        items[:] = [item for item in items if not item.get_closest_marker("heavy")]
