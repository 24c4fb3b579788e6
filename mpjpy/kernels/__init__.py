"""The copy loops. They know bytes, widths and strides, and nothing of dtypes or messages.

Private: it may change in any release.
"""

from mpjpy.kernels._cursor import Cursor
from mpjpy.kernels._layout import Element, Layout, simd_level

__all__ = ["Cursor", "Element", "Layout", "simd_level"]
