"""The job of one rank that a process gets when it has no MPI."""

import atexit
import functools
import time

from mpjpy.comm import Comm, connect
from mpjpy.diagnostics import tracing, with_diagnostics
from mpjpy.engine import (
    Context,
    Engine,
    LocalTransport,
    create_engine,
    leave,
    report_at_exit,
    stop_engine,
    wait_until,
)
from mpjpy_threads.thread_members import ThreadMembers


def world() -> Comm:
    """Return a new Comm whose only rank is this process."""
    return single_rank(_process_engine())


def single_rank(engine: Engine) -> Comm:
    """Return a new Comm whose only rank is the one that `engine` serves."""
    context = Context(engine)
    members = ThreadMembers([engine.local], engine.local, None)
    return connect(context, members, 0, [context.number])


def new_engine() -> Engine:
    """Return an engine whose only transport leads to its own rank."""
    return with_diagnostics(create_engine(LocalTransport((0, time.time_ns()), True)))


@functools.cache
def _process_engine() -> Engine:
    engine = new_engine()
    tracing.enter_job(engine, 1, lambda _: engine.local.endpoint(engine.local))
    atexit.register(_shut_down, engine)
    return engine


def _shut_down(engine: Engine) -> None:
    if engine.inherited:
        return
    leave(engine)
    tracing.at_exit()
    wait_until(engine, lambda: engine.idle)
    report_at_exit(engine)
    stop_engine(engine)
