"""Runs the user's program in a rank, and reports its end to the monitor.

The monitor must learn of a failure before the rank exits, since the exit hooks of mpjpy and mpi4py
wait for the other ranks. Python shows the exit status to no hook, so this file calls the program.
It is run by its path, since `-m` would put runpy's frames into the program's tracebacks.
"""

import os
import sys
from types import ModuleType, TracebackType

if not sys.flags.safe_path:
    del sys.path[0]

from mpjpy_launch.run.rank import import_own, loading, mpi_is_running
from mpjpy_launch.run.rank.diagnostics import Diagnostics
from mpjpy_launch.run.rank.mpi_import import MpiImportHook
from mpjpy_launch.run.rank.reports import (
    EXITING,
    FAILED,
    FAILED_AFTER_PEER,
    FAILED_AND_SAID_SO,
    INTERRUPTED,
    MonitorConnection,
)


def _may_end_job() -> bool:
    if (mpi := sys.modules.get("mpi4py.MPI")) and mpi.Is_finalized():
        return False  # nobody waits for this rank
    if "MPJPY_ABORT" not in os.environ:
        return True
    try:
        from mpjpy import settings
    except Exception:  # probably the very failure at hand
        return True
    return settings.ABORT


def _status_of(ending: SystemExit) -> int:
    code = 0 if ending.code is None else ending.code
    return code % 256 if isinstance(code, int) else 1


class _Program:
    """The user's program, in the rank or in a child that the rank has forked."""

    def __init__(self, monitor: MonitorConnection) -> None:
        self.monitor, self.has_parents_mpi = monitor, False
        self.diagnostics = Diagnostics()
        os.register_at_fork(after_in_child=self._forked)
        sys.meta_path.insert(0, MpiImportHook(monitor, self.diagnostics))

    def _forked(self) -> None:
        self.has_parents_mpi = mpi_is_running()
        self.diagnostics.forked()

    def run(self, program: list[str]) -> None:
        main = sys.modules["__main__"] = ModuleType("__main__")
        try:
            exec(loading.load(program, main), vars(main))
        except SystemExit as ending:
            self._end(_status_of(ending), FAILED, ending)
            raise
        except BaseException:
            self.hook, sys.excepthook = sys.excepthook, self._print_exception
            raise
        self._end(0, FAILED, None)

    def _print_exception(
        self, kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        """Call the program's `sys.excepthook`, without the frames that have started the program."""
        while trace and any(trace.tb_frame.f_globals is own for own in (globals(), vars(loading))):
            trace = trace.tb_next
        sys.excepthook, sys.last_traceback, error.__traceback__ = self.hook, trace, trace
        aborts, errors = map(sys.modules.get, ["mpjpy_mpi.aborts", "mpjpy.errors"])
        if aborts and self.monitor.is_open() and aborts.leave_abort_to_caller():
            failure = FAILED_AND_SAID_SO
        else:
            failure = FAILED_AFTER_PEER if errors and issubclass(kind, errors.PeerError) else FAILED
        status = 130 if issubclass(kind, KeyboardInterrupt) else 1
        try:
            if not (status == 130 and self._is_ctrl_c_reported()):
                self.hook(kind, error, trace)
        except SystemExit as ending:
            status = _status_of(ending)
            raise
        finally:
            self._end(status, failure, error)

    def _is_ctrl_c_reported(self) -> bool:
        """Tell whether the table of all ranks' stacks stands for this rank's traceback."""
        if self.hook is not sys.__excepthook__ or not self.monitor.is_open():
            return False
        return self.monitor.is_told_to_end(INTERRUPTED)

    def _end(self, status: int, failure: int, error: BaseException | None) -> None:
        self.diagnostics.has_failed = status != 0
        if mpi_is_running():  # the exit will finalize it, when no Python code can report that
            self.monitor.report(EXITING)
        if self.has_parents_mpi:
            _exit_alone(status, flush=False)
        elif status and self.monitor.is_open() and _may_end_job():
            if tracing := sys.modules.get("mpjpy.diagnostics.tracing"):
                tracing.after_failure()
            if self.monitor.is_told_to_end(failure, status):
                sys.last_value = error  # by which the bridge knows not to wait either
                _exit_alone(status, flush=True)


def _exit_alone(status: int, *, flush: bool) -> None:
    """Let the exit save the program's work as usual, but wait for no other rank."""
    if network := sys.modules.get("mpjpy_mpi.network"):
        network.skip_shutdown()
    try:
        exit_hooks = import_own("mpjpy_system.exit_hooks")
        flushing = import_own("mpjpy_system.flushing")
    except Exception:  # the monitor ends a rank whose exit blocks
        return
    if mpi_is_running():
        exit_hooks.exit_without_finalizing(status)
    if flush:
        flushing.flush_open_files()  # the exit may block, or another rank may end the job first


if __name__ == "__main__":
    _Program(MonitorConnection(int(sys.argv[1]))).run(sys.argv[2:])
