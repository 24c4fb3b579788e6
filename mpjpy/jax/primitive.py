"""The one JAX primitive that runs any JaxOperation, with its rules for jit, vmap, jvp and grad."""

import os
import threading
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from mpjpy.comm import engine_and_members
from mpjpy.compiled import XlaCall, xla_handler
from mpjpy.engine import RANK_THREADS, users_frame
from mpjpy.errors import UnsupportedTypeError, WrongStateError
from mpjpy.jax.lifetimes import Lifetimes
from mpjpy.jax.operations import Arrays, Form, JaxOperation
from mpjpy_system import cpus

_TARGET = "mpjpy"


class Place(NamedTuple):
    """The function that the program has called, and from where. Reports and profiles name it."""

    name: str
    file: str
    line: int


_lifetimes = Lifetimes()
communicate = Primitive("mpjpy")
communicate.multiple_results = True
jax.ffi.register_ffi_target(_TARGET, xla_handler(), platform="cpu")

# JAX keeps the calls of an ordered effect in order. It has no public way to declare a new one, so
# this is the effect of its own ordered debug callbacks, which loops and checkpoints allow too.
with jax.core.eval_context():
    (_EFFECT,) = jax.make_jaxpr(lambda: jax.debug.callback(print, ordered=True))().effects
    (_TOKEN,) = jax.make_jaxpr(jax.lax.create_token)().out_avals


def _form(value: Any) -> Form:
    return tuple(value.shape), value.dtype


def _refuse_platform(platform: str) -> None:
    raise UnsupportedTypeError(
        f"mpjpy.jax works on the CPU, but this array is on the platform {platform!r}; move it with "
        'jax.device_put(x, jax.devices("cpu")[0])'
    )


def _runner(operation: JaxOperation, place: Place) -> Callable[[Arrays, Arrays], object]:
    """Return `operation.run` behind a frame at the program's line, which XLA's threads lack."""
    recorder: Any = engine_and_members(operation.comm)[0].recorder

    def recorded(inputs: Arrays, outputs: Arrays) -> object:
        return recorder.record(place.name, users_frame(), lambda: operation.run(inputs, outputs))

    model: Any = lambda inputs, outputs, run: run(inputs, outputs)  # noqa: E731
    code = model.__code__.replace(co_filename=place.file, co_firstlineno=place.line)
    return types.FunctionType(code, {}, argdefs=(recorded if recorder else operation.run,))


@communicate.def_impl
def _run_now(*arrays: Any, operation: JaxOperation, place: Place) -> list[Any]:
    for array in arrays:
        for device in array.devices() if isinstance(array, jax.Array) else ():
            if device.platform != "cpu":
                _refuse_platform(device.platform)
    inputs = [np.asarray(array) for array in arrays]
    if operation.is_in_place:
        outputs = [array.copy() for array in inputs]
    else:
        outputs = [np.empty(*operation.result(_form(array))) for array in inputs]
    _runner(operation, place)(inputs, outputs)
    return [jax.device_put(array, jax.local_devices(backend="cpu")[0]) for array in outputs]


@communicate.def_effectful_abstract_eval
def _results(*arrays: Any, operation: JaxOperation, place: Place) -> tuple[list[Any], set[Any]]:
    return [jax.core.ShapedArray(*operation.result(_form(array))) for array in arrays], {_EFFECT}


def _check_threads() -> None:
    """A rank that waits holds one of XLA's threads, so with too few the others would never run."""
    ranks = len(RANK_THREADS) if threading.current_thread() in RANK_THREADS else 1
    threads = int(os.environ.get("PJRT_NPROC") or os.environ.get("NPROC") or len(cpus()))
    if ranks > threads:
        raise WrongStateError(
            f"{ranks} thread ranks need as many of XLA's threads, but it has {threads}; start the "
            f"program with PJRT_NPROC={ranks} in its environment"
        )


def _lower(context: Any, *operands: Any, operation: JaxOperation, place: Place) -> Sequence[Any]:
    _check_threads()

    def on_error(error: BaseException) -> None:
        if hasattr(error, "request"):  # which would go on writing to memory that XLA frees
            operation.comm.close()

    inputs, outputs = (
        [np.broadcast_to(np.zeros((), each.dtype), each.shape) for each in forms]
        for forms in (() if operation.is_in_place else context.avals_in, context.avals_out)
    )
    call = XlaCall(_runner(operation, place), inputs, outputs, on_error)
    context.module_context.add_keepalive(_lifetimes.keepalive_for(call))
    aliases = {n: n for n in range(1, 1 + len(operands))} if operation.is_in_place else {}
    rule = jax.ffi.ffi_lowering(_TARGET, has_side_effect=True, operand_output_aliases=aliases)
    with_tokens = context.replace(
        avals_in=[_TOKEN, *context.avals_in], avals_out=[_TOKEN, *context.avals_out]
    )
    after, *results = rule(
        with_tokens, context.tokens_in.get(_EFFECT), *operands, number=np.int64(call.number)
    )
    context.set_tokens_out(mlir.TokenSet({_EFFECT: after}))
    return list(results)


def _lower_elsewhere(context: Any, *operands: Any, **_: Any) -> None:
    _refuse_platform(", ".join(context.module_context.platforms))


def _batch(
    arrays: Sequence[Any], axes: Sequence[int | None], *, operation: JaxOperation, place: Place
) -> tuple[list[Any], list[int]]:
    """The batch travels as a last axis, in one message."""
    length = next(a.shape[axis] for a, axis in zip(arrays, axes, strict=True) if axis is not None)
    moved = [
        jnp.broadcast_to(array[..., None], (*array.shape, length))
        if axis is None
        else jnp.moveaxis(array, axis, -1)
        for array, axis in zip(map(jnp.asarray, arrays), axes, strict=True)
    ]
    results = communicate.bind(*moved, operation=operation.batched(length), place=place)
    return results, [result.ndim - 1 for result in results]


def _jvp(
    arrays: Sequence[Any], tangents: Sequence[Any], *, operation: JaxOperation, place: Place
) -> tuple[list[Any], list[Any]]:
    """Zero tangents are sent too, since they may be zero only on this rank."""
    operation.check_differentiable()
    results = communicate.bind(*arrays, operation=operation, place=place)
    varies = [jnp.issubdtype(result.dtype, jnp.inexact) for result in results]
    given = [
        ad.instantiate_zeros(t) for t, is_used in zip(tangents, varies, strict=True) if is_used
    ]
    found = iter(communicate.bind(*given, operation=operation, place=place) if given else ())
    return results, [
        next(found) if is_used else ad.Zero(jax.core.ShapedArray(result.shape, jax.dtypes.float0))
        for result, is_used in zip(results, varies, strict=True)
    ]


def _transpose(
    cotangents: Sequence[Any], *arrays: Any, operation: JaxOperation, place: Place
) -> list[Any]:
    forms = [_form(array.aval if ad.is_undefined_primal(array) else array) for array in arrays]
    given = map(ad.instantiate_zeros, cotangents)
    results = communicate.bind(*given, operation=operation.adjoint(forms), place=place)
    return [r if ad.is_undefined_primal(a) else None for r, a in zip(results, arrays, strict=True)]


mlir.register_lowering(communicate, _lower, platform="cpu")
mlir.register_lowering(communicate, _lower_elsewhere)
batching.primitive_batchers[communicate] = _batch
ad.primitive_jvps[communicate] = _jvp
ad.primitive_transposes[communicate] = _transpose
