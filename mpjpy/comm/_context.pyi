from collections.abc import Callable
from typing import final

from typing_extensions import disjoint_base

from mpjpy.comm._engine import Farewell
from mpjpy.comm._matching import Entry, Queue
from mpjpy.comm._transport import Link

@final
class Peer:
    link: Link
    messages_sent: int
    bytes_sent: int
    messages_received: int
    bytes_received: int
    wait_seconds: float

@final
class Context:
    number: int
    rank: int
    size: int
    peers: list[Peer | None]
    unexpected: Queue
    gone: dict[int, Farewell]
    closed: bool
    broken: str | None
    call: str | None
    collectives: int
    def __init__(self, number: int) -> None: ...
    def attach(self, rank: int, size: int, connect: Callable[[int], tuple[Link, int]]) -> None: ...
    def peer(self, rank: int) -> Peer: ...

@disjoint_base
class Pending(Entry):
    context: Context | None
    done: bool
    nbytes: int

@final
class Send(Pending):
    sync: bool

@final
class Receive(Pending):
    matched: bool

@final
class Message(Entry): ...
