"""The C functions through which compiled code calls mpjpy, and numba's side of them.

Such a function views the caller's memory as NumPy arrays, and calls the compiled method that Python
would. So no Python code runs in a warm call, and every check and error is the same as from Python.

Private: numba finds numba_types.py through `_numba_type_`, and JAX's functions are in `mpjpy.jax`.
"""

from mpjpy.compiled._entries import XlaCall, xla_handler

__all__ = ["XlaCall", "xla_handler"]
