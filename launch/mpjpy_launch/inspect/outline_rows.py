"""The rows of an outline, and the short texts that stand for values in them."""

import math
from typing import Any, NamedTuple

import numpy as np

from mpjpy import UnsupportedTypeError
from mpjpy.buffer.section_bytes import packed_elements
from mpjpy.files.stored_array import StoredArray
from mpjpy.wire import ArrayHeader, Section, WireType
from mpjpy_launch.inspect.token_values import Opaque

SHOWN_VALUES = 6
SHOWN_CHARACTERS = 60
_LARGEST_ELEMENT = 1 << 16


class DamageError(Exception):
    """The error for damaged data at `offset` in the file."""

    def __init__(self, offset: int, problem: str) -> None:
        super().__init__(f"at byte {offset}: {problem}")


class OutlineRow(NamedTuple):
    """The row of a section or of a value in one. `offset` counts from the start of the file."""

    place: str
    offset: int | str
    section: str
    type: str
    shape: str = ""
    order: str = ""
    preview: str = ""


class OutlineRows:
    """The first `most` rows of a frame, and a count of the others."""

    def __init__(self, most: int | None) -> None:
        self.most = most
        self.kept: list[OutlineRow] = []
        self.omitted = 0

    def has_room(self) -> bool:
        """Tell whether to make the next row; if not, it is counted as left out."""
        room = self.most is None or len(self.kept) < self.most
        self.omitted += not room
        return room


def shorten(text: str) -> str:
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[: SHOWN_CHARACTERS - 3]}..."


def listing(texts: list[str], count: int) -> str:
    """Join the first few of `count` values."""
    while len(texts) > 1 and len(", ".join(texts)) > SHOWN_CHARACTERS:
        texts = texts[:-1]
    return ", ".join([*map(shorten, texts), *["..."] * (len(texts) < count)])


def value_text(value: Any) -> str:
    """Write a scalar, a record or a key as Python would, but the same under every NumPy."""
    if type(value) is Opaque:
        value = value.start
    if isinstance(value, str | bytes):
        start = value[: SHOWN_CHARACTERS + 1]
        return repr(str(start) if isinstance(start, str) else bytes(start))
    if isinstance(value, np.void) and (names := value.dtype.names) is not None:
        return f"({listing([value_text(value[n]) for n in names[:SHOWN_VALUES]], len(names))})"
    if isinstance(value, np.void):
        return value.tobytes()[:SHOWN_CHARACTERS].hex()
    if isinstance(value, np.ndarray):
        return f"[{listing([value_text(v) for v in value.flat[:SHOWN_VALUES]], value.size)}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(value_text, value))}{',' * (len(value) == 1)})"
    if isinstance(value, int) and value.bit_length() > 4 * SHOWN_CHARACTERS:
        return f"<{value.bit_length()} bits>"
    if isinstance(value, np.datetime64) and np.datetime_data(value.dtype)[0] == "generic":
        return "NaT" if np.isnat(value) else str(value.view(np.int64))
    return str(value)


def dtype_text(dtype: np.dtype[Any]) -> str:
    """Write a type without NumPy's byte-order signs, which would be this machine's."""
    if dtype.subdtype:
        return f"{dtype_text(dtype.base)}{list(dtype.shape)}"
    if dtype.names is not None:
        return f"{{{', '.join(f'{name}: {dtype_text(dtype[name])}' for name in dtype.names)}}}"
    return str(dtype).lstrip("<>|")


def order_text(dtype: np.dtype[Any]) -> str:
    """Name the byte order of a type, if it has exactly one."""
    orders = ["big"] * (dtype == dtype.newbyteorder(">")) + ["little"] * (
        dtype == dtype.newbyteorder("<")
    )
    return orders[0] if len(orders) == 1 else ""


def _type_text(wire_type: WireType) -> str:
    try:
        return dtype_text(wire_type.dtype)
    except UnsupportedTypeError:
        return str(wire_type)


def _element_text(memory: memoryview, section: Section, index: int) -> str:
    assert section.wire_type is not None
    size = section.wire_type.itemsize
    data = packed_elements(memory, section, index, 1)
    if size <= _LARGEST_ELEMENT:
        try:
            element: Any = np.zeros(1, section.wire_type.dtype)
            if size:
                ArrayHeader(section.wire_type, (1,), section.big).layout(element).unpack(data)
            return value_text(element[0])
        except (UnsupportedTypeError, ValueError, OverflowError, SystemError):
            pass  # a type that is missing here, or text and dates that Python cannot hold
    return f"0x{data[:SHOWN_CHARACTERS].hex()}"


def array_row(place: str, offset: int, memory: memoryview, section: Section) -> OutlineRow:
    """Describe a section of any type but OBJECT, whose offsets count within `memory`."""
    assert section.wire_type is not None
    shape = section.header.shape if section.header else (section.elements,)
    count, layout = math.prod(shape), ""
    if section.header and (axes := list(section.header.axes)) != sorted(axes):
        layout = " Fortran" if axes == sorted(axes, reverse=True) else f" axes {tuple(axes)}"
    texts = [_element_text(memory, section, i) for i in range(min(count, SHOWN_VALUES))]
    return OutlineRow(
        place,
        offset,
        section.type.name,
        _type_text(section.wire_type),
        f"{shape}{layout}",
        "big" if section.big else "little",
        listing(texts, count),
    )


def npy_row(offset: int, memory: memoryview, header: StoredArray) -> OutlineRow:
    """Describe the array of a .npy file, which starts `memory`."""
    dtype, count = header.dtype, math.prod(header.shape)
    texts = []
    if count and dtype.itemsize:
        array = np.ndarray(header.shape, dtype, memory, header.offset, header.strides)
        for index in range(min(count, SHOWN_VALUES)):
            element = array.flat[index : index + 1].astype(dtype.newbyteorder("="))
            try:
                texts.append(value_text(element[0]))
            except (ValueError, OverflowError, SystemError):  # text and dates that Python lacks
                texts.append(f"0x{element.tobytes()[:SHOWN_CHARACTERS].hex()}")
    return OutlineRow(
        "array",
        offset + header.offset,
        "",
        dtype_text(dtype.newbyteorder("=")),
        f"{header.shape}{' Fortran' * header.is_fortran}",
        order_text(dtype),
        listing(texts, count),
    )
