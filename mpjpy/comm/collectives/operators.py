"""The named reductions, as functions of a lower rank's value and a higher rank's."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Operator(NamedTuple):
    arrays: Callable[..., Any]
    """Element by element, with an optional `out` for the result."""
    numbers: Callable[[Any, Any], Any]
    """On Python numbers, whose integers never overflow."""
    kinds: str


def _logical(ufunc: np.ufunc) -> Callable[..., Any]:
    def combine(lower: NDArray[Any], higher: NDArray[Any], out: Any = None) -> Any:
        out = np.empty_like(lower) if out is None else out
        out[...] = ufunc(lower != 0, higher != 0)
        return out

    return combine


def _wins(beats: Callable[[Any, Any], Any], lower: Any, higher: Any) -> Any:
    """Tell where the higher rank's value wins: NaN beats all, and a tie stays with the lower."""
    return beats(higher, lower) | ((higher != higher) & (lower == lower))


def _extreme(beats: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda lower, higher: higher if _wins(beats, lower, higher) else lower


def _located(beats: Callable[[Any, Any], Any]) -> Operator:
    def arrays(lower: NDArray[Any], higher: NDArray[Any], out: Any = None) -> Any:
        out = np.empty_like(lower) if out is None else out
        out[...] = np.where(_wins(beats, lower["value"], higher["value"]), higher, lower)
        return out

    return Operator(arrays, lambda a, b: b if _wins(beats, a[0], b[0]) else a, "biufmM")


OPERATORS = {
    "sum": Operator(np.add, operator.add, "biufcm"),
    "prod": Operator(np.multiply, operator.mul, "biufc"),
    "min": Operator(np.minimum, _extreme(operator.lt), "biufmM"),
    "max": Operator(np.maximum, _extreme(operator.gt), "biufmM"),
    "land": Operator(_logical(np.logical_and), lambda a, b: type(a)(bool(a and b)), "biufc"),
    "lor": Operator(_logical(np.logical_or), lambda a, b: type(a)(bool(a or b)), "biufc"),
    "lxor": Operator(_logical(np.logical_xor), lambda a, b: type(a)(bool(a) != bool(b)), "biufc"),
    "band": Operator(np.bitwise_and, operator.and_, "biu"),
    "bor": Operator(np.bitwise_or, operator.or_, "biu"),
    "bxor": Operator(np.bitwise_xor, operator.xor, "biu"),
    "minloc": _located(operator.lt),
    "maxloc": _located(operator.gt),
}
LOGICAL = ("land", "lor", "lxor")
LOCATED = ("minloc", "maxloc")


@functools.lru_cache(maxsize=256)
def named(op: str, dtype: np.dtype[Any]) -> Operator:
    """Return the operator called `op`, or raise ValueError if `dtype` has none."""
    if op not in OPERATORS:
        raise ValueError(f"op must be a function or one of {', '.join(OPERATORS)}; not {op!r}")
    kind = dtype.kind
    if dtype.type.__module__ == "ml_dtypes":
        kind = "f" if "float" in dtype.name else "c" if "complex" in dtype.name else "i"
    if kind not in OPERATORS[op].kinds:
        raise ValueError(f"op {op!r} is not defined for {dtype}")
    return OPERATORS[op]
