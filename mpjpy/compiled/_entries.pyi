from collections.abc import Callable
from enum import IntEnum
from typing import Any, Final, final

from numpy.typing import NDArray

METHODS: Final[dict[str, str]]

class ArgumentKind(IntEnum):
    ARRAY = 0
    READ_ONLY_ARRAY = 1
    NUMBER = 2
    TEXT = 3
    NONE = 4

@final
class XlaCall:
    number: int
    def __init__(
        self,
        function: Callable[[list[NDArray[Any]], list[NDArray[Any]]], object],
        inputs: list[NDArray[Any]],
        outputs: list[NDArray[Any]],
        on_error: Callable[[BaseException], object],
    ) -> None: ...
    def release(self) -> None: ...

def numba_entry() -> int: ...
def xla_handler() -> object: ...
