"""The thread that owns a rank's ZeroMQ sockets.

The engine only puts into and takes from queues here, so no signal can interrupt a send, and the
chunks of an `isend` leave while the program does something else.
"""

from __future__ import annotations

import os
import struct
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import zmq

from mpjpy import settings
from mpjpy_bridge._link import CHUNK, GRANT, PACKET, BridgeTransport
from mpjpy_bridge.keys import Sockets
from mpjpy_bridge.meeting import Desk

_HELLO, _PING, _BYE = range(10, 13)
_LABEL = struct.Struct("<BQQ")  # the kind, a body's number, a count of chunks
_PING_SECONDS = 0.5
_BATCH = 64


class Courier(threading.Thread):
    """Of each pair of ranks in different jobs, the higher connects to the lower, once.

    A link is never reconnected, since what was under way would be missing from the order.
    """

    def __init__(
        self,
        sockets: Sockets,
        server: zmq.Socket[bytes],
        desk: Desk | None,
        rank: int,
        addresses: dict[int, str],
        wake: Callable[[], Any],
    ) -> None:
        super().__init__(name="mpjpy bridge", daemon=True)
        self.sockets, self.server, self.desk, self.rank, self.wake = (
            sockets,
            server,
            desk,
            rank,
            wake,
        )
        self.bell, self.rope = os.pipe()
        os.set_blocking(self.rope, False)
        self.transport = BridgeTransport(self.rope)
        self.alive, self.silent, self.staying = set(addresses), set(addresses), set(addresses)
        self.granted: dict[tuple[int, int], int] = {}
        self.waiting: dict[tuple[int, int], deque[tuple[Any, Any]]] = {}
        self.stopping = False
        self.client = sockets.client(zmq.ROUTER)
        self.client.routing_id, self.client.reconnect_ivl = b"%d" % rank, -1
        for peer, address in addresses.items():
            if peer < rank:
                self.client.setsockopt(zmq.CONNECT_ROUTING_ID, b"%d" % peer)
                self.client.connect(address)
                self._send(peer, _HELLO)

    def say_goodbye(self) -> None:
        for peer in list(self.alive):
            self.transport.post((peer, _BYE, 0, 0, b"", None))

    def stop(self) -> None:
        self.stopping = True
        self.transport.post(None)
        self.join()

    def run(self) -> None:
        try:
            self._serve()
        finally:
            for peer in list(self.alive):
                self._lose(peer, "can no longer be reached: this rank's bridge has stopped")
            self.wake()
            self.sockets.context.destroy(linger=1000)

    def _serve(self) -> None:
        poller = zmq.Poller()
        desks = [self.desk.socket] if self.desk else []
        for source in (self.server, self.client, self.sockets.gate, self.bell, *desks):
            poller.register(source, zmq.POLLIN)
        next_ping = 0.0
        while not (self.stopping and not self.transport.outbox):
            ready = dict(poller.poll(1000 * _PING_SECONDS))
            if self.bell in ready:
                os.read(self.bell, 4096)
            while self.transport.outbox:
                if (item := self.transport.outbox.popleft()) is not None:
                    self._dispatch(*item)
            if self.sockets.gate in ready:
                self.sockets.judge()
            if self.desk and self.desk.socket in ready:
                self.desk.receive()
            for socket in self.server, self.client:
                if socket in ready:
                    self._receive(socket)
            if time.monotonic() > next_ping:
                # A send is the only way to learn from a ROUTER socket that a peer has gone.
                next_ping = time.monotonic() + _PING_SECONDS
                for peer in self.alive - self.silent:
                    self._send(peer, _PING)
            if ready or self.transport.inbox:
                self.wake()

    def _dispatch(self, peer: int, kind: int, body: int, count: int, data: Any, flow: Any) -> None:
        if kind == CHUNK:
            self.waiting.setdefault((peer, body), deque()).append((data, flow))
            self._release(peer, body, 0)
        else:
            self._send(peer, kind, body, count, data)

    def _release(self, peer: int, body: int, more: int) -> None:
        """Send the chunks of a body for which its receiver has room."""
        granted = self.granted.pop((peer, body), 0) + more
        chunks = self.waiting.pop((peer, body), deque())
        while granted and chunks:
            data, flow = chunks.popleft()
            self._send(peer, CHUNK, body, 0, data)
            flow.queued -= 1
            granted -= 1
        if peer in self.alive and granted:
            self.granted[peer, body] = granted
        if peer in self.alive and chunks:
            self.waiting[peer, body] = chunks

    def _send(self, peer: int, kind: int, body: int = 0, count: int = 0, data: Any = b"") -> None:
        if peer not in self.alive:
            return
        socket = self.client if peer < self.rank else self.server
        try:
            socket.send_multipart([b"%d" % peer, _LABEL.pack(kind, body, count), data], copy=False)
        except zmq.ZMQError as error:
            if error.errno != zmq.EHOSTUNREACH:
                raise
            while self._receive(socket):  # what it sent before still counts
                pass
            self._lose(
                peer,
                "was lost: its process has ended, or its link was silent for "
                f"{settings.BRIDGE_SILENCE:g} s",
            )

    def _receive(self, socket: zmq.Socket[bytes]) -> bool:
        """Take some messages, and tell whether more may be there."""
        for _ in range(_BATCH):
            try:
                frames = socket.recv_multipart(zmq.NOBLOCK, copy=False)
            except zmq.Again:
                return False
            name = frames[0].bytes
            if len(frames) == 3 and name.isdigit() and len(frames[1]) == _LABEL.size:
                self._take(int(name), *_LABEL.unpack(frames[1].bytes), frames[2])
        return True

    def _take(self, peer: int, kind: int, body: int, count: int, data: zmq.Frame) -> None:
        if peer not in self.alive:
            return
        if kind in (PACKET, CHUNK):
            self.transport.inbox.append((peer, kind, body, data.buffer))
        elif kind == GRANT:
            self._release(peer, body, count)
        elif kind == _BYE:
            self.staying.discard(peer)
        elif kind == _HELLO:
            if peer > self.rank:
                self._send(peer, _HELLO)
            self.silent.discard(peer)

    def _lose(self, peer: int, reason: str) -> None:
        if peer in self.alive:
            self.alive.discard(peer)
            self.staying.discard(peer)
            self.waiting = {key: chunks for key, chunks in self.waiting.items() if key[0] != peer}
            self.transport.inbox.append((peer, None, 0, reason))
