"""Gives each of mpi4py's methods its handler. Those that are seldom called have theirs here."""

import functools
from collections.abc import Callable
from types import FrameType
from typing import Any

from mpi4py import MPI

from mpjpy.diagnostics.tracing import MPI4PY_PREFIX
from mpjpy_mpi4py import _calls
from mpjpy_mpi4py._calls import PICKLED, PROBE, RECEIVE, MpiOperation, Observers
from mpjpy_mpi4py.checks import Checker
from mpjpy_mpi4py.communicators import SELF, WORLD, communicator_of, name_child
from mpjpy_mpi4py.methods import Method, methods
from mpjpy_mpi4py.patching import Replacements

Handler = Callable[[Any, Any, FrameType], Any]
"""Makes a call. It gets the object or the class, the arguments as a named tuple, and the frame."""

_COMMS = MPI.Comm, MPI.Intracomm, MPI.Topocomm, MPI.Cartcomm
_MESSAGES = r"(?i)i?([bsr]?send|recv|sendrecv(_replace)?)(_init)?"
_COLLECTIVES = (
    r"(?i)i?(neighbor_)?(barrier|bcast|(all)?gatherv?|scatterv?|alltoall[vw]?|(all)?reduce"
    r"|reduce_scatter(_block)?|(ex)?scan)(_init)?"
)
_CONSTRUCTORS = r"Dup(_with_info)?|Clone|Split(_type)?|Sub|Create(_cart|_graph|_dist_graph.*)?"
_FILE_CALLS = r"Open|Close|Sync|Preallocate|Set_view|I?([rR]ead|[wW]rite).*"
_WINDOW_CALLS = (
    r"Create|Allocate.*|Free|R?([pP]ut|[gG]et|[aA]ccumulate|[gG]et_accumulate)|Fetch_and_op"
    r"|Compare_and_swap|Fence|Start|Complete|Post|Wait|Lock.*|Unlock.*|Flush.*"
)

_matched: dict[int, tuple[MPI.Message, MpiOperation]] = {}
"""The receives that a matching probe has started, by the ids of their messages."""


def wrappers(observers: Observers) -> Replacements:
    kinds: list[tuple[Callable[[Observers, Method], Handler], list[Method]]] = [
        (_calls.MessageStarter, methods(_MESSAGES, MPI.Comm)),
        (_calls.CollectiveStarter, methods(_COLLECTIVES, *_COMMS)),
        (_calls.PersistentStarter, methods("Start(all)?", MPI.Prequest)),
        (_calls.Completer, methods("(?i)(wait|test|get_status)_?(any|all|some)?", MPI.Request)),
        (_constructor, methods(_CONSTRUCTORS, *_COMMS)),
        (_membership, methods("Create_group|[Ff]ree", MPI.Comm, MPI.Intracomm)),
        (_probe, methods("(?i)i?m?probe", MPI.Comm, MPI.Message)),
        (_matched_receive, methods("(?i)i?recv", MPI.Message)),
    ]
    if observers.profiler:
        kinds.append((_timed, methods(_FILE_CALLS, MPI.File) + methods(_WINDOW_CALLS, MPI.Win)))
    made: Replacements = {}
    for handler, chosen in kinds:
        for method in chosen:
            prefix = f"{method.cls.__name__}." if handler is _timed else MPI4PY_PREFIX
            parts = handler(observers, method), observers, method.arguments_type()
            wrapper: Any = _calls.Wrapper(method.call, *parts, prefix + method.name)
            functools.update_wrapper(wrapper, method.call)
            made[method.cls, method.name] = classmethod(wrapper) if method.is_of_class else wrapper
    # After these the program need not wait for the request, or C code may.
    for method in methods("(?i)free|cancel|py2f|toint", MPI.Request):
        is_freed = method.name.lower() == "free"
        made[MPI.Request, method.name] = _forgetting(observers, method.call, is_freed)
    if observers.checker:
        vars(MPI)["Free_mem"] = _guarded_free(observers.checker)
    handle = vars(MPI.Request)["handle"]
    getter = _forgetting(observers, handle.__get__, False)
    return made | {(MPI.Request, "handle"): property(getter, doc=handle.__doc__)}


def _forgetting(observers: Observers, function: Any, is_freed: bool) -> Callable[..., Any]:
    @functools.wraps(function)
    def forget(request: MPI.Request) -> Any:
        if found := _calls.find_request(request):
            if observers.checker and found.is_active:
                observers.checker.forget(found.parts)
            found.deactivate(is_freed)
        return function(request)

    return forget


def _guarded_free(checker: Checker) -> Callable[..., None]:
    original = MPI.Free_mem

    @functools.wraps(original)
    def free_mem(mem: Any) -> None:
        checker.freeing_memory(mem)
        original(mem)

    return free_mem


def _timed(observers: Observers, method: Method) -> Handler:
    return lambda owner, values, frame: method.call(owner, *values)


def _constructor(observers: Observers, method: Method) -> Handler:
    collective = _calls.CollectiveStarter(observers, method)

    def handle(comm: MPI.Comm, values: Any, frame: FrameType) -> Any:
        child = collective(comm, values, frame)
        name_child(comm, child)
        return child

    return handle


def _membership(observers: Observers, method: Method) -> Handler:
    """Only a group calls Create_group, and MPI lets a rank free a communicator at any time."""

    def handle(comm: MPI.Comm, values: Any, frame: FrameType) -> Any:
        if method.name == "Create_group":
            name_child(comm, child := method.call(comm, *values))
            return child
        if observers.checker and (on := communicator_of(comm)) and on.name not in (WORLD, SELF):
            observers.checker.freeing(on, frame)
        return method.call(comm, *values)

    return handle


def _probe(observers: Observers, method: Method) -> Handler:
    name, checker, waits = method.name, observers.checker, method.name[0] not in "Ii"

    def handle(owner: Any, values: Any, frame: FrameType) -> Any:
        comm, source, tag, status = values if method.is_of_class else (owner, *values)
        on = communicator_of(comm) if isinstance(comm, MPI.Comm) else None
        if on is None or not (source == MPI.ANY_SOURCE or source in range(on.size)):
            return method.call(owner, *values)
        status = MPI.Status() if status is None else status
        call = functools.partial(method.call, owner, *values[:-1], status)
        parts = [MpiOperation(PROBE, name, on, None, source, tag)] if waits else []
        result = checker.wait_in(call, name, frame, parts) if checker and waits else call()
        if isinstance(result, MPI.Message):  # MPI has matched it, so its receive has started
            receive = MpiOperation(RECEIVE, name, on, None, status.source, status.tag)
            observers.started([receive], frame)
            _matched[id(result)] = result, receive
        observers.ended(parts, status, False)
        return result

    return handle


def _matched_receive(observers: Observers, method: Method) -> Handler:
    starter = _calls.Starter(observers, method)

    def handle(message: MPI.Message, values: Any, frame: FrameType) -> Any:
        _, part = _matched.pop(id(message), (None, None))
        if part is None:
            return method.call(message, *values)
        part.name, part.data = method.name, PICKLED if method.name.islower() else values[0]
        return starter.run(message, values, frame, [part])

    return handle
