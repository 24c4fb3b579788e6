"""Sets up a rank's engine, and shuts it down.

At the end of a rank its transport calls `leave`, waits until nothing is on its way any more, and
then calls `report_at_exit` or `last_failures`, and `stop_engine`.
"""

import sys
import threading
import traceback

from mpjpy.engine import overlaps
from mpjpy.engine._engine import (
    Destinations,
    Dispatcher,
    Engine,
    LocalTransport,
    Transport,
    drop_unfinished_work,
    empty_queues,
    mark_closed,
    poll_when_idle,
    start_progress_thread,
    stop_progress_thread,
    unseen_failures,
    wait_for_compiled_calls,
    wait_until,
)
from mpjpy.engine.closing import close_context
from mpjpy.engine.departures import Departures
from mpjpy.engine.engine_errors import first_of, warn_of_leftovers
from mpjpy.errors import WrongStateError
from mpjpy_system.exit_hooks import fail_at_exit


def create_engine(local: LocalTransport) -> Engine:
    """Return an engine whose only transport so far is the one inside its process."""
    engine = Engine.__new__(Engine, local)
    engine.dispatcher = Dispatcher(engine)
    engine.departures = Departures(engine)
    engine.destinations = Destinations(overlaps.check_receive, overlaps.check_step)
    return engine


def add_transport(engine: Engine, transport: Transport, one_thread: bool) -> None:
    """Poll `transport` from now on. With `one_thread`, only this thread may communicate."""
    engine.transports = [*engine.transports, transport]  # another thread may be reading the list
    engine.oversubscribed |= transport.oversubscribed
    if one_thread:
        engine.only_thread = threading.get_ident()
    start_progress_thread(engine)
    if engine.recorder is not None:  # a rank that fails also asks for the records of busy ranks
        poll_when_idle(engine)


def take_arrived_messages(engine: Engine) -> None:
    """Handle all that has arrived, without waiting for more."""
    wait_until(engine, lambda: False, 0)


def leave(engine: Engine) -> None:
    """Close every communicator of a rank that is about to end."""
    if not hasattr(sys, "last_value"):  # after an uncaught exception they may never end
        try:
            wait_for_compiled_calls()
        except Exception as error:
            engine.failures.append(error)
    engine.is_leaving = True
    take_arrived_messages(engine)
    for context in list(engine.contexts.values()):
        if context.size:
            engine.failures.extend(close_context(context, "has left the job"))
    if engine.collector is not None:
        engine.collector.serve()


def last_failures(engine: Engine) -> list[Exception]:
    """Return the errors that no call has raised, once all that was under way has ended."""
    unseen = unseen_failures(engine)
    failures, engine.failures = engine.failures + unseen, []
    late_messages, engine.late_messages = engine.late_messages, []
    return failures + warn_of_leftovers(engine.rank, late_messages, [])


def report_at_exit(engine: Engine) -> None:
    """Print the last failures as uncaught exceptions, and let the process end as one would."""
    if failures := last_failures(engine):
        text = "".join(traceback.format_exception(first_of(failures)))
        print(f"mpjpy: rank {engine.rank} ends with an error.\n{text}", end="", file=sys.stderr)
        fail_at_exit()


def stop_engine(engine: Engine) -> None:
    """Stop the progress thread, and free all that still waits. The engine is not used again."""
    stop_progress_thread(engine)
    engine.silent = True
    while engine.contexts:
        _, context = engine.contexts.popitem()
        mark_closed(context)
        empty_queues(context, WrongStateError("this rank has ended"))
    drop_unfinished_work(engine)
