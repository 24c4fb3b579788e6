from collections import deque
from collections.abc import Callable
from typing import final

from mpjpy.comm._context import Context
from mpjpy.comm._flow import Flow
from mpjpy.comm._local import LocalTransport
from mpjpy.comm._traffic import Traffic
from mpjpy.comm._transport import Inbox, Link, Transport

@final
class Farewell:
    reason: str
    collectives: int
    received: int
    refused: frozenset[int]

@final
class Engine(Inbox):
    local: LocalTransport
    contexts: dict[int, Context]
    traffic: Traffic
    flow: Flow
    late: list[tuple[int, int]]
    notes: deque[tuple[Link, bytes]]
    watchdog: Callable[[], None] | None
    rank: int
    def __init__(self, local: LocalTransport) -> None: ...
    def add_transport(self, transport: Transport, one_thread: bool) -> None: ...
    def new_context(self) -> Context: ...
    @property
    def idle(self) -> bool: ...
    def send_note(self, link: Link, note: bytes) -> None: ...
    def close(self, context: Context, reason: str) -> list[tuple[int, int]]: ...
