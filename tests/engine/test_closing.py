"""Closing is Python code on both sides, so Ctrl-C can come at any point. No notice gets lost."""

import itertools
import sys
import threading

import pytest

from mpjpy import PeerError, run_threads

pytestmark = pytest.mark.timeout(60)
MODULES = "mpjpy.engine.closing", "mpjpy.engine.departures", "mpjpy.engine.notices"


def is_interrupted(call, moment):
    """Make `call`, with a KeyboardInterrupt at that call or return in the code for closing."""
    events = itertools.count()

    def interrupt(frame, *_):
        is_generator = frame.f_code.co_name == "<genexpr>"  # its clean-up would swallow the error
        if frame.f_globals["__name__"] in MODULES and not is_generator and next(events) == moment:
            raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 10])
@pytest.mark.parametrize("how", ["closed", "dropped"])
def test_an_interrupted_close_is_finished_by_the_next_call(size, how):
    def program(world):
        for moment in itertools.count():
            comm, interrupted = world.dup(), False
            if world.rank == 0:
                finish = comm.close if how == "closed" else world.iprobe
                del comm
                interrupted = is_interrupted(finish, moment)
                finish()
            elif world.rank == 1:
                with pytest.raises(PeerError, match=f"rank 0, which has {how}"):
                    comm.recv(0)
            if not world.allreduce(interrupted, "lor"):
                return moment

    assert run_threads(program, size)[0] > 10


def test_an_interrupt_while_a_close_notice_is_read_does_not_lose_it():
    closed = threading.Barrier(2)

    def program(world):
        for moment in itertools.count():
            comm, interrupted = world.dup(), False
            closed.wait()  # so that the notice is not read during dup
            if world.rank == 0:
                comm.close()
            closed.wait()
            if world.rank == 1:
                interrupted = is_interrupted(world.iprobe, moment)
                with pytest.raises(PeerError, match="rank 0, which has closed"):
                    comm.recv(0)
                comm.close()
            if not world.allreduce(interrupted, "lor"):
                return moment

    assert run_threads(program, 2)[0] > 5
