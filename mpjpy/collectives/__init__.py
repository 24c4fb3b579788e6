"""The collectives: one builder for each, which runs its rounds on the engine's schedule.

Private: import the public names from `mpjpy`.
"""

from mpjpy.collectives._collectives import Call, checked_root

__all__ = ["Call", "checked_root"]
