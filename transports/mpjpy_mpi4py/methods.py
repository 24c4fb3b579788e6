"""Finds mpi4py's methods, and reads their parameters."""

import collections
import inspect
import re
from collections.abc import Callable
from typing import Any


class Method:
    """One of mpi4py's methods. `call` is the original, which takes the object or class first."""

    def __init__(self, cls: type, name: str) -> None:
        self.cls, self.name, found = cls, name, vars(cls)[name]
        self.is_of_class = isinstance(found, classmethod)
        self.call: Callable[..., Any] = found.__func__ if self.is_of_class else found
        self._parameters = list(inspect.signature(self.call).parameters.values())[1:]

    def position(self, name: str) -> int:
        """Return the index of a parameter, or -1."""
        return next((n for n, each in enumerate(self._parameters) if each.name == name), -1)

    def arguments_type(self) -> type:
        """Return a named tuple with its parameters and their defaults."""
        defaults = [each.default for each in self._parameters if each.default is not each.empty]
        names = [each.name for each in self._parameters]
        return collections.namedtuple("Arguments", names, defaults=defaults)


def methods(pattern: str, *classes: type) -> list[Method]:
    """Return the classes' own methods whose names match."""
    return [
        Method(cls, name) for cls in classes for name in vars(cls) if re.fullmatch(pattern, name)
    ]
