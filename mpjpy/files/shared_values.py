"""The `shared` values of a checkpoint: checks that the ranks agree, and marks them in a frame."""

from collections import deque
from collections.abc import Mapping, Set
from typing import Any

from mpjpy.codec import Outgoing, encode, extensions, standard
from mpjpy.errors import CollectiveMismatchError
from mpjpy.files.frame_index import ArraySection, array_sections
from mpjpy.kernels import crc32
from mpjpy.wire import ArrayHeader, wire_order

_CHUNK_BYTES = 1 << 19
_DEEPEST = 4  # deeper dicts are described whole by the encoder, which copes with cycles

Fingerprints = dict[str, tuple[str, int]]
"""For the path of each value: its dtypes, shapes and length in words, and its arrays' CRC-32."""


def fingerprints(shared: dict[Any, Any], pickle: bool) -> Fingerprints:
    """Describe what must be the same on all ranks. None stands for whatever rank 0 has."""
    found: Fingerprints = {}
    pending = [("shared", shared, 1)]
    for path, items, depth in pending:
        for key, value in items.items():
            where = f"{path}[{str(key) if isinstance(key, str) else key!r}]"
            if type(value) is dict and depth < _DEEPEST:
                found[where] = "a dict", 0
                pending.append((where, value, depth + 1))
            elif value is not None:
                found[where] = _fingerprint(value, pickle)
    return found


def _fingerprint(value: Any, pickle: bool) -> tuple[str, int]:
    frame = encode(value, wire_order("little"), True, False, pickle)
    # Long bytes are stored as arrays too, and the pickles of equal objects may differ.
    sections = [
        section
        for section in array_sections(frame.description)
        if section.reference is None or section.reference.mark != extensions.Mark.BYTES
    ]
    forms = [f"{ArrayHeader.parse(each.header).wire_type} {each.shape}" for each in sections]
    if isinstance(value, list | tuple | deque | Set | Mapping):
        forms.insert(0, f"{len(value)} items")
    return ", ".join(forms) or "a single value", _crc_of(frame, sections)


def _crc_of(frame: Outgoing, sections: list[ArraySection]) -> int:
    crc, size = 0, frame.remaining
    buffer = memoryview(bytearray(min(size, _CHUNK_BYTES)))
    for section in sections:
        frame.leave_out(section.offset - (size - frame.remaining))
        for left in range(section.end - section.offset, 0, -_CHUNK_BYTES):
            frame.pack(buffer[:left])
            crc = crc32(buffer[:left], crc)
    return crc


def check_same(own: Fingerprints, of_rank_0: Fingerprints) -> None:
    """Refuse this rank's values if they differ from rank 0's, which alone are stored."""
    for where, (form, crc) in own.items():
        rank_0_form, rank_0_crc = of_rank_0.get(where, ("nothing", 0))
        if (form, crc) == (rank_0_form, rank_0_crc):
            continue
        found = f"is {form:.200}, but {rank_0_form:.200} on rank 0"
        raise CollectiveMismatchError(
            f"{where} {found if form != rank_0_form else 'has other values than on rank 0'}. Only "
            "rank 0's shared values are stored: pass arrays that differ between ranks, such as "
            "particles, as rows=, or gather them on rank 0 and pass None on the other ranks"
        )


def marked_as_whole(
    shared: dict[Any, Any], lengths: set[int] | None, pickle: bool
) -> dict[Any, Any]:
    """Mark each value that holds an array which `Grid.load` could mistake for a field.

    The grids' first axes have these `lengths`. A grid that loads the file has such a length too, or
    one more or less if it is staggered. Other values stay unmarked, so that most checkpoints are
    plain frames, which any reader of the format opens. With None for the lengths, every value that
    holds an array is marked.
    """
    starts = {(length + step,) for length in lengths or () for step in (-1, 0, 1)}
    description = encode(shared, wire_order(None), False, False, pickle).description
    positions = {
        section.positions[0]
        for section in array_sections(description)
        if section.positions and (lengths is None or section.shape[:1] in starts)
    }
    return {
        key: standard.Whole(value) if position in positions else value
        for position, (key, value) in enumerate(shared.items())
    }
