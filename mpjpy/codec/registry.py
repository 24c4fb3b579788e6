"""The classes that are sent under a name: the standard ones, and those of `register`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mpjpy.codec import classes, stand_ins, standard
from mpjpy.codec.classes import qualified
from mpjpy.errors import UnsupportedTypeError
from mpjpy.memory import presets
from mpjpy.memory.c_types import AGGREGATES
from mpjpy.memory.struct_classes import Struct
from mpjpy.memory.struct_layouts import layout_of

_T = TypeVar("_T")
_BUILT_IN = (type(None), bool, int, float, complex, str, bytes, list, tuple, dict, np.ndarray)


class Codec(NamedTuple):
    """The name and the functions with which a class is sent."""

    cls: type | None
    name: str
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    is_standard: bool = False
    is_derived: bool = False
    """Whether mpjpy has made the functions from the class's attributes."""
    fields: classes.Fields | None = None


COMPILED: dict[type | str, object] = {}
"""The compiled codec's cache of what it has learnt here, by class and by name."""
BY_CLASS: dict[type, Codec] = {}
BY_BASE: dict[type, Codec] = {}  # the classes that were registered with `subclasses`
BY_NAME: dict[str, Codec] = {
    name: Codec(row.cls, name, row.split, functools.partial(row.decode, name), True)
    for name, row in standard.TABLE.items()
}
STRUCT_CLASSES: dict[str, Any] = {f"mpjpy.{n}": getattr(presets, n) for n in presets.__all__}
STRUCT_NAMES: dict[Any, str] = {cls.ctype: name for name, cls in STRUCT_CLASSES.items()}


def register(
    cls: type[_T],
    name: str | None = None,
    encode: Callable[[_T], Any] | None = None,
    decode: Callable[[Any], _T] | None = None,
    *,
    subclasses: bool = False,
) -> type[_T]:
    """Let instances of `cls` be payloads and dict keys, and return `cls`, as a decorator does.

    `encode` turns an instance into any other payload, and `decode` turns that back. A dataclass,
    Enum, namedtuple or exception class needs neither. With `subclasses`, `encode` also gets
    instances of derived classes; without functions, each arrives as its own class.

    Sender and receiver must both register `name`, by default the class's module and name; a
    message never causes an import. Registering a class again, or one of the same qualified name as
    a notebook does, replaces its functions. For a standard type, yours replace mpjpy's.

    A `Struct` or a `ctypes.Structure` needs no functions. It then arrives as its class, also in
    an array, where the receiver has registered `name`, and as NumPy records elsewhere.
    """
    if not isinstance(cls, type) or cls in _BUILT_IN:
        raise ValueError(f"cls must be a class that is not already a payload, not {cls!r}")
    name = qualified(cls) if name is None else name
    if not isinstance(name, str) or not name or name.startswith("mpjpy."):
        raise ValueError(f'name must be a non-empty str that does not start "mpjpy.", not {name!r}')
    if is_derived := encode is None and decode is None:
        if issubclass(cls, (Struct, *AGGREGATES)):
            _register_struct(cls, name, subclasses)
            return cls
        derive = classes.functions_for_subclasses if subclasses else classes.functions_for
        try:
            encode, decode = derive(cls)
        except UnsupportedTypeError as error:
            raise ValueError(f"encode and decode must be given, since {error}") from None
    if not callable(encode) or not callable(decode):
        raise ValueError("encode and decode must be functions of one argument")
    _check_name_is_free(name, BY_NAME[name].cls if name in BY_NAME else None, cls)
    fields = classes.fields_of(cls) if is_derived and not subclasses else None
    BY_CLASS[cls] = BY_NAME[name] = codec = Codec(
        cls, name, encode, decode, False, is_derived, fields
    )
    if subclasses:
        BY_BASE[cls] = codec
    else:
        BY_BASE.pop(cls, None)
    inherited_codec.cache_clear()
    COMPILED.clear()
    return cls


def codec_for(cls: type) -> Codec | None:
    """Return how instances of `cls` are sent, if that is under a name."""
    return BY_CLASS.get(cls) or inherited_codec(cls)


@functools.lru_cache(1024)
def inherited_codec(cls: type) -> Codec | None:
    """Return the codec that a base class gives `cls`, or the table of standard types."""
    if cls in _BUILT_IN:
        return None
    if stand_ins.has_fixed_text(cls):
        return codec_for(cls.__mro__[1])
    # The nearest base wins. An abstract one, such as os.PathLike, need not be among them.
    for base in (*cls.__mro__, *BY_BASE):
        if base in BY_BASE and issubclass(cls, base):
            return BY_BASE[base]
    return BY_NAME.get(standard.name_for(cls) or "")


def _register_struct(cls: type, name: str, subclasses: bool) -> None:
    if subclasses:
        raise ValueError("subclasses must be False for a struct; register each derived one")
    ctype = getattr(cls, "ctype", cls)
    _ = layout_of(ctype).wire_dtype  # which refuses a struct that cannot be sent
    _check_name_is_free(name, STRUCT_CLASSES.get(name), cls)
    STRUCT_CLASSES[name], STRUCT_NAMES[ctype] = cls, name
    COMPILED.clear()


def _check_name_is_free(name: str, holder: type | None, cls: type) -> None:
    if holder is not None and qualified(holder) != qualified(cls):
        raise ValueError(f"the name {name!r} already belongs to {qualified(holder)}")
