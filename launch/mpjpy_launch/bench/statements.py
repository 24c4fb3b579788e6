"""Makes a trial of two lines of Python that must have the same outcome."""

import copy
import gc
import timeit
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeAlias

import numpy as np

from mpjpy_launch.bench.trials import OURS, Method, Pair, Trial

Names: TypeAlias = Callable[[Pair, ExitStack], dict[str, Any]]
"""Returns the global names of the statements, with the same values at each call.

The arrays in `written` may be written to, and those in `sources` are rewritten for fresh data.
"""

_ROUNDS = 5


def _outcome(statements: str, names: dict[str, Any]) -> tuple[Any, Any]:
    """Return the value of the last statement, or None if it assigns; and the arrays written."""
    *earlier, last = statements.split("; ")
    if " = " in last:
        earlier, last = [*earlier, last], "None"
    exec("; ".join(earlier), names)
    value = eval(last, names)
    return copy.deepcopy((value, names["written"]))


def _is_equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    if isinstance(first, dict) and isinstance(second, dict):
        return _is_equal([*first.items()], [*second.items()])
    if isinstance(first, list | tuple) and type(first) is type(second):
        return len(first) == len(second) and all(map(_is_equal, first, second))
    return bool(first == second)


def statement_trial(make_names: Names, ours: str, theirs: str, pair: Pair) -> Trial:
    """A peer that only fills arrays gives None, or the True of `Wait`, and no value to compare."""
    resources = ExitStack()
    names = make_names(pair, resources)
    value, written = _outcome(ours, names)
    expected, expected_written = _outcome(theirs, make_names(pair, resources))
    has_value = expected is not None and (expected is not True or isinstance(value, bool))
    is_right = _is_equal(written, expected_written) and (
        not has_value or _is_equal(value, expected)
    )

    def method(statements: str) -> Method:
        timer = timeit.Timer(statements, gc.enable, globals=names)
        return Method(lambda: is_right, timer.timeit, sources=names["sources"])

    return Trial(names["nbytes"], {OURS: method(ours), "peer": method(theirs)}, resources, _ROUNDS)
