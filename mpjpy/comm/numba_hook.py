"""Loads mpjpy's extension of numba when numba first asks for the type of an argument."""

import functools
import importlib
from typing import Any


@functools.cache
def numba_type(name: str) -> Any:
    """Return the `_numba_type_` of the class `name`. Without numba, it has no such attribute."""
    try:
        return importlib.import_module("mpjpy.compiled.numba_methods").TYPES[name]
    except ModuleNotFoundError as error:
        raise AttributeError("_numba_type_") from error
