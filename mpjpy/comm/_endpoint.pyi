from typing import Any

from typing_extensions import disjoint_base

from mpjpy.engine import ANY_SOURCE, ANY_TAG, Context, Request, Status

@disjoint_base
class Endpoint:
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
        copy: bool = True,
        byteorder: str | None = None,
        sync: bool = False,
    ) -> Request:
        """Start to send the values that `payload` has now, and return the Request.

        With `copy=False` it may be sent from where it lies, and must stay unchanged until the
        request ends.
        """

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
        """Start a receive of any size, and return its Request."""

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
        """Return the Status of a matching message that has arrived, or else None.

        Once none can come any more it returns None one last time, and then raises PeerError.
        """

def endpoint_of(context: Context) -> Endpoint: ...
