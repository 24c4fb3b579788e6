"""Puts a deadlock into words: each rank describes its own wait, and one rank joins the lines."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from mpjpy import settings
from mpjpy.engine import (
    TAG_OF_COLLECTIVES,
    Awaited,
    Engine,
    Probe,
    Receive,
    Send,
    describe_part,
    describe_wait,
    name_ranks,
    users_frame,
)
from mpjpy.schedule import Channel

_MOST_LISTED = 3  # parts of a wait, unmatched messages, or ranks that wait alike
_MOST_LINES = 18  # so that a report fits on a screen

WaitPart: TypeAlias = Send | Receive | Probe | Channel


class WaitDescription(NamedTuple):
    """One rank's lines of a report."""

    rank: int
    pattern: str
    """Equal for ranks that wait alike: in the same call and place, whatever the ranks and tags."""
    text: str


class ReportParagraph(NamedTuple):
    """The lines of one rank, which may stand for a group of ranks that wait alike."""

    pattern: str
    group: str
    """Such as "ranks 0-16", or empty if the paragraph is of one rank alone."""
    text: str

    @property
    def height(self) -> int:
        return self.text.count("\n") + 1 + bool(self.group)


def describe_long_wait(engine: Engine, awaited: Awaited, verb: str, doubt: str) -> WaitDescription:
    """Return this rank's call, its place in the program, and the likely cause of the wait."""
    parts = awaited.unfinished()[:_MOST_LISTED]  # none if another thread has just ended the wait
    who = f"rank {engine.rank}"
    if parts and parts[0].context.rank != engine.rank and not parts[0].context.purpose:
        who += f" (rank {parts[0].context.rank} of the communicator that it uses)"
    frame = users_frame()
    place = f"{frame.f_code.co_filename}:{frame.f_lineno}"
    lines = [f"{who} {verb} {describe_wait(awaited)}, at {place}"]
    lines += dict.fromkeys(hint for part in parts for hint in _hints(engine, part))
    if doubt:
        lines.append(doubt)
    first_part_and_hint = " ".join([verb, *map(describe_part, parts[:1]), *lines[1:2]])
    pattern = re.sub(r"\d+", "", first_part_and_hint) + place
    return WaitDescription(engine.rank, pattern, "\n    ".join(lines))


def describe_lines(rank: int, lines: list[str], place: str, doubt: str) -> WaitDescription:
    """Return the description of a wait in another library, which has put it into words itself."""
    text = "\n    ".join([f"rank {rank} {lines[0]}{place}", *lines[1:], *filter(None, [doubt])])
    return WaitDescription(rank, re.sub(r"\d+", "", " ".join(lines[:2])) + place, text)


def stalled_collective(engine: Engine, awaited: Awaited) -> str:
    """Return a warning for a wait behind a non-blocking collective, or "" for any other wait."""
    for part in awaited.unfinished():
        if part.tag == TAG_OF_COLLECTIVES and (part.context.call or "").startswith("i"):
            return (
                f"mpjpy: {describe_long_wait(engine, awaited, 'has waited long in', '').text}, and "
                f"goes on waiting. Rank {part.peer} does not answer. If it has started this "
                f"{part.context.call} and is now blocked in a library that keeps the GIL, such as "
                "petsc4py, the job hangs: wait for the request before that call."
            )
    return ""


def _hints(engine: Engine, part: WaitPart) -> Iterator[str]:
    if isinstance(part, Send):
        if not part.sync:
            yield (
                f"the receiver has no room for these {part.nbytes} bytes before it asks for "
                f"them: MPJPY_MAX_BUFFERED is {settings.MAX_BUFFERED}; receive first, or use "
                "isend or sendrecv"
            )
        return
    near_misses = Counter(
        (message.peer, message.tag, context is not part.context)
        for context in list(engine.contexts.values())
        for message in context.unexpected.entries()
        if message.tag >= 0
        and not context.purpose
        and (part.peer < 0 or message.peer == part.peer or message.tag == part.tag)
    )
    for (source, tag, is_elsewhere), count in near_misses.most_common(_MOST_LISTED):
        where = " on another communicator" if is_elsewhere else ""
        times = f" {count} times" if count > 1 else ""
        yield f"rank {source} sent tag {tag}{where}{times}, which has arrived and does not match"


def extend_report(
    earlier: Sequence[ReportParagraph], waits: Sequence[WaitDescription]
) -> list[ReportParagraph]:
    """Add `waits` to a report as far as there is room. The rarest come first, as likely causes."""
    grouped = {paragraph.pattern for paragraph in earlier if paragraph.group}
    by_pattern: dict[str, list[WaitDescription]] = defaultdict(list)
    for wait in sorted(waits):
        is_shown = (
            wait.pattern in grouped or ReportParagraph(wait.pattern, "", wait.text) in earlier
        )
        if not is_shown:
            by_pattern[wait.pattern].append(wait)
    report, left_out = list(earlier), []
    room = _MOST_LINES - sum(paragraph.height for paragraph in report)
    for alike in sorted(by_pattern.values(), key=len):
        for group in [alike] if len(alike) > _MOST_LISTED else [[wait] for wait in alike]:
            ranks = [wait.rank for wait in group]
            names = name_ranks(ranks) if len(ranks) > 1 else ""
            paragraph = ReportParagraph(group[0].pattern, names, group[0].text)
            room -= paragraph.height
            if room < 0:
                left_out += ranks
            else:
                report.append(paragraph)
    # Only the closing line has no pattern, and a report gets one at most.
    if left_out and all(paragraph.pattern for paragraph in report):
        report.append(ReportParagraph("", "", f"and {name_ranks(sorted(left_out))}"))
    return report


def deadlock_report(paragraphs: Sequence[ReportParagraph], own: WaitDescription | None) -> str:
    """Return the text of a report. The wait `own`, of the rank that shows it, is always in it."""
    lines = []
    for pattern, group, text in paragraphs:
        if own is not None and (own.pattern == pattern if group else own.text == text):
            text, own = own.text, None
        lines.append(f"  {group} wait alike, such as:\n    {text}" if group else f"  {text}")
    if own is not None:
        lines.append(f"  {own.text}")
    return "\n".join(lines)
