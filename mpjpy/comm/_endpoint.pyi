from typing import Any, Final, final

from typing_extensions import disjoint_base

from mpjpy.comm._context import Context, Pending
from mpjpy.comm._engine import Engine
from mpjpy.comm._request import Request
from mpjpy.comm.status import Status

ANY_SOURCE: Final[int]
ANY_TAG: Final[int]
PROC_NULL: Final[int]

@disjoint_base
class Endpoint:
    _engine: Engine
    _context: Context
    byteorder: str | None
    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    def send(
        self,
        payload: Any,
        dest: int,
        tag: int = 0,
        *,
        byteorder: str | None = None,
        sync: bool = False,
        timeout: float | None = None,
    ) -> None: ...
    def isend(
        self,
        payload: Any,
        dest: int,
        tag: int = 0,
        *,
        byteorder: str | None = None,
        sync: bool = False,
    ) -> Request: ...
    def recv(
        self,
        source: int = ...,
        tag: int = ...,
        *,
        out: Any = None,
        status: Status | None = None,
        timeout: float | None = None,
    ) -> Any: ...
    def irecv(
        self, source: int = ..., tag: int = ..., *, out: Any = None, status: Status | None = None
    ) -> Request: ...
    def sendrecv(
        self,
        payload: Any,
        dest: int,
        source: int = ...,
        *,
        sendtag: int = 0,
        recvtag: int = ...,
        out: Any = None,
        status: Status | None = None,
        byteorder: str | None = None,
        timeout: float | None = None,
    ) -> Any: ...
    def probe(
        self, source: int = ..., tag: int = ..., *, timeout: float | None = None
    ) -> Status: ...
    def iprobe(self, source: int = ..., tag: int = ...) -> Status | None: ...

@final
class Probe(Pending): ...
