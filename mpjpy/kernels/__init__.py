"""The loops that pack, unpack and reduce. They know bytes and strides, but no dtypes or messages.

Private: it may change in any release.
"""

from mpjpy.kernels._kernels import Cursor, Element, Layout, loop_nest, simd_level
from mpjpy.kernels.checksums import crc32

__all__ = ["Cursor", "Element", "Layout", "crc32", "loop_nest", "simd_level"]
