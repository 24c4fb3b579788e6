# What the engine knows of the plans and collectives, which mpjpy/schedule runs above it.
#
# Their data mostly bypasses the engine. But one that has to wait joins the engine's `task_queues`.
# Every wait then advances it, and the engine's timeouts, signals and deadlock detector apply to it.
#
# Uses: transport.pxi, engine.pxi, operations.pxi


cdef class Task(Operation):
    """One step of a plan, or one collective. Its `unfinished` parts are engine requests and channels."""

    cdef int spin_alone(self) except -1:
        """Try for a short time to end it, without the engine's polling of everything else."""
        raise NotImplementedError


cdef class TaskQueue(ListNode):
    """The tasks of one plan, or the collectives of one communicator, in the order of their start."""

    cdef bint advance(self) except -1:
        """Advance the tasks, and tell whether any moved. The caller does not hold the engine's lock."""
        raise NotImplementedError

    def awaited_before_sending(self):
        """Return the unfinished parts of a task that will send more when those have ended."""
        raise NotImplementedError

    def leave_direct_routes(self):
        """Send through the engine for now, so that the peers wait in receives that the engine knows."""
        raise NotImplementedError

    def close(self, error):
        """End the tasks with `error`, and close the routes, since the communicator is being closed."""
        raise NotImplementedError


cdef bint advance_tasks(Engine engine) except -1:
    """A task may run Python code, which may change the list. So each queue moves to its end first."""
    cdef TaskQueue queue
    cdef Py_ssize_t turns = engine.task_queues.length
    cdef bint moved = False
    while turns and engine.task_queues.first:
        queue = <TaskQueue>engine.task_queues.first
        list_add(&engine.task_queues, queue)
        moved |= queue.advance()
        turns -= 1
    engine.events += moved
    engine.task_moves += moved
    return moved
