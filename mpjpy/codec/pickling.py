"""Pickles values, for programs that allow it. No other module of the library imports pickle.

Each value has a stream of its own, at its position in the payload. The streams of one message share
pickle's memo, so an object that several values hold is sent once, and is still shared on arrival.
An object that also occurs outside the pickles is named by its number: see shared_objects.pxi.
"""

import io
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.errors import FormatError, UnsupportedTypeError

NAME = "mpjpy.pickle"
PARTS = ("stream", "buffers", "fresh")
loads = pickle.loads
SENDS_ONCE = "allow pickle at both ends, which sends each of them once, or "


def checked_pickle_flag(flag: Any) -> bool:
    """Return the `pickle` argument, which must be a bool. The text "no" must not turn pickle on."""
    if flag is not False and flag is not True and not isinstance(flag, np.bool_):
        raise ValueError(f"pickle must be True or False, not {flag!r}")
    return bool(flag)


class _Unpickler(pickle.Unpickler):
    """An unpickler that turns those numbers back into objects."""

    shared: Callable[[int], Any]

    def persistent_load(self, number: Any) -> Any:
        return self.shared(number)


class Stream:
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


class Pickler(pickle.Pickler):
    """A pickler that writes to `stream`, and calls the compiled `hooks` of picklers.pxi."""

    def __init__(self, stream: Stream, hooks: Any) -> None:
        self.hooks = hooks
        self.reducer_override = hooks.reducer_override  # type: ignore[method-assign]
        super().__init__(stream, 5, buffer_callback=stream.take)


class SharingPickler(Pickler):
    """A pickler that writes a number for each object to which the hooks give one."""

    @property
    def persistent_id(self) -> Any:  # a method would add a Python call for every object
        return self.hooks.persistent_id


def unpickled(pickles: list[Any], shared: Callable[[int], Any]) -> Iterator[Any]:
    """Yield the values of one message, from the PARTS of each, in the same order.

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
        raise failure_to_open(error) from error


def failure_to_open(cause: Exception) -> UnsupportedTypeError:
    return UnsupportedTypeError(
        f"the message holds a pickle that failed to open here ({type(cause).__name__}: "
        f"{cause}); define its classes alike at both ends, or give them to mpjpy.register"
    )
