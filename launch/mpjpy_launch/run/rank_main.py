"""Runs the user's program in a rank as plain Python would, and reports on it to the monitor.

The monitor must learn of a failure before the rank exits, since the exit hooks of mpjpy and mpi4py
wait for the other ranks. Python shows the exit status to no hook, so this file calls the program.
It is run by its path. Until the program has ended, it imports nothing that the user might have a
module of the same name for.
"""

import atexit
import builtins
import faulthandler
import os
import sys
from importlib.machinery import (
    BuiltinImporter,
    ExtensionFileLoader,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
    SourcelessFileLoader,
)
from types import CodeType, ModuleType, TracebackType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

# The reports to the monitor, of one byte each. The status follows a report of a failure.
NO_MPI, STARTING_MPI, STARTED_MPI, FINALIZING_MPI, EXITING = range(5)
FAILED, FAILED_AND_SAID_SO, FAILED_AFTER_PEER, INTERRUPTED = range(5, 9)
DEBUG_VARIABLE = "_MPJPY_DEBUG"
"""Set for `--debug`. A monitor makes it the descriptors of the terminal, for breakpoints."""
STACKS_VARIABLE = "_MPJPY_RUN_STACKS"
"""The descriptor of the pipe through which the monitor collects stacks."""
# The monitor's answers to a failure, and to whether the traceback of Ctrl-C is wanted.
END_JOB, EXIT_AS_USUAL = b"y", b"n"


def _load(program: list[str], main: ModuleType) -> CodeType:
    """Set `sys.argv`, `sys.path` and the names of `main` for the program, and return its code."""
    sys.orig_argv[1:] = program
    vars(main).update(__loader__=BuiltinImporter, __builtins__=builtins)
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    if program[0] == "-c":
        sys.argv[:], text = ["-c", *program[2:]], program[1]
        _search_first("")
        if sys.version_info >= (3, 14):
            import textwrap

            text = textwrap.dedent(text)
        return compile(text, "<string>", "exec")
    if program[0] == "-m":
        sys.argv[:] = ["-m", *program[2:]]
        _search_first(os.getcwd())
        spec = _find_module(program[1])
        sys.argv[0] = str(spec.origin)
        return _module_code(spec, main)
    sys.argv[:] = program
    path = os.getcwd() if program[0] == "." else os.path.join(os.getcwd(), program[0])
    if in_folder_or_zip := PathFinder.find_spec("__main__", [path]):
        sys.path.insert(0, path)
        return _module_code(in_folder_or_zip, main)
    _search_first(os.path.dirname(os.path.realpath(path)))
    return _script_code(path, main)


