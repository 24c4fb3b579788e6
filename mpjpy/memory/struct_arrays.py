"""`StructArray`: an array of C structs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from mpjpy.memory._access import StructArrayBase
from mpjpy.memory.meaning import check_assigned
from mpjpy.memory.struct_storage import StructStorage

_S = TypeVar("_S", bound=StructStorage)


class StructArray(StructArrayBase, StructStorage, Generic[_S]):
    """An array of structs, from `create(n)`, `malloc(n)` or the like. Items and slices are views.

    `np.asarray` gives their records, and `structs["name"]` one member of all, without a copy.
    """

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("make an array of structs with create(n), malloc(n) or calloc(n)")

    @staticmethod
    def _of(struct: type[_S], count: int, step: int) -> "StructArray[_S]":
        made: StructArray[_S] = StructArray.__new__(StructArray)
        made._struct, made._count, made._step = struct, count, step
        return made

    @property
    def dtype(self) -> np.dtype[Any]:
        """The record of one struct."""
        dtype: np.dtype[Any] = self._struct.dtype
        return dtype

    def set(self, other: "StructArray[_S]") -> Self:
        """Copy as many structs of the same class, which may overlap these."""
        if not isinstance(other, StructArray) or not issubclass(other._struct, self._struct):
            raise TypeError(f"expected an array of {self._struct.__name__}, not {other!r}")
        if len(other) != len(self):
            raise ValueError(f"expected {len(self)} structs, but got {len(other)}")
        if self._struct._layout.address_offsets:
            copies = [self._struct.create().set(item) for item in other]
            for item, copy in zip(self._items(), copies, strict=True):
                item.set(copy)
        else:
            self._raw_bytes()[...] = other._raw_bytes()
        return self

    def clear(self) -> None:
        """Set every byte to zero."""
        self._raw_bytes()[...] = 0
        offsets, held = self._struct._layout.address_offsets, self._held
        for item in self._items() if held and offsets else ():
            item.clear()

    def validate(self) -> None:
        """Validate every struct."""
        for item in self._items():
            item.validate()

    def __iter__(self) -> Iterator[_S]:
        return self._items()

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, key: int) -> _S: ...
        @overload
        def __getitem__(self, key: slice) -> "StructArray[_S]": ...
        @overload
        def __getitem__(self, key: str) -> NDArray[Any]: ...
        def __getitem__(self, key: int | slice | str) -> Any: ...

    def __setitem__(self, key: int | slice | str, value: Any) -> None:
        if isinstance(key, str):
            check_assigned(value, f"the value for {key}")
            self[key][...] = value
        else:
            item: Any = self[key]
            item.set(value)

    def __repr__(self) -> str:
        return f"<array of {self._count} {self._struct.__name__}>"

    def _select(self, key: slice | str) -> Any:
        """Return some of the structs, or one member of all."""
        if isinstance(key, str):
            return self._records()[key]
        span = range(self._count)[key]
        step = self._step * span.step if len(span) > 1 else self._struct.SIZEOF
        offset = self._offset + (span.start * self._step if span else 0)
        return self._of(self._struct, len(span), step)._placed(self._memory, offset)

    def _items(self) -> Iterator[Any]:
        return map(self.__getitem__, range(self._count))

    def _records(self) -> NDArray[Any]:
        memory = self._memory._bytes(0, None)
        return np.ndarray((self._count,), self.dtype, memory, self._offset, (self._step,))

    def _item_ctype(self) -> Any:
        return self._struct.ctype

    def _raw_bytes(self) -> NDArray[np.uint8]:
        return self._records()[:, None].view(np.uint8)
