"""One call on a plan, apart from its fields."""

from typing import NamedTuple

from mpjpy.decomposition.fields import Keys
from mpjpy.decomposition.geometry import Decomposition, Widths
from mpjpy.selections import Op


class Step(NamedTuple):
    """The name of a call, and what its arguments ask for.

    `op` combines what arrives with what is there. `width` limits the ghost cells that an exchange
    fills. `to` is the target of a redistribution. `keys` names fields that came as a dict.
    """

    name: str
    corners: bool = False
    op: Op = None
    width: tuple[Widths, ...] | None = None
    to: Decomposition | None = None
    keys: Keys = None
