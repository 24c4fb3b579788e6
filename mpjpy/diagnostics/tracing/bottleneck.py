"""Names a job's bottleneck in one sentence."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

_WORTH_NAMING = 0.1  # of the ranks' time
# A row has many small calls from this count on each rank, below this mean size and duration.
_MANY_CALLS, _SMALL_BYTES, _SMALL_SECONDS = 1000, 4096, 500e-6
_LONGEST_CHAIN = 200  # of ranks that wait for each other, through which a delay is traced


class ProfileRow:
    """The calls of one name on one line, with their seconds on each rank."""

    def __init__(self, place: str, call: str) -> None:
        self.place, self.call = place, call
        self.calls = self.sent = self.received = 0
        self.seconds: dict[int, float] = defaultdict(float)
        self.waiting: dict[int, float] = defaultdict(float)
        self.waited_for: list[tuple[int, int, float]] = []  # rank, peer and seconds

    def add(
        self,
        rank: int,
        calls: int,
        sent: int,
        received: int,
        seconds: float,
        waiting: float,
        waited_for: Iterable[tuple[int, float]],
    ) -> None:
        self.calls, self.sent = self.calls + calls, self.sent + sent
        self.received += received
        self.seconds[rank] += seconds
        self.waiting[rank] += waiting
        self.waited_for += [(rank, peer, seconds) for peer, seconds in waited_for if peer != rank]

    @property
    def has_many_small_calls(self) -> bool:
        return (
            self.calls >= _MANY_CALLS * len(self.seconds)
            and max(self.sent, self.received) < _SMALL_BYTES * self.calls
            and sum(self.seconds.values()) < _SMALL_SECONDS * self.calls
        )

    def __str__(self) -> str:
        return f"{self.call} at {self.place}"


def bottleneck(rows: Sequence[ProfileRow], elapsed: float) -> str:
    """Return the sentence. `rows` are sorted by time, and `elapsed` sums the ranks' run times."""
    if not rows or elapsed <= 0:
        return "Nothing stands out: the job made no calls."
    small = [row for row in rows if row.has_many_small_calls]
    others = [row for row in rows if not row.has_many_small_calls]
    inside = sum(sum(row.seconds.values()) for row in rows) / elapsed
    in_small_calls = sum(sum(row.seconds.values()) for row in small) / elapsed
    waiting = sum(sum(row.waiting.values()) for row in others) / elapsed
    moving = inside - in_small_calls - waiting
    if max(in_small_calls, waiting, moving) < _WORTH_NAMING:
        return f"Nothing stands out: the ranks spend {inside:.0%} of their time communicating."
    if in_small_calls >= max(waiting, moving):
        row = small[0]
        return (
            f"Many small calls take {in_small_calls:.0%} of the ranks' time, most of all {row}: "
            f"{row.calls:,} calls of about {max(row.sent, row.received) // row.calls:,} bytes, "
            "which fewer and larger ones would replace."
        )
    if moving > waiting:
        row = max(others, key=lambda r: sum(r.seconds.values()) - sum(r.waiting.values()))
        return f"Moving data takes {moving:.0%} of the ranks' time, most of all in {row}."
    row = max(others, key=lambda row: sum(row.waiting.values()))
    caused = _waiting_caused(others)
    straggler = max(caused, key=caused.__getitem__, default=None)
    if straggler is not None and caused[straggler] > waiting * elapsed / 2:
        return (
            f"The others wait for rank {straggler}, most of all in {row}; "
            f"waiting takes {waiting:.0%} of the ranks' time."
        )
    return (
        f"Waiting takes {waiting:.0%} of the ranks' time, most of all in {row}, "
        "but no one rank holds up the others."
    )


def _waiting_caused(rows: Sequence[ProfileRow]) -> dict[int, float]:
    """Return the seconds of waiting that each rank has caused.

    A rank is first charged with all the time that others have waited for it. If it has waited
    itself, it passes that share of the charge on to the ranks that it has waited for.
    """
    waits: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for row in rows:
        for rank, peer, seconds in row.waited_for:
            waits[rank][peer] += seconds
    for peers in waits.values():  # the rows may have had a part taken off again
        peers.update({peer: 0 for peer, seconds in peers.items() if seconds < 0})
    own_waiting = {rank: sum(peers.values()) for rank, peers in waits.items()}
    charges: dict[int, float] = defaultdict(float)
    lateness: dict[int, float] = defaultdict(float)  # the longest that any rank waited for it
    for peers in waits.values():
        for peer, seconds in peers.items():
            charges[peer] += seconds
            lateness[peer] = max(lateness[peer], seconds)
    caused: dict[int, float] = defaultdict(float)
    for _ in range(min(len(charges), _LONGEST_CHAIN)):
        current, charges = charges, defaultdict(float)
        for rank, seconds in current.items():
            passed_on = min(own_waiting.get(rank, 0) / lateness[rank], 1) if lateness[rank] else 0
            caused[rank] += seconds * (1 - passed_on)
            if passed_on:
                for peer, waited in waits[rank].items():
                    charges[peer] += seconds * passed_on * waited / own_waiting[rank]
    return caused
