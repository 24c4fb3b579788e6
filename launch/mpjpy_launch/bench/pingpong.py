"""Ping-pong methods between the two ranks, and the data that they send."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from mpjpy_launch.bench.trials import Method, Pair, Selection


class SampleData(Protocol):
    """The data that a method sends, and the check of what it has received."""

    @property
    def sources(self) -> Sequence[Selection]:
        """See `Method`."""

    def fill(self, seed: int) -> None:
        """Put the values of this seed where the method sends from."""

    def arrived(self, seed: int, received: Any) -> bool:
        """Tell whether those values have arrived, given what the receive returned."""


def sample(seed: int | Sequence[int], shape: tuple[int, ...]) -> NDArray[np.int32]:
    """Return numbers that are exact in float32, and odd, so that no narrower type makes them 0."""
    numbers = np.random.default_rng(seed).integers(1, 2**24, shape, np.int32)
    numbers |= 1
    return numbers


@dataclass(frozen=True)
class InPlace:
    """Data that is received into selections of zeroed arrays, and must change no other element."""

    sources: Sequence[Selection]
    destinations: Sequence[Selection]

    def fill(self, seed: int) -> None:
        """See `SampleData`."""
        for array, index in self.destinations:
            array[index] = 0
        for number, (array, index) in enumerate(self.sources):
            array[index] = sample((seed, number), array[index].shape)

    def arrived(self, seed: int, received: Any) -> bool:
        """See `SampleData`."""
        return all(
            np.array_equal(
                values := array[index], sample((seed, number), values.shape).astype(array.dtype)
            )
            and np.count_nonzero(array) == values.size
            for number, (array, index) in enumerate(self.destinations)
        )


def ping_pong(
    pair: Pair, data: SampleData, send: Callable[[], object], receive: Callable[[], object]
) -> Method:
    """Make a method of a blocking send to the other rank and a blocking receive from it."""
    rank = pair.mpi.rank
    first, second = (receive, send) if rank else (send, receive)

    def verify() -> bool:
        right = False
        for sender in 0, 1:
            data.fill(rank)
            if rank == sender:
                send()
            else:
                right = data.arrived(sender, receive())
        return right

    def repeat(count: int) -> None:
        for _ in range(count):
            first()
            second()

    return Method(verify, repeat, operations=2, sources=data.sources)


def into_out(pair: Pair, data: SampleData, payload: Any, out: Any) -> Method:
    """mpjpy's `send`, and its `recv` into `out`."""
    comm, peer = pair.comm, pair.peer
    return ping_pong(pair, data, lambda: comm.send(payload, peer), lambda: comm.recv(peer, out=out))


def raw(pair: Pair, nbytes: int, *, is_peer: bool = True) -> Method:
    """mpi4py's `Send` and `Recv` of contiguous bytes, a multiple of 4."""
    mpi, peer = pair.mpi, pair.peer
    source, out = np.zeros(nbytes // 4, np.int32), np.zeros(nbytes // 4, np.int32)
    outgoing, incoming = (source, MPI.BYTE), (out, MPI.BYTE)
    data = InPlace([(source, ...)], [(out, ...)])
    method = ping_pong(
        pair, data, lambda: mpi.Send(outgoing, peer), lambda: mpi.Recv(incoming, peer)
    )
    return replace(method, is_peer=is_peer)
