"""Decides, once the tests are collected, whether the ranks of a job run them as one session."""

from __future__ import annotations

import io
import sys
from typing import Any

import pytest

from mpjpy_launch.pytest_plugin.fixture_use import takes_comm

JOB = "mpjpy-job"


def _on_any_rank(truth: bool) -> bool:
    """Ranks that decided this differently would wait for each other for ever."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):  # a process of a bridge needs no MPI
        return truth
    flag = bytearray([truth])
    if MPI.Is_initialized() and not MPI.Is_finalized():
        MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, [flag, MPI.BYTE], MPI.BOR)
    return bool(flag[0])


class Collection:
    """Holds the output back until it is known whether only one rank is to speak."""

    def __init__(self, config: pytest.Config) -> None:
        self.used = False
        self.errors: dict[str, str] = {}
        self.held = io.StringIO()
        self.terminal: Any = None
        if config.pluginmanager.has_plugin("terminalreporter"):
            self.writer = config.get_terminal_writer()
            self.terminal, self.writer._file = self.writer._file, self.held

    def speak(self) -> None:
        if self.terminal is not None:
            self.writer._file, self.terminal = self.terminal, None
            self.writer.write(self.held.getvalue(), flush=True)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.used |= takes_comm(item)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.errors[report.nodeid] = report.longreprtext

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not _on_any_rank(self.used or "mpjpy" in sys.modules):
            return self.speak()
        # It loads mpjpy, which the other projects of an environment are spared.
        from mpjpy_launch.pytest_plugin.job import Job

        plugins, job = session.config.pluginmanager, Job(session.config)
        plugins.register(job, JOB)
        if job.rank == 0:
            self.speak()
        else:
            self.terminal = None
            for name in "lfplugin", "nfplugin":  # they write pytest's cache
                if plugins.has_plugin(name):
                    plugins.unregister(name=name)
        job.compare_collections([item.nodeid for item in session.items], self.errors)

    pytest_unconfigure = speak
