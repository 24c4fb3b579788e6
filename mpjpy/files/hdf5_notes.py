"""The attribute "mpjpy" of each variable that mpjpy writes, as docs/format.md specifies it."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mpjpy.files.load_request import Role

NAME = "mpjpy"
ONLY_VARIABLE = "data"
"""The name of the variable in a file of one array."""


class Note(NamedTuple):
    """What HDF5 does not say of a variable."""

    role: Role = None
    type: str | None = None
    """What it was, if not an array with axes or a NumPy scalar."""
    dtype: str | None = None
    """The dtype of its values, if it is stored as another."""
    is_only: bool | None = None
    offset: int | None = None
    crc32: int | None = None

    def text(self) -> np.bytes_:
        """A text of fixed length lies in the variable's header, which HDF5 gives a checksum."""
        items = {key: value for key, value in self._asdict().items() if value is not None}
        return np.bytes_(json.dumps(items))


def note_in(attrs: Mapping[str, Any], offset: int | None) -> Note:
    """Return the note of the variable whose data lies at `offset`.

    Other programs copy attributes to new files, with other values. There only the role still holds.
    """
    try:
        items = json.loads(attrs[NAME]) if NAME in attrs else {}
        note = Note(*map(items.get, Note._fields))
    except (ValueError, TypeError, AttributeError):
        return Note()  # another program has used the name
    return note if note.offset == offset else Note(note.role)
