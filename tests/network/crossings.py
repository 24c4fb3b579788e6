"""Prints, as JSON, how many times one rank's data each host's cable brought in for each call."""

import json
import platform
from pathlib import Path

import numpy as np

import mpjpy

comm = mpjpy.world()
table = np.arange(comm.size * 500_000.0).reshape(comm.size, -1)
mine, last = table[comm.rank], comm.size - 1
calls = {
    "bcast": (lambda: comm.bcast(mine, last), table[last]),
    "share": (lambda: comm.share(mine, last), table[last]),
    "allgather": (lambda: comm.allgather(mine), table),
    "allreduce": (lambda: comm.allreduce(mine), table.sum(0)),
    "pieces": (lambda: np.ravel([*map(comm.allreduce, np.split(mine, 500))]), table.sum(0)),
}


def brought_in():
    comm.barrier()
    count = int(Path("/sys/class/net/cable/statistics/rx_bytes").read_text())
    comm.barrier()
    return count


parts = {}
for name, (call, expected) in calls.items():
    before = brought_in()
    result = call()
    parts[name] = dict(comm.allgather((platform.node(), (brought_in() - before) / mine.nbytes)))
    np.testing.assert_array_equal(result, expected)
hosts = comm.gather(platform.node())
if comm.rank == 0:
    print(json.dumps({"hosts": hosts, **parts}))
