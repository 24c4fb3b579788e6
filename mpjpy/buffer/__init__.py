"""Messages built section by section, raw buffers, pools, and MPJ Express's bytes.

Private: import the public names from `mpjpy`.
"""

from mpjpy.buffer._buffer import NIOBuffer
from mpjpy.buffer.message import Buffer
from mpjpy.buffer.pool import BuddyPool

__all__ = ["BuddyPool", "Buffer", "NIOBuffer"]
