"""Plans: patterns of communication that are worked out once and run many times.

Private: import the public names from `mpjpy`.
"""

from mpjpy.patterns.exchange import Exchange
from mpjpy.patterns.grid import Grid

__all__ = ["Exchange", "Grid"]
