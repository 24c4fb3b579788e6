"""The base of `Grid.dump` and `Grid.load`: phases in which one rank's error is raised on all."""

import contextlib
import errno
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mpjpy import errors
from mpjpy.collectives import Collective, checked_root
from mpjpy.comm import Comm, collective
from mpjpy.decomposition.geometry import Decomposition
from mpjpy.decomposition.grid_arguments import signature_of
from mpjpy.files.drafts import current_identity, current_path

SAME_FILE_ADVICE = (
    "every rank must see the same file; otherwise pass root=, so that only one touches it"
)
# A tick of a file server's clock is a few milliseconds, or a second on old file systems.
_CLOCK_TICKS = 0.02, 0.02, 1.05, 1.05


class CollectiveFileCall(contextlib.ExitStack):
    """One collective call on a file. Leaving it as a context closes what it has opened.

    The `leader` is the rank that reads or writes the metadata: the `root` if there is one, and
    otherwise rank 0. With a root, no other rank `opens_file`.
    """

    path: Path
    root: int | None

    def __init__(
        self, comm: Comm, decomposition: Decomposition, name: str, timeout: float | None
    ) -> None:
        super().__init__()
        self.comm, self.decomposition, self.rank = comm, decomposition, comm.rank
        self._name, self.timeout = name, timeout

    def begin(self) -> Collective:
        return collective(self.comm, self._name, self.timeout)

    def set_path_and_root(self, path: Any, root: Any) -> tuple[Any, ...]:
        """Check these two arguments, and return the signature that the ranks must agree on."""
        self.root = None if root is None else checked_root(root, self.comm.size)
        self.leader = self.root or 0
        self.is_leader = self.rank == self.leader
        self.opens_file = self.root in (None, self.rank)
        self.path = self._unresolved = Path(os.fsdecode(path) if self.opens_file else "")
        return (*signature_of(self.decomposition), "root=", self.root)

    def resolve_path(self) -> None:
        """Follow the path's links. Call it after all ranks have arrived, as one may change them."""
        if self.opens_file:
            self.path = current_path(self._unresolved)

    def refresh_lookups(self) -> None:
        """Make all ranks that see the same folder see the same file in it. Collective.

        An NFSv3 client notices a change to a folder by its time stamp, and so misses the second of
        two changes in one tick of the server's clock. Then the folder needs a later time stamp.
        """

        def seen() -> list[Any]:
            self.resolve_path()
            folder = self.path.parent.stat().st_ino if self.path.parent.exists() else 0
            return [(folder, current_identity(self.path) or (), self.rank)] * 2

        def extremes(one: list[Any], other: list[Any]) -> list[Any]:
            return [min(one[0], other[0]), max(one[1], other[1])]

        for attempt, seconds in enumerate(_CLOCK_TICKS):
            oldest, newest = self.combined(seen, extremes)
            if oldest[0] != newest[0] or oldest[1] == newest[1]:
                return
            # A client keeps trusting its cache after a change that it made itself. So the ranks
            # that see the newest and the oldest file take turns to renew the time stamp.
            if self.rank == (newest, oldest)[attempt % 2][2]:
                time.sleep(seconds)
                with contextlib.suppress(OSError):
                    os.utime(self.path.parent)
            self.on_all_ranks(lambda: None)
        self.resolve_path()

    def not_a_file(self) -> OSError:
        return OSError(errno.EISDIR if self.path.is_dir() else errno.ESPIPE, "Not a regular file")

    def on_all_ranks(self, work: Callable[[], None]) -> None:
        """Do `work` on every rank, and wait for all."""
        self.combined(work, lambda one, other: None)

    def on_leader(self, work: Callable[[], Any]) -> Any:
        """Do `work` on the leader, and return its result on every rank."""
        return self.combined(
            work if self.is_leader else lambda: None, lambda one, other: one or other
        )

    def combined(self, work: Callable[[], Any], combine: Callable[[Any, Any], Any]) -> Any:
        """Do `work` on every rank, and return the results reduced by `combine`.

        If it fails on any rank, every rank raises the error of the lowest such rank.
        """
        own_error: Exception | None = None
        value, failures = None, []
        try:
            value = work()
        except Exception as error:
            own_error, number = error, error.errno if isinstance(error, OSError) else None
            text = error.strerror if isinstance(error, OSError) and number else str(error)
            text = str(text).removesuffix(" The message is in this error's .payload.")
            failures.append((self.rank, type(error).__name__, number, text, str(self.path)))

        def merged(one: Any, other: Any) -> Any:
            if one[0] or other[0]:
                return sorted(one[0] + other[0])[:1], None
            return [], combine(one[1], other[1])

        with self.begin() as call:
            failures, value = call.agree((), (failures, value), merged)
        if not failures:
            return value
        rank, kind, number, text, path = failures[0]
        if number:
            raise OSError(number, f"{text}, on rank {rank}", path) from own_error
        if kind in vars(errors):
            raise vars(errors)[kind](f"{path}, on rank {rank}: {text}") from own_error
        raise own_error or errors.CollectiveMismatchError(
            f"{self._name} of {path} failed on rank {rank} with {kind}: {text}"
        )
