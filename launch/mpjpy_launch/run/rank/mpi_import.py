"""Watches the import of `mpi4py.MPI`, which starts MPI."""

import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType

from mpjpy_launch.run.rank import mpi_is_running
from mpjpy_launch.run.rank.diagnostics import Diagnostics
from mpjpy_launch.run.rank.reports import (
    FINALIZING_MPI,
    NO_MPI,
    STARTED_MPI,
    STARTING_MPI,
    MonitorConnection,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


class MpiImportHook:
    """A finder for `sys.meta_path` that reports when mpi4py starts and finalizes MPI."""

    def __init__(self, monitor: MonitorConnection, diagnostics: Diagnostics) -> None:
        class ReportingLoader(ExtensionFileLoader):
            def exec_module(self, module: ModuleType) -> None:
                diagnostics.load_mpi(lambda: self._load(module))

            def _load(self, module: ModuleType) -> None:
                monitor.report(STARTING_MPI)
                try:
                    super().exec_module(module)
                finally:
                    monitor.report(STARTED_MPI if mpi_is_running() else NO_MPI)
                if mpi_is_running():  # MPI_Finalize first deletes the attributes of COMM_SELF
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
