"""The methods of Comm, Grid and Exchange in numba. Each overload returns the code to compile."""

from typing import Any

import numpy as np
from numba import types
from numba.core import errors
from numba.core.registry import cpu_target
from numba.extending import overload_method

from mpjpy.compiled._entries import METHODS
from mpjpy.compiled.numba_calls import caller
from mpjpy.compiled.numba_types import CommType, ExchangeType, GridType
from mpjpy.engine import ANY_SOURCE, ANY_TAG

TYPES = {"Comm": CommType(), "Grid": GridType(), "Exchange": ExchangeType()}
_MOST_FIELDS = 32
_LOCATED = "minloc", "maxloc"
_NEEDS_CONSTANT = (
    "this op changes the type of the result, so in compiled code it must be a constant"
)
_barrier, _allreduce, _exact_sum = caller("barrier"), caller("allreduce"), caller("exact_sum")
_bcast, _send, _recv, _sendrecv = map(caller, ["bcast", "send", "recv", "sendrecv"])


def _known(given: Any) -> Any:
    """Return an argument's value if the compiler knows it, and otherwise its type."""
    if isinstance(given, types.Omitted):
        return given.value
    if isinstance(given, types.NoneType):
        return None
    return given.literal_value if isinstance(given, types.StringLiteral) else given


def _reduced_type(element: Any, op: Any) -> Any:
    if op == "mean" and isinstance(element, types.Boolean | types.Integer):
        return types.float64
    return types.int64 if op == "sum" and isinstance(element, types.Boolean) else element


def _require_out(method: str, out: Any) -> None:
    if not isinstance(out, types.Array):
        raise errors.TypingError(f"in compiled code, {method} needs an array as out=")


@overload_method(CommType, "barrier")
def _barrier_method(comm: Any, timeout: Any = None) -> Any:
    def barrier(comm: Any, timeout: Any = None) -> None:
        _barrier(comm, (timeout,), ())

    return barrier


@overload_method(CommType, "allreduce", prefer_literal=True)
def _allreduce_method(
    comm: Any, array: Any, op: Any = "sum", out: Any = None, timeout: Any = None
) -> Any:
    is_array, name = isinstance(array, types.Array), _known(op)
    element = array.dtype if is_array else types.unliteral(array)
    total, is_located = _reduced_type(element, name), name in _LOCATED
    is_constant = isinstance(name, str)
    # These would give a result of another type than the one that is compiled.
    refused = (*_LOCATED, *(op for op in ("mean", "sum") if _reduced_type(element, op) != element))

    def into_out(
        comm: Any, array: Any, op: Any = "sum", out: Any = None, timeout: Any = None
    ) -> Any:
        _allreduce(comm, (array, op, out, timeout), ())
        return out

    def of_array(
        comm: Any, array: Any, op: Any = "sum", out: Any = None, timeout: Any = None
    ) -> Any:
        if not is_constant and op in refused:
            raise TypeError(_NEEDS_CONSTANT)
        result = np.empty(array.shape, total)
        if is_located:
            results = result, np.empty(array.shape, np.int64)
            return _allreduce(comm, (array, op, None, timeout), results)
        _allreduce(comm, (array, op, result, timeout), ())
        return result

    def of_number(
        comm: Any, array: Any, op: Any = "sum", out: Any = None, timeout: Any = None
    ) -> Any:
        if not is_constant and op in refused:
            raise TypeError(_NEEDS_CONSTANT)
        if is_located:
            return _allreduce(comm, (array, op, None, timeout), (total(0), 0))
        return _allreduce(comm, (array, op, None, timeout), (total(0),))[0]

    return into_out if _known(out) is not None else of_array if is_array else of_number


