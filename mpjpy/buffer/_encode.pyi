from typing import Any, final

from mpjpy.kernels import Cursor

@final
class Outgoing(Cursor):
    @property
    def big(self) -> bool: ...
    def to_bytes(self) -> bytes: ...

def encode(payload: Any, order: int, c_order: bool = False, checksum: bool = False) -> Outgoing: ...
