"""Keeps a process that a rank has started from joining the job in the rank's place."""

import contextlib
import fcntl
import os
import signal
import stat
import sys
import time
from pathlib import Path
from types import TracebackType

from mpjpy import settings
from mpjpy.errors import LaunchError

_RANK_PROCESS = "_MPJPY_RANK_PROCESS"
# How MPI reaches its launcher. Those that tell the rank and the size stay for the program.
_CONNECTION = (
    *("PMI_FD", "PMI_PORT", "PMIX_NAMESPACE", "PMIX_SERVER_URI"),
    *("OMPI_MCA_ess", "OMPI_MCA_orte_hnp_uri", "OMPI_MCA_orte_local_daemon_uri"),  # Open MPI 4
)
_WORKER_CODE = ("from multiprocessing.spawn import", "from multiprocessing.forkserver import")
_TOGETHER_SECONDS = 0.3  # for the other workers to fail too, and then for the pool to end them
_INTERRUPT_SECONDS = 5


def descends_from_rank() -> bool:
    """Tell whether a process before this one has started MPI as a rank."""
    return os.environ.get(_RANK_PROCESS, str(os.getpid())) != str(os.getpid())


def disconnect_children() -> None:
    """Once MPI runs, make it start alone in any child, which may import mpi4py for no purpose."""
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
        _stop_pool_if_fatal(error)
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


def _stop_pool_if_fatal(error: LaunchError) -> None:
    """A Pool replaces a worker that dies before its first task, for ever."""
    from multiprocessing import current_process, parent_process, util

    if "PoolWorker" not in current_process().name:
        return
    if parent := parent_process():  # in the pool's initializer, or in a task, which is harmless

        def at_exit() -> None:
            trace = error.__traceback__
            if trace and trace.tb_frame.f_globals["__name__"] == "multiprocessing.process":
                _interrupt(parent.pid or os.getppid(), error)

        util.Finalize(None, at_exit, exitpriority=0)
        return
    earlier = sys.excepthook

    def hook(kind: type[BaseException], seen: BaseException, trace: TracebackType | None) -> None:
        earlier(kind, seen, trace)
        owner = os.getppid()
        if current_process().name.startswith("ForkServer"):  # the server's parent
            owner = int(Path(f"/proc/{owner}/stat").read_bytes().rpartition(b")")[2].split()[1])
        _interrupt(owner, error)

    sys.excepthook = hook


def _interrupt(owner: int, error: LaunchError) -> None:
    with contextlib.suppress(OSError):
        with contextlib.suppress(OSError):  # one worker is enough
            fcntl.flock(os.open(f"/proc/{owner}", os.O_RDONLY), fcntl.LOCK_EX)
        time.sleep(_TOGETHER_SECONDS)
        news = "mpjpy: interrupting the rank, whose Pool would start workers for ever"
        print(f"{news}. LaunchError: {error}", file=sys.stderr, flush=True)
        os.kill(owner, signal.SIGINT)
        for _ in range(_INTERRUPT_SECONDS * 10):
            time.sleep(0.1)
            os.kill(owner, 0)
        os.kill(owner, signal.SIGKILL)
