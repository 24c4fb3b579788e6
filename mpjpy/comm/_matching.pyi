from typing import Any, final

from typing_extensions import disjoint_base

@disjoint_base
class Entry:
    @property
    def peer(self) -> int: ...
    @property
    def tag(self) -> int: ...

@final
class Queue:
    def __init__(self, holds_messages: bool) -> None: ...
    def entries(self) -> list[Any]: ...
