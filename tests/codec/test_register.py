"""`register` without functions, and with `subclasses`."""

import enum
import os
import subprocess
from collections import namedtuple
from dataclasses import InitVar, dataclass, field, make_dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pytest

from everyday import facts
from mpjpy import Buffer, FormatError, UnsupportedTypeError, dumps, loads, register

T = TypeVar("T")


@register
class Colour(enum.Enum):
    RED = object()
    GREEN = (1, 2)


@register
class Mode(enum.IntFlag):
    READ = 1
    WRITE = 2


@register
@dataclass(frozen=True, slots=True)
class Point:
    x: float
    colour: Colour | None = None


@register
@dataclass(kw_only=True)
class Result(Generic[T]):
    scale: InitVar[float]
    values: T
    total: float = field(init=False)
    later: int = field(init=False)

    def __post_init__(self, scale):
        self.values = self.values * scale
        self.total, self.extra = float(self.values.sum()), "kept"


@register
class Span(NamedTuple):
    low: int
    high: int = 9


@register
class DivergedError(ArithmeticError):
    def __init__(self, step, *, norm):
        super().__init__(f"diverged in step {step}")
        self.step, self.norm = step, norm


register(subprocess.CalledProcessError)
KEYS = [Colour.RED, Mode.READ | Mode.WRITE, Mode(0), Point(0.5, Colour.GREEN), Point(1), Span(1)]


def back(value):
    return loads(dumps(value))


@pytest.mark.parametrize("value", KEYS, ids=range(len(KEYS)))
def test_a_value_arrives_as_itself_also_as_a_key_and_a_member(value):
    for payload in value, {value: 1}, {value}, {(1, value): np.arange(2)}:
        assert facts(back(payload)) == facts(payload)


def test_a_dataclass_is_not_initialised_again():
    arrived = back(Result[np.ndarray](scale=2, values=np.arange(3)))
    assert type(arrived) is Result and arrived.values.tolist() == [0, 2, 4]
    assert (arrived.total, arrived.extra, hasattr(arrived, "later")) == (6, "kept", False)


def test_an_exception_keeps_its_attributes_whatever_its_constructor_takes():
    with pytest.raises(DivergedError) as caught:
        raise DivergedError(3, norm=1e9)
    error, failed = back([caught.value, subprocess.CalledProcessError(2, ["ls"], b"out")])
    assert (type(error), str(error), error.norm) == (DivergedError, "diverged in step 3", 1e9)
    assert "raise DivergedError" in error.__notes__[0]
    assert (failed.returncode, failed.cmd, failed.stdout) == (2, ["ls"], b"out")


def test_keys_that_hold_arrays_keep_them_apart_in_a_sorted_set():
    cls = register(make_dataclass("Holder", ["array"], eq=False))
    arrived = loads(dumps({cls(np.full(n, n)) for n in range(1, 9)}, byteorder="big"))
    assert sorted(each.array.tolist() for each in arrived) == [[n] * n for n in range(1, 9)]


def test_a_derived_class_is_refused_unless_subclasses_is_set():
    base = make_dataclass("Base", ["a"])
    derived = make_dataclass("Derived", ["b"], bases=(base,))
    register(base)
    with pytest.raises(UnsupportedTypeError, match="Derived"):
        dumps(derived(1, 2))
    assert register(base, subclasses=True) is base
    assert back([base(0), derived(1, 2)]) == [base(0), derived(1, 2)]
    with pytest.raises(UnsupportedTypeError, match=r"Unknown.*import its module"):
        loads(dumps(derived(1, 2)).replace(b"Derived", b"Unknown"))


def test_the_nearest_registered_base_wins():
    top = type("Top", (), {})
    middle = type("Middle", (top,), {})
    register(middle, None, lambda _: "middle", str, subclasses=True)
    register(top, None, lambda _: "top", str, subclasses=True)
    assert back([top(), type("A", (top,), {})(), type("B", (middle,), {})()]) == [
        "top", "top", "middle",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("sent", "known", "cause"),
    [
        (make_dataclass("Skew", ["a"])(1), make_dataclass("Skew", ["a", "b"]), "without the field"),
        (
            make_dataclass("Skew", ["a"])(1),
            make_dataclass("Skew", [], slots=True),
            "with the field",
        ),
        (namedtuple("Pair", "a")(1), namedtuple("Pair", "a b"), "without the field 'b'"),
        (enum.Enum("Kind", "A B").B, enum.Enum("Kind", "A"), "none of this rank's members"),
    ],
)
def test_a_class_that_differs_at_the_receiver_is_an_error(sent, known, cause):
    register(type(sent))
    frame = dumps(sent)
    register(known)
    with pytest.raises(UnsupportedTypeError, match=cause) as caught:
        loads(frame)
    register(type(sent))
    assert isinstance(caught.value.payload, Buffer) and caught.value.payload.get() == sent


@pytest.mark.parametrize(
    "cls", [type("Plain", (), {}), os.stat_result, make_dataclass("Rows", ["a"], bases=(list,))]
)
def test_any_other_class_needs_functions(cls):
    with pytest.raises(ValueError, match="encode and decode must be given"):
        register(cls)


def test_a_class_is_sent_by_its_latest_registration():
    cls = make_dataclass("Late", ["a"])
    with pytest.raises(UnsupportedTypeError):
        dumps(cls(1))
    register(cls)
    assert back([cls(1)]) == [cls(1)]
    register(cls, None, lambda value: value.a, str)
    assert back([cls(1)]) == ["1"]


def test_no_code_of_a_class_runs_for_a_message_that_is_refused():
    calls = []
    hashed = make_dataclass(
        "Hashed", ["a"], eq=False, namespace={"__hash__": lambda _: calls.append(1) or 0}
    )
    finalized = make_dataclass("Finalized", ["a"], namespace={"__del__": lambda _: calls.append(2)})
    value = [{register(hashed)(1)}, register(finalized)(1), None]
    frame = dumps(value)
    calls.clear()
    with pytest.raises(FormatError):
        loads(frame[:-1] + b"\xc1")
    assert not calls


def test_many_members_and_combinations_of_flags_stay_apart():
    many = register(enum.Enum("Many", [f"M{n}" for n in range(200)]))
    bits = register(enum.Flag("Bits", [f"B{n}" for n in range(8)]))
    values = [*many, *map(bits, range(256))] * 2
    assert back(values) == back(values) == values
