"""The compiled codec's errors: a constant for each fixed text, and a function for each other."""

from typing import Any

from mpjpy import settings
from mpjpy.codec import struct_encoding
from mpjpy.codec.extensions import Mark
from mpjpy.codec.trees import path_text
from mpjpy.errors import FormatError, LimitError, UnsupportedTypeError

# Sending

LIST_TOO_LONG = f"a list has at most {2**31 - 1} items; send an array instead"
PAST_MSGPACK_LIMIT = (
    f"the payload passes a limit of msgpack: a text or a container has at most {2**32 - 1} items"
)
KEEPS_CHANGING = "the payload keeps changing while it is encoded; send a copy"
CONTAINS_ITSELF = "it contains itself"


def cannot_send(
    where: str | None, reason: object, pickle_failure: str | None
) -> UnsupportedTypeError:
    """`where` is None if the reason already names the value and gives advice."""
    start = f"{reason}; or" if where is None else f"{where} cannot be sent: {reason};"
    if pickle_failure is not None:
        return UnsupportedTypeError(
            f"{start} give its class to mpjpy.register, since pickle failed too ({pickle_failure})"
        )
    return UnsupportedTypeError(
        f"{start} give its class to mpjpy.register, or allow pickle at both ends with "
        "comm.pickle = True (pickle=True for a file or a Buffer)"
    )


def unsupported_key(key: object) -> str:
    return f"it has a key or member of type {type(key).__name__}"


def payload_too_deep(path: list[Any]) -> str:
    return (
        f"{path_text('payload', path[:4])}... is nested more than {settings.MAX_DEPTH} deep, or "
        "contains itself; raise MPJPY_MAX_DEPTH for a deep value, or allow pickle at both ends for "
        "a cycle"
    )


# Receiving a valid message


class NeedsPython(Exception):
    """The reader's signal that it cannot go on under the engine's lock. Raising it runs no code."""


NO_MEMORY_FOR_ARRAY = "this rank cannot make an array of {}: {}"
PICKLE_NOT_ALLOWED = (
    "the message holds a pickle, which could run any code, and was not opened. If you trust the "
    "sender, set comm.pickle = True here too (pickle=True for a file or a Buffer); or else give "
    "the value's class to mpjpy.register at both ends"
)
SHARING_NOT_ALLOWED = (
    "the sender has pickle on, so an object that the message holds in several places was sent "
    "once, and the message was not opened. Set comm.pickle = True here too (pickle=True for a "
    "file or a Buffer), or turn it off on the sender to get a copy in each place"
)


def no_memory_for_bytes(nbytes: int) -> LimitError:
    return LimitError(f"this rank has no memory for {nbytes} bytes")


def tree_too_deep(name: str) -> LimitError:
    return LimitError(f"{name} is nested more than {settings.MAX_DEPTH} deep, or contains itself")


def too_many_repeats(name: str, advice: str) -> LimitError:
    return LimitError(
        f"{name} holds the same containers or texts in so many places that their copies would "
        f"count as more than {settings.MAX_SECTIONS} sections; {advice}raise MPJPY_MAX_SECTIONS "
        "if that is meant"
    )


def message_too_deep() -> LimitError:
    return LimitError(
        f"the message is nested more than {settings.MAX_DEPTH} deep; "
        "raise MPJPY_MAX_DEPTH if that is meant"
    )


def unregistered_name(name: str) -> UnsupportedTypeError:
    advice = "call mpjpy.register on the receiver too, or on neither end and allow pickle at both"
    if name.startswith("mpjpy."):
        advice = "upgrade mpjpy"
    return UnsupportedTypeError(
        f"the message holds a {name!r}, a name that is not registered here; {advice}"
    )


def marked_summary(mark: Mark, name: Any) -> str:
    """Describe a marked value for a mismatch. Only a registered class has a `name`."""
    if mark is not Mark.REGISTERED:
        return "bytes" if mark is Mark.BYTES else "a Buffer"
    if name == struct_encoding.NAME:
        return "structs with C strings or pointers' data"
    return f"a value of type {name.removeprefix('mpjpy.')}"


# Receiving a damaged message

NO_FIRST_SECTION = "the frame does not start with a whole ARRAY or OBJECT section"
TRUNCATED_DESCRIPTION = "the frame ends inside the description of its payload"
DESCRIPTION_TOO_LONG = "the description of the message is longer than the message"
ARRAY_DIFFERS = "an array section differs from its description in the OBJECT section"
WRONG_OBJECT_HEADER = "the header of an OBJECT section does not agree with its contents"
UNKNOWN_VALUE = "an OBJECT section holds a value that is not part of the format"
REPEATED_KEY = "an OBJECT section repeats a key"
MALFORMED_KEY = "an OBJECT section has a key that is neither a scalar nor a tuple"
MALFORMED_ARRAY_HEADER = "an OBJECT section holds a malformed array header"
MALFORMED_MSGPACK = "an OBJECT section is malformed: its msgpack is not one valid value"
MALFORMED_BYTES = "an OBJECT section holds malformed bytes"
MALFORMED_BUFFER = "an OBJECT section holds a malformed buffer"
MALFORMED_STRUCT = "an OBJECT section holds a malformed struct"
MALFORMED_SHARED = "an OBJECT section holds a malformed shared object"
MISSING_SHARED = "an OBJECT section names a shared object that it does not have"
SHARED_CONTAINS_ITSELF = "an OBJECT section holds a shared object that contains itself"


def wrong_size(needed: int, available: int) -> FormatError:
    return FormatError(f"the sections take {needed} bytes, but the frame has {available}")
