"""The Mover for transports without collectives of their own, over point-to-point messages."""

from mpjpy.comm._channel import Call
from mpjpy.comm.collectives.base import Bytes, Cuts


def _parts(whole: Bytes, cuts: Cuts) -> list[Bytes]:
    return [whole[start : start + length] for length, start in zip(*cuts, strict=True)]


class TreeMover:
    """Binomial trees and Bruck's allgather, all of logarithmic depth; alltoall is one step."""

    def __init__(self, rank: int, size: int) -> None:
        self.rank, self.size = rank, size

    def _tree(self, root: int) -> tuple[int, list[tuple[int, int]]]:
        """Return this rank's parent, and each child with its distance, nearest first."""
        seat = (self.rank - root) % self.size
        reach = seat & -seat or self.size
        distances = [1 << bit for bit in range(self.size.bit_length())]
        children = [d for d in distances if d < reach and seat + d < self.size]
        return (self.rank - reach) % self.size, [((self.rank + d) % self.size, d) for d in children]

    def bcast(self, call: Call, data: Bytes, root: int) -> None:
        parent, children = self._tree(root)
        if self.rank != root:
            call.exchange([], [(parent, data)])
        call.exchange([(child, data) for child, _ in reversed(children)], [])

    def gather(self, call: Call, part: Bytes, whole: Bytes, cuts: Cuts, root: int) -> None:
        parent, children = self._tree(root)
        subtrees = call.exchange([], [(child, None) for child, _ in children])
        parts = [part, *(part for subtree in subtrees for part in subtree)]
        if self.rank != root:
            call.exchange([(parent, parts)], [])
            return
        for rank, target in enumerate(_parts(whole, cuts)):
            target[:] = parts[rank - root]

    def scatter(self, call: Call, whole: Bytes, cuts: Cuts, part: Bytes, root: int) -> None:
        parent, children = self._tree(root)
        if self.rank == root:
            parts = _parts(whole, cuts)
            parts = parts[root:] + parts[:root]
        else:
            (parts,) = call.exchange([], [(parent, None)])
        call.exchange([(child, parts[d : 2 * d]) for child, d in reversed(children)], [])
        part[:] = parts[0]

    def allgather(self, call: Call, whole: Bytes, cuts: Cuts) -> None:
        parts = _parts(whole, cuts)
        parts = parts[self.rank :] + parts[: self.rank]
        held = 1
        while held < self.size:
            count = min(held, self.size - held)
            call.exchange(
                [((self.rank - held) % self.size, parts[:count])],
                [((self.rank + held) % self.size, parts[held : held + count])],
            )
            held += count

    def alltoall(self, call: Call, source: Bytes, sent: Cuts, target: Bytes, got: Cuts) -> None:
        call.exchange(
            [(rank, part) for rank, part in enumerate(_parts(source, sent)) if part.size],
            [(rank, part) for rank, part in enumerate(_parts(target, got)) if part.size],
        )
