# Tells mpjpy's recorder the partners and the bytes of mpi4py's calls.
#
# Uses: operations.pxi

cdef object SENT = int(EventKind.MPI_SENT), SEND_ENDED = int(EventKind.MPI_SEND_ENDED)
cdef object RECEIVED = int(EventKind.MPI_RECEIVED), PROBED = int(EventKind.MPI_PROBED)
cdef object ENTERED = int(EventKind.MPI_ENTERED), LEFT = int(EventKind.MPI_LEFT)


cdef object bytes_in(given):
    if type(given) is list and len(given) == 2 and type(given[1]) is Datatype:
        given = given[0] if given[1] and given[1].is_predefined else given
    return given.nbytes if type(given) is ndarray else size_of(given)


@cython.final
cdef class Profiler:
    """The observer for profiles and traces. `endpoint` leads to each rank of the world."""

    cdef object start_call, note_message, note_collective, note_bytes, endpoint

    def __init__(self, recorder, endpoint):
        self.start_call, self.note_message = recorder.start_mpi_call, recorder.note_mpi_message
        self.note_collective, self.note_bytes = recorder.note_mpi_collective, recorder.note_mpi_bytes
        self.endpoint = functools.cache(endpoint)
        # A program that sets its own functions in this way just gets no bytes for lower-case calls.
        MPI.pickle.__init__(self.dumps, self.loads, MPI.pickle.PROTOCOL, MPI.pickle.THRESHOLD)

    def dumps(self, *args, **kwargs):
        data = pickle.dumps(*args, **kwargs)
        self.note_bytes(len(data), 0)
        return data

    def loads(self, data, **kwargs):
        self.note_bytes(0, len(data))
        return pickle.loads(data, **kwargs)

    cdef int started(self, MpiOperation part) except -1:
        if part.kind == SEND:
            nbytes = 0 if part.data is PICKLED else bytes_in(part.data)
            part.serial = self.note_message(SENT, self.endpoint(part.on.ranks[part.peer]), 0, nbytes)
        elif part.kind == COLLECTIVE:
            self.note_collective(ENTERED, part.on.name + part.number)
            if part.data and not part.name.islower():
                self.count_buffers(part)
        return 0

    cdef int count_buffers(self, MpiOperation part) except -1:
        """Count those buffers of a collective that MPI uses on this rank."""
        cdef tuple names = part.data._fields
        cdef bint is_root = "root" not in names or part.data.root == part.on.rank
        if names[0] == "buf":
            nbytes = bytes_in(part.data[0])
            self.note_bytes(nbytes if is_root else 0, 0 if is_root else nbytes)
        elif names[0] == "sendbuf":
            scatters = not is_root and "catter" in part.name
            received = bytes_in(part.data[1]) if is_root or scatters else 0
            sent = received if part.data[0] is MPI.IN_PLACE else 0 if scatters else bytes_in(part.data[0])
            self.note_bytes(sent, received)
        return 0

    cdef int ended(self, MpiOperation part, status, bint is_later) except -1:
        cdef long source
        if part.kind == COLLECTIVE:
            if is_later:
                self.note_collective(LEFT, part.on.name + part.number)
        elif part.kind == SEND:
            if is_later:
                self.note_message(SEND_ENDED, self.endpoint(part.on.ranks[part.peer]), part.serial, 0)
        else:
            source = part.peer if part.peer >= 0 else status.source
            if 0 <= source < part.on.size:
                nbytes = 0 if part.kind == PROBE or part.name.islower() else max(status.count, 0)
                peer = self.endpoint(part.on.ranks[source])
                self.note_message(PROBED if part.kind == PROBE else RECEIVED, peer, 0, nbytes)
        return 0
