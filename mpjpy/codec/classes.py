"""The `encode` and `decode` of dataclasses, Enums, namedtuples and exceptions.

An instance is sent as its attributes, and is made again without a call to its class's `__init__`.
"""

import dataclasses
import enum
import functools
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from types import FunctionType, MemberDescriptorType
from typing import Any, NamedTuple

from mpjpy.codec import stand_ins
from mpjpy.errors import FormatError, UnsupportedTypeError

Functions = tuple[Callable[[Any], Any], Callable[[Any], Any]]

# The last three belong to built-in exceptions: `obj` is whatever lacked an attribute.
_NOT_SENT = ("__dict__", "__weakref__", "__suppress_context__", "obj", "message", "exceptions")
_CHARACTERS_WRITTEN = vars(OSError)["characters_written"]  # a slot in all but its type
_UNICODE_ERRORS = (UnicodeDecodeError, UnicodeEncodeError, UnicodeTranslateError)


def qualified(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def functions_for(cls: Any) -> Functions:
    """Return `encode` and `decode` for exactly `cls`, or raise UnsupportedTypeError."""
    if issubclass(cls, enum.Enum):
        return _member_of, functools.partial(_member, cls)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _namedtuple_state, functools.partial(_namedtuple, cls)
    if issubclass(cls, BaseException) and not _has_hidden_state(cls):
        return exception_parts, lambda parts: exception(cls, *_checked(cls, parts, list))
    if not _has_hidden_state(cls) and dataclasses.is_dataclass(cls):
        return _state, functools.partial(_dataclass, cls)
    raise UnsupportedTypeError(
        f"{cls.__name__} is not a dataclass, Enum, namedtuple or exception class with all its "
        "state in attributes"
    )


class Fields(NamedTuple):
    """What the compiled codec needs to take an instance apart and to make one, without a call."""

    form: str
    names: tuple[str, ...]
    """The attributes that an instance must have."""
    slots: dict[str, Any]
    members: dict[Any, Any]
    """An Enum's members by their encoded values, or the interned name of each attribute."""
    has_dict: bool


def fields_of(cls: Any) -> Fields | None:
    """Describe a class that `functions_for` accepts. Return None if only those functions serve."""
    if issubclass(cls, enum.Enum):
        members = cls.__members__.values()
        return Fields("enum", (), {}, {_member_of(member): member for member in members}, False)
    # The compiled reader may make an instance and drop it where no Python code must run.
    if issubclass(cls, BaseException) or hasattr(cls, "__del__") or inspect.isabstract(cls):
        return None
    has_dict = cls.__dictoffset__ != 0
    if issubclass(cls, tuple):
        return Fields("namedtuple", tuple(cls._fields), {}, {}, has_dict)
    fields = dataclasses.fields(cls)
    required = tuple(field.name for field in fields if field.init)
    interned = {field.name: sys.intern(field.name) for field in fields}
    return Fields("dataclass", required, _slots(cls), interned, has_dict)


def functions_for_subclasses(base: type) -> Functions:
    """Like `functions_for`, for each derived class that the receiver has defined too."""

    def encode(value: Any) -> list[Any]:
        return [qualified(type(value)), functions_for(type(value))[0](value)]

    def decode(parts: Any) -> Any:
        name, state = _checked(base, parts, list)
        _checked(base, name, str)
        # Of a class that was defined twice, as in a notebook, the newer comes later.
        found = [cls for cls in _with_subclasses(base) if qualified(cls) == name]
        if not found:
            raise UnsupportedTypeError(
                f"the message holds a {name!r:.200}, but no {base.__name__} of that name is "
                "defined here; import its module on the receiver too"
            )
        return functions_for(found[-1])[1](state)

    functions_for(base)
    return encode, decode


def _with_subclasses(base: type) -> Iterator[type]:
    yield base
    derived: type
    for derived in type.__subclasses__(base):
        if not stand_ins.has_fixed_text(derived):
            yield from _with_subclasses(derived)


def _checked(cls: type, state: Any, kind: Any) -> Any:
    if (type(state) is list and len(state) != 2) or type(state) is not kind:
        raise FormatError(f"the message holds a {cls.__name__} that was registered in another way")
    return state


def _definitions_differ(cls: type, what: str) -> UnsupportedTypeError:
    return UnsupportedTypeError(
        f"the message holds a {cls.__name__} {what}; define that class alike at both ends"
    )


def _built_in_base(cls: Any) -> Any:
    while cls.__module__ != "builtins":
        cls = cls.__base__
    return cls


@functools.lru_cache(256)
def _has_hidden_state(cls: type) -> bool:
    """Tell whether it is built on a container, or on a class that is written in C."""
    if issubclass(cls, BaseExceptionGroup):
        return False
    try:
        (_built_in_base(cls) if issubclass(cls, BaseException) else object).__new__(cls)
    except TypeError:
        return not getattr(cls, "__abstractmethods__", None)
    return False


@functools.lru_cache(256)
def _slots(cls: type) -> dict[str, Any]:
    """Return the descriptors of the attributes that an instance keeps outside its `__dict__`."""
    return {
        name: member
        for base in reversed(cls.__mro__)
        for name, member in vars(base).items()
        if (type(member) is MemberDescriptorType or member is _CHARACTERS_WRITTEN)
        and not (base.__module__ == "builtins" and name in _NOT_SENT)
    }


def _state(value: Any) -> dict[str, Any]:
    state = dict(getattr(value, "__dict__", ()))
    state.pop("__orig_class__", None)  # which `Box[int](...)` leaves for type checkers
    for name, slot in _slots(type(value)).items():  # type: ignore[arg-type]
        # A built-in's empty slot reads as None, but OSError would print a filename set to None.
        if hasattr(value, name) and (
            getattr(value, name) is not None or slot.__objclass__.__module__ != "builtins"
        ):
            state[name] = getattr(value, name)
    return state


def _restored(value: Any, state: dict[Any, Any]) -> Any:
    slots = _slots(type(value))  # type: ignore[arg-type]
    for name, item in state.items():
        if name in slots:
            slots[name].__set__(value, item)
        elif hasattr(value, "__dict__"):
            vars(value)[name] = item
        else:
            raise _definitions_differ(
                type(value), f"with the field {name!r:.80}, which this rank's lacks"
            )
    return value


def _dataclass(cls: Any, state: Any) -> Any:
    value = _restored(object.__new__(cls), _checked(cls, state, dict))
    for field in dataclasses.fields(cls):
        if field.init and not hasattr(value, field.name):
            raise _definitions_differ(cls, f"without the field {field.name!r}")
    return value


def _namedtuple_state(value: Any) -> dict[str, Any]:
    return dict(zip(value._fields, value, strict=True)) | _state(value)


def _namedtuple(cls: Any, state: Any) -> Any:
    state = cls._field_defaults | _checked(cls, state, dict)
    if missing := [name for name in cls._fields if name not in state]:
        raise _definitions_differ(cls, f"without the field {missing[0]!r}")
    return _restored(tuple.__new__(cls, [state.pop(name) for name in cls._fields]), state)


def _member_of(value: enum.Enum) -> Any:
    if isinstance(value, enum.Flag):
        return value.value
    if type(value).__members__.get(value.name) is not value:
        raise UnsupportedTypeError(f"{value!r} is not one of its class's members")
    return value.name


def _member(cls: Any, state: Any) -> Any:
    is_flag = issubclass(cls, enum.Flag)
    _checked(cls, state, int if is_flag else str)
    try:
        return cls(state) if is_flag else cls[state]
    except (KeyError, ValueError):
        raise _definitions_differ(cls, "that is none of this rank's members") from None


def exception_parts(error: BaseException) -> list[Any]:
    """Return its arguments and its attributes, with its traceback as one more note."""
    state = _state(error)
    if type(state.get("request")).__module__.startswith("mpjpy."):
        state["request"] = None  # a pending Request means nothing to another rank
    if type(type(error).__str__) is FunctionType:  # which may need what cannot be sent
        state[stand_ins.TEXT] = stand_ins.printed(str, error)
    if error.__traceback__ or error.__cause__ or error.__context__:
        report: Any = traceback.TracebackException.from_exception(error)
        report.__notes__ = report.exceptions = None  # which are sent by themselves
        text = "".join(report.format()).rstrip()
        state["__notes__"] = [*state.get("__notes__", ()), f"On the sender:\n{text}"]
    if isinstance(error, BaseExceptionGroup):
        return [(error.message, list(error.exceptions)), state]
    return [error.args, state]


def exception(cls: Any, args: Any, state: Any) -> Any:
    """The reverse of `exception_parts`."""
    base = _built_in_base(cls)
    try:
        _checked(cls, args, tuple)
        if type(_checked(cls, state, dict).get("__notes__", [])) is not list:
            raise TypeError("its notes are not a list")
        if not issubclass(cls, BaseExceptionGroup):
            error = base.__new__(cls)
        elif list(map(type, args)) == [str, list]:
            error = base.__new__(cls, *args)
        else:
            raise TypeError("its arguments are not a message and a list")
        if base in _UNICODE_ERRORS:
            _fill_unicode_error(base, error, state)
        BaseException.__init__(error, *args)
        attributes = {name: item for name, item in state.items() if name != stand_ins.TEXT}
        return stand_ins.with_text(_restored(error, attributes), state.get(stand_ins.TEXT))
    except (TypeError, ValueError, OverflowError) as cause:
        raise FormatError(f"the message holds a malformed {cls.__name__}: {cause}") from None


def _fill_unicode_error(base: Any, error: Any, state: dict[str, Any]) -> None:
    """CPython prints these fields unchecked, so they must pass its constructor."""
    names = [name for name in ("encoding", "object", "start", "end", "reason") if name in state]
    if names != ["start", "end"]:  # which is all that one has whose constructor never ran
        base.__init__(error, *[state.pop(name) for name in names])
        if error.start < 0:
            raise ValueError("it starts before its text")
