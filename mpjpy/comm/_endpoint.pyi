from typing import Any, Final, final

from typing_extensions import disjoint_base

from mpjpy.comm._context import Context, Pending
from mpjpy.comm._engine import Engine
from mpjpy.comm._request import Request
from mpjpy.comm.status import Status

ANY_SOURCE: Final[int]
"""As a `source`, matches a message from any rank."""
ANY_TAG: Final[int]
"""As the `tag` of a receive, matches any tag."""
PROC_NULL: Final[int]
"""As a `dest` or a `source`, no rank: the call ends at once, and a receive returns its `out`."""

@disjoint_base
class Endpoint:
    _engine: Engine
    _context: Context
    byteorder: str | None
    """The default for this rank's sends, collectives and plans. None: as it lies in memory."""
    @property
    def rank(self) -> int:
        """This rank's number, from 0."""

    @property
    def size(self) -> int:
        """The number of ranks."""

    def send(
        self,
        payload: Any,
        dest: int,
        tag: int = 0,
        *,
        byteorder: str | None = None,
        sync: bool = False,
        timeout: float | None = None,
    ) -> None:
        """Send `payload` to rank `dest`, and return once it may be changed again.

        With `sync`, also wait until a receive has matched it. Past `timeout` seconds it raises
        TimeoutError, whose `.request` is the send, still pending.
        """

    def isend(
        self,
        payload: Any,
        dest: int,
        tag: int = 0,
        *,
        byteorder: str | None = None,
        sync: bool = False,
    ) -> Request:
        """Start a send, and return its Request. All packing is done when this returns."""

    def recv(
        self,
        source: int = ANY_SOURCE,
        tag: int = ANY_TAG,
        *,
        out: Any = None,
        status: Status | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Receive the oldest message that matches, into `out` if that is given, and return it.

        `status`, a Status, is filled in. A receive that times out has taken no message.
        """

    def irecv(
        self,
        source: int = ANY_SOURCE,
        tag: int = ANY_TAG,
        *,
        out: Any = None,
        status: Status | None = None,
    ) -> Request:
        """Start a receive of any size, and return its Request. It advances in mpjpy's calls."""

    def sendrecv(
        self,
        payload: Any,
        dest: int,
        source: int = ANY_SOURCE,
        *,
        sendtag: int = 0,
        recvtag: int = ANY_TAG,
        out: Any = None,
        status: Status | None = None,
        byteorder: str | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Send and receive at once, and return what was received. `out` may overlap `payload`."""

    def probe(
        self, source: int = ANY_SOURCE, tag: int = ANY_TAG, *, timeout: float | None = None
    ) -> Status:
        """Wait until a matching message has arrived, and return its Status without taking it."""

    def iprobe(self, source: int = ANY_SOURCE, tag: int = ANY_TAG) -> Status | None:
        """Return the Status of a matching message that has arrived, or else None."""

@final
class Probe(Pending): ...
