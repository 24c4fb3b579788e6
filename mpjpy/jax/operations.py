"""What each function of `mpjpy.jax` does to NumPy arrays, what it returns, and its adjoint.

The ranks' calls together are one linear map of all their inputs. Each `adjoint` is that map's.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mpjpy.comm import Comm
from mpjpy.engine import ANY_SOURCE, PROC_NULL
from mpjpy.errors import UnsupportedTypeError
from mpjpy.plans import Grid, adjoints

Arrays = list[NDArray[Any]]
Form = tuple[tuple[int, ...], Any]
"""The shape and the dtype of an array."""
Keys = tuple[str, ...]
"""The paths of a pytree's leaves, which the ranks compare. A flat sequence of arrays has none."""


class JaxOperation(ABC):
    """A call with all its arguments but the arrays. It has one result for each array."""

    comm: Comm
    is_in_place: ClassVar[bool] = False
    """Whether `run` finds the inputs in the outputs."""

    @abstractmethod
    def run(self, inputs: Arrays, outputs: Arrays) -> object: ...

    @abstractmethod
    def adjoint(self, inputs: Sequence[Form]) -> "JaxOperation": ...

    def result(self, given: Form) -> Form:
        return given

    def batched(self, length: int) -> "JaxOperation":
        """Return the operation for arrays that have a batch as their last axis."""
        return self

    def check_differentiable(self) -> None:  # noqa: B027
        """Raise an error if it has no derivative."""


@dataclass(frozen=True, kw_only=True)
class WithAdjoint(JaxOperation):
    """An operation whose adjoint has the same arguments, and `is_adjoint` set."""

    is_adjoint: bool = False

    def adjoint(self, inputs: Sequence[Form]) -> JaxOperation:
        return replace(self, is_adjoint=not self.is_adjoint)


def _payload(arrays: Arrays, keys: Keys) -> Any:
    """One array travels alone, so that a plain call on another rank can be its partner.

    A derivative may have fewer arrays than keys. The call itself has then compared all the keys.
    """
    if keys:
        return dict(zip(keys, arrays, strict=False))
    return arrays if len(arrays) > 1 else arrays[0]


@dataclass(frozen=True)
class GridStep(WithAdjoint):
    """An exchange or an accumulation, or with `is_adjoint` the adjoint of one."""

    comm: Comm
    grid: Grid
    accumulates: bool
    keys: Keys
    is_in_place = True

    def run(self, inputs: Arrays, outputs: Arrays) -> None:
        if self.is_adjoint:
            step = adjoints.accumulate_adjoint if self.accumulates else adjoints.exchange_adjoint
            step(self.grid, outputs)
            return
        fields = [_payload(outputs, self.keys)] if self.keys else outputs
        if self.accumulates:
            self.grid.accumulate(*fields)
        else:
            self.grid.exchange(*fields)


@dataclass(frozen=True)
class Redistribute(WithAdjoint):
    """A redistribution from `grid` onto `to`, or with `is_adjoint` the adjoint of that."""

    comm: Comm
    grid: Grid
    to: Grid

    def run(self, inputs: Arrays, outputs: Arrays) -> None:
        if self.is_adjoint:
            adjoints.redistribute_adjoint(self.grid, self.to, inputs[0], outputs[0])
            return
        if any(self.to.halo) or 0 in self.to.shape:
            outputs[0][...] = 0
        self.grid.redistribute(inputs[0], self.to, out=outputs[0])

    def result(self, given: Form) -> Form:
        target = self.grid if self.is_adjoint else self.to
        return target.local_shape + given[0][len(target.shape) :], given[1]


@dataclass(frozen=True)
class Allreduce(JaxOperation):
    """An allreduce. By "sum" or "mean", it is its own adjoint."""

    comm: Comm
    op: str
    keys: Keys

    def run(self, inputs: Arrays, outputs: Arrays) -> None:
        if len(inputs) == 1 and not self.keys:  # without the time of two calls of `_payload`
            self.comm.allreduce(inputs[0], self.op, out=outputs[0])
        else:
            self.comm.allreduce(
                _payload(inputs, self.keys), self.op, out=_payload(outputs, self.keys)
            )

    def adjoint(self, inputs: Sequence[Form]) -> JaxOperation:
        return self

    def check_differentiable(self) -> None:
        if self.op not in ("sum", "mean"):
            raise UnsupportedTypeError(
                f'allreduce has a derivative only by "sum" and "mean", not by {self.op!r}; pass it '
                "jax.lax.stop_gradient(x)"
            )


@dataclass(frozen=True)
class Allgather(WithAdjoint):
    """An allgather along a new first axis, or with `is_adjoint` a sum that is scattered."""

    comm: Comm

    def run(self, inputs: Arrays, outputs: Arrays) -> None:
        if self.is_adjoint:
            self.comm.reduce_scatter(inputs[0], out=outputs[0][None])
        else:  # as a list, so that a part of another shape is an error
            self.comm.allgather(inputs[0], out=[outputs[0][r, ...] for r in range(self.comm.size)])

    def result(self, given: Form) -> Form:
        return given[0][1:] if self.is_adjoint else (self.comm.size, *given[0]), given[1]


@dataclass(frozen=True)
class Bcast(WithAdjoint):
    """A broadcast, or with `is_adjoint` a sum on the root, which gives the others zeros."""

    comm: Comm
    root: int
    keys: Keys

    def run(self, inputs: Arrays, outputs: Arrays) -> None:
        is_root, out = self.comm.rank == self.root, _payload(outputs, self.keys)
        if not self.is_adjoint:
            self.comm.bcast(_payload(inputs, self.keys) if is_root else None, self.root, out=out)
            return
        self.comm.reduce(_payload(inputs, self.keys), root=self.root, out=out if is_root else None)
        for each in () if is_root else outputs:
            each[...] = 0


@dataclass(frozen=True)
class Sendrecv(JaxOperation):
    """A sendrecv. What `arrives` has the shape and the dtype of the result."""

    comm: Comm
    dest: int
    source: int
    arrives: Form

    def run(self, inputs: Arrays, outputs: Arrays) -> None:
        if self.source == PROC_NULL:
            outputs[0][...] = 0
        self.comm.sendrecv(inputs[0], self.dest, self.source, recvtag=0, out=outputs[0])

    def adjoint(self, inputs: Sequence[Form]) -> JaxOperation:
        return Sendrecv(self.comm, self.source, self.dest, inputs[0])

    def result(self, given: Form) -> Form:
        return self.arrives

    def batched(self, length: int) -> JaxOperation:
        arrives = (*self.arrives[0], length), self.arrives[1]
        return Sendrecv(self.comm, self.dest, self.source, arrives)

    def check_differentiable(self) -> None:
        if self.source == ANY_SOURCE or np.dtype(self.arrives[1]).kind in "biu":
            raise UnsupportedTypeError(
                "sendrecv has a derivative only with a named source, and if what arrives is "
                "floating-point too; pass it jax.lax.stop_gradient(x)"
            )
