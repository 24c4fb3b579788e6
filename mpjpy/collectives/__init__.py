"""The collectives: one builder for each, which runs its rounds on the engine's schedule.

Private: import the public names from `mpjpy`.
"""

from mpjpy.collectives._collectives import Collective, checked_root
from mpjpy.collectives.even_parts import even_edges
from mpjpy.collectives.signatures import in_words

__all__ = ["Collective", "checked_root", "even_edges", "in_words"]
