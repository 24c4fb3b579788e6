"""Checks and views users' memory: arrays, foreign and device arrays, structs and index lists.

Private: import the public names from `mpjpy`.
"""

from mpjpy.selections._indexing import combine_all
from mpjpy.selections.accumulation import (
    add_times,
    cell_numbers,
    estimates,
    has_wrapped,
    kind_of,
    largest,
    magnitude,
    with_totals,
)
from mpjpy.selections.axis_order import reordering
from mpjpy.selections.devices import DeviceArray, DeviceMemory, device_array
from mpjpy.selections.host_arrays import (
    array_or_device,
    as_array,
    as_destination,
    check_distinct,
    check_writable,
    fetched,
)
from mpjpy.selections.index_checks import check_op, host_indexes
from mpjpy.selections.indexed import (
    Indexed,
    IndexedStructs,
    Op,
    already_checked,
    as_selection,
    last_writes,
    on_device,
    parts_of,
    structs_in,
    writer,
)
from mpjpy.selections.struct_selections import Records

__all__ = [
    "DeviceArray",
    "DeviceMemory",
    "Indexed",
    "IndexedStructs",
    "Op",
    "Records",
    "add_times",
    "already_checked",
    "array_or_device",
    "as_array",
    "as_destination",
    "as_selection",
    "cell_numbers",
    "check_distinct",
    "check_op",
    "check_writable",
    "combine_all",
    "device_array",
    "estimates",
    "fetched",
    "has_wrapped",
    "host_indexes",
    "kind_of",
    "largest",
    "last_writes",
    "magnitude",
    "on_device",
    "parts_of",
    "reordering",
    "structs_in",
    "with_totals",
    "writer",
]
