"""The harness of the signatures and the inline data of collectives and plans.

First thread ranks make their calls, which may differ: each gets the right value or an error. Then
one of them makes its call again, and receives what a buggy peer might have sent instead. Its value
may now be wrong, but it ends, and any error is a clear one.
"""

import contextlib
import functools

import numpy as np
from numpy.testing import assert_equal

from fuzz import frames
from fuzz.calls import COLLECTIVES, STEPS
from fuzz.choices import Choices
from fuzz.replay import Packet, altered, outcome, recorded, replayed
from mpjpy import Error

MAX_LENGTH = 48
CALLS = [*COLLECTIVES, *STEPS]
JOBS = [(2, None), (3, None), (3, (0, 1, 2)), (3, (0, 0, 1))]
COLLECTIVE_TAG, OF_A_CALL = -2, 2  # each call's signature has that bit
MOST_EDITS = 8


def prepared(comm, numbers, byteorder):
    comm.byteorder = byteorder
    return CALLS[numbers[comm.rank]].prepared(comm)


def check_result(got, numbers, rank):
    if isinstance(got, Error):
        assert len(set(numbers)) > 1, got
        return
    try:
        expected = CALLS[numbers[rank]].expected([CALLS[number] for number in numbers], rank)
    except LookupError:
        raise AssertionError(f"rank {rank} got {got!r} from different calls") from None
    assert_equal(got, expected)


@functools.lru_cache(1024)
def recordings_of(numbers, nodes, byteorder):
    results, recordings = recorded(lambda c: prepared(c, numbers, byteorder)(), len(numbers), nodes)
    for rank, got in enumerate(results):
        check_result(got, numbers, rank)
    return recordings


def edited(message, choose):
    packet = Packet.of(message)
    data, at = packet.body, choose(range(256))
    at = at % (len(data) + 1) if at < 224 else max(len(data) + 224 - at, 0)
    match choose(range(6)):
        case 0:
            data = data[:at] + choose.raw(1) + data[at + 1 :]
        case 1:
            data = data[:at] + choose.raw(4) + data[at + 4 :]
        case 2:
            data = data[:at]
        case 3:
            data = data[:at] + choose([bytes(8), data, b"\xff" * 4]) + data[at:]
        case 4:
            field = Packet._fields[at % 5]
            bits = choose(range(256)) << at % 2 * 8
            return altered(message, **{field: getattr(packet, field) ^ bits})
        case 5:  # what another call has sent, under this one's header
            other = recordings_of((choose(range(len(CALLS))),) * 2, None, None)[0][-1]
            data = Packet.of(other).body
    return altered(message, body=data)


def has_data_of_a_call(message):
    """A handshake has its signature as the digest, and the data that follows it has none."""
    packet = Packet.of(message)
    return packet.digest & OF_A_CALL or (not packet.digest and packet.total)


def edit(recording, choose, of_plan):
    """The messages that make a plan, or that explain a disagreement, stay as they are."""
    places = [
        at
        for at, message in enumerate(recording)
        if (message.tag < COLLECTIVE_TAG if of_plan else has_data_of_a_call(message))
    ]
    count = choose(range(MOST_EDITS)) if places else 0
    for _ in range(count):
        at = choose(places)
        recording[at] = edited(recording[at], choose)
    return count


def check(data):
    choose = Choices(data)
    number, (size, nodes) = choose(range(len(CALLS))), choose(JOBS)
    rank, byteorder, numbers = choose(range(size)), choose([None, "big"]), [number] * size
    of_plan = number >= len(COLLECTIVES)
    family = range(len(COLLECTIVES), len(CALLS)) if of_plan else range(len(COLLECTIVES))
    odd, other = choose(range(16)), choose(family)
    if 0 < odd <= size:
        numbers[odd - 1] = other
    recording = list(recordings_of(tuple(numbers), nodes, byteorder)[rank])
    edits = edit(recording, choose, of_plan)
    # Integers that a peer says are large leave their dtype.
    allowed = contextlib.suppress(OverflowError) if edits else contextlib.nullcontext()
    with replayed(recording, rank, size, nodes) as comm, np.errstate(all="ignore"), allowed:
        got = outcome(prepared(comm, numbers, byteorder))
        value = got.payload if isinstance(got, Error) else got
        # NumPy joins an array and a list as objects. A forged pointer among them crashes here.
        is_joined = type(value) is np.ndarray and value.dtype == object
        frames.destination(value.tolist() if is_joined else value)
        if not edits:
            check_result(got, numbers, rank)


def seeds():
    for number in range(len(CALLS)):
        job, differs = max(number % 8 - 4, 0), number % 10 == 0  # two ranks are quickest
        choices = [number, job, 1, number % 5 == 0, differs, number + 1, not differs]
        yield bytes([*choices, 0, 8, number % 5, 3]) + bytes(8)
