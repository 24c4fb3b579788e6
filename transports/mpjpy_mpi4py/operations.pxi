# The sends, receives and collectives of which mpi4py's calls consist, and their communicators.
#
# Uses: no other file

cpdef enum:
    SEND
    RECEIVE
    PROBE
    COLLECTIVE

PICKLED = object()  # the `data` of a lower-case call


@cython.final
cdef class Communicator:
    """What this rank knows of an intracommunicator. communicators.py gives it its `name`.

    ranks           each member's rank in the world
    collectives     how many this rank has started
    children        how many communicators of each set of ranks it has been the parent of
    is_out_of_step  C code may have made some of a rank's collectives, which then were not counted
    """

    cdef readonly long long name, collectives
    cdef readonly int rank, size
    cdef readonly list ranks
    cdef readonly object children
    cdef public bint is_out_of_step

    def __cinit__(self, long long name, int rank, list ranks):
        self.name, self.rank, self.size, self.ranks, self.children = name, rank, len(ranks), ranks, Counter()


@cython.final
@cython.no_gc
cdef class MpiOperation:
    """A send, a receive, a probe or a collective, as part of the program's call `name`.

    A send or receive has a buffer specification as its `data`. A collective has its arguments there,
    and its `number` in the communicator. The other attributes belong to the observers.
    """

    cdef readonly int kind
    cdef readonly long peer, tag
    cdef readonly Communicator on
    cdef public bint is_done
    cdef public object name, data, number, serial, place, buffer, checksum

    def __cinit__(self, int kind, name, Communicator on not None, data, long peer=0, long tag=0):
        self.kind, self.name, self.on, self.data, self.peer, self.tag = kind, name, on, data, peer, tag
