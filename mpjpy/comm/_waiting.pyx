"""The one loop in which a rank waits. It spins, then yields its core, then sleeps."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pyport cimport PY_SSIZE_T_MAX

from mpjpy.comm._context cimport Peer, Pending, departure
from mpjpy.comm._engine cimport Engine
from mpjpy.comm._transport cimport now

import sys
import warnings

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef enum:
    SPINS_PER_LOOK = 32  # between looks at the clock, at signals and at other threads
    STEPS_PER_TEST = 1024

# Seconds since anything last moved.
cdef double SPIN = 20e-6, ADMIT = 100e-6, YIELD = 10e-3
# MPI moves data only while it is called, and cannot say whether it did.
cdef double YIELD_TO_MPI = 0.1
cdef double LONGEST_SLEEP = 2e-3


cpdef double seconds(object timeout) except? -2:
    """Return a checked timeout as a number, which is negative for None."""
    if timeout is None:
        return FOREVER
    try:
        if timeout >= 0:
            return timeout
    except (TypeError, ValueError):
        pass
    raise ValueError(f"timeout must be None or seconds from 0 up, not {timeout!r}")


cdef inline bint step(Engine engine, Pending pending, bint thorough, bint admit) except -1:
    cdef bint moved
    engine.lock()
    try:
        moved = engine.progress(pending, thorough)
        if thorough and not moved:
            if admit and not pending.ready():
                moved = engine.flow.admit() | engine.traffic.rotate(PY_SSIZE_T_MAX)
            if engine.departures and not moved:
                engine.mark_losses()
                pending.review()
    finally:
        engine.unlock()
    return moved


cdef int raise_deferred(Engine engine) except -1:
    if engine.traffic.interrupt is not None:
        error, engine.traffic.interrupt = engine.traffic.interrupt, None
        raise error
    if engine.watchdog is not None:
        engine.watchdog()
    return PyErr_CheckSignals()


cdef bint test(Engine engine, Pending pending) except -1:
    """Do what can be done without waiting, and tell whether `pending` is ready."""
    cdef int i
    for i in range(STEPS_PER_TEST):
        if pending.ready() or not step(engine, pending, True, True):
            break
    if engine.orphans:
        finish_orphans(engine)
    if pending.ready():
        return True
    raise_deferred(engine)
    if engine.crowded or engine.contenders:
        with nogil:
            sched_yield()
    return False


cdef bint wait(Engine engine, Pending pending, double timeout) except -1:
    """Advance everything until `pending` is ready. Return False if `timeout` passes first."""
    cdef bint ready = pending.ready() or keep_waiting(engine, pending, timeout)
    if engine.orphans:
        finish_orphans(engine)
    return ready


cdef int finish_orphans(Engine engine) except -1:
    cdef Pending orphan
    for orphan in [orphan for orphan in engine.orphans if orphan.ready()]:
        if orphan in engine.orphans:  # the last step of another one may have waited too
            engine.orphans.remove(orphan)
            try:
                orphan.value()
            except Exception as error:
                warn_of(error)
    return 0


cdef int warn_of(error) except -1:
    """The call that happens to be waiting must not fail, even if warnings are set to raise."""
    try:
        warnings.warn(f"a request that was dropped has failed: {error}", RuntimeWarning)
    except RuntimeWarning as warning:
        print(f"RuntimeWarning: {warning}", file=sys.stderr)
    return 0


cdef bint keep_waiting(Engine engine, Pending pending, double timeout) except -1:
    cdef double start = now(), clock = start, last_move = start, quiet = 0
    cdef bint moved = False, patient = engine.crowded
    cdef int spins = 0
    cdef Peer peer
    watch = None
    try:
        while True:
            moved |= step(engine, pending, patient, quiet > ADMIT or engine.local.crowded)
            if watch is not None:
                watch.step(not moved and quiet > ADMIT)
            if pending.ready():
                return True
            spins += 1
            if not patient and spins % SPINS_PER_LOOK:
                continue
            raise_deferred(engine)
            clock = now()
            if moved:
                last_move = clock
            quiet = clock - last_move
            if 0 <= timeout <= clock - start:
                return test(engine, pending)
            if watch is None and timeout < 0 and 0 < engine.patience < clock - start:
                watch = start_watch(engine, pending)
            patient = engine.crowded or quiet > SPIN or watch is not None
            if engine.contenders or not moved and patient:
                give_way(engine, pending, quiet)
            moved = False
    finally:
        if watch is not None:
            watch.close()
        if pending.peer >= 0 and pending.context is not None:
            peer = pending.context.peer(pending.peer)
            peer.wait_seconds += now() - start


cdef object start_watch(Engine engine, Pending pending):
    if engine.detector is None:
        from mpjpy.comm.deadlock import Detector
        engine.detector = Detector(engine)
    return engine.detector(pending)


cdef int give_way(Engine engine, Pending pending, double quiet) except -1:
    cdef bint drives_mpi = engine.traffic.in_motion or type(pending) is Condition
    if pending.link is not None and pending.link.wakes:
        return engine.local.doze(min(quiet / 4 + 2e-4, LONGEST_SLEEP))
    if engine.local.crowded:
        return engine.local.doze(min(quiet / 4 + 1e-3, 0.05))
    if quiet > (YIELD_TO_MPI if drives_mpi else YIELD):
        return engine.local.doze(min(quiet / 50, LONGEST_SLEEP))
    with nogil:
        sched_yield()
    return 0


@cython.final
cdef class Condition(Pending):
    """Ready once `check()` is true: for waits on something that is not a message of ours."""

    def __init__(self, check):
        self.check, self.peer = check, -1

    cdef bint ready(self) except -1:
        self.done = self.done or self.check()
        return self.done

    cdef int review(self) except -1:
        if self.context is not None and not self.done:
            self.error = departure(self.context, self.peer, self.tag)
            self.done = self.error is not None
        return 0


def wait_until(Engine engine, check, timeout=None):
    """Advance everything until `check()` is true. Return False if `timeout` passes first."""
    return wait(engine, Condition(check), seconds(timeout))