@overload_method(CommType, "exact_sum")
def _exact_sum_method(comm: Any, array: Any, timeout: Any = None) -> Any:
    element, total = getattr(array, "dtype", array), types.float64
    if isinstance(element, types.Complex):
        total = types.complex128
    elif isinstance(element, types.Boolean | types.Integer):
        total = types.uint64 if element == types.uint64 else types.int64

    def exact_sum(comm: Any, array: Any, timeout: Any = None) -> Any:
        return _exact_sum(comm, (array, timeout), (total(0),))[0]

    return exact_sum


@overload_method(CommType, "bcast")
def _bcast_method(
    comm: Any, payload: Any = None, root: Any = 0, out: Any = None, timeout: Any = None
) -> Any:
    _require_out("bcast", out)

    def bcast(
        comm: Any, payload: Any = None, root: Any = 0, out: Any = None, timeout: Any = None
    ) -> Any:
        _bcast(comm, (payload, root, out, timeout), ())
        return out

    return bcast


@overload_method(CommType, "send")
def _send_method(
    comm: Any, payload: Any, dest: Any, tag: Any = 0, sync: Any = None, timeout: Any = None
) -> Any:
    def send(
        comm: Any, payload: Any, dest: Any, tag: Any = 0, sync: Any = None, timeout: Any = None
    ) -> None:
        _send(comm, (payload, dest, tag, sync, timeout), ())

    return send


@overload_method(CommType, "recv")
def _recv_method(
    comm: Any, source: Any = ANY_SOURCE, tag: Any = ANY_TAG, out: Any = None, timeout: Any = None
) -> Any:
    _require_out("recv", out)

    def recv(
        comm: Any,
        source: Any = ANY_SOURCE,
        tag: Any = ANY_TAG,
        out: Any = None,
        timeout: Any = None,
    ) -> Any:
        _recv(comm, (source, tag, out, timeout), ())
        return out

    return recv


@overload_method(CommType, "sendrecv")
def _sendrecv_method(
    comm: Any, payload: Any, dest: Any, source: Any = ANY_SOURCE, sendtag: Any = 0,
    recvtag: Any = ANY_TAG, out: Any = None, timeout: Any = None,
) -> Any:  # fmt: skip
    _require_out("sendrecv", out)

    def sendrecv(
        comm: Any, payload: Any, dest: Any, source: Any = ANY_SOURCE, sendtag: Any = 0,
        recvtag: Any = ANY_TAG, out: Any = None, timeout: Any = None,
    ) -> Any:  # fmt: skip
        _sendrecv(comm, (payload, dest, source, sendtag, recvtag, out, timeout), ())
        return out

    return sendrecv


def _add_step(kind: type, method: str) -> None:
    """Overload a step of a plan, whose keywords follow any number of fields.

    numba cannot compile a function that has keywords after *fields. So this writes one that has a
    parameter for each of the most fields, as `namedtuple` writes its constructor.
    """
    fields = [f"field_{number}" for number in range(_MOST_FIELDS)]
    last = METHODS[method].split()
    head = f"def {method}(plan, {', '.join(f'{name}=None' for name in fields + last)}):"
    call = caller(method)

    def written(body: str, **names: Any) -> Any:
        exec(f"{head} {body}", names := names | {"__name__": __name__})
        return names[method]

    def implement(given: dict[str, Any]) -> Any:
        if any(isinstance(given[name], types.Array) for name in last):
            raise errors.TypingError(
                f"in compiled code, {method} takes up to {_MOST_FIELDS} fields"
            )
        used = [name for name in fields if _known(given[name]) is not None]
        body = f"call(plan, ({', '.join(used + last)},), ())"
        return written(body, call=call)

    chooser = written("return implement(locals())", implement=implement)
    overload_method(kind, method, prefer_literal=True)(chooser)


_add_step(GridType, "exchange")
_add_step(GridType, "accumulate")
_add_step(ExchangeType, "run")
_add_step(ExchangeType, "reverse")

# If numba has met the object as a global, it is compiling now, and has not seen the methods above.
cpu_target.typing_context.refresh()
cpu_target.target_context.refresh()
