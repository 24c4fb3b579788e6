from collections import deque
from collections.abc import Callable
from typing import final

from mpjpy.comm._context import Context
from mpjpy.comm._local import LocalTransport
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
    held: int
    late: list[tuple[int, int]]
    notes: deque[tuple[Link, bytes]]
    events: int
    watchdog: Callable[[], None] | None
    silent: bool
    rank: int
    def __init__(self, local: LocalTransport) -> None: ...
    def add_transport(self, transport: Transport, one_thread: bool) -> None: ...
    def new_context(self) -> Context: ...
    @property
    def idle(self) -> bool: ...
    def is_receiving(self, link: Link) -> bool: ...
    def send_note(self, link: Link, note: bytes) -> None: ...
    def close(self, context: Context, reason: str) -> list[tuple[int, int]]: ...
