from collections.abc import Hashable
from typing import final

from mpjpy.comm._transport import Link, Transport

@final
class LocalTransport(Transport):
    def __init__(self, identity: Hashable, crowded: bool = False) -> None: ...
    @property
    def identity(self) -> Hashable: ...
    def link(self, other: LocalTransport) -> Link: ...
