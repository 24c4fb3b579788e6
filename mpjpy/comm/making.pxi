# Makes communicators: for a transport, or by dividing another.

cdef enum:
    MPI_UNDEFINED = -32766  # in MPICH, in Open MPI and in MPI 5's ABI


def connect(Context context not None, members, int rank, numbers):
    """Return the Comm of `context`, given the number that each rank has for it."""
    link = members.link  # the context outlives a dropped Comm, and must not keep its members
    context.attach(rank, len(numbers), lambda peer: (link(peer), numbers[peer]))
    cdef Comm comm = Comm.__new__(Comm)
    comm._context, comm._members, comm.call = context, members, call_on(context)
    return comm


def engine_and_members(Comm comm not None):
    """Return what a transport needs to build on `comm`."""
    return comm._context.engine, comm._members


def collective(Comm comm not None, str name, timeout=None):
    """Begin a collective that is written in Python, as a `with` block."""
    return begin(comm.call, comm.order, name, timeout)


cdef object enrol(Call call, object color, object key, object number, object _):
    entry = MPI_UNDEFINED if color is None else operator.index(color), operator.index(key), number
    return builders.allgather(call, entry, None, None, None)


cdef Comm divide(Comm parent, str name, color, key, timeout):
    cdef Context context = Context(parent._context.engine)
    cdef Comm comm = None
    try:
        table = run(collective(parent, name, timeout), enrol, color, key, context.number, None)
        color, chosen = table[parent.rank][0], []
        for rank, (other, key, _) in enumerate(table):
            if other == color != MPI_UNDEFINED:
                chosen.append((key, rank))
        ranks = [rank for _, rank in sorted(chosen)]
        numbers = [table[rank][2] for rank in ranks]
        members = subset(parent, name, ranks, numbers, timeout)
        if members is not None:
            comm = connect(context, members, ranks.index(parent.rank), numbers)
            comm.byteorder = parent.byteorder
    finally:
        if comm is None:
            context.close("")
    return comm


cdef object subset(Comm parent, str name, list ranks, list numbers, timeout):
    """If the transport refuses on one rank, all try again without their garbage."""
    for last in False, True:
        members, shortage = None, ""
        try:
            members = parent._members.subset(ranks, numbers[0]) if ranks else None
        except LimitError as error:
            shortage = str(error)
        with collective(parent, name, timeout) as call:
            shortage = call.agree((), shortage, max)
        if not shortage:
            return members
        if members is not None:
            members.free()
        if last:
            raise LimitError(shortage)
        gc.collect()
