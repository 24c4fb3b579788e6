"""Records what real ranks send each other, and plays it, perhaps altered, to a single rank.

The ranks use the bridge's endpoints, whose two queues are served here instead of by sockets. A
replay needs no thread and no clock: at the end of its recording the peers are lost, which ends any
wait.
"""

import struct
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from mpjpy import Error
from mpjpy.comm import connect
from mpjpy.engine import Context, LocalTransport, add_transport, create_engine, stop_engine
from mpjpy_bridge._transport import CHUNK, CREDITS, EAGER, BridgeTransport

# As mpjpy/engine/message_header.pxi has them.
HEADER, DESCRIPTOR = struct.Struct("<BBxxIiiQ"), struct.Struct("<4Q")
MESSAGE, HAS_PAYLOAD = 0, 2
IDLE_STEPS = 16
PACKET_HEADER = struct.Struct("<8xIHHQQ")  # as in mpjpy/schedule/routes.h


class Message(NamedTuple):
    """A message whose `data` is sent eagerly, and whose `pieces` follow by rendezvous."""

    source: int
    tag: int
    data: bytes
    pieces: tuple = ()


class Packet(NamedTuple):
    """The `data` of a message that belongs to a plan or a collective."""

    run: int
    code: int
    flags: int
    digest: int
    total: int
    body: bytes

    @classmethod
    def of(cls, message):
        return cls(*PACKET_HEADER.unpack_from(message.data), message.data[PACKET_HEADER.size :])


def altered(message, **fields):
    """Return `message` with other values in those fields of its Packet."""
    *header, body = Packet.of(message)._replace(**fields)
    return message._replace(data=PACKET_HEADER.pack(*header) + body)


class Rank:
    """A rank whose `comm` has number 1 on every rank. `post` takes its eager messages."""

    def __init__(self, rank, size, post, nodes=None):
        self.local, self.bridge = LocalTransport((rank, 0), True), BridgeTransport(-1)
        self.endpoints = {r: self.bridge.endpoint(r, (r, 0)) for r in range(size) if r != rank}
        self.post, self.nodes, self.payloads = post, nodes, []
        self.engine = create_engine(self.local)
        self.engine.wait_hook = self.serve
        self.comm = connect(Context(self.engine), self, rank, [1] * size)

    def __enter__(self):
        add_transport(
            self.engine, self.bridge, True
        )  # for this thread alone, with no progress thread
        return self.comm

    def __exit__(self, *exception):
        stop_engine(self.engine)

    def endpoint(self, rank):
        return self.endpoints.get(rank) or self.local.endpoint(self.local)

    def free(self):
        """A rank holds nothing for its communicator."""

    def take(self, source, kind, data, body=0):
        self.bridge.incoming.append((source, kind, body, data))
        self.local.wake()

    def play(self, message):
        source, tag, data, pieces = message
        eager = HEADER.pack(MESSAGE, HAS_PAYLOAD * bool(pieces), 1, source, tag, 1)
        if pieces:
            eager += DESCRIPTOR.pack(sum(map(len, pieces)), len(self.payloads), 0, 0)
            self.payloads.append(pieces)
        self.take(source, EAGER, eager + data)

    def serve(self):
        while self.bridge.outgoing:
            peer, kind, body, _, data, flow = self.bridge.outgoing.popleft()
            if flow is not None:
                flow.queued -= 1
            if kind == CREDITS:
                pieces, self.payloads[body] = self.payloads[body], ()
                for piece in pieces:
                    self.take(peer, CHUNK, piece, body)
            else:
                assert kind == EAGER, "only eager messages can be recorded"
                self.post(peer, bytes(data))
            self.local.wake()


class ReplayingRank(Rank):
    def __init__(self, rank, size, nodes):
        super().__init__(rank, size, lambda peer, eager: None, nodes)
        self.idle = 0

    def serve(self):
        is_busy = self.idle < IDLE_STEPS and (self.bridge.incoming or self.bridge.outgoing)
        self.idle = 0 if is_busy else self.idle + 1
        super().serve()
        if self.idle == IDLE_STEPS:
            for peer in self.endpoints:
                self.take(peer, None, "has no more recorded messages")
        if self.idle < IDLE_STEPS:
            self.local.wake()  # so that it does not sleep


def replayed(recording, rank, size, nodes=None):
    """Return a rank to which the `recording` is played. In a `with`, it gives its Comm."""
    replaying = ReplayingRank(rank, size, nodes)
    for message in recording:
        replaying.play(message)
    return replaying


def outcome(function, *arguments):
    """Return its value, or the error of mpjpy's that it raises."""
    try:
        return function(*arguments)
    except Error as error:
        return error


def recorded(program, size, nodes=None):
    """Run `program` on thread ranks. Return their outcomes, and the messages that each got."""
    recordings = [[] for _ in range(size)]

    def post_of(source):
        def post(dest, eager):
            kind, _, _, _, tag, _ = HEADER.unpack_from(eager)
            if kind == MESSAGE:
                recordings[dest].append(Message(source, tag, eager[HEADER.size :]))
            ranks[dest].take(source, EAGER, eager)

        return post

    def run(rank):
        with rank as comm:
            return outcome(program, comm)

    ranks = [Rank(rank, size, post_of(rank), nodes) for rank in range(size)]
    with ThreadPoolExecutor(size) as pool:
        outcomes = list(pool.map(run, ranks))
    return outcomes, [
        sorted(recording, key=lambda message: message.source) for recording in recordings
    ]


def with_true_length(frame):
    """Return `frame` with its true length in its header, as every engine sends it."""
    order = "big" if frame[5:6] == b">" else "little"
    return frame[:8] + max(len(frame) - 16, 0).to_bytes(8, order) + frame[16:]
