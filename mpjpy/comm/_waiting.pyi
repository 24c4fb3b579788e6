from collections.abc import Callable
from typing import final

from mpjpy.comm._context import Pending
from mpjpy.comm._engine import Engine

@final
class Condition(Pending):
    def __init__(self, check: Callable[[], bool]) -> None: ...

def seconds(timeout: float | None) -> float: ...
def wait_until(engine: Engine, check: Callable[[], bool], timeout: float | None = None) -> bool: ...
