"""Which other ranks a wait depends on."""

from mpjpy.comm._context import Pending, Receive
from mpjpy.comm._endpoint import ANY_SOURCE
from mpjpy.comm._request import Choice, Group
from mpjpy.comm._transport import Link


def dependencies(pending: Pending) -> list[tuple[Link, ...]]:
    """Return sets of ranks. `pending` cannot end until one rank of each set has acted."""
    if isinstance(pending, Choice):
        each = [dependencies(member) for member in pending.members]
        if not all(each):
            return []
        return [tuple(dict.fromkeys(link for needs in each for link in needs[0]))]
    if isinstance(pending, Group):
        return list(dict.fromkeys(n for member in pending.members for n in dependencies(member)))
    context = pending.context
    if context is None or pending.done or (isinstance(pending, Receive) and pending.matched):
        return []
    if pending.peer == ANY_SOURCE:
        ranks = [rank for rank in range(context.size) if rank not in context.gone]
        return [tuple(context.peer(rank).link for rank in ranks)]
    return [(context.peer(pending.peer).link,)] if pending.peer >= 0 else []
