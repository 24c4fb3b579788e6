"""The bounds on a message, which senders and receivers both enforce."""

from mpjpy import settings
from mpjpy.errors import LimitError


def check_message_size(size: int) -> None:
    """Refuse a frame whose header and body take `size` bytes, if that passes the limit."""
    if size > settings.MAX_MESSAGE:
        raise LimitError(
            f"the message takes {size} bytes, and the limit is {settings.MAX_MESSAGE}; "
            "raise MPJPY_MAX_MESSAGE if that is meant"
        )


def check_section_count(sections: int) -> None:
    """Refuse a message of that many sections, if that passes the limit."""
    if sections > settings.MAX_SECTIONS:
        raise LimitError(
            f"the message has more than {settings.MAX_SECTIONS} sections; "
            "raise MPJPY_MAX_SECTIONS if that is meant"
        )
