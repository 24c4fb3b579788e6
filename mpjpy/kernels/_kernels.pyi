from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self, final

from numpy.typing import NDArray
from typing_extensions import Buffer, disjoint_base

__pyx_capi__: dict[str, object]

def simd_level() -> Literal["avx2", "portable"]: ...
def loop_nest(
    shape: Sequence[int], strides: Sequence[int], itemsize: int, axis: int
) -> tuple[int, list[tuple[int, int, bool]]]: ...
def use_simd(wanted: bool) -> None: ...

@disjoint_base
class Element:
    def __new__(cls, pieces: Iterable[tuple[int, int, int]]) -> Self: ...
    @property
    def nbytes(self) -> int: ...

@final
class Layout:
    def __init__(
        self,
        owner: object,
        address: int,
        shape: Sequence[int],
        strides: Sequence[int],
        element: Element,
        axis: int = -1,
        indexes: Buffer | NDArray[Any] | None = None,
    ) -> None: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def grain(self) -> int: ...
    def pack(self, target: Buffer | NDArray[Any], start: int = 0) -> None: ...
    def unpack(self, source: Buffer | NDArray[Any], start: int = 0) -> None: ...

@final
class Borrowed: ...

@final
class ExactSum: ...

@disjoint_base
class Cursor:
    @property
    def remaining(self) -> int: ...
    def pack(self, target: Any) -> None: ...
    def unpack(self, source: Any) -> None: ...
