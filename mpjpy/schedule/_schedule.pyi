from typing import ClassVar, Literal, final

from mpjpy.engine import Context, Engine

@final
class Channel:
    kind: ClassVar[Literal["channel"]]
    done: ClassVar[bool]
    context: Context
    tag: int
    @property
    def peer(self) -> int: ...

def close_routes(engine: Engine) -> bool: ...
