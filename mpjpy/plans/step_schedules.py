"""The schedules of a plan's step: a neighbourhood exchange, as in PETSc's star forest.

1. Copy the cells that this rank has for itself, such as those of an axis that wraps around.
2. Send one message to each neighbour and receive one from each, all at the same time.
3. If messages had to wait in staging arrays, store those into the fields, in rank order.

See Zhang et al., "The PetscSF scalable communication layer" (IEEE TPDS, 2022).
"""

from functools import cache, lru_cache

from mpjpy.schedule import Builder, OperandName

COPIED, COPY_TARGET, SENT, RECEIVED, STAGED, STORED = range(6)
"""The buffers. An operand's `rank` is its position among those of its buffer."""


@lru_cache(256)  # a program that makes its plans anew mostly keeps its neighbours
def messages(copies: int, dests: tuple[int, ...], sources: tuple[int, ...]) -> Builder:
    """Return steps 1 and 2."""
    builder = Builder()
    for index in range(copies):
        builder.copy(OperandName(COPIED, index), OperandName(COPY_TARGET, index))
    for index, dest in enumerate(dests):
        builder.send(dest, OperandName(SENT, index))
    for index, source in enumerate(sources):
        builder.receive(source, OperandName(RECEIVED, index))
    return builder


@cache
def stores(combines: bool) -> Builder:
    """Return step 3. It runs only when the program waits, so a failed step has combined nothing."""
    builder = Builder()
    (builder.accumulate if combines else builder.copy)(OperandName(STAGED), OperandName(STORED))
    return builder
