"""Lists what stored frames and MPJ Express's messages hold, without building their values."""

from mpjpy_launch.outline.files import Part, parts
from mpjpy_launch.outline.rows import Row

__all__ = ["Part", "Row", "parts"]
