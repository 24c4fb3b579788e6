"""The error for a message that does not fit its destination."""

from typing import Any

import numpy as np

from mpjpy.errors import Error
from mpjpy.selections import Indexed, Records
from mpjpy.wire import ArrayHeader


class Mismatch(Exception):
    """An internal exception for a mismatch. A caller who knows the ranks makes the error."""

    def __init__(
        self, kind: type[Error], expected: str, place: str, found: str, advice: str = ""
    ) -> None:
        self.kind, self.expected, self.place, self.found = kind, expected, place, found
        self.advice = advice

    def worded(self, route: tuple[int, int, int] | None) -> Error:
        """Return the public error. `route` is (receiver, sender, tag), or None for stored data."""
        wanted = f"expected {self.expected} in {self.place}"
        if route is None:
            text = f"{wanted}, but the data is {self.found}"
        else:
            receiver, sender, tag = route
            text = f"rank {receiver} {wanted}, but rank {sender} sent {self.found}"
            text += f" with tag {tag}" if tag >= 0 else ""
        return self.kind(f"{text}{self.advice}. The message is in this error's .payload.")


def summary(value: Any) -> str:
    """Describe a part of a message, or its destination, in a few words."""
    if type(value) is ArrayHeader:
        return f"{value.wire_type} {value.shape}"
    if type(value) is np.ndarray or isinstance(value, Indexed | Records):
        return f"{value.dtype} {value.shape}"
    if isinstance(value, dict):
        try:
            return f"a dict with the keys {str(list(value))[:200]}"
        except ValueError:  # huge integers and dates without a unit cannot be printed
            return f"a dict of {len(value)} items"
    if type(value) in (list, tuple):
        return f"a sequence of {len(value)} items"
    return "None" if value is None else f"a value of type {type(value).__name__}"
