# The steps of a plan or a collective, run round by round as one request.
#
# A builder starts the steps of a round, and the schedule is ready when all have ended. Steps that
# copy or combine are done at once, by the kernels. Each message bears a stamp, which says what
# call it belongs to. A plan's stamps also number its runs, so one rank's slip cannot shift them.


cdef class Schedule(Group):
    """Its messages have its `tag`, which no receive of the program matches."""

    cdef void open(self, Context context, int tag) noexcept:
        self.context, self.tag, self.peer, self.done = context, tag, NO_RANK, True

    cdef int send(self, int peer, Outgoing frame, Mode mode, uint64_t stamp) except -1:
        cdef Send send = start_send(self.context, frame, peer, self.tag, mode, False, stamp)
        if not send.done or send.error is not None:
            self.members.append(send)
            await_step(self, send)
        return 0

    cdef int receive(self, int peer, Receive step) except -1:
        """Start a new receive, whose `out` is set."""
        step.context, step.peer, step.tag = self.context, peer, self.tag
        self.members.append(step)
        try:
            post(step)
        except BaseException:
            self.members.pop()
            raise
        await_step(self, step)
        return 0

    cdef int end_round(self) except -1:
        """Once ready: raise the error of any step, and make way for the next round."""
        cdef Pending step
        for step in self.members:
            if step.error is not None:
                raise step.error
            if type(step) is not Send:
                count_received(<Receive>step)
        self.members.clear()
        self.finished = 0
        return 0

    cdef int withdraw_receives(self) except -1:
        """End the receives that have no message yet, with no error."""
        for step in self.members:
            if isinstance(step, Receive):
                end_in_vain(step, None)
        return 0

    def __cinit__(self):
        self.members = []


cdef inline void await_step(Schedule schedule, Pending step) noexcept:
    if not step.done:
        step.whole, schedule.done = schedule, False
        schedule.outstanding += 1


cdef inline int compare_runs(Receive receive, int tag, uint64_t stamp) noexcept:
    """Return below 0 for a plan's message of an earlier run than `receive`'s, above for a later."""
    if tag >= COLLECTIVE_TAG:
        return 0
    return (stamp >> RUN_SHIFT > receive.run) - (stamp >> RUN_SHIFT < receive.run)


cdef Receive stand_in(Receive receive, uint64_t stamp):
    """Return a receive for the message of an earlier run, and let `receive` know of that."""
    cdef Receive other = Receive.__new__(Receive)
    other.context, receive.missed = receive.context, stamp >> RUN_SHIFT
    return other


cdef void pass_over(Receive receive) noexcept:
    """End a receive whose peer has gone on to a later run, and sent nothing in this one."""
    receive.missed = receive.run
    end(receive, None)
