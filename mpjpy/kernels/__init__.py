"""The copy loops. They know bytes, widths and strides, and nothing of dtypes or messages."""

from mpjpy.kernels._layout import Element, Layout, simd_level

__all__ = ["Element", "Layout", "simd_level"]
