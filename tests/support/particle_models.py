"""Random domains and particles, and their owners and ghosts as plain NumPy finds them."""

import itertools

import numpy as np

import mpjpy


def random_dims(random, ranks, ndim):
    dims = [1] * ndim
    for factor in range(2, ranks + 1):
        while ranks % factor == 0:
            dims[random.integers(ndim)] *= factor
            ranks //= factor
    return dims


class Space:
    """A random domain with uneven cuts, empty blocks, walls and perhaps idle ranks."""

    def __init__(self, comm, random):
        self.ndim = ndim = int(random.integers(1, 4))
        self.ranks = int(random.integers(1, comm.size + 1)) if random.random() < 0.2 else comm.size
        cuts = [random.integers(0, 5, blocks) for blocks in random_dims(random, self.ranks, ndim)]
        for lengths in cuts:
            lengths[random.integers(len(lengths))] += 1
        self.periodic = random.random(ndim) < 0.6
        shape = np.array([lengths.sum() for lengths in cuts])
        order = random.choice(["C", "F"]).item()
        self.grid = mpjpy.Grid(
            comm, shape, dims=cuts, periodic=self.periodic, order=order, ranks=self.ranks
        )
        is_round = random.random() < 0.5
        self.lengths = shape * 1.0 if is_round else random.uniform(0.1, 30, ndim)
        self.origin = np.zeros(ndim) if is_round else random.uniform(-5, 5, ndim)
        self.domain = mpjpy.Domain(self.grid, self.lengths, self.origin)
        self.top = self.origin + self.lengths
        self.boxes = np.array(comm.allgather(self.domain.bounds))[: self.ranks]

    def positions(self, random, count, dtype):
        """Return some that lie far outside, on the edges of boxes, and just beside those."""
        x = random.uniform(self.origin, self.top, (count, self.ndim))
        jumps = random.integers(-40, 40, x.shape) * (random.random(x.shape) < 0.2)
        edges = self.boxes.reshape(-1, self.ndim)
        edges = edges[random.integers(len(edges), size=x.shape), np.arange(self.ndim)].astype(dtype)
        beside = np.nextafter(edges, random.choice([-np.inf, np.inf], x.shape).astype(dtype))
        choices = x + jumps * self.lengths, edges, beside, self.origin - 1e-9
        x = np.choose(random.choice(4, x.shape, p=[0.7, 0.1, 0.1, 0.1]).astype(np.intp), choices)
        return np.where(self.periodic, x, x.clip(self.origin, self.top)).astype(dtype)

    def owners(self, x):
        """`x` has been wrapped. A position on a wall belongs to the box inside it."""
        x = x.astype(float)
        x = np.where(self.periodic, x, x.clip(self.origin, np.nextafter(self.top, -np.inf)))
        inside = ((x >= self.boxes[:, :1]) & (x < self.boxes[:, 1:])).all(axis=2)
        assert (inside.sum(axis=0) == 1).all()
        return inside.argmax(axis=0)

    def ghosts(self, x, rank, cutoff):
        """Return the row and the position of each ghost of `rank`, by trying every image."""
        rows, images = [np.zeros(0, int)], [x[:0]]
        most = np.ceil(cutoff / self.lengths).astype(int) * self.periodic + self.periodic
        owners = self.owners(x)
        for periods in itertools.product(*[range(-n, n + 1) for n in most]):
            if rank >= self.ranks:
                break
            (low, high), image = self.boxes[rank], x + np.array(periods) * self.lengths
            is_near = (image >= low - cutoff) & (image < high + cutoff)
            is_wall = ~self.periodic & (low < high)
            is_near |= is_wall & ((image < low) & (low == self.origin))
            is_near |= is_wall & ((image >= high) & (high == self.top))
            chosen = is_near.all(axis=1) & ((owners != rank) | any(periods))
            rows.append(np.flatnonzero(chosen))
            images.append(image[chosen].astype(x.dtype))
        return np.concatenate(rows), np.concatenate(images)
