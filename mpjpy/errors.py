"""The exceptions. Each derives from `Error` and from the built-in that a caller would catch.

Private as a module: import them from `mpjpy`.
"""

from typing import Any


class Error(Exception):
    """The base of every exception that mpjpy defines."""

    payload: Any = None
    """The message, if a receive consumed it but could not deliver it as asked."""


class TypeMismatchError(Error, TypeError):
    """The data has another element type than its destination."""


class ShapeMismatchError(Error, ValueError):
    """The data has another shape or structure than its destination."""


class SectionSizeMismatchError(Error, ValueError):
    """A read asks for more than a section holds, or leaves a section half read."""


class BufferOverflowError(Error, BufferError):
    """A write does not fit in a buffer of fixed capacity."""


class BufferUnderflowError(Error, BufferError, EOFError):
    """A buffer has no further section."""


class WrongStateError(Error, RuntimeError):
    """An object is used when its state forbids it: uncommitted, freed, closed or broken."""


class UnsupportedTypeError(Error, TypeError):
    """A value cannot travel in a message, or this rank cannot represent it."""


class FormatError(Error, ValueError):
    """Bytes are not a frame that this release can read: truncated, damaged or newer."""


class LimitError(Error, MemoryError):
    """A message or an allocation passes a configured limit."""


class PeerError(Error, ConnectionError):
    """The rank that a call depends on has left, failed or closed the communicator."""


class DeadlockError(Error, RuntimeError):
    """Ranks wait for each other and none can go on."""


class CollectiveMismatchError(Error, ValueError):
    """The ranks did not make the same collective call."""


class LaunchError(Error, RuntimeError):
    """The job was started in a way that cannot work."""
