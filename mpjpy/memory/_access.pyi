from collections.abc import Callable
from typing import Any, Self, final

import numpy as np
from numpy.typing import DTypeLike, NDArray
from typing_extensions import disjoint_base

from mpjpy.arena import Block
from mpjpy.memory.owner import Origin
from mpjpy.memory.pointer import Pointer

@final
class MemoryRange:
    held: dict[int, tuple[Any, MemoryRange]]
    def __init__(self, start: int, nbytes: int | None, keep_alive: object) -> None: ...
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int | None: ...
    @property
    def readonly(self) -> bool: ...
    def view(self, address: int, nbytes: int) -> NDArray[np.uint8]: ...

@final
class Owner:
    references: int
    @property
    def memory(self) -> MemoryRange | None: ...
    @property
    def origin(self) -> Origin: ...
    def drop(self, references: int) -> None: ...

@disjoint_base
class PointerBase:
    _owner: Owner
    _references: int
    _closed: bool
    _is_table: bool
    _was_hashed: bool
    _address: int
    _position: int
    _dtype: np.dtype[Any]
    _limit: int | None
    _end: int | None
    _current_address: int
    @staticmethod
    def to(source: Any) -> Pointer:
        """Point at the first element of a contiguous array or buffer, and keep it in place."""
    @staticmethod
    def allocate(dtype: DTypeLike, count: int) -> Pointer:
        """Allocate `count` elements, all zero."""
    @staticmethod
    def malloc(nbytes: int) -> Pointer:
        """Allocate bytes with undefined contents, aligned to 128."""
    @staticmethod
    def calloc(count: int, size: int = 1) -> Pointer:
        """Allocate `count * size` zero bytes."""
    def __getitem__(self, key: int | slice, /) -> Any: ...
    def __setitem__(self, key: int | slice, value: Any, /) -> None: ...
    def __len__(self) -> int: ...
    def __int__(self) -> int: ...
    def _point_at(self, memory: MemoryRange, origin: Origin, dtype: np.dtype[Any]) -> None: ...
    def _retype(self, dtype: DTypeLike) -> None: ...
    def _live(self) -> MemoryRange: ...
    def _bytes(self, offset: int, size: int | None, writing: bool = False) -> NDArray[np.uint8]: ...
    def _derived(self, address: int) -> Pointer: ...

def set_pointer_class(cls: type[PointerBase]) -> None: ...
def pointer_over(memory: MemoryRange, origin: Origin, dtype: np.dtype[Any]) -> Pointer: ...
def allocated(nbytes: int, dtype: np.dtype[Any], zeroed: bool) -> Pointer: ...
def copy_bytes(destination: Any, source: Any, nbytes: int, may_overlap: bool) -> bool: ...
def set_bytes(destination: Any, byte: int, nbytes: int) -> None: ...
def compare_bytes(first: Any, second: Any, nbytes: int) -> int: ...
def find_byte(source: Any, byte: int, nbytes: int) -> Pointer | None: ...

@disjoint_base
class StructBase:
    _memory: Pointer
    _offset: int
    _owns: bool
    @property
    def address(self) -> int:
        """The address of the first byte."""
    def _placed(self, memory: Pointer, offset: int, owns: bool = False) -> Self: ...
    def _allocate(self, members: dict[str, Any]) -> None: ...

@disjoint_base
class StructArrayBase(StructBase):
    _count: int
    _step: int
    _struct: Any
    def __len__(self) -> int: ...
    def __getitem__(self, key: Any, /) -> Any: ...

@final
class MemberAttribute:
    def __init__(
        self,
        offset: int,
        dtype: np.dtype[Any] | None,
        nested: type[StructBase] | None,
        read: Callable[[Any], Any],
        write: Callable[[Any, Any], None],
    ) -> None: ...
    def __get__(self, instance: StructBase | None, owner: type | None = None, /) -> Any: ...
    def __set__(self, instance: StructBase, value: Any, /) -> None: ...
    def __delete__(self, instance: StructBase, /) -> None: ...

@disjoint_base
class StackBase:
    _block: Block
    _used: int
    def __init__(self, size: int) -> None: ...
    def malloc(self, nbytes: int, alignment: int = 16) -> Pointer:
        """Allocate bytes with undefined contents, until the end of the innermost frame."""

@disjoint_base
class FrameBase:
    _stack: StackBase
    def __new__(cls, stack: StackBase) -> Self: ...
    def __enter__(self) -> Any: ...
    def __exit__(self, *exception: object) -> None: ...
