"""Keeps a process that a rank has started from joining the job in the rank's place."""

import contextlib
import fcntl
import os
import stat
import sys
import threading
import time
from types import TracebackType

from mpjpy import settings
from mpjpy.errors import LaunchError

_RANK_PROCESS = "_MPJPY_RANK_PROCESS"
# The variables by which MPI reaches its launcher. The rank and the size stay, for the program.
_CONNECTION = (
    *("PMI_FD", "PMI_PORT", "PMIX_NAMESPACE", "PMIX_SERVER_URI"),
    *("OMPI_MCA_ess", "OMPI_MCA_orte_hnp_uri", "OMPI_MCA_orte_local_daemon_uri"),  # Open MPI 4
)
_WORKER_CODE = ("from multiprocessing.spawn import", "from multiprocessing.forkserver import")


def descends_from_rank() -> bool:
    """Tell whether an ancestor of this process has started MPI as a rank."""
    return os.environ.get(_RANK_PROCESS, str(os.getpid())) != str(os.getpid())


def disconnect_children() -> None:
    """Remove the launcher's address, so that a child that imports mpi4py starts MPI alone."""
    if settings.under_launcher():
        for name in _connection():
            del os.environ[name]
        os.environ[_RANK_PROCESS] = str(os.getpid())


def refuse_worker() -> None:
    """Raise LaunchError if multiprocessing has started this process, other than by a plain fork."""
    if any(word.startswith(_WORKER_CODE) for word in sys.orig_argv[1:]):
        error = LaunchError(
            "a multiprocessing worker of a rank cannot join the job. Workers import the main "
            'module again, so call mpjpy.world() under `if __name__ == "__main__":`, and pass '
            "them plain values, such as comm.rank"
        )
        _keep_pool_from_restarting(error)
        raise error


def refuse_child() -> None:
    """Raise LaunchError if this process has only inherited the environment of a rank."""
    if not settings.under_launcher():
        return
    refuse_worker()
    if (_RANK_PROCESS in os.environ and not _connection()) or _socket_is_closed():
        raise LaunchError(
            "this process was started by a rank, and cannot join the job in its place. To run it "
            "as a job of one rank, leave the variables PMI_*, PMIX_* and OMPI_* out of its "
            "environment. A wrapper that is not a rank itself must pass on its open files, as "
            "with close_fds=False"
        )


def _connection() -> list[str]:
    return [name for name in os.environ if name.startswith(_CONNECTION)]


def _socket_is_closed() -> bool:
    # MPI may have used it and closed it already.
    number = "" if "mpi4py.MPI" in sys.modules else os.environ.get("PMI_FD", "")
    try:
        return number.isdecimal() and not stat.S_ISSOCK(os.fstat(int(number)).st_mode)
    except OSError:
        return True


def _keep_pool_from_restarting(error: LaunchError) -> None:
    """Keep a Pool's worker alive if `error` ends it, since the Pool would replace it for ever."""
    from multiprocessing import current_process, parent_process

    def after_import(
        kind: type[BaseException], uncaught: BaseException, trace: TracebackType | None
    ) -> None:
        earlier_hook(kind, uncaught, trace)
        _wait_for_rank(error)

    def after_initializer() -> None:
        threading.main_thread().join()
        # An error in a task is caught elsewhere, and the Pool raises it in the rank.
        trace = error.__traceback__
        if trace and trace.tb_frame.f_globals["__name__"] == "multiprocessing.process":
            _wait_for_rank(error)

    if "PoolWorker" not in current_process().name:
        return
    if parent_process():
        threading.Thread(target=after_initializer, daemon=False).start()
    else:  # the worker is still importing the main module
        earlier_hook, sys.excepthook = sys.excepthook, after_import


def _wait_for_rank(error: LaunchError) -> None:
    # The workers share the rank's standard error, so a lock on it lets only one of them print.
    with contextlib.suppress(OSError):
        fcntl.lockf(sys.stderr, fcntl.LOCK_EX)
    rank = int(os.environ.get(_RANK_PROCESS, os.getppid()))
    with contextlib.suppress(OSError):
        os.kill(rank, 0)  # sends nothing, and raises once the rank has ended
        print(
            "mpjpy: the workers of a Pool could not start, so the rank waits for them until you "
            f"end the job. LaunchError: {error}",
            file=sys.stderr,
            flush=True,
        )
        while True:
            os.kill(rank, 0)
            time.sleep(0.5)
