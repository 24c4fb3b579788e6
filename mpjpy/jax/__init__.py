"""mpjpy's calls as JAX functions, for `jit`, `lax.scan`, `vmap`, `grad` and `jvp` on the CPU.

They return new arrays, take no tokens, and keep their order. They need the extra `jax`.
"""

import operator
from functools import partial
from typing import Any

try:
    import jax
except ImportError as _error:
    raise ImportError(f'mpjpy.jax needs JAX ({_error}): pip install "mpjpy[jax]"') from None

import jax.numpy as jnp

from mpjpy.comm import Comm
from mpjpy.decomposition.fields import check_comm, check_shape
from mpjpy.engine import users_frame
from mpjpy.errors import UnsupportedTypeError
from mpjpy.jax import operations
from mpjpy.jax.primitive import Place, communicate
from mpjpy.plans import Grid

__all__ = ["accumulate", "allgather", "allreduce", "bcast", "exchange", "redistribute", "sendrecv"]

_OPS = "sum", "mean", "prod", "min", "max", "land", "lor", "lxor", "band", "bor", "bxor"


def _call(name: str, operation: operations.JaxOperation, tree: Any) -> Any:
    """Apply the operation to all leaves at once."""
    leaves, structure = jax.tree.flatten(tree)
    if not leaves:
        raise ValueError("expected at least one array, but got none")
    frame = users_frame()
    place = Place(f"jax.{name}", frame.f_code.co_filename, frame.f_lineno)
    arrays = [_whole_bytes(jnp.asarray(leaf)) for leaf in leaves]
    results = communicate.bind(*arrays, operation=operation, place=place)
    return jax.tree.unflatten(structure, results)


def _whole_bytes(array: Any) -> Any:
    """XLA packs the elements of the shortest dtypes, several to a byte, unlike NumPy."""
    dtype = array.dtype
    info = jnp.finfo if jnp.issubdtype(dtype, jnp.inexact) else jnp.iinfo
    if dtype != jnp.bool_ and not (jnp.issubdtype(dtype, jnp.number) and info(dtype).bits >= 8):
        raise UnsupportedTypeError(
            f"mpjpy.jax takes booleans and numbers of 8 bits or more, not {dtype}; convert the "
            "array with astype, or a random key with jax.random.key_data"
        )
    return array


def _keys(tree: Any) -> operations.Keys:
    paths = [path for path, _ in jax.tree_util.tree_leaves_with_path(tree)]
    is_flat = paths == [()] or (type(tree) in (list, tuple) and all(len(p) == 1 for p in paths))
    return () if is_flat else tuple(map(jax.tree_util.keystr, paths))


def _checked_comm(comm: Comm) -> Comm:
    check_comm(comm)
    return comm


def _checked_grid(given: Any, name: str = "grid") -> Grid:
    if not isinstance(given, Grid):
        raise TypeError(f"{name} must be a Grid, not {type(given).__name__}")
    return given


def _rank(given: Any, name: str) -> int:
    if isinstance(given, jax.core.Tracer):
        raise TypeError(f"{name} must be a Python int, but is traced; make it a static argument")
    return operator.index(given)


def _checked_field(grid: Grid, field: Any) -> Any:
    array = jnp.asarray(field)
    check_shape(array, grid.local_shape, "a field")
    return array


def _step(name: str, grid: Grid, fields: tuple[Any, ...]) -> Any:
    arrays = jax.tree.map(partial(_checked_field, _checked_grid(grid)), fields)
    keys = _keys(fields[0] if len(fields) == 1 else fields)
    results = _call(name, operations.GridStep(grid.comm, grid, name == "accumulate", keys), arrays)
    return results[0] if len(fields) == 1 else results


def exchange(grid: Grid, *fields: Any) -> Any:
    """Return the fields with their halos filled, as by `Grid.exchange`. Several give a tuple."""
    return _step("exchange", grid, fields)


def accumulate(grid: Grid, *fields: Any) -> Any:
    """Return the fields with each halo cell added to its owner's, as by `Grid.accumulate`."""
    return _step("accumulate", grid, fields)


def redistribute(grid: Grid, field: Any, to: Grid) -> Any:
    """Return the local array of `field` on the Grid `to`, with zeroed halos."""
    field = _checked_field(_checked_grid(grid), field)
    return _call(
        "redistribute", operations.Redistribute(grid.comm, grid, _checked_grid(to, "to")), field
    )


def allreduce(comm: Comm, x: Any, op: str = "sum") -> Any:
    """Combine every rank's array, or pytree of arrays, element by element. `op` is a name.

    With "sum" and "mean" it has a gradient: that of the sum of all ranks' results.
    """
    if not isinstance(op, str) or op not in _OPS:
        raise ValueError(f"op must be one of {', '.join(map(repr, _OPS))}, not {op!r}")

    def widened(leaf: Any) -> Any:
        leaf = jnp.asarray(leaf)
        if op == "mean" and not jnp.issubdtype(leaf.dtype, jnp.inexact):
            return leaf.astype(float)
        return leaf.astype(int) if op == "sum" and leaf.dtype == bool else leaf

    return _call(
        "allreduce",
        operations.Allreduce(_checked_comm(comm), op, _keys(x)),
        jax.tree.map(widened, x),
    )


def allgather(comm: Comm, x: Any) -> Any:
    """Return every rank's `x`, stacked along a new first axis. All have one shape."""
    return _call("allgather", operations.Allgather(_checked_comm(comm)), jnp.asarray(x))


def bcast(comm: Comm, x: Any, root: int = 0) -> Any:
    """Return the root's array, or pytree of arrays. Elsewhere `x` gives the shapes and dtypes."""
    return _call("bcast", operations.Bcast(_checked_comm(comm), _rank(root, "root"), _keys(x)), x)


def sendrecv(comm: Comm, x: Any, dest: int, source: int, like: Any = None) -> Any:
    """Send `x` to `dest`, and return what `source` sends, or zeros if that is PROC_NULL.

    `like` has the shape and the dtype of what arrives, which by default are those of `x`.
    """
    x = jnp.asarray(x)
    like = x if like is None else like if hasattr(like, "dtype") else jnp.asarray(like)
    arrives = tuple(_whole_bytes(like).shape), jax.dtypes.canonicalize_dtype(like.dtype)
    ranks = _rank(dest, "dest"), _rank(source, "source")
    return _call("sendrecv", operations.Sendrecv(_checked_comm(comm), *ranks, arrives), x)
