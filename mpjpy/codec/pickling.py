"""Pickles values, for programs that allow it. No other module of the library imports pickle.

Each value has a stream of its own, at its position in the payload. The streams of one message share
pickle's memo, so an object that several values hold is sent once, and is still shared on arrival.
An object that also occurs outside the pickles is named by its number: see shared_objects.pxi.
"""

import copyreg
import io
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.errors import FormatError, UnsupportedTypeError

NAME = "mpjpy.pickle"
PARTS = ("stream", "buffers", "fresh")
_MAX_REUSED_BYTES = 4096
SENDS_ONCE = "allow pickle at both ends, which sends each of them once, or "


def checked_pickle_flag(flag: Any) -> bool:
    """Return the `pickle` argument, which must be a bool. The text "no" must not turn pickle on."""
    if flag is not False and flag is not True and not isinstance(flag, np.bool_):
        raise ValueError(f"pickle must be True or False, not {flag!r}")
    return bool(flag)


class _SharingPickler(pickle.Pickler):
    """A pickler that writes a number for each object to which `number_of` gives one."""

    number_of: Callable[[Any], int | None]

    def __init__(
        self, file: Any, take: Callable[[Any], None], number_of: Callable[[Any], int | None]
    ) -> None:
        self.number_of = number_of
        super().__init__(file, 5, buffer_callback=take)

    @property
    def persistent_id(self) -> Any:  # a method would add a Python call for every object
        return self.number_of


class _Unpickler(pickle.Unpickler):
    """An unpickler that turns those numbers back into objects."""

    shared: Callable[[int], Any]

    def persistent_load(self, number: Any) -> Any:
        return self.shared(number)


class _Stream:
    """The file of a pickler, and the buffers that it keeps out of that file."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.buffers: list[Any] = []
        self.views: dict[int, Any] = {}  # by the id of the buffer that stands for each
        self.write = self.chunks.append

    def reduce(self, array: NDArray[Any]) -> Any:
        """Make buffers of views and dates too, which NumPy would copy into the stream."""
        is_buffer = array.flags.forc and array.dtype.kind not in "Mm"
        if is_buffer or array.dtype.hasobject or not array.nbytes:
            return array.__reduce_ex__(5)
        stand_in = pickle.PickleBuffer(bytearray())
        self.views[id(stand_in)] = array.view(f"V{array.itemsize}")
        return np.ndarray, (array.shape, array.dtype, stand_in)

    def take(self, buffer: pickle.PickleBuffer) -> None:
        view = self.views.pop(id(buffer), None)
        self.buffers.append(np.frombuffer(buffer.raw(), np.uint8) if view is None else view)


class Pickles:
    """A pickler whose streams share a memo. It must not be used again after a failure."""

    def __init__(self, number_of: Callable[[Any], int | None] | None) -> None:
        self._stream = stream = _Stream()
        self._is_fresh = True
        if number_of is None:
            self.pickler = pickle.Pickler(stream, 5, buffer_callback=stream.take)
        else:
            self.pickler = _SharingPickler(stream, stream.take, number_of)
        # Unlike `reducer_override`, a table costs no Python call for the other objects.
        self.reducers = dict(copyreg.dispatch_table)
        self.pickler.dispatch_table = self.reducers | {np.ndarray: stream.reduce}

    def parts_of(self, value: Any) -> list[Any]:
        """Return the stream, its buffers, and whether it starts with an empty memo."""
        stream = self._stream
        self.pickler.dump(value)
        parts = [b"".join(stream.chunks), stream.buffers, self._is_fresh]
        stream.chunks.clear()
        stream.buffers, self._is_fresh = [], False
        return parts


_idle: list[Pickles] = []


def parts_alone(value: Any) -> list[Any]:
    """Like `parts_of`, for a message's only pickle. It reuses a pickler, which is slow to make."""
    try:
        pickles = _idle.pop()
    except IndexError:
        pickles = Pickles(None)
    if pickles.reducers != copyreg.dispatch_table:
        pickles = Pickles(None)
    parts = pickles.parts_of(value)
    parts[2] = True
    # The memo keeps its size, so after a long pickle it would be slow to clear.
    if len(parts[0]) < _MAX_REUSED_BYTES:
        pickles.pickler.clear_memo()
        _idle.append(pickles)
    return parts


def opened_alone(stream: bytes, buffers: list[Any]) -> Any:
    """Return the value of a message's only pickle, if that names no shared object."""
    try:
        return pickle.loads(stream, buffers=buffers)
    except MemoryError:
        raise
    except Exception as error:
        raise _failure_to_open(error) from error


def unpickled(pickles: list[Any], shared: Callable[[int], Any]) -> Iterator[Any]:
    """Yield the values of one message, from all that `parts_of` gave, in the same order.

    Each is opened only when it is asked for, since it may name `shared` objects that come before.
    """
    runs: list[tuple[list[bytes], list[Any]]] = []
    for parts in pickles:
        match parts:
            case list([bytes(stream), list(buffers), bool(fresh)]) if fresh or runs:
                if fresh:
                    runs.append(([], []))
                runs[-1][0].append(stream)
                runs[-1][1].extend(buffers)
            case _:
                raise FormatError("the message holds a malformed pickle")
    try:
        for streams, buffers in runs:
            unpickler = _Unpickler(io.BytesIO(b"".join(streams)), buffers=buffers)
            unpickler.shared = shared
            for _ in streams:
                yield unpickler.load()
    except MemoryError:
        raise
    except Exception as error:
        raise _failure_to_open(error) from error


def _failure_to_open(cause: Exception) -> UnsupportedTypeError:
    return UnsupportedTypeError(
        f"the message holds a pickle that failed to open here ({type(cause).__name__}: "
        f"{cause}); define its classes alike at both ends, or give them to mpjpy.register"
    )
