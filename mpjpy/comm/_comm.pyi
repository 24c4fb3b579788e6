from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias

from mpi4py import MPI
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from mpjpy.collectives import Collective
from mpjpy.comm.members import Members, Reachable
from mpjpy.engine import ANY_SOURCE, ANY_TAG, Context, PeerStats, Request, Status

_Op: TypeAlias = str | Callable[[Any, Any], Any]

@disjoint_base
class Comm:
    """A group of ranks that exchange messages.

    Get one from `world`, `Comm.from_mpi` or `run_threads`. Every rank must make the same collective
    calls in the same order. A timeout, interrupt or deadlock in one breaks the communicator.
    The end of a `with` block closes it.
    """

    _context: Context
    _members: Members
    byteorder: str | None
    """The default for this rank's sends, collectives and plans. None: as it lies in memory."""
    pickle: bool
    """Whether this rank pickles what cannot travel otherwise, and unpickles what it receives."""
    @staticmethod
    def from_mpi(mpi_comm: MPI.Intracomm) -> Comm:
        """Return a Comm over the ranks of an mpi4py communicator. All of them must call it."""

    @staticmethod
    def of(mpi_comm: MPI.Intracomm | Comm) -> Comm:
        """Return the one Comm of an mpi4py communicator. Collective the first time.

        It lasts until it is closed or that communicator is freed. A Comm is returned as it is.
        """

    @property
    def mpi(self) -> MPI.Intracomm | None:
        """An mpi4py communicator over the same ranks, for your own calls; None without MPI."""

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

    def barrier(self, *, timeout: float | None = None) -> None:
        """Return once every rank has called it."""

    def bcast(
        self, payload: Any = None, root: int = 0, *, out: Any = None, timeout: float | None = None
    ) -> Any:
        """Return the root's `payload` on every rank. Without `out`, the root keeps its object."""

    def scatter(
        self,
        parts: Any = None,
        root: int = 0,
        *,
        axis: int | None = None,
        out: Any = None,
        timeout: float | None = None,
    ) -> Any:
        """Return this rank's item of the root's `parts`.

        With `axis`, `parts` is one array, cut as `np.array_split` cuts; only the root needs it.
        """

    def gather(
        self,
        part: Any,
        root: int = 0,
        *,
        axis: int | None = None,
        out: Any = None,
        timeout: float | None = None,
    ) -> Any:
        """Return the list of every rank's `part` on the root, and None elsewhere.

        With `axis`, return them as `np.concatenate` joins them.
        """

    def allgather(
        self, part: Any, *, axis: int | None = None, out: Any = None, timeout: float | None = None
    ) -> Any:
        """Like `gather`, with the result on every rank."""

    def alltoall(self, parts: Any, *, out: Any = None, timeout: float | None = None) -> Any:
        """Send `parts[r]` to each rank r, and return the list of what each rank sent here."""

    def exchange(
        self, payloads: Mapping[int, Any], *, timeout: float | None = None
    ) -> dict[int, Any]:
        """Send `payloads[r]` to each rank r that it names. Return what was sent here, by rank.

        No rank says from whom it expects anything, and one with nothing to send passes `{}`. The
        result is in rank order. It takes log P rounds, and one message for each long payload.
        """

    def redistribute(
        self,
        array: Any,
        split_axis: int,
        concat_axis: int,
        *,
        out: Any = None,
        timeout: float | None = None,
    ) -> Any:
        """Turn an array that is spread along `concat_axis` into one spread along `split_axis`.

        The new blocks are cut as `np.array_split` cuts. They stream from `array` into `out`,
        with no whole copy unless the two overlap.
        """

    def allreduce(
        self, array: Any, op: _Op = "sum", *, out: Any = None, timeout: float | None = None
    ) -> Any:
        """Combine every rank's array or scalar, element by element. All ranks get the same bits.

        `op` is "sum", "mean", "prod", "min", "max", "land", "lor", "lxor", "band", "bor" or "bxor";
        "minloc" or "maxloc", which give (values, ranks); or a NumPy ufunc. With those, lists,
        tuples and dicts are combined leaf by leaf, in the messages of one call. The dtype is kept,
        but a sum counts booleans in int64, and a mean of integers is a float64. Integers that leave
        their dtype raise OverflowError. NaN wins in min and max, and a tie goes to the lowest rank.

        Any other function gets two whole payloads of any type, in rank order, and returns one. An
        op such as `MPI.SUM` is its name on numbers, arrays and dicts. On a list, tuple, set,
        Counter or text it gives what mpi4py's `allreduce` gives. `out` may be `array`.
        """

    def reduce(
        self,
        array: Any,
        op: _Op = "sum",
        root: int = 0,
        *,
        out: Any = None,
        timeout: float | None = None,
    ) -> Any:
        """Like `allreduce`, with the result on the root and None elsewhere."""

    def reduce_scatter(
        self, array: Any, op: _Op = "sum", *, out: Any = None, timeout: float | None = None
    ) -> Any:
        """Return this rank's part of the `allreduce`, cut along axis 0 as `np.array_split` cuts."""

    def scan(
        self, array: Any, op: _Op = "sum", *, out: Any = None, timeout: float | None = None
    ) -> Any:
        """Return the reduction over ranks 0 to this one."""

    def exscan(
        self, array: Any, op: _Op = "sum", *, out: Any = None, timeout: float | None = None
    ) -> Any:
        """Return the reduction over the ranks before this one; None on rank 0."""

    def exact_sum(self, array: Any, *, timeout: float | None = None) -> Any:
        """Return the sum of all elements on all ranks, rounded once, as `math.fsum` would.

        The bits depend on neither the number of ranks, the cut, the layout nor the processor.
        The result is a Python float, complex or int. Parts may differ in shape, but not in dtype
        unless they are empty or Python numbers. NaN and infinities add as in IEEE arithmetic.
        A list, tuple or dict gives one of the same form, with a sum for each of its leaves.
        """

    def ibarrier(self) -> Request:
        """Start `barrier`, and return its Request.

        Each non-blocking collective takes the arguments of its blocking form, less `timeout`, and
        the request's `wait` gives the same result or error. The input may change as soon as the
        call returns, but `out` must stay untouched until the request ends. All ranks start their
        collectives in one order, and may wait for them in any.
        """

    def ibcast(self, payload: Any = None, root: int = 0, *, out: Any = None) -> Request:
        """Start `bcast`, and return its Request."""

    def iscatter(
        self, parts: Any = None, root: int = 0, *, axis: int | None = None, out: Any = None
    ) -> Request:
        """Start `scatter`, and return its Request."""

    def igather(
        self, part: Any, root: int = 0, *, axis: int | None = None, out: Any = None
    ) -> Request:
        """Start `gather`, and return its Request."""

    def iallgather(self, part: Any, *, axis: int | None = None, out: Any = None) -> Request:
        """Start `allgather`, and return its Request."""

    def ialltoall(self, parts: Any, *, out: Any = None) -> Request:
        """Start `alltoall`, and return its Request."""

    def iallreduce(self, array: Any, op: _Op = "sum", *, out: Any = None) -> Request:
        """Start `allreduce`, and return its Request."""

    def ireduce(self, array: Any, op: _Op = "sum", root: int = 0, *, out: Any = None) -> Request:
        """Start `reduce`, and return its Request."""

    def iexact_sum(self, array: Any) -> Request:
        """Start `exact_sum`, and return its Request."""

    def share(
        self, array: Any = None, root: int = 0, *, timeout: float | None = None
    ) -> NDArray[Any]:
        """Return the root's `array`, read-only, in memory that the ranks of a node share.

        That lives as long as any view of it. Where /dev/shm has no room, each rank gets a copy.
        """

    def dup(self, *, timeout: float | None = None) -> Comm:
        """Return a communicator over the same ranks whose messages never meet this one's."""

    def split(
        self, color: int | None, key: int = 0, *, timeout: float | None = None
    ) -> Comm | None:
        """Return a communicator of the ranks with this `color`, ordered by `key`.

        The color None, or `MPI.UNDEFINED`, gives None.
        """

    def stats(self) -> dict[int, PeerStats]:
        """Return the messages, bytes and waiting time for each rank that this one has talked to."""

    def close(self) -> None:
        """Leave the communicator, without waiting for the others. What was sent still arrives.

        It raises the error of any request that has failed unseen.
        """

    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

def connect(context: Context, members: Reachable, rank: int, numbers: Sequence[int]) -> Comm: ...
def collective(comm: Comm, name: str, timeout: float | None = None) -> Collective: ...
