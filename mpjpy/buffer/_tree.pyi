from typing import Any, final

@final
class Slot: ...

@final
class Tree:
    def extension(self, code: int, data: bytes) -> Any: ...
