"""Connections on which one chunk takes longer than the silence that is allowed."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import textwrap
import threading
import time

import pytest

from system import require

pytestmark = [pytest.mark.job, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]
SILENCE = 1.5
BYTES_PER_SECOND = 100_000
JOIN = """
import ctypes
comm, data = mpjpy.world(), np.arange(35_000)
"""
ADVERTISE_THE_RELAY = """
import zmq
bound = zmq.Socket.getsockopt_string
zmq.Socket.getsockopt_string = lambda *args: bound(*args).replace("127.0.0.1", "127.0.0.2")
"""


class Relay(contextlib.ExitStack):
    """Joins two lone processes through 127.0.0.2, slowly."""

    cut = False
    forwarded = 0

    def pair(self, bridge, program):
        program = JOIN + "peer = 1 - comm.rank\n" + textwrap.dedent(program)
        first = bridge.start("0/2", ADVERTISE_THE_RELAY + program, BRIDGE_SILENCE=SILENCE)
        first.until(lambda: len(first.listening()) == 2)
        for address in first.listening():
            listener = self.enter_context(socket.create_server(("127.0.0.2", address[1])))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            threading.Thread(target=self.connect, args=(listener, address), daemon=True).start()
        address = f"tcp://127.0.0.2:{bridge.port}"
        return first, bridge.start("1/2", program, BRIDGE=address, BRIDGE_SILENCE=SILENCE)

    def connect(self, listener, address):
        ends = self.enter_context(listener.accept()[0]), self.enter_context(socket.socket())
        ends[1].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        ends[1].connect(address)
        for direction in ends, ends[::-1]:
            threading.Thread(target=self.forward, args=direction, daemon=True).start()

    def forward(self, source, target):
        with contextlib.suppress(OSError):
            while (data := source.recv(4096)) and not self.cut:
                target.sendall(data)
                self.forwarded += len(data)
                time.sleep(len(data) / BYTES_PER_SECOND)
            if not self.cut:
                target.shutdown(socket.SHUT_WR)


@pytest.fixture
def relay():
    with Relay() as relay:
        yield relay


@pytest.mark.parametrize("rank", [0, pytest.param(1, marks=pytest.mark.heavy)])
@pytest.mark.slow
def test_all_that_a_failing_rank_sent_crosses_a_slow_connection_to_a_busy_peer(bridge, relay, rank):
    program = f"""
        if comm.rank == {rank}:
            for piece in np.split(comm.recv(peer), 5):
                comm.send(-piece, peer)
            raise ValueError("on purpose")
        comm.send(data, peer)
        ctypes.PyDLL(None).getchar()  # keeps the GIL
        assert np.array_equal(np.concatenate([comm.recv(peer) for _ in range(5)]), -data)
        print("arrived")
        comm.recv(peer)
    """
    jobs = relay.pair(bridge, program)
    jobs[rank].fails_with("on purpose")
    jobs[1 - rank].resume()
    jobs[1 - rank].fails_with("arrived\n", "PeerError", "was lost")


@pytest.mark.slow
def test_a_slow_connection_that_is_cut_in_mid_message_is_a_peer_error_at_both_ends(bridge, relay):
    jobs = relay.pair(bridge, "comm.sendrecv(np.tile(data, 10), peer)")
    jobs[0].until(lambda: relay.forwarded > 50_000)
    relay.cut = True
    for job in jobs:
        job.fails_with("PeerError", "in the middle of a message", "was lost")


@pytest.fixture
def narrow_host(bridge):
    """Start the jobs in a network namespace whose loopback is slow, with one deep queue."""
    require(shutil.which("tc"), "iproute2")
    script = """
        ip link set lo mtu 1500 gso_max_segs 1 up
        ip route change local 127.0.0.1 dev lo table local initcwnd 300 initrwnd 300
        tc qdisc add dev lo root tbf rate 800kbit burst 1600 limit 4m
        echo ready
        exec cat
    """
    command = ["unshare", "--net", "sh", "-ec", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        if os.geteuid() or not host.stdout.readline():
            pytest.skip("needs root, with the right to make namespaces, and a kernel with tbf")
        bridge.wrapper = ["nsenter", "--target", str(host.pid), "--net"]
        yield


@pytest.mark.slow
def test_a_connection_whose_heartbeats_queue_behind_other_ranks_data_is_not_lost(
    bridge, narrow_host
):
    program = """
        if comm.rank == 0:
            for piece in np.split(data, 5):
                comm.send(piece, 1)
        if comm.rank == 1:
            assert np.array_equal(np.concatenate([comm.recv(0) for _ in range(5)]), data)
        assert comm.allgather(comm.rank) == [0, 1, 2]
    """
    program = JOIN + textwrap.dedent(program)
    for job in [bridge.start(f"{job}/3", program, BRIDGE_SILENCE=SILENCE) for job in range(3)]:
        job.succeeds()
