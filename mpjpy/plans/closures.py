"""Binds the variables of a selection function at the time when its plan is made.

Python looks up a function's variables when it is called, and a plan can call it only once it has a
field. By then the loop that made `lambda f: f[side]` has ended, and every such function would
silently select the same side. So the plan records the objects that the function refers to. At the
call, each object that has changed is replaced by a copy with the old contents, and the others are
used as they are.

This uses only what Python's language reference documents of functions: `__closure__`,
`__globals__`, their defaults, and the `co_names` and `co_consts` of their code.
"""

import contextlib
import functools
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from types import (
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

_LONGEST_TABLE = 1024  # longer lists, dicts and arrays are taken for data, and are not recorded
_DEEPEST = 16
_LIBRARIES = sys.stdlib_module_names | {"mpjpy", "numpy"}

References = dict[Any, Any]
"""What an object refers to: its items, attributes or variables."""


def with_fixed_variables(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return a function that does, at any later time, what `function` would do now."""
    snapshot = _VariableSnapshot(function, {"__call__"})
    while snapshot.found_names - snapshot.names:
        snapshot = _VariableSnapshot(function, snapshot.names | snapshot.found_names)
    return lambda field: snapshot.restored(function, {})(field)


class _VariableSnapshot:
    """A record of what the objects that a function can reach refer to, keyed by their ids.

    It follows only the attributes in `names`, so that it need not walk all of a large program.
    `found_names` are those that the functions and methods on its way use.
    """

    def __init__(self, function: Any, names: set[str]) -> None:
        self.names, self.found_names = names, set[str]()
        self._parts: dict[int, References] = {}
        self._arrays: dict[int, Any] = {}
        self._record(function, 0)

    def _record(self, value: Any, depth: int) -> None:
        if type(value) is np.ndarray and value.dtype.kind in "biu" and value.size <= _LONGEST_TABLE:
            self._arrays[id(value)] = value.copy()
        # An empty container can only be one that the function fills, such as a cache or a log.
        if id(value) in self._parts or depth > _DEEPEST or not (parts := _parts_of(value)):
            return
        self._parts[id(value)] = parts
        code = [value]
        if _is_plain_instance(value):
            code = [getattr(type(value), name, None) for name in self.names]
            parts = {name: parts[name] for name in parts if name in self.names}
        for function in (each.fget if type(each) is property else each for each in code):
            if type(function) is FunctionType:
                self.found_names.update(_names_in(function.__code__))
        for part in parts.values():
            self._record(part, depth + 1)

    def restored(self, value: Any, done: dict[int, Any]) -> Any:
        """Return `value` if it is unchanged, and otherwise a copy with the recorded contents."""
        if (array := self._arrays.get(id(value))) is not None:
            return value if np.array_equal(value, array) else array
        if id(value) in self._parts and id(value) not in done:
            done[id(value)] = value  # for an object that refers to itself
            then = {key: self.restored(part, done) for key, part in self._parts[id(value)].items()}
            now = _parts_of(value)
            if list(now) != list(then) or any(now[key] is not then[key] for key in then):
                done[id(value)] = _with_parts(value, then)
        return done.get(id(value), value)


def _parts_of(value: Any) -> References:
    kind = type(value)
    if kind is FunctionType and _is_the_users(value):
        return _variables_of(value)
    if kind is MethodType:
        return {"function": value.__func__, "self": value.__self__}
    if kind is functools.partial:
        return {"function": value.func, "args": value.args, "keywords": value.keywords}
    if kind in (list, tuple, set, dict) and len(value) <= _LONGEST_TABLE:
        return dict(enumerate([*value, *value.values()] if kind is dict else value))
    if not _is_plain_instance(value):
        return {}
    state: Any = vars(value) if kind is SimpleNamespace else object.__getstate__(value)
    in_dict, in_slots = state if type(state) is tuple else (state, {})
    return {**(in_dict or {}), **in_slots}


def _with_parts(value: Any, parts: References) -> Any:
    """Return a new object like `value`, from what `_parts_of` gives."""
    kind: Any = type(value)
    items = list(parts.values())
    if kind is FunctionType:
        return _with_variables(value, parts)
    if kind is MethodType:
        return MethodType(*items)
    if kind is functools.partial:
        return functools.partial(parts["function"], *parts["args"], **parts["keywords"])
    if kind is dict:
        return dict(zip(items[: len(items) // 2], items[len(items) // 2 :], strict=True))
    if kind in (list, tuple, set):
        return kind(items)
    made = kind.__new__(kind)
    for name, part in parts.items():
        if type(getattr(kind, name, None)) is MemberDescriptorType:
            object.__setattr__(made, name, part)
        else:
            vars(made)[name] = part
    return made


def _variables_of(function: FunctionType) -> References:
    """Return its globals by name, the variables of its closure by number, and its defaults."""
    scope = function.__globals__
    parts: References = {
        name: scope[name] for name in _names_in(function.__code__) if name in scope
    }
    for number, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # the variable has no value yet
            parts[number] = cell.cell_contents
    return parts | {
        "__defaults__": function.__defaults__,
        "__kwdefaults__": function.__kwdefaults__,
    }


def _with_variables(function: FunctionType, parts: References) -> FunctionType:
    """Return a copy of `function` with these variables. Those that were unbound stay shared."""
    scope = function.__globals__ | {name: part for name, part in parts.items() if type(name) is str}
    cells = enumerate(function.__closure__ or ())
    closure = tuple(CellType(parts[n]) if n in parts else cell for n, cell in cells)
    made = FunctionType(function.__code__, scope, None, parts["__defaults__"], closure)
    made.__kwdefaults__ = parts["__kwdefaults__"]
    return made


def _is_plain_instance(value: Any) -> bool:
    """Tell whether `value` has no state but its attributes, so that it can be copied."""
    kind: Any = type(value)
    is_plain = kind.__new__ is object.__new__ and not hasattr(kind, "__del__")
    return kind in (SimpleNamespace, Namespace) or (is_plain and _is_the_users(kind))


def _is_the_users(definition: Any) -> bool:
    return str(definition.__module__).partition(".")[0] not in _LIBRARIES


def _names_in(code: CodeType) -> Iterator[str]:
    """Yield the names of the globals and attributes that `code` may use."""
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _names_in(constant)
