"""Carries frames of any sizes through a Mover, in steps of bounded memory.

In the first step every frame gets a slot of one size. Its header there tells the receiver how
much follows, so no counts are exchanged.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from mpjpy.codec import Incoming, Outgoing, frame_size
from mpjpy.comm._channel import Call, start_frame
from mpjpy.comm.collectives.base import SLAB, Bytes, Cuts, packed, scratch
from mpjpy.errors import Error
from mpjpy.wire import FRAME_HEADER_SIZE, ArrayHeader

Step = Callable[[Bytes, Cuts, list[int]], Bytes]
"""Given this rank's packed parts and the lengths that it will get, returns those bytes."""

_SLOT = 1024


def stream(
    call: Call,
    signature: tuple[Hashable, ...],
    size: int,
    frames: Sequence[Outgoing],
    sources: int,
    step: Step,
    destinations: Callable[[list[ArrayHeader] | None], Sequence[Any]],
    headed: bool = False,
) -> list[Incoming]:
    """Agree on the call, send `frames`, and receive `sources` frames.

    `destinations` gives each one's `out`. If `headed`, and all ranks send only arrays, it gets
    their headers.
    """
    heads = [frame.array_head_size for frame in frames]
    mine = [
        max((f.remaining for f in frames), default=0),
        _SLOT + max(heads, default=0),
        0 in heads,
    ]
    longest, slot, mixed = call.agree(signature, np.array(mine, np.int64), np.maximum).tolist()
    slot = min(slot, longest)

    got = step(*_pack(frames, [slot] * len(frames)), [slot] * sources)
    starts = [got[at * slot : (at + 1) * slot] for at in range(sources)]
    starts = [start[: frame_size(start[:FRAME_HEADER_SIZE].tobytes())] for start in starts]
    headers = None
    if headed and not mixed:
        headers = [ArrayHeader.parse(start[FRAME_HEADER_SIZE:].data) for start in starts]
    arriving = list(map(start_frame, starts, destinations(headers)))

    chunk = max(SLAB // size, _SLOT)
    for _ in range(slot, longest, chunk):
        lengths = [min(frame.remaining, chunk) for frame in arriving]
        got = step(*_pack(frames, [min(frame.remaining, chunk) for frame in frames]), lengths)
        for frame, length, start in zip(arriving, *packed(lengths), strict=False):
            frame.unpack(got[start : start + length])
    return arriving


def _pack(frames: Sequence[Outgoing], lengths: list[int]) -> tuple[Bytes, Cuts]:
    data, cuts = scratch(sum(lengths)), packed(lengths)
    for frame, length, start in zip(frames, *cuts, strict=False):
        used = start + min(length, frame.remaining)
        frame.pack(data[start:used])
        data[used : start + length] = 0
    return data, cuts


def results(arrived: Sequence[Incoming], rank: int) -> list[Any]:
    """Return the value from each rank. An error's payload holds all of them."""
    values, failure = [], None
    for source, frame in enumerate(arrived):
        try:
            values.append(frame.result((rank, source, -1)))
        except Error as error:
            values.append(error.payload)
            failure = failure or error
    if failure:
        failure.payload = values
        raise failure
    return values
