"""Decides, once the tests are collected, whether the ranks of a job run them as one session."""

from __future__ import annotations

import io
import os
import sys
from typing import Any

import pytest

JOB = "mpjpy-job"


def takes_comm(item: pytest.Item) -> bool:
    """Tell whether `item` uses this plugin's `comm`, and not a project's own of that name."""
    fixtures = getattr(item, "_fixtureinfo", None)
    definitions = fixtures.name2fixturedefs.get("comm") if fixtures else None
    for definition in reversed(definitions or ()):
        if definition.func.__module__ == __name__.rpartition(".")[0]:
            return True
        if "comm" not in definition.argnames:
            break
    return False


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
        from mpjpy_launch.pytest_plugin.job import Job

        plugins, job = session.config.pluginmanager, Job(session.config)
        plugins.register(job, JOB)
        if job.rank == 0:
            self.speak()
        else:
            self.terminal = None
            for name, plugin in plugins.list_name_plugin():
                if name in ("lfplugin", "nfplugin"):  # they write pytest's cache
                    plugins.unregister(plugin)
                elif type(plugin).__name__ == "LogXML":
                    vars(plugin)["logfile"] = os.devnull
        job.compare_collections([item.nodeid for item in session.items], self.errors)

    pytest_unconfigure = speak
