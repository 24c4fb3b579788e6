from typing import Any

from typing_extensions import disjoint_base

@disjoint_base
class Cursor:
    @property
    def remaining(self) -> int: ...
    def pack(self, target: Any) -> None: ...
    def unpack(self, source: Any) -> None: ...
