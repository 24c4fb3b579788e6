# A builder's steps as the executor's array.
#
# Uses: channels.pxi


@cython.final
cdef class Schedule:
    """The `steps` of one algorithm on the channels of one queue, and the `names` of their operands."""

    def __dealloc__(self):
        PyMem_Free(self.steps)
        PyMem_Free(self.names)


cdef inline int field(named, Py_ssize_t index) except? -1:
    """Read a field of a named tuple. Unpacking one is slow, since it is not exactly a tuple."""
    return <object>PyTuple_GetItem(named, index)


cdef Schedule compile_schedule(builder, Context context, int tag, dict channels):
    """`channels` has the queue's channel for each peer, and gets those that are missing."""
    cdef Schedule schedule = Schedule.__new__(Schedule)
    cdef Channel channel
    cdef mpj_step* step = NULL
    cdef list rounds = builder.rounds, steps
    cdef dict operands = builder.operands, used = {}
    cdef Py_ssize_t count = 0
    for steps in rounds:
        count += len(steps)
    schedule.steps = <mpj_step*>PyMem_Calloc(count + 1, sizeof(mpj_step))
    schedule.names = <OperandName*>PyMem_Calloc(len(operands) + 1, sizeof(OperandName))
    if not (schedule.steps and schedule.names):
        raise MemoryError()
    for name in operands:
        schedule.names[schedule.operand_count] = OperandName(
            field(name, 0), field(name, 1), field(name, 2), field(name, 3), field(name, 4)
        )
        schedule.operand_count += 1
    for steps in rounds:
        for each in steps:
            step, peer = &schedule.steps[schedule.step_count], field(each, 1)
            step.kind, step.origin = field(each, 0), field(each, 5)
            step.source, step.other, step.target = field(each, 2), field(each, 3), field(each, 4)
            schedule.step_count += 1
            if peer >= 0:
                channel = channels.get(peer) or channels.setdefault(peer, new_channel(context, peer, tag))
                step.channel, used[peer] = &channel.c, channel
                schedule.is_off_node |= channel.other_end.endpoint.is_off_node
        if steps:
            step.ends_round = True
    schedule.channels = list(used.values())
    return schedule
