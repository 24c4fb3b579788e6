"""A seeded storm of messages that checks every payload, and that memory stays flat.

mpiexec -n 4 python storm.py SECONDS SEED
"""

import contextlib
import gc
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

import mpjpy

MESSAGES, LANES, TAGS = 120, 3, 4
# The arena keeps up to 64 MiB of idle regions, so a rare burst can add a few at any time.
GROWTH_MIB, GROWTH_BLOCKS = 32, 3000


class Letter(NamedTuple):
    source: int
    dest: int
    tag: int
    form: int
    manner: int
    count: int
    first: int

    def payload(self):
        data = np.arange(self.first, self.first + self.count)
        return [
            lambda: data,
            lambda: data[::-2],
            lambda: data.astype(">f8"),
            lambda: {"first": self.first, "data": data, "name": "x" * (self.count % 300)},
        ][self.form]()


def letters(rng, size):
    columns = [rng.integers(0, top, MESSAGES) for top in (size, size, TAGS, 4, 4)]
    counts = 2 ** (18 * rng.random(MESSAGES) ** 2) - 1
    table = np.column_stack([*columns, counts.astype(int), rng.integers(0, 2**30, MESSAGES)])
    return [Letter(*row) for row in table.tolist()]


def receive(comm, source, tag, manner, status):
    if manner == 0:
        request = comm.irecv(source, tag, status=status)
        request.test()
        if not request.cancel():
            return request.wait()
    if manner == 1:
        with contextlib.suppress(TimeoutError):
            return comm.recv(source, tag, status=status, timeout=0)
    if manner == 2 and (found := comm.probe(source, tag)).shape is not None:
        out = np.zeros(found.shape, found.dtype)[::-1]
        return comm.recv(found.source, found.tag, out=out, status=status)
    return comm.recv(source, tag, status=status)


def run_lane(comm, seed, first_tag):
    """Exchange one batch. With a `first_tag`, other threads use the other tags of `comm`."""
    rng = np.random.default_rng(seed)
    batch = [x._replace(tag=x.tag + first_tag) for x in letters(rng, comm.size)]
    sends = []
    for letter in (x for x in batch if x.source == comm.rank):
        send = comm.isend if letter.manner else comm.send
        byteorder = "big" if letter.manner == 1 else None
        options = {"sync": letter.manner == 2, "byteorder": byteorder}
        sends.append(send(letter.payload(), letter.dest, letter.tag, **options))
    due = [x for x in batch if x.dest == comm.rank]
    while due:
        wanted, status = due[rng.integers(len(due))], mpjpy.Status()
        source = mpjpy.ANY_SOURCE if rng.random() < 0.4 else wanted.source
        tag = mpjpy.ANY_TAG if rng.random() < 0.4 and not first_tag else wanted.tag
        got = receive(comm, source, tag, rng.integers(4), status)
        assert source in (mpjpy.ANY_SOURCE, status.source)
        oldest = next(x for x in due if x.source == status.source and tag in (mpjpy.ANY_TAG, x.tag))
        due.remove(oldest)
        assert status.tag == oldest.tag
        expected = oldest.payload()
        if isinstance(expected, dict):
            assert np.array_equal(got.pop("data"), expected.pop("data")) and got == expected, oldest
        else:
            assert np.array_equal(got, expected), oldest
    mpjpy.wait_all(request for request in sends if request is not None)


def memory():
    """Return the private resident MiB, and the number of Python's blocks."""
    gc.collect()
    with open("/proc/self/status") as status:
        kib = next(int(line.split()[1]) for line in status if line.startswith("RssAnon"))
    return kib >> 10, sys.getallocatedblocks()


def storm(comm, seconds, seed):
    start, rounds, warm = time.monotonic(), 0, None
    with ThreadPoolExecutor(LANES) as pool:
        while True:
            with comm.dup() as private:
                lanes = [
                    pool.submit(run_lane, comm if n else private, (seed, rounds, n), n * TAGS)
                    for n in range(LANES)
                ]
                for lane in lanes:
                    lane.result()
                elapsed = comm.bcast(time.monotonic() - start)
            rounds += 1
            if warm is not None and elapsed > seconds:
                break
            if warm is None and elapsed > seconds / 3 and rounds >= 5:
                warm = memory()
        samples = comm.allgather((warm, memory()))
    if comm.rank == 0:
        print(f"verified {rounds * LANES * MESSAGES} messages")
        for rank, (before, after) in enumerate(samples):
            print(f"rank {rank}: (MiB, Python blocks) went from {before} to {after}", flush=True)
    comm.barrier()
    for before, after in samples:
        assert after[0] - before[0] < GROWTH_MIB and after[1] - before[1] < GROWTH_BLOCKS


if __name__ == "__main__":
    storm(mpjpy.world(), float(sys.argv[1]), int(sys.argv[2]))
