"""Keeps a plain call right in a program that uses JAX.

JAX runs a traced function once, so a plain call there would become a constant. It also returns
before a compiled function has run, so a plain call must first wait for those of `mpjpy.jax`.
"""

import functools
import importlib
import sys
import threading
from collections.abc import Callable
from typing import Any

from mpjpy.errors import WrongStateError

_reported = threading.local()


def wait_for_effects() -> None:
    """Return once the calls of `mpjpy.jax` that this thread has started have ended.

    JAX repeats the error of a failed call at every later wait. This raises it only the first time.
    """
    if "mpjpy.jax" not in sys.modules:
        return
    try:
        sys.modules["jax"].effects_barrier()
    except Exception as error:
        if str(error) != getattr(_reported, "text", None):
            _reported.text = str(error)
            raise


def before_call(name: str) -> None:
    jax = sys.modules["jax"]
    if not hasattr(jax, "ensure_compile_time_eval"):  # it is still being imported
        return
    current_state, untraced = _trace_states(jax)
    # Under grad or vmap alone, a call is made anew each time. There a constant stays a value.
    if current_state() != untraced and isinstance(jax.lax.add(0, 0), jax.core.Tracer):
        raise WrongStateError(
            f"{name} was called while JAX traces a function, as for jit or scan. It would run "
            "only once, and its result would be a constant. Use the functions of mpjpy.jax there. "
            "If once is what you want, call it under `with jax.ensure_compile_time_eval():`"
        )
    wait_for_effects()


@functools.cache
def _trace_states(jax: Any) -> tuple[Callable[[], object], object]:
    """Return the function that gives JAX's present trace, and its result outside any trace."""
    for module in importlib.import_module("jax.extend.core"), jax.core:
        if current_state := getattr(module, "get_opaque_trace_state", None):
            with jax.core.eval_context():
                return functools.partial(current_state, "nnx"), current_state("nnx")
    return bool, False  # an old JAX has no public way to tell