def _search_first(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path.insert(0, folder)


def _find_module(name: str) -> ModuleSpec:
    # runpy.run_module would take `__main__` away again before the exit hooks, which may pickle
    # objects of its classes.
    from importlib.util import find_spec

    if not (spec := find_spec(name)):
        sys.exit(f"{sys.executable}: No module named {name}")
    return spec if spec.submodule_search_locations is None else _find_module(f"{name}.__main__")


def _module_code(spec: ModuleSpec, main: ModuleType) -> CodeType:
    vars(main).update(__spec__=spec, __loader__=spec.loader, __package__=spec.parent)
    _set_file(main, spec.origin, spec.cached)
    code: CodeType = spec.loader.get_code(spec.name)  # type: ignore[union-attr]
    return code


def _script_code(path: str, main: ModuleType) -> CodeType:
    compiled = path.endswith(".pyc")
    main.__loader__ = loader = (SourcelessFileLoader if compiled else SourceFileLoader)(
        "__main__", path
    )
    _set_file(main, path, None)
    try:
        source = loader.get_data(path)
    except OSError as error:
        print(f"{sys.executable}: can't open file {path!r}: {error.strerror}", file=sys.stderr)
        sys.exit(2)
    # For a source, get_code would write a cached copy, as Python does not for a script.
    return (loader.get_code("__main__") if compiled else None) or compile(source, path, "exec")


def _set_file(main: ModuleType, path: str | None, cached: str | None) -> None:
    main.__file__ = path
    if sys.version_info < (3, 15):
        vars(main).update(__cached__=cached)


class _MonitorConnection:
    """The rank's end of the socket to its monitor."""

    def __init__(self, descriptor: int) -> None:
        """A negative `descriptor` means that the rank has no monitor."""
        self.descriptor, self._process = descriptor, os.getpid()
        if descriptor >= 0:
            os.set_inheritable(descriptor, False)
            self._stat = os.fstat(descriptor)

    def is_open(self) -> bool:
        try:  # the program may have closed it, and opened a file in its place
            same = os.path.samestat(os.fstat(self.descriptor), self._stat)
        except OSError:
            return False
        return same and os.getpid() == self._process

    def report(self, *numbers: int) -> None:
        if self.is_open():
            os.write(self.descriptor, bytes(numbers))


class _Diagnostics:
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
        breakpoints = _import_own("mpjpy_launch.run.breakpoints")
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
        if _mpi_is_running():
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
            watcher = _import_own("mpjpy_mpi4py")
            self._leave = watcher.start(self.terminal is not None, self.stacks_to)

    def _at_exit(self) -> None:
        if self._leave:
            self._leave(self.has_failed)


class _MpiImportHook:
    """A finder for `sys.meta_path` that reports when mpi4py starts and finalizes MPI."""

    def __init__(self, monitor: _MonitorConnection, diagnostics: _Diagnostics) -> None:
        class ReportingLoader(ExtensionFileLoader):
            def exec_module(self, module: ModuleType) -> None:
                diagnostics.load_mpi(lambda: self._load(module))

            def _load(self, module: ModuleType) -> None:
                monitor.report(STARTING_MPI)
                try:
                    super().exec_module(module)
                finally:
                    monitor.report(STARTED_MPI if _mpi_is_running() else NO_MPI)
                if _mpi_is_running():  # MPI_Finalize first deletes the attributes of COMM_SELF
                    key = module.Comm.Create_keyval(
                        delete_fn=lambda *_: monitor.report(FINALIZING_MPI)
                    )
                    module.COMM_SELF.Set_attr(key, True)

        self._loader_class = ReportingLoader

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "mpi4py.MPI":
            return None
        others = (each for each in sys.meta_path if each is not self)
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and type(spec.loader) is ExtensionFileLoader:
            spec.loader = self._loader_class(name, spec.loader.path)
        return spec


def _mpi_is_running() -> bool:
    mpi = sys.modules.get("mpi4py.MPI")
    return hasattr(mpi, "Is_finalized") and bool(
        mpi and mpi.Is_initialized() and not mpi.Is_finalized()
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

    def __init__(self, monitor: _MonitorConnection) -> None:
        self.monitor, self.has_parents_mpi = monitor, False
        self.diagnostics = _Diagnostics()
        os.register_at_fork(after_in_child=self._forked)
        sys.meta_path.insert(0, _MpiImportHook(monitor, self.diagnostics))

    def _forked(self) -> None:
        self.has_parents_mpi = _mpi_is_running()
        self.diagnostics.forked()

    def run(self, program: list[str]) -> None:
        main = sys.modules["__main__"] = ModuleType("__main__")
        try:
            exec(_load(program, main), vars(main))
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
        """Call the program's `sys.excepthook`, without the frames of this file."""
        while trace and trace.tb_frame.f_globals is globals():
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
        self.monitor.report(INTERRUPTED)
        return os.read(self.monitor.descriptor, 1) == END_JOB

    def _end(self, status: int, failure: int, error: BaseException | None) -> None:
        self.diagnostics.has_failed = status != 0
        if _mpi_is_running():  # the exit will finalize it, when no Python code can report that
            self.monitor.report(EXITING)
        if self.has_parents_mpi:
            _exit_alone(status, flush=False)
        elif status and self.monitor.is_open() and _may_end_job():
            if tracing := sys.modules.get("mpjpy.diagnostics.tracing"):
                tracing.after_failure()
            self.monitor.report(failure, status)
            if os.read(self.monitor.descriptor, 1) == END_JOB:
                sys.last_value = error  # by which the bridge knows not to wait either
                _exit_alone(status, flush=True)


def _import_own(name: str) -> ModuleType:
    """Import a module of mpjpy's. One of the program's may have the name of one that it imports."""
    search_path, sys.path = sys.path, [*_OWN_SEARCH_PATH, *sys.path]
    try:
        __import__(name)
    finally:
        sys.path = search_path
    return sys.modules[name]


def _exit_alone(status: int, *, flush: bool) -> None:
    """Let the exit save the program's work as usual, but wait for no other rank."""
    if network := sys.modules.get("mpjpy_mpi.network"):
        network.skip_shutdown()
    try:
        exit_hooks = _import_own("mpjpy_system.exit_hooks")
        flushing = _import_own("mpjpy_system.flushing")
    except Exception:  # the monitor ends a rank whose exit blocks
        return
    if _mpi_is_running():
        exit_hooks.exit_without_finalizing(status)
    if flush:
        flushing.flush_open_files()  # the exit may block, or another rank may end the job first


if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]
    _OWN_SEARCH_PATH = sys.path[:]
    _Program(_MonitorConnection(int(sys.argv[1]))).run(sys.argv[2:])
