"""Plans: patterns of communication that are set up once and run many times.

Private: import the public names from `mpjpy`.
"""

from mpjpy.plans._plans import Ghosts
from mpjpy.plans.domain import Domain
from mpjpy.plans.exchange import Exchange
from mpjpy.plans.grid import Grid

__all__ = ["Domain", "Exchange", "Ghosts", "Grid"]
