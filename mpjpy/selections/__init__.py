"""The one door for users' memory: arrays, foreign arrays, structs and index lists."""

from mpjpy.selections.arrays import as_array, as_destination, check_writable
from mpjpy.selections.indexed import (
    Indexed,
    IndexedStructs,
    already_checked,
    as_selection,
    structs_in,
)
from mpjpy.selections.structs import Records

__all__ = [
    "Indexed",
    "IndexedStructs",
    "Records",
    "already_checked",
    "as_array",
    "as_destination",
    "as_selection",
    "check_writable",
    "structs_in",
]
