# A communicator's schedules. Python builds each once, for an algorithm and a root.
#
# Uses: call_state.pxi

cdef enum:
    INLINE_BYTES = 1 << 13
    INLINE_BYTES_ON_A_NETWORK = 120_000  # from all ranks together: there a round costs more than a copy

cdef enum Algorithm:
    BCAST, ALLGATHER, GATHER, SCATTER, ALLTOALL, ALLREDUCE, REDUCE, REDUCE_SCATTER, SCAN, EXSCAN, INLINE_SCAN

cdef tuple BUILDERS = (
    binomial_tree.bcast, binomial_tree.allgather, pairwise.gather, pairwise.scatter, pairwise.alltoall,
    recursive_halving.allreduce, recursive_halving.reduce, recursive_halving.reduce_scatter,
    prefix_doubling.scan, prefix_doubling.exscan, prefix_doubling.inline_scan,
)
cdef int OUTGOING = buffers.OUTGOING, RELAYED = buffers.RELAYED
cdef int INPUT = buffers.INPUT, RESULT = buffers.RESULT


@cython.final
cdef class Collectives(RunQueue):
    """The collectives of one communicator: their channels, their schedules, and the calls under way.

    inline_limit   data of up to so many bytes goes inline with the handshake
    sparse         None, or the schedule for messages to and from the ranks at these `distances`
    private        None, or the PrivateMpi for MPI's own collectives
    started        counts the calls
    blocking       the name of the blocking call that is under way, or None
    idle_call      a Call that has ended, for the next blocking call to use
    warm_calls     a hash table of recorded calls; `seen_forms` has the digests of other recent ones
    """

    def __init__(self, Context context, nodes, private):
        RunQueue.__init__(self, context, COLLECTIVE_TAG)
        self.nodes, self.schedules, self.warm_calls = nodes, {}, [None] * (1 << FORM_BITS)
        if private is not None:
            self.private, self.find_tuning = private, mpi_collectives.tuning_finder(context.size)


@lru_cache(64)
def handshake_for(int rank, int size, tuple labels):
    """Communicators of the same shape, such as duplicates, share these."""
    topology = Topology(rank, size, labels)
    return topology, recursive_doubling.handshake(topology), recursive_doubling.next_hops(topology)


cdef int set_up(Collectives owner) except -1:
    """Build the handshake, which is left to the first collective since many communicators see none."""
    cdef Context context = owner.context
    labels = None if owner.nodes is None else tuple(np.asarray(owner.nodes).tolist())
    owner.topology, builder, owner.next_hops = handshake_for(context.rank, context.size, labels)
    owner.inline_limit = INLINE_BYTES
    if owner.topology.has_network:
        owner.inline_limit = max(INLINE_BYTES, INLINE_BYTES_ON_A_NETWORK // context.size)
    owner.handshake = owner.compile(builder)
    return 0


cdef inline Schedule schedule_for(Collectives owner, Algorithm algorithm, int root):
    key = max(root, 0) << 4 | algorithm
    schedule = owner.schedules.get(key)
    if schedule is None:
        schedule = owner.schedules[key] = owner.compile(BUILDERS[algorithm](owner.topology, root))
    return <Schedule>schedule


cdef Schedule schedule_with(Collectives owner, tuple dests, tuple sources):
    """Return one round of messages. It is kept if it has only one, since there are few of those."""
    schedule = owner.schedules.get((dests, sources))
    if schedule is None:
        schedule = owner.compile(pairwise.with_peers(dests, sources))
        if len(dests) + len(sources) == 1:
            owner.schedules[dests, sources] = schedule
    return <Schedule>schedule


cdef inline mpj_operand* operands_for(Call call, Schedule schedule) except NULL:
    """Return room for the operands of `schedule`."""
    cdef void* larger
    if schedule.operand_count >= call.operand_capacity:
        larger = PyMem_Realloc(call.operands, (schedule.operand_count + 1) * sizeof(mpj_operand))
        if not larger:
            raise MemoryError()
        call.operands, call.operand_capacity = <mpj_operand*>larger, schedule.operand_count + 1
    return call.operands
