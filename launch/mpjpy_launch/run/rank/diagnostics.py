"""Sets a rank up for stack dumps, breakpoints, and the checks and records of mpi4py's calls."""

import atexit
import faulthandler
import os
import sys
from types import ModuleType

from mpjpy_launch.run.rank import import_own, mpi_is_running

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

DEBUG_VARIABLE = "_MPJPY_DEBUG"
"""Set for `--debug`. A monitor makes it the descriptors of the terminal, for breakpoints."""
STACKS_VARIABLE = "_MPJPY_RUN_STACKS"
"""The descriptor of the pipe through which the monitor collects stacks."""


class Diagnostics:
    """What the rank tells of itself: its stack at a signal, and what `mpjpy_mpi4py` sees."""

    def __init__(self) -> None:
        self.terminal = os.environ.pop(DEBUG_VARIABLE, None)
        self.stacks_to, self.has_failed = int(os.environ.pop(STACKS_VARIABLE, 2)), False
        may_record = "MPJPY_TRACE" in os.environ or "MPJPY_PROFILE" in os.environ
        self.watches = self.terminal is not None or may_record
        self._leave: Callable[[bool], None] | None = None
        faulthandler.enable()
        if self.stacks_to != 2:
            os.set_inheritable(self.stacks_to, False)
            self._dump_stack_at_signals()
        if self.terminal is not None and "PYTHONBREAKPOINT" not in os.environ:
            sys.breakpointhook = self._break
        if self.watches:
            atexit.register(self._at_exit)  # the first, so that it runs after the program's hooks

    def _dump_stack_at_signals(self) -> None:
        """A handler that the program sets later replaces the dump."""
        imported = set(sys.modules)
        import signal

        for number in signal.SIGINT, signal.SIGTERM:
            # Reading the frames of other threads, which go on running, could crash the rank.
            faulthandler.register(number, self.stacks_to, all_threads=False, chain=True)
            signal.siginterrupt(number, True)
        for name in sys.modules.keys() - imported:
            del sys.modules[name]

    def forked(self) -> None:
        """A child's stack is not the rank's."""
        if self.stacks_to != 2:
            with open(os.devnull, "w") as nothing:
                os.dup2(nothing.fileno(), self.stacks_to, inheritable=False)

    def _break(self) -> None:
        breakpoints = import_own("mpjpy_launch.run.breakpoints")
        breakpoints.debugger(self.terminal).set_trace(sys._getframe(1))

    def load_mpi(self, load: "Callable[[], None]") -> None:
        """Run the import of mpi4py.MPI. The checks need a thread that may call MPI."""
        name = "MPI4PY_RC_THREAD_LEVEL"
        asked, rc = os.environ.get(name), sys.modules["mpi4py"].rc
        if self.terminal is not None:
            os.environ[name], rc.threads = "multiple", True
        try:
            load()
        finally:
            os.environ.update({name: asked}) if asked is not None else os.environ.pop(name, None)
        if mpi_is_running():
            self._mpi_has_started()
        elif self.watches:
            self._watch_initializing(sys.modules["mpi4py.MPI"])

    def _watch_initializing(self, mpi: ModuleType) -> None:
        init, init_thread = mpi.Init, mpi.Init_thread

        def initialize(required: int | None) -> int:
            if self.terminal is not None:
                required = mpi.THREAD_MULTIPLE
            init() if required is None else init_thread(required)
            self._mpi_has_started()
            return int(mpi.Query_thread())

        def Init() -> None:
            initialize(None)

        def Init_thread(required: int = mpi.THREAD_MULTIPLE) -> int:
            return initialize(required)

        vars(mpi).update(Init=Init, Init_thread=Init_thread)

    def _mpi_has_started(self) -> None:
        if faulthandler.is_enabled():  # MPI may have put its own handlers in front
            faulthandler.disable()
            faulthandler.enable(sys.__stderr__ or 2)
        if self.watches:
            watcher = import_own("mpjpy_mpi4py")
            self._leave = watcher.start(self.terminal is not None, self.stacks_to)

    def _at_exit(self) -> None:
        if self._leave:
            self._leave(self.has_failed)
