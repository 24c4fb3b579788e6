"""The one door for users' memory: arrays, foreign arrays and index lists."""

from mpjpy.selections.arrays import as_array, as_destination, check_writable
from mpjpy.selections.indexed import Indexed

__all__ = ["Indexed", "as_array", "as_destination", "check_writable"]
