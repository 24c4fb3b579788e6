"""Brings the ranks' records to one rank when a job ends, and publishes them there.

At a normal end rank 0 collects: it asks every rank to send its record once it leaves. After a
failure the rank that failed collects, and the others answer at once, from their progress threads
if they are computing. Of several ranks that fail together, the lowest collects.
"""

import contextlib
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from pathlib import Path

import msgpack

from mpjpy import settings
from mpjpy.diagnostics.tracing.clocks import align
from mpjpy.diagnostics.tracing.profiles import report
from mpjpy.diagnostics.tracing.records import RankRecord, packed_record
from mpjpy.diagnostics.tracing.totals import profile_of
from mpjpy.diagnostics.tracing.traces import write_trace
from mpjpy.diagnostics.tracing.wait_states import find_waiting
from mpjpy.engine import (
    Endpoint,
    Engine,
    send_collector_note,
    take_arrived_messages,
    wait_until,
)
from mpjpy_system.exit_hooks import fail_at_exit

_CALLS_IN_A_TRACE, _CALLS_FOR_A_PROFILE, _LEAST_CALLS_OF_A_RANK = 200_000, 20_000, 200
# Seconds that a failed rank waits for the others' records, or for another rank that collects.
_WAIT_FOR_RECORDS, _WAIT_FOR_COLLECTOR = 3, 60


class _CollectorNote(IntEnum):
    """The kinds of control message that the ranks' collectors send each other."""

    SEND_WHEN_LEAVING = 0
    SEND_NOW = 1  # the sender has failed
    RECORD = 2
    PUBLISHED = 3  # so other failed ranks may end the job


