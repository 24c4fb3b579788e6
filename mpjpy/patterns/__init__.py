"""Plans: patterns of communication that are worked out once and run many times."""

from mpjpy.patterns.exchange import Exchange
from mpjpy.patterns.grid import Grid

__all__ = ["Exchange", "Grid"]
