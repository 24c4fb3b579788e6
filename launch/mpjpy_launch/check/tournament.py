"""Lets every pair of ranks meet. Rank 0 calls the rounds and collects what they find.

It uses no collectives, since one that times out cannot tell who is missing.
"""

import contextlib
import platform
import time
from collections.abc import Iterator
from typing import Any

from mpjpy import Comm, Error, PeerError, settings
from mpjpy_launch.check import values
from mpjpy_launch.check.pair import Outcome, PairCheck
from mpjpy_launch.check.results import Failure, Member, Pair, Results
from mpjpy_launch.check.watchdog import Watchdog

LEAST_START_SECONDS = 20
_TAG = 0
_UNKNOWN = Member("unknown host", "", [])


def rounds(size: int) -> Iterator[list[Pair]]:
    """Yield rounds in which no rank plays twice, until every pair has met once."""
    circle = size - 1 + size % 2
    for turn in range(circle):
        pairs = [((turn + i) % circle, (turn - i) % circle) for i in range(1, circle // 2 + 1)]
        if circle < size:
            pairs.append((turn, circle))
        yield [(min(pair), max(pair)) for pair in pairs]


class Silence(Exception):
    """Rank 0 no longer answers. `results` holds what only this rank knows."""

    def __init__(self, results: Results) -> None:
        self.results = results


class Player:
    """What every rank does."""

    def __init__(self, comm: Comm, timeout: float, watchdog: Watchdog) -> None:
        self.comm, self.timeout, self.watchdog = comm, timeout, watchdog
        self.grace = min(max(timeout / 4, 1), 10)
        self.me = Member(platform.node(), settings.BRIDGE_JOB, list(values.dtypes()))
        self.results = Results([_UNKNOWN] * comm.size)
        self.results.members[comm.rank] = self.me
        self._pair: PairCheck | None = None
        self._begin(LEAST_START_SECONDS)

    def _begin(self, at_least: float = 0) -> None:
        seconds = max(self.timeout, at_least)
        # Each deadline leaves the one before it time to name the cause.
        self._reports_due = time.monotonic() + seconds + self.grace
        self.watchdog.arm(seconds + 4 * self.grace, self._stuck)

    def _stuck(self) -> str:
        text = f"{self.results.name(self.comm.rank)} is stuck in a call of its transport"
        if pair := self._pair:
            text += f", with {self.results.name(pair.peer)}: {pair.case}"
        return text

    def _take(self, source: int, deadline: float) -> Any:
        # Even past the deadline, a message that has arrived needs a moment to be taken.
        return self.comm.irecv(source, _TAG).wait(max(deadline - time.monotonic(), 0.02))

    def _meet(self, peer: int, verify: bool) -> Outcome:
        theirs = self.results.members[peer].dtypes
        shared = sorted(name for name in self.me.dtypes if verify and name in theirs)
        self._pair = PairCheck(self.comm, peer, self.timeout)
        outcome = self._pair.run(shared)
        self._pair = None
        return outcome

    def _lost(self, rank: int, case: str, error: Exception) -> None:
        problem = "no answer" if isinstance(error, TimeoutError) else str(error)
        self.results.failures.append(Failure(rank, self.comm.rank, case, problem, silent=True))


class Follower(Player):
    def follow(self) -> tuple[int, bool]:
        """Play as rank 0 says. Return the exit status, and whether the job must be cut short."""
        try:
            self.comm.isend(tuple(self.me), 0, _TAG)
            while True:
                order, *details = self._take(0, self._reports_due + 2 * self.grace)
                self._begin()
                if order == "members":
                    self.results.members = [Member(*member) for member in details]
                elif order == "meet":
                    outcome = self._meet(*details)
                    self.results.failures = [Failure(*failure) for failure in outcome.failures]
                    self.comm.isend(tuple(outcome), 0, _TAG)
                elif order == "end":
                    return details[0], details[1]
        except (TimeoutError, Error) as error:
            self._lost(0, "the call for the next round", error)
            raise Silence(self.results) from None


class Leader(Player):
    def call_roll(self) -> None:
        """Learn who the other ranks are, and tell them."""
        for rank in range(1, self.comm.size):
            try:
                self.results.members[rank] = Member(*self._take(rank, self._reports_due))
            except (TimeoutError, Error) as error:
                self._lost(rank, "its first message", error)
        self._tell_all("members", *map(tuple, self.results.members))

    def lead(self) -> Results:
        """Call all rounds, or those up to the first in which a rank falls silent."""
        for pairs in rounds(self.comm.size):
            if not self.results.stopped:
                self._play(pairs, verify=True)
        self._measure_again()
        self._begin()
        return self.results

    def end(self, status: int) -> None:
        self._tell_all("end", status, self.results.stopped)

    def _tell(self, rank: int, *order: Any) -> None:
        # A rank that has gone is named when its report is missed.
        with contextlib.suppress(PeerError):
            self.comm.isend(order, rank, _TAG).test()

    def _tell_all(self, *order: Any) -> None:
        for rank in range(1, self.comm.size):
            self._tell(rank, *order)

    def _play(self, pairs: list[Pair], verify: bool) -> None:
        self._begin()
        peers = dict(pairs) | {high: low for low, high in pairs}
        for rank in range(1, self.comm.size):
            self._tell(rank, *(("meet", peers[rank], verify) if rank in peers else ("rest",)))
        for rank, peer in sorted(peers.items()):
            try:
                if rank == 0:
                    outcome = self._meet(peer, verify)
                else:
                    outcome = Outcome(*self._take(rank, self._reports_due))
            except (TimeoutError, Error) as error:
                self._lost(rank, f"its report on {self.results.name(peer)}", error)
            else:
                self._record((rank, peer), outcome)

    def _record(self, link: Pair, outcome: Outcome) -> None:
        results = self.results
        results.messages += outcome.messages
        results.failures += [Failure(*failure) for failure in outcome.failures]
        if outcome.latency and outcome.bandwidth:
            results.latency[link] = min(outcome.latency, results.latency.get(link, outcome.latency))
            results.bandwidth[link] = max(outcome.bandwidth, results.bandwidth.get(link, 0))

    def _slow_pairs(self) -> set[Pair]:
        slow = self.results.slow_latency() | self.results.slow_bandwidth()
        return {(min(link), max(link)) for link in slow}

    def _measure_again(self) -> None:
        """Time each slow pair alone, since the others of its round may have been in its way."""
        done: set[Pair] = set()
        slow_cables: set[frozenset[str]] = set()
        # A better time for one link can make others look slow.
        while suspects := self._slow_pairs() - done:
            done |= suspects
            for pair in sorted(suspects):
                hosts = frozenset(self.results.members[rank].host for rank in pair)
                if self.results.stopped or hosts in slow_cables:
                    continue
                self._play([pair], verify=False)
                if len(hosts) == 2 and pair in self._slow_pairs():
                    slow_cables.add(hosts)