class RecordCollector:
    """One rank's side of the exchange: it answers requests, and keeps the records that come."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.records: dict[Endpoint, bytes] = {}
        self.failed_ranks: set[int] = set()
        self.is_published = False
        self._due_when_leaving: dict[Endpoint, int] = {}

    def serve(self) -> None:
        # A note is removed only after it was read, so an interrupt loses none. Two threads may
        # then both read one, which does no harm.
        notes = self.engine.collector_notes
        for note in notes.copy():
            self._read(*note)
            with contextlib.suppress(ValueError):
                notes.remove(note)
        if self.engine.is_leaving:
            for endpoint, most in self._due_when_leaving.copy().items():
                self.send(endpoint, _CollectorNote.RECORD, packed_record(self.engine, most))
                self._due_when_leaving.pop(endpoint, None)

    def send(self, endpoint: Endpoint, kind: _CollectorNote, value: int | bytes = 0) -> None:
        if endpoint.lost is None:
            send_collector_note(
                self.engine, endpoint, msgpack.packb((kind, self.engine.rank, value))
            )

    def _read(self, endpoint: Endpoint, note: bytes) -> None:
        kind, rank, value = msgpack.unpackb(note)
        if kind == _CollectorNote.SEND_WHEN_LEAVING:
            self._due_when_leaving[endpoint] = value
        elif kind == _CollectorNote.SEND_NOW:
            self.failed_ranks.add(rank)
            self.send(endpoint, _CollectorNote.RECORD, packed_record(self.engine, value))
        elif kind == _CollectorNote.RECORD:
            self.records[endpoint] = value
        else:
            self.is_published = True


class _RecordedJob:
    """The job whose records this process may have to collect.

    `endpoint` leads to each of its ranks. It is None if this rank cannot reach them all.
    """

    def __init__(
        self, collector: RecordCollector, size: int, endpoint: Callable[[int], Endpoint] | None
    ) -> None:
        self.collector, self.engine = collector, collector.engine
        self.size, self.endpoint = size, endpoint

    def collect_at_exit(self) -> None:
        if self.endpoint is None or self.engine.rank == 0:
            failed = self.collector.failed_ranks
            self._collect(_CollectorNote.SEND_WHEN_LEAVING, None, gives_up=lambda: bool(failed))

    def collect_after_failure(self) -> None:
        engine, collector = self.engine, self.collector

        def lower_rank_has_failed() -> bool:
            return min(collector.failed_ranks, default=self.size) < engine.rank

        take_arrived_messages(engine)  # to learn what has arrived
        if not collector.failed_ranks and self._collect(
            _CollectorNote.SEND_NOW, _WAIT_FOR_RECORDS, gives_up=lower_rank_has_failed
        ):
            for endpoint in self._others():
                collector.send(endpoint, _CollectorNote.PUBLISHED)
            wait_until(engine, lambda: engine.idle, _WAIT_FOR_RECORDS)
        wait_until(engine, lambda: collector.is_published, _WAIT_FOR_COLLECTOR)

    def _others(self) -> list[Endpoint]:
        if self.endpoint is None:
            return []
        return [self.endpoint(rank) for rank in range(self.size) if rank != self.engine.rank]

    def _collect(
        self, request: _CollectorNote, timeout: float | None, gives_up: Callable[[], bool]
    ) -> bool:
        """Ask the other ranks, wait for their records and publish them. Tell whether it did."""
        collector, most = self.collector, _calls_per_rank(self.size)
        if collector.is_published:
            return False
        own, awaited = packed_record(self.engine, most), self._others()
        for endpoint in awaited:
            collector.send(endpoint, request, most)

        def is_over() -> bool:
            while awaited and (awaited[-1] in collector.records or awaited[-1].lost is not None):
                awaited.pop()
            return not awaited or gives_up()

        wait_until(self.engine, is_over, timeout)
        if gives_up():
            return False
        collector.is_published, path = True, settings.TRACE
        if path is not None and self.endpoint is None:
            path = path.with_name(f"{path.stem}.{self.engine.rank}{path.suffix}")
        if not _publish([own, *collector.records.values()], self.size, path):
            fail_at_exit()
        return True


_job: _RecordedJob | None = None


def enter_job(engine: Engine, size: int, endpoint: Callable[[int], Endpoint] | None) -> None:
    """Tell which ranks this process's job has. A later call may know a larger job."""
    global _job
    if engine.recorder is not None and (endpoint is not None or _job is None):
        assert isinstance(engine.collector, RecordCollector)
        _job = _RecordedJob(engine.collector, size, endpoint)


def at_exit() -> None:
    """Call this once the rank has left. Rank 0 waits until the others leave, or one fails."""
    if _job is not None:
        _job.collect_at_exit()


def after_failure() -> None:
    """Save what has been recorded, before the job is ended."""
    if _job is not None and not (_job.engine.inherited or _job.engine.silent):
        _job.collect_after_failure()


def publish_threads(engines: Sequence[Engine]) -> None:
    """Publish what ranks that were threads have recorded, if anything."""
    if engines[0].recorder is not None:
        records = [packed_record(engine, _calls_per_rank(len(engines))) for engine in engines]
        _publish(records, len(engines), settings.TRACE)


def _calls_per_rank(size: int) -> int:
    calls = _CALLS_IN_A_TRACE if settings.TRACE else _CALLS_FOR_A_PROFILE
    return max(calls // size, _LEAST_CALLS_OF_A_RANK)


def _publish(packed: Sequence[bytes], size: int, path: Path | None) -> bool:
    """Write the trace and print the profile, as the settings say. Tell whether that worked."""
    records = sorted(map(RankRecord.unpack, filter(None, packed)), key=lambda record: record.rank)
    messages = align(records)
    find_waiting(records)
    profile = profile_of(records, size)
    try:
        if path is not None:
            write_trace(path, profile, records, messages)
    except OSError as error:
        print(f"mpjpy: cannot write the trace: {error}\n{report(profile)}", file=sys.stderr)
        return False
    if settings.PROFILE:
        sys.stdout.flush()
        print(report(profile, is_traced=path is not None), file=sys.stderr, flush=True)
    return True
