"""The harness of the values that travel under a name: standard types, classes and pickles.

A mutation of bytes rarely leaves a name and its parts well formed. So the input chooses a true
value, and then which of its parts, at any depth, give way to others.
"""

import collections
import dataclasses
import enum
import io
import pickle

import msgpack
import numpy as np

import reference_writer as reference
from everyday import LOCAL, OPENED, STANDARD, Tripwire
from fuzz import frames
from fuzz.choices import Choices
from fuzz.replay import Message, outcome, replayed
from mpjpy import Buffer, Error, load, loads, register
from mpjpy.codec import extensions, pickling, registry

MAX_LENGTH = 128
MOST_CHANGES = 6
HUGE = min(2**40, np.iinfo(np.intp).max // 8)  # an extent that every processor allows
TUPLE, NAMED = (reference.pack(msgpack.ExtType(5, bytes([mark]))) for mark in range(2))


@dataclasses.dataclass(frozen=True)
class Shape:
    name: str
    corners: tuple = ()


@dataclasses.dataclass(frozen=True)
class Circle(Shape):
    radius: float = 1.0


@dataclasses.dataclass(slots=True)
class State:
    step: int
    field: object


class StepError(OSError):
    __slots__ = ("step",)


Colour = enum.Enum("Colour", "RED GREEN")
Access = enum.Flag("Access", "READ WRITE")
Point = collections.namedtuple("Point", "x y", defaults=[0])
register(Shape, subclasses=True)
for cls in State, StepError, Colour, Access, Point:
    register(cls)

SOUND = [
    *STANDARD.values(), *LOCAL.values(), Circle("c", (Point(1, 2.5),)), State(3, np.ones(2)),
    StepError(2, "gone"), Colour.RED, Access.READ | Access.WRITE, Point(1),
]  # fmt: skip
VALUES = [*SOUND, Tripwire(), {"a": State(1, {Tripwire()})}]
PLAIN = [
    None, True, False, 0, 1, -1, 65, 2**31, 2**63, -(2**200), 0.5, float("nan"), 1j, "", "a",
    "__dict__", "__class__", "__notes__", "_mask", b"", bytes(16), [], (), {}, [[]], [0, 2**40],
    np.float32(2), np.ones(()), np.ones(2, "?"), np.zeros((0, HUGE)), np.ones(2, "i2,f8"),
]  # fmt: skip
NAMES = [*(name for name in registry.BY_NAME if name.startswith(("mpjpy.", __name__)))]
NAMES += [pickling.NAME, extensions.SHARED, "mpjpy.struct", "unknown"]


def name_and_parts(value):
    if type(value) is Tripwire:
        return pickling.NAME, [pickle.dumps(value), [], True]
    if type(value) in (set, frozenset):
        return f"mpjpy.{type(value).__name__}", [sorted(value, key=repr)]
    if type(value) is dict and any(type(key) is not str for key in value):
        return "mpjpy.dict", [[part for item in value.items() for part in item]]
    is_text = type(value) is np.ndarray and value.dtype.kind == "T"
    codec = registry.BY_NAME["mpjpy.strings"] if is_text else registry.codec_for(type(value))
    if codec is None:
        return None, value
    parts = codec.encode(value)
    return codec.name, list(parts) if codec.is_standard else parts


def listed(items):
    return msgpack.Packer().pack_array_header(len(items)) + b"".join(items)


class Forger:
    """Writes a value as the format has it, but for the changes that it is told to make."""

    def __init__(self, choose):
        self.choose, self.arrays, self.changes = choose, [], 0

    def wants_change(self):
        wants = self.choose(range(256)) >= 224 and self.changes < MOST_CHANGES
        self.changes += wants
        return wants

    def changed(self, value):
        choose = self.choose
        match choose(range(4)), value:
            case 0, _:
                return choose(VALUES)
            case 1, str() | bytes():
                at, new = choose(range(len(value) + 1)), choose.raw(choose(range(12)))
                new = new.decode("latin-1") if isinstance(value, str) else new
                return value[:at] + new + value[at + choose([0, 1, 99]) :]
            case 1, int():
                return int.from_bytes(choose.raw(choose([1, 2, 4, 8, 9])), signed=True)
            case 1, list():
                return choose([value[1:], value[:-1], value * 2, value[::-1]])
        return choose(PLAIN)

    def packed(self, value):
        name, value = name_and_parts(self.changed(value) if self.wants_change() else value)
        if name is not None:
            name = self.choose(NAMES) if self.wants_change() else name
            return listed([NAMED, reference.pack(name), self.packed(value)])
        if type(value) in (list, tuple):
            return listed([TUPLE] * (type(value) is tuple) + list(map(self.packed, value)))
        if type(value) is dict:
            parts = [self.packed(part) for item in value.items() for part in item]
            return msgpack.Packer().pack_map_header(len(value)) + b"".join(parts)
        return reference.pack(reference.tree(value, ">", self.arrays))

    def frame(self, value):
        packed = listed([self.packed(value)])
        return reference.framed(reference.object_section(packed, ">", 1, self.arrays), ">")


def received(frame):
    with replayed([Message(1, 0, frame)], 0, 2) as comm:
        return comm.recv(1)


READERS = [
    loads,
    lambda frame: load(io.BytesIO(frame)),
    lambda frame: Buffer.from_bytes(frame).get(),
    received,
]


def check(data):
    choose = Choices(data)
    number, read, forger = choose(range(len(VALUES))), choose(READERS), Forger(choose)
    frame, opened = forger.frame(VALUES[number]), len(OPENED)
    frames.check_memory(frame, len(frame))
    value = outcome(read, frame)
    assert len(OPENED) == opened, "a pickle was opened without permission"
    if not forger.changes:
        sound = number < len(SOUND)
        assert isinstance(value, Error) != sound, value
        assert not sound or frames.canonical(value) == frames.canonical([VALUES[number]])
    # What has arrived must be whole enough to be sent on, or to be refused in plain words.
    again = frames.canonical(value.payload if isinstance(value, Error) else value)
    if isinstance(again, bytes):
        outcome(loads, again)


def seeds():
    return [bytes([number, number]) + bytes(24) for number in range(len(VALUES))]
