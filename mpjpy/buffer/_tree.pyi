from typing import Any, final

@final
class Slot: ...

@final
class Tree:
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
