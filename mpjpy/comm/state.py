"""`Comm.stats` and `Comm.close`."""

from mpjpy.comm.members import Members
from mpjpy.engine import Context, PeerStats, advance_now, close_context, first_of


def peer_stats(context: Context) -> dict[int, PeerStats]:
    return {
        rank: PeerStats(
            peer.messages_sent,
            peer.bytes_sent,
            peer.messages_received,
            peer.bytes_received,
            peer.wait_seconds,
        )
        for rank in sorted(context.connected_peers)
        if (peer := context.peers[rank])
        and (peer.messages_sent or peer.messages_received or peer.wait_seconds)
    }


def close(context: Context, members: Members) -> None:
    engine = context.engine
    if context.number in engine.contexts and not engine.inherited:
        try:
            advance_now(engine)
        finally:
            failures = close_context(context, "has closed the communicator")
            members.free()
        if failures:
            raise first_of(failures)
