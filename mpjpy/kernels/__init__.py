"""The copy loops. They know bytes, widths and strides, and nothing of dtypes or messages.

Private: it may change in any release.
"""

from mpjpy.kernels._kernels import Cursor, Element, Layout, crc32, loop_nest, simd_level

__all__ = ["Cursor", "Element", "Layout", "crc32", "loop_nest", "simd_level"]
