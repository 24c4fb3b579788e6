"""Finds the owners of global ids through a distributed directory.

1. Each id is hashed to a key by an invertible function. Each rank keeps the directory's entries for
   an equal range of keys, its *shard*.
2. Every rank sends each shard the keys that it owns and the keys of its ghosts.
3. The shards check that each id has one owner, and answer with the owners.
4. Every rank tells the owners which rows it wants.

The hash is salted anew for each plan, so no pattern of ids can overload one shard. The result does
not depend on the salt.
"""

import itertools
import operator
import secrets
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.comm import Comm, collective
from mpjpy.errors import CollectiveMismatchError
from mpjpy.selections import host_indexes

HashKeys = NDArray[np.uint64]
Int64Array = NDArray[np.int64]

_NAME = "Exchange.from_ids"
_FACTORS = 0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53  # of MurmurHash3's finalizer
_INVERSES = tuple(pow(factor, -1, 2**64) for factor in reversed(_FACTORS))


def routes_of_ids(
    comm: Comm, owned: Any, ghosts: Any, timeout: float | None
) -> tuple[dict[int, Int64Array], dict[int, Int64Array], int]:
    """Return the rows to send and to receive, by rank, and the number of rows. Collective."""
    with collective(comm, _NAME, timeout) as call:
        owned, ghosts = _checked_ids(owned, "owned"), _checked_ids(ghosts, "ghosts")
        salt = np.uint64(call.agree((), secrets.randbits(63), operator.xor))
    count = len(owned)
    held, rows = _sorted(_mixed(owned.view(np.uint64) ^ salt, _FACTORS))
    asked, places = np.unique(_mixed(ghosts.view(np.uint64) ^ salt, _FACTORS), return_inverse=True)
    starts = np.array([(shard << 64) // comm.size for shard in range(1, comm.size)], np.uint64)
    cuts = held.searchsorted(starts).tolist()
    parts = [0, *cuts], _split(held, cuts), _split(asked, asked.searchsorted(starts).tolist())
    shard = _DirectoryShard(comm.alltoall(list(zip(*parts, strict=True)), timeout=timeout))
    del owned, held, parts
    with collective(comm, _NAME, timeout) as call:
        problems = call.agree((), shard.problems(salt), lambda low, high: sorted(low + high)[:1])
    if problems:
        raise CollectiveMismatchError(problems[0][1])
    answers = np.concatenate(comm.alltoall(shard.answers(), timeout=timeout))
    owners, positions = answers[places].T
    by_owner = np.argsort(owners.astype(np.min_scalar_type(comm.size)), kind="stable")
    ends = np.bincount(owners.astype(np.intp), minlength=comm.size).cumsum()
    filled = _split(by_owner, ends[:-1].tolist())
    wanted = comm.alltoall([positions[part] for part in filled], timeout=timeout)
    send = {rank: rows[part] for rank, part in enumerate(wanted) if len(part)}
    recv = {rank: count + part for rank, part in enumerate(filled) if len(part)}
    return send, recv, count + len(ghosts)


class _DirectoryShard:
    """One rank's part of the directory.

    Each rank contributes three things: the position of its first key here among all its sorted
    keys, the sorted keys that it owns in this range, and the keys that it asks about.
    """

    def __init__(self, parts: list[tuple[int, HashKeys, HashKeys]]) -> None:
        firsts, held, self._asked = zip(*parts, strict=True)
        self._starts = np.array([0, *itertools.accumulate(map(len, held))], np.int64)
        self._shifts = np.array(firsts, np.int64) - self._starts[:-1]
        keys = np.concatenate(held)
        del held, parts[:]
        self._order = keys.argsort(kind="stable")  # which merges the sorted runs
        self._keys = keys[self._order]
        self._found = [self._keys.searchsorted(asked) for asked in self._asked]

    def problems(self, salt: np.uint64) -> list[tuple[int, str]]:
        """Return the lowest id that has no owner or two, if any, with the text of its error."""
        problems = []
        repeats = (self._keys[1:] == self._keys[:-1]).nonzero()[0]
        if len(repeats):
            ids = _ids(self._keys[repeats], salt)
            at = repeats[ids.argmin()]
            one, other = self._entries(np.array([at, at + 1]))[:, 0]
            owners = f"ranks {one} and {other} both own it"
            owners = f"rank {one} owns it twice" if one == other else owners
            problems.append((int(ids.min()), f"id {ids.min()} must have one owner, but {owners}"))
        for rank, (asked, found) in enumerate(zip(self._asked, self._found, strict=True)):
            lost = asked[self._keys.take(found, mode="clip") != asked] if self._keys.size else asked
            if len(lost):
                lowest = int(_ids(lost, salt).min())
                problems.append(
                    (lowest, f"id {lowest} is a ghost on rank {rank}, but has no owner")
                )
        return sorted(problems)[:1]

    def answers(self) -> list[Int64Array]:
        """Return for each rank the `_entries` that it has asked for."""
        return list(map(self._entries, self._found))

    def _entries(self, found: NDArray[np.intp]) -> Int64Array:
        """Return a row for each key: its owner, and its position among the owner's sorted keys."""
        arrivals = self._order[found]
        owners = self._starts.searchsorted(arrivals, "right") - 1
        entries = np.empty((len(found), 2), np.int64)
        entries[:, 0], entries[:, 1] = owners, arrivals + self._shifts[owners]
        return entries


def _split(array: NDArray[Any], cuts: list[int]) -> list[NDArray[Any]]:
    """Like `np.split`, which takes several times as long."""
    return [array[start:stop] for start, stop in itertools.pairwise([0, *cuts, len(array)])]


def _checked_ids(given: Any, name: str) -> Int64Array:
    ids = given if type(given) is np.ndarray else np.asarray(host_indexes(given, name))
    if ids.ndim != 1:
        raise ValueError(
            f"{name} must be a list or a 1-D array of ids, but is a {type(given).__name__} "
            f"of shape {ids.shape}"
        )
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers that fit in int64, but holds {ids.dtype}")
    if ids.size and ids.dtype.kind == "u" and int(ids.max()) >= 2**63:
        raise ValueError(f"{name} holds the id {ids.max()}, which does not fit in int64")
    return ids.astype(np.int64, copy=False)


def _mixed(words: HashKeys, factors: tuple[int, ...]) -> HashKeys:
    """Hash `words` in place. Each shift undoes itself, so `_INVERSES` gives the inverse hash."""
    shift = np.uint64(33)
    for factor in factors:
        words ^= words >> shift
        words *= np.uint64(factor)
    words ^= words >> shift
    return words


def _ids(keys: HashKeys, salt: np.uint64) -> Int64Array:
    return (_mixed(keys.copy(), _INVERSES) ^ salt).view(np.int64)


def _sorted(keys: HashKeys) -> tuple[HashKeys, Int64Array]:
    """Return the keys in order, and the original position of each.

    `argsort` would miss the cache at each comparison. So the positions replace the keys' low bits
    in a plain sort. A second sort, of nearly sorted keys, then orders the few that differ only in
    those bits.
    """
    low = np.uint64(2 ** len(keys).bit_length() - 1)
    tagged = keys & ~low
    tagged |= np.arange(len(keys), dtype=np.uint64)
    tagged.sort()
    tagged &= low
    rows = tagged.view(np.int64)
    keys = keys[rows]
    rows = rows[keys.argsort(kind="stable")]
    keys.sort(kind="stable")
    return keys, rows
