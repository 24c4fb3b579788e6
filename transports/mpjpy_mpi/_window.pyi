from typing import Final, final

from mpi4py import MPI

ALIGNMENT: Final[int]

@final
class Window:
    win: MPI.Win
    size: int
    def __init__(self, win: MPI.Win, node_ranks: dict[int, int], rank: int, size: int) -> None: ...
