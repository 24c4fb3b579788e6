"""Starts and stops the observers of mpi4py's calls."""

import os
import threading

from mpi4py import MPI

from mpjpy.diagnostics.tracing import CallRecorder
from mpjpy_mpi import aborts, network
from mpjpy_mpi4py import communicators, patching
from mpjpy_mpi4py._calls import Observers, Profiler
from mpjpy_mpi4py.checks import Checker
from mpjpy_mpi4py.wrappers import wrappers

_SECONDS_FOR_OTHERS = 20
_REMINDER = (
    b"mpjpy: this rank still waits for the others to import mpi4py.MPI. With --debug, --profile or "
    b"--trace, every rank of the job must be a Python program that does so.\n"
)
_observers: Observers | None = None


def start(checks: bool, stacks_to: int) -> None:
    """Start to watch. Collective. `stacks_to` is the descriptor for the stacks of long calls."""
    global _observers
    engine = network.process_engine()
    reminder = threading.Timer(_SECONDS_FOR_OTHERS, os.write, [2, _REMINDER])
    reminder.start()
    try:
        world = network.new_network(MPI.COMM_WORLD, engine, at_exit=False)
    finally:
        reminder.cancel()
        reminder.join()
    recorder = engine.recorder
    profiler = Profiler(recorder, world.endpoint) if isinstance(recorder, CallRecorder) else None
    checker = Checker(world, stacks_to) if checks else None
    _observers = Observers(profiler, checker, communicators.living, communicators.communicator_of)
    network.after_all_have_left.append(_stop)
    if checks:
        aborts.abort_on_exception()
    communicators.start()
    # MPI_Finalize deletes these attributes first, and the newest before the network's.
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: at_exit(False)), True)
    patching.replace(wrappers(_observers))


def at_exit(has_failed: bool) -> None:
    """Make the last checks and wait for the other ranks, after the program's own exit hooks."""
    if _observers and network.is_running():
        if _observers.checker and not has_failed:
            _observers.checker.leave()
        network.shut_down()


def _stop() -> None:
    assert _observers is not None
    _observers.is_active = False
    if _observers.checker:
        _observers.checker.stop()
