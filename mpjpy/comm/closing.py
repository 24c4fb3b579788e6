"""The end of a communicator, and of a rank."""

import warnings
from collections import Counter

from mpjpy.comm._engine import Engine


def leave(engine: Engine) -> None:
    """Close every communicator of a rank that is about to end."""
    contexts = [context for context in list(engine.contexts.values()) if context.size]
    # All are closed first, because a warning can be set to raise.
    dropped = [engine.close(context, "has left the job") for context in contexts]
    for context, messages in zip(contexts, dropped, strict=True):
        report_unreceived(context.rank, messages)


def report_unreceived(rank: int, messages: list[tuple[int, int]]) -> None:
    """Warn of the messages, each a (source, tag), that were dropped."""
    if messages:
        kinds = Counter(messages).most_common(5)
        listed = ", ".join(f"{n} from rank {source} with tag {tag}" for (source, tag), n in kinds)
        warnings.warn(
            f"rank {rank} closed a communicator and never received {len(messages)} "
            f"message{'s' * (len(messages) > 1)}: {listed}",
            RuntimeWarning,
            stacklevel=3,
        )
