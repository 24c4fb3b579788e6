"""The wording of the errors of a plan's step."""

from mpjpy.errors import CollectiveMismatchError, PeerError, WrongStateError

_SAME_CALLS = "all ranks must make the same calls on it, in the same order"


def overlapping_threads() -> WrongStateError:
    return WrongStateError(
        "two threads have called one plan at once, so its steps may pair up differently on each "
        "rank; pass all fields in one call, or give each thread a plan of its own"
    )


def notice_of_failure(step: str, error: BaseException) -> str:
    """Return what a rank that could not take a step sends in place of its data."""
    return f"{step} failed with {type(error).__name__}: {error}"[:1000]


def peer_failed(rank: int, peer: int, notice: object) -> CollectiveMismatchError:
    return CollectiveMismatchError(
        f"rank {rank} got nothing from rank {peer} in this step of the plan, since its {notice}"
    )


def nothing_sent(rank: int, peer: int) -> CollectiveMismatchError:
    return CollectiveMismatchError(
        f"rank {peer} sent rank {rank} nothing in this step of the plan; {_SAME_CALLS}"
    )


def left_over(rank: int, peer: int) -> CollectiveMismatchError:
    return CollectiveMismatchError(
        f"rank {peer} sent rank {rank} what it did not expect in an earlier step of the plan; "
        + _SAME_CALLS
    )


def other_call(
    rank: int, ours: str, peer: int, theirs: str, payload: object
) -> CollectiveMismatchError:
    error = CollectiveMismatchError(
        f"the ranks did not make the same call on the plan: rank {rank} called {ours}, and rank "
        f"{peer} {theirs}. Its message is in this error's .payload."
    )
    error.payload = payload
    return error


def never_received(rank: int, peer: int, reason: str) -> PeerError:
    return PeerError(f"rank {peer} {reason} without receiving the message that rank {rank} sent it")
