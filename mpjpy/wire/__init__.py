"""The format: frame and section headers, and element types. docs/format.md defines it.

Private: import the public names from `mpjpy`.
"""

from mpjpy.wire import dtypes
from mpjpy.wire._headers import (
    CHECKSUM_SIZE,
    FRAME_HEADER_SIZE,
    OBJECT_HEADER_SIZE,
    ArrayHeader,
    WireType,
    read_frame_header,
    wire_order,
    wire_type,
)
from mpjpy.wire.limits import check_message_size, check_section_count
from mpjpy.wire.sections import (
    JAVA_DTYPES,
    Section,
    Type,
    aligned,
    check_sections,
    object_header,
    packed_strides,
    read_object_header,
    read_section,
    read_sections,
)

__all__ = [
    "CHECKSUM_SIZE",
    "FRAME_HEADER_SIZE",
    "JAVA_DTYPES",
    "OBJECT_HEADER_SIZE",
    "ArrayHeader",
    "Section",
    "Type",
    "WireType",
    "aligned",
    "check_message_size",
    "check_section_count",
    "check_sections",
    "dtypes",
    "object_header",
    "packed_strides",
    "read_frame_header",
    "read_object_header",
    "read_section",
    "read_sections",
    "wire_order",
    "wire_type",
]
