"""The reductions. Small values are combined in the agreement round, and large ones in blocks."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from mpjpy.codec import prepare
from mpjpy.comm._channel import Call
from mpjpy.comm.collectives.base import Collective, checked_root, cut, deliver, split_lengths
from mpjpy.comm.collectives.blocks import Blocks
from mpjpy.comm.collectives.operand import Op, Operand, small_plan


def _direct(operand: Operand, blocks: Blocks) -> Any:
    """Return `out`, flat, if the result can be written straight into it."""
    out, array = operand.out, operand.value
    fits = (
        type(out) is np.ndarray
        and (out.dtype, out.shape) == (blocks.dtype, array.shape)
        and out.flags.c_contiguous
        and blocks.dtype.isnative
        and (
            out.ctypes.data == blocks.flat.ctypes.data or not np.may_share_memory(out, blocks.flat)
        )
    )
    return out.reshape(-1) if fits else None


class Reducing(Collective):
    def allreduce(
        self, array: Any, op: Op = "sum", *, out: Any = None, timeout: float | None = None
    ) -> Any:
        """Combine every rank's array or scalar, element by element. All ranks get the same bits.

        `op` is "sum", "prod", "min", "max", "land", "lor", "lxor", "band", "bor" or "bxor";
        "minloc" or "maxloc", which give (values, ranks); or a function of two arrays, applied
        in rank order. The dtype is kept. NaN wins in min and max, and a tie goes
        to the lowest rank. `out` may be `array`.
        """
        # Solvers call this in their inner loops, so the common case skips the Operand.
        plain = type(array) is np.ndarray and type(op) is str and array.flags.carray
        if plain and (plan := small_plan(op, array.dtype, array.shape)):
            with Call(self, "allreduce", timeout) as call:
                prepare(out)
                value = call.agree(plan[0], array, plan[1])
            return deliver(value.copy() if value is array else value, out)
        return self._reduce("allreduce", array, op, None, out, timeout)

    def reduce(
        self,
        array: Any,
        op: Op = "sum",
        root: int = 0,
        *,
        out: Any = None,
        timeout: float | None = None,
    ) -> Any:
        """Like `allreduce`, with the result on the root and None elsewhere."""
        return self._reduce("reduce", array, op, root, out, timeout)

    def _reduce(
        self, name: str, array: Any, op: Op, root: Any, out: Any, timeout: float | None
    ) -> Any:
        with Call(self, name, timeout) as call:
            root = checked_root(root, self.size) if name == "reduce" else None
            rank = self.rank
            keeps = root is None or root == rank
            operand = Operand(array, op, rank, out if keeps else None)
            signature = operand.signature if root is None else (*operand.signature, "root=", root)
            if operand.large:
                blocks = Blocks(self, call, operand.value, operand.combine)
                direct = _direct(operand, blocks)
                call.agree(signature)
                value = blocks.reduce(root, direct).reshape(operand.value.shape)
                if direct is not None:
                    return out
            else:
                value = self._reduce_whole(call, signature, operand, op)
        return operand.result(value) if keeps else None

    def _reduce_whole(
        self, call: Call, signature: tuple[Hashable, ...], operand: Operand, op: Op
    ) -> Any:
        if isinstance(op, str):
            return call.agree(signature, operand.value, operand.combine)
        call.agree(signature)
        total = self._scan_in_turn(call, operand)[1]
        last = total if self.rank == self.size - 1 else None
        return call.agree(signature, last, lambda lower, higher: higher)

    def reduce_scatter(
        self, array: Any, op: Op = "sum", *, out: Any = None, timeout: float | None = None
    ) -> Any:
        """Return this rank's part of the `allreduce`, cut along axis 0 as `np.array_split` cuts."""
        with Call(self, "reduce_scatter", timeout) as call:
            operand = Operand(array, op, self.rank, out)
            if not operand.shape:
                raise ValueError("reduce_scatter cuts along axis 0, so it needs an array with one")
            rows = split_lengths(operand.shape[0], self.size)
            if operand.large:
                blocks = Blocks(self, call, operand.value, operand.combine)
                call.agree(operand.signature)
                row = operand.value[0].size
                value = blocks.reduce_scatter([count * row for count in rows])
                value = value.reshape(rows[self.rank], *operand.shape[1:])
            else:
                whole = self._reduce_whole(call, operand.signature, operand, op)
                value = cut(whole, 0, rows)[self.rank].copy()
        return operand.result(value)

    def scan(
        self, array: Any, op: Op = "sum", *, out: Any = None, timeout: float | None = None
    ) -> Any:
        """Return the reduction over ranks 0 to this one."""
        return self._scan("scan", array, op, out, timeout)

    def exscan(
        self, array: Any, op: Op = "sum", *, out: Any = None, timeout: float | None = None
    ) -> Any:
        """Return the reduction over the ranks before this one; None on rank 0."""
        return self._scan("exscan", array, op, out, timeout)

    def _scan(self, name: str, array: Any, op: Op, out: Any, timeout: float | None) -> Any:
        with Call(self, name, timeout) as call:
            operand = Operand(array, op, self.rank, out)
            if operand.large:
                blocks = Blocks(self, call, operand.value, operand.combine)
                call.agree(operand.signature)
                value = blocks.scan(name == "scan").reshape(operand.value.shape)
            else:
                call.agree(operand.signature)
                scan = self._scan_whole if isinstance(op, str) else self._scan_in_turn
                value = scan(call, operand)[name == "scan"]
        return None if name == "exscan" and self.rank == 0 else operand.result(value)

    def _scan_in_turn(self, call: Call, operand: Operand) -> tuple[Any, Any]:
        """Like `_scan_whole`, one rank after another: a user's function may not be associative."""
        before, total, failure = None, operand.value, None
        if self.rank:
            (before,) = call.exchange([], [(self.rank - 1, None)])
            try:
                total = operand.combine(before, total)
            except Exception as error:  # the later ranks still wait for this one
                failure = error
        if self.rank + 1 < self.size:
            call.exchange([(self.rank + 1, total)], [])
        call.confirm(failure)
        return before, total

    def _scan_whole(self, call: Call, operand: Operand) -> tuple[Any, Any]:
        """Return the exclusive and the inclusive result, doubling their reach in each step."""
        before, total, reach, failure = None, operand.value, 1, None
        while reach < self.size:
            sends = [(self.rank + reach, total)] if self.rank + reach < self.size else []
            receives = [(self.rank - reach, None)] if self.rank >= reach else []
            for lower in call.exchange(sends, receives):
                try:
                    before = lower if before is None else operand.combine(lower, before)
                    total = operand.combine(lower, total)
                except Exception as error:  # the later ranks still wait for this one
                    failure = failure or error
            reach *= 2
        call.confirm(failure)
        return before, total
