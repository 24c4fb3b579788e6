# A builder's steps as the executor's array.
#
# Uses: channels.pxi


@cython.final
cdef class Schedule:
    """The `steps` of one algorithm on the channels of one queue, and the `names` of their operands."""

    def __dealloc__(self):
        PyMem_Free(self.steps)
        PyMem_Free(self.names)


cdef Schedule compile_schedule(builder, Context context, int tag, dict channels):
    """`channels` has the queue's channel for each peer, and gets those that are missing."""
    cdef Schedule schedule = Schedule.__new__(Schedule)
    cdef Channel channel
    cdef mpj_step* step
    cdef list rounds = builder.rounds
    cdef dict used = {}
    schedule.steps = <mpj_step*>PyMem_Calloc(sum(map(len, rounds)) + 1, sizeof(mpj_step))
    schedule.names = <OperandName*>PyMem_Calloc(len(builder.operands) + 1, sizeof(OperandName))
    if not (schedule.steps and schedule.names):
        raise MemoryError()
    for buffer, rank, low, high, parts in builder.operands:
        schedule.names[schedule.operand_count] = OperandName(buffer, rank, low, high, parts)
        schedule.operand_count += 1
    for steps in filter(None, rounds):
        for kind, peer, source, other, target, origin in steps:
            step = &schedule.steps[schedule.step_count]
            step[0] = mpj_step(NULL, source, other, target, kind, origin, False)
            schedule.step_count += 1
            if peer >= 0:
                channel = channels.get(peer) or channels.setdefault(peer, new_channel(context, peer, tag))
                step.channel, used[peer] = &channel.c, channel
                schedule.is_off_node |= channel.other_end.endpoint.is_off_node
        schedule.steps[schedule.step_count - 1].ends_round = True
    schedule.channels = list(used.values())
    return schedule
