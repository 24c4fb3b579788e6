"""Puts a wait into words, for timeouts and reports."""

from typing import Any


def describe_wait(pending: Any) -> str:
    """Return a phrase such as "recv from rank 1 with tag 7"."""
    kind = type(pending).__name__
    if hasattr(pending, "members"):
        waits = [describe_wait(member) for member in pending.members if not member.done]
        more = f" (and {len(waits) - 3} more)" if len(waits) > 3 else ""
        return (" or " if kind == "Choice" else " and ").join(waits[:3]) + more
    if pending.context is None:
        return "a wait for MPI"
    peer = "any rank" if pending.peer < 0 else f"rank {pending.peer}"
    tag = {-1: " with any tag"}.get(pending.tag, f" with tag {pending.tag}" * (pending.tag >= 0))
    if kind == "Send":
        return f"{'sync ' * pending.sync}send to {peer}{tag}"
    return f"{'probe' if kind == 'Probe' else 'recv'} from {peer}{tag}"
