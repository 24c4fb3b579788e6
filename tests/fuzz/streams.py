"""The harness of the streaming receiver: a description, and then the data in pieces of any size.

What `loads` makes of the whole frame is the standard. A stream may pass where `loads` does not,
since it skips the headers that repeat the description.
"""

import ctypes
import functools
import itertools

import numpy as np

import reference_writer as reference
from fuzz import frames
from fuzz.choices import Choices
from fuzz.replay import Message, outcome, recorded, replayed, with_true_length
from mpjpy import Buffer, Error, Exchange, FormatError, Indexed, dumps, loads
from mpjpy.codec import read_description_size
from payloads import NESTED, sample

MAX_LENGTH = 4096
PIECES = [1, 2, 3, 5, 7, 8, 13, 16, 33, 64, 255, 4096]
MOST_PIECES = 64
ROWS = [4, 0, 2]
FIELDS = [("f8", (2,)), ("i2", (3, 2)), ("c8", ()), ("U2", ())]


class Pair(ctypes.Structure):
    _fields_ = [("a", ctypes.c_uint8), ("b", ctypes.c_double)]


def strided(array):
    return np.zeros((*array.shape, 2), array.dtype)[..., 1]


def indexed(array, **options):
    if not array.ndim or not array.size:
        return None
    return Indexed(np.zeros(array.shape, array.dtype), np.arange(len(array))[::-1], **options)


DESTINATIONS = [
    lambda array: None,
    lambda array: np.zeros(array.shape, array.dtype),
    lambda array: np.zeros(array.shape, array.dtype, order="F"),
    lambda array: np.zeros(array.shape, array.dtype.newbyteorder()),
    lambda array: np.flip(np.zeros(array.shape, array.dtype)) if array.ndim else None,
    strided,
    indexed,
    lambda array: indexed(array, op="sum") if array.dtype.kind in "iuf" else None,
    lambda array: bytearray(array.nbytes),
    lambda array: (Pair * 3)(),
    lambda array: np.zeros((3, 2)).T,
    lambda array: Buffer(),
]


def out_for(value, kinds):
    if type(value) is np.ndarray and not value.dtype.hasobject and value.dtype.itemsize:
        return next(kinds)(value)
    if type(value) is dict:
        return {key: out_for(item, kinds) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [out_for(item, kinds) for item in value]
    return Buffer() if isinstance(value, Buffer) else None


def in_pieces(message, frame, sizes):
    head = outcome(read_description_size, frame[16:40], frame[5:6] == b">")
    at = 16 if frame[7] or isinstance(head, Error) else 16 + head
    data, pieces = frame[:at], []
    for size in [*itertools.islice(itertools.cycle(sizes), MOST_PIECES), len(frame)]:
        # Unlike bytes, an array has no spare byte at its end to hide a stray read from ASan.
        pieces += [np.frombuffer(frame[at : at + size], np.uint8).copy()] * (at < len(frame))
        at += size
    return message._replace(data=data, pieces=tuple(pieces))


def compare(got, expected):
    if isinstance(got, Error):
        frames.destination(got.payload)
        assert isinstance(expected, Error), got
    elif isinstance(expected, Error):
        assert isinstance(expected, FormatError), expected
    else:
        assert frames.canonical(got) == frames.canonical(expected)


def check_receive(frame, sizes, kinds, comes_first):
    value = outcome(loads, frame)
    value = sample("f8", (2, 3)) if isinstance(value, Error) else value
    out, other_out = (out_for(value, itertools.cycle(kinds)) for _ in range(2))
    with replayed([in_pieces(Message(1, 0, b""), frame, sizes)], 0, 2) as comm:
        if comes_first:
            comm.iprobe(1, 1)
        got = outcome(lambda: comm.recv(1, 0, out=out))
    compare(got, outcome(lambda: loads(frame, out=other_out)))


def plan_of(comm):
    return Exchange(comm, {0: ROWS}) if comm.rank else Exchange(comm, None, {1: ROWS})


def fields_of(count):
    return [sample(dtype, (5, *trailing)) for dtype, trailing in FIELDS[:count]]


@functools.cache
def plan_recording(count):
    """Return the messages that make the plan, and then those of three runs."""

    def program(comm):
        plan = plan_of(comm)
        for _ in range(3):
            plan.run(*fields_of(count))

    recording = recorded(program, 2)[1][0]
    return recording[:-3], recording[-3:]


def check_plan(frame, sizes, kinds, count):
    """The first run caches a layout. The next two use it on other memory, in pieces and whole."""
    making, runs = plan_recording(count)
    recording = [*(in_pieces(run, frame, sizes) for run in runs[:2]), runs[2]._replace(data=frame)]
    kind = kinds[0] if kinds[0] in DESTINATIONS[1:6] else DESTINATIONS[1]
    expected = [kind(field) for field in fields_of(count)]
    rows = [np.zeros_like(field[ROWS]) for field in expected]
    verdict = outcome(lambda: loads(frame, out=rows if count > 1 else rows[0]))
    for field, values in zip(expected, rows, strict=True):
        field[ROWS] = values
    with replayed(making + recording, 0, 2) as comm:
        plan = plan_of(comm)
        for _ in runs:
            fields = [kind(field) for field in expected]
            failure = outcome(plan.run, *fields)
            compare(failure or fields, verdict if isinstance(verdict, Error) else expected)
            assert not failure or all(not any(field.tobytes()) for field in fields)


def check(data):
    choose = Choices(data)
    way, order, kind = choose(range(6)), choose("<>"), choose([0, 0, 0, 1])
    sizes = [choose(PIECES) for _ in range(3)]
    kinds = [choose(DESTINATIONS) for _ in range(2)]
    frame = with_true_length(reference.framed(choose.rest(), order, kind=kind))
    if way < 2:
        check_receive(frame, sizes, kinds, way)
    else:
        check_plan(frame, sizes, kinds, way - 1)


def seed(way, frame, number):
    start = [way, frame[5:6] == b">", 3 * frame[7], number, number + 1, 7 * number, number, 1]
    return bytes(byte % 256 for byte in start) + frame[16:]


def seeds():
    array = sample("f8", (3, 4))
    for number in range(len(DESTINATIONS)):
        yield seed(number % 2, dumps(array, byteorder=("big", "little")[number % 2]), number)
    yield seed(0, dumps((Pair * 3)()), 9)
    yield seed(0, dumps({"a": sample(NESTED, (3,)), "b": (sample("?"), 1.5, {2})}), 2)
    for number, path in enumerate(sorted(frames.GOLDEN.glob("*.big.mpjf"))):
        both = path.read_bytes()
        if len(frame := both[: len(both) // 2 - 2]) < MAX_LENGTH:
            yield seed(number % 2, frame, number)
    for count in range(1, len(FIELDS) + 1):
        yield seed(count + 1, plan_recording(count)[1][0].data, count)
