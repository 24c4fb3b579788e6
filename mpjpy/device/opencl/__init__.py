"""OpenCL memory, through PyOpenCL. Arrays need nothing from here; images need `Image`."""

from mpjpy.device.opencl.images import Image

__all__ = ["Image"]
