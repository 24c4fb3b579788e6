"""Names each MPI communicator alike on all its ranks, without sending anything.

A new communicator's name follows from its parent's name, its ranks, and how many like it the parent
has had. One that C code has made gets no name, nor does an intercommunicator. Neither is checked.
"""

from mpi4py import MPI

from mpjpy_mpi.communicators import NAME_PREFIX
from mpjpy_mpi4py._calls import Communicator

WORLD, SELF = 0, 1 << 51  # two names
_NAME_BITS = (1 << 52) - 1  # so that a double holds it, and a count of collectives on top
_keyval = MPI.KEYVAL_INVALID


living: dict[int, Communicator] = {}
"""By the handles. An attribute of each MPI.Comm takes it out when that is freed."""


def start() -> None:
    global _keyval
    _keyval = MPI.Comm.Create_keyval(delete_fn=_forget)
    _attach(MPI.COMM_WORLD, WORLD, list(range(MPI.COMM_WORLD.size)))
    _attach(MPI.COMM_SELF, SELF, [MPI.COMM_WORLD.rank])


def _forget(comm: MPI.Comm, keyval: int, handle: int) -> None:
    living.pop(handle, None)


def communicator_of(comm: MPI.Comm) -> Communicator | None:
    found = living.get(comm.handle)
    if found is None and comm and (name := comm.Get_name()).startswith(NAME_PREFIX):
        return _attach(comm, hash((3, *name.encode())) & _NAME_BITS, _world_ranks(comm))
    return found


def name_child(comm: MPI.Comm, child: MPI.Comm) -> None:
    if child and not child.is_inter and (parent := communicator_of(comm)):
        ranks = _world_ranks(child)
        members = hash(tuple(ranks))
        parent.children[members] += 1
        _attach(child, hash((parent.name, members, parent.children[members])) & _NAME_BITS, ranks)


def _attach(comm: MPI.Comm, name: int, ranks: list[int]) -> Communicator:
    on = living[comm.handle] = Communicator(name, comm.rank, ranks)
    comm.Set_attr(_keyval, comm.handle)
    return on


def _world_ranks(comm: MPI.Comm) -> list[int]:
    group, world = comm.Get_group(), MPI.COMM_WORLD.Get_group()
    ranks = group.Translate_ranks(None, world)
    group.Free()
    world.Free()
    return ranks
