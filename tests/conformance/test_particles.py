"""Migration and ghosts, against NumPy on all the particles at once."""

import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mpjpy
from mpjpy import CollectiveMismatchError, Domain, Grid
from particle_models import Space

pytestmark = pytest.mark.threads(
    sizes=[1, 4, pytest.param(6, marks=pytest.mark.slow), pytest.param(27, marks=pytest.mark.heavy)]
)
RECORD = np.dtype([("id", ">i4"), ("spin", "c8", 2), ("name", "U3"), ("born", "M8[s]")], align=True)
seeds = pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 150), marks=pytest.mark.slow)], ids=["few", "many"]
)


def scattered(comm, seed):
    """Return a space, all its particles, and which rank starts with each."""
    random = np.random.default_rng(seed)
    space = Space(comm, random)
    x = space.positions(random, random.choice([0, 3, 60, 200]), random.choice(["f4", "f8"]))
    holders = random.choice(random.integers(comm.size, size=comm.size), len(x))
    comm.byteorder = (None, "big", "little")[(seed + comm.rank) % 3]
    return random, space, x, holders


def records(ids):
    made = np.zeros(len(ids), RECORD)
    made["id"], made["spin"], made["name"], made["born"] = ids, ids[:, None] * 1j, ids, ids
    return made


def in_another_layout(array, rank):
    if rank % 3 == 1:
        return np.asfortranarray(array)
    return np.repeat(array[::-1], 2, axis=0)[::-2] if rank % 3 else array


def sorted_rows(*columns):
    table = np.column_stack(columns)
    return table[np.lexsort(table.T)]


@seeds
def test_each_particle_arrives_once_wrapped_and_in_order(comm, seeds):
    for seed in seeds:
        _, space, x, holders = scattered(comm, seed)
        ids = np.flatnonzero(holders == comm.rank)
        given = x[ids], ids, records(ids), np.outer(ids, [1, 2, 3]) % 2 == 0, np.ones((len(ids), 0))
        arrays = [in_another_layout(array, comm.rank) for array in given]
        own_x, own_ids, *others = space.domain.migrate(*arrays)
        assert all(map(np.array_equal, arrays, given))

        all_ids, wrapped = comm.allgather(own_ids, axis=0), np.empty_like(x)
        assert sorted(all_ids) == list(range(len(x)))
        wrapped[all_ids] = comm.allgather(own_x, axis=0)
        owners = space.owners(wrapped)
        assert_array_equal(space.domain.owner(x), owners)
        senders = np.where(holders == comm.rank, -1, holders)
        order = np.argsort(senders, kind="stable")
        assert_array_equal(own_ids, order[owners[order] == comm.rank])

        is_kept = ~space.periodic | (x >= space.origin) & (x < space.top)
        assert_array_equal(wrapped[is_kept], x[is_kept])
        periods = (wrapped - x.astype(float)) / space.lengths
        assert (abs(periods - periods.round()) < 1e3 * np.finfo(x.dtype).eps).all()
        assert (own_x.dtype, others[0].dtype) == (x.dtype, RECORD)
        assert_array_equal(others[0], records(own_ids))
        assert_array_equal(others[1], np.outer(own_ids, [1, 2, 3]) % 2 == 0)
        assert others[2].shape == (len(own_ids), 0)


@seeds
def test_the_ghosts_are_all_images_within_the_cutoff(comm, seeds):
    for seed in seeds:
        random, space, x, holders = scattered(comm, seed)
        ids = np.flatnonzero(holders == comm.rank)
        own_x, ids = space.domain.migrate(x[ids], ids)
        x[comm.allgather(ids, axis=0)] = comm.allgather(own_x, axis=0)
        cutoff = random.choice([0, 0.05, 0.3, 1, 1.7], space.ndim) * space.lengths
        cutoff = cutoff if seed % 2 else min(1.0, space.lengths.min())
        ghosts = space.domain.ghosts(in_another_layout(own_x, comm.rank), cutoff)
        rows, images = space.ghosts(x, comm.rank, cutoff)
        count = len(ids)
        assert ghosts.count == len(rows)
        for _ in range(3):  # the later steps are warm
            positions = ghosts.positions(in_another_layout(own_x, comm.rank))
            extended = ghosts.extend(records(ids))
            assert_array_equal(positions[:count], own_x)
            assert_array_equal(extended, records(extended["id"]))
            assert_array_equal(extended["id"][:count], ids)
            found = sorted_rows(extended["id"][count:], positions[count:])
            assert_array_equal(found, sorted_rows(rows, images))
        assert (np.diff(space.owners(x)[extended["id"][count:]]) >= 0).all()

        for op, ufunc in {"sum": np.add, "min": np.minimum, "max": np.maximum}.items():
            f = np.random.default_rng(comm.rank).integers(-99, 99, (count + ghosts.count, 2))
            expected = np.zeros((len(x), 2), f.dtype)
            expected[ids] = f[:count]
            terms = comm.allgather(f[count:], axis=0)
            ufunc.at(expected, comm.allgather(extended["id"][count:], axis=0), terms)
            assert_array_equal(ghosts.reverse(f, op), expected[ids])
            assert_array_equal(f[:count], expected[ids])


def cloud(comm, count=50, periodic=True, dtype=float):
    domain = Domain(Grid(comm, (6 * comm.size, 5), dims=(None, 1), periodic=periodic))
    x = np.random.default_rng(comm.rank).uniform(*domain.bounds, (count, 2))
    return domain, (np.floor(x * 64) / 64).astype(dtype)


def test_many_rows_travel_in_long_messages(comm):
    domain, x = cloud(comm, 70_000)
    x[:, 0] += np.arange(len(x)) % 3 * 6
    x, copy = domain.migrate(x, x % (6 * comm.size, 5))
    assert_array_equal(x, copy)
    assert comm.allreduce(len(x)) == 70_000 * comm.size
    ghosts = domain.ghosts(x, 1)
    low, high = domain.bounds
    images = (1 + (x < low + 1) + (x >= high - 1)).prod(axis=1)
    assert_array_equal(ghosts.reverse(np.ones(len(x) + ghosts.count)), images)


def test_large_results_of_earlier_steps_keep_their_values(comm):
    domain, x = cloud(comm, 20_000)
    results = [domain.migrate(x, np.full(len(x), step))[1] for step in range(3)]
    results += [domain.ghosts(x, 0).extend(np.full(len(x), step)) for step in range(3, 6)]
    assert_array_equal(results, np.arange(6)[:, None] * np.ones(len(x)))
    assert all(result.flags.carray for result in results)


def test_positions_follow_particles_that_have_moved_also_in_place(comm):
    domain, x = cloud(comm, dtype="f4")
    ghosts = domain.ghosts(x, 1.5)
    first = ghosts.positions(x)
    out, in_place = np.empty_like(first, order="F"), first.copy()
    for step in range(1, 4):
        assert ghosts.positions(x + 2 * step, out=out) is out
        in_place[: len(x)] += 2
        assert ghosts.positions(in_place[: len(x)], out=in_place) is in_place
        assert_array_equal([out, in_place], [first + 2 * step] * 2)
    overlapping = np.concatenate([x[:1], first])
    assert_array_equal(ghosts.positions(overlapping[1 : 1 + len(x)], out=overlapping[:-1]), first)


def test_two_plans_of_one_domain_alternate_and_take_dicts(comm):
    domain, x = cloud(comm)
    near, far = domain.ghosts(x, 0.5), domain.ghosts(x, 2)
    for ghosts in [near, far] * 3:
        fields = [("x", x), ("sum", x.sum(axis=1))][:: (-1) ** comm.rank]
        extended = ghosts.extend(dict(fields))
        assert_array_equal(extended["x"], ghosts.positions(x) % (6 * comm.size, 5))
        assert_array_equal(extended["sum"], extended["x"].sum(axis=1))
        images = ghosts.reverse(np.ones(len(x) + ghosts.count))
        assert_array_equal(ghosts.reverse(extended)["sum"], images * x.sum(axis=1))


def test_sums_have_the_same_bits_whichever_rank_is_late(comm):
    domain, x = cloud(comm, 300)
    results = []
    for late in 0, comm.size - 1:
        ghosts = domain.ghosts(x, 7)
        f = np.random.default_rng(comm.rank).normal(size=len(x) + ghosts.count)
        time.sleep(0.02 * (comm.rank == late))
        results.append(ghosts.reverse(f).tobytes())
    assert results[0] == results[1]


def test_defaults_lists_and_a_single_position(comm):
    grid = Grid(comm, (2 * comm.size, 3), dims=(None, 1), periodic=(True, False))
    domain = Domain(grid)
    assert_array_equal(domain.bounds, [[2 * comm.rank, 0], [2 * comm.rank + 2, 3]])
    assert domain.owner([-0.5, 3]) == comm.size - 1
    assert_array_equal(Domain(grid, 1, origin=(0, -1)).bounds[1], [(comm.rank + 1) / comm.size, 0])
    x = domain.migrate([[-1, 1]] if comm.rank == 0 else [])
    assert x.tolist() == [[2 * comm.size - 1, 1]] * (comm.rank == comm.size - 1)


@pytest.mark.parametrize("call", ["migrate", "ghosts"])
@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "not finite"), (-np.inf, "not finite"), (5.001, "past a wall")]
)
def test_a_bad_position_is_an_error_on_every_rank(comm, call, value, cause):
    domain, x = cloud(comm, periodic=(True, False))
    bad = x.copy()
    bad[17, 1] = value if comm.rank == comm.size - 1 else 0
    before = bad.copy()
    with pytest.raises(ValueError, match=f"row 17 of x, .*{cause}"):
        getattr(domain, call)(bad, 1 if call == "ghosts" else x)
    assert_array_equal(bad, before)
    assert_array_equal(domain.migrate(x), x)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda d, x: d.migrate(x.T), r"expected \(n, 2\).*x\.T"),
        (lambda d, x: d.migrate(x.astype("f2")), "float32 or float64"),
        (lambda d, x: d.migrate(x, x[1:]), r"arrays\[0\] has shape \(49, 2\); expected 50 rows"),
        (lambda d, x: d.migrate(x, x.astype(object)), "Python objects"),
        (lambda d, x: d.migrate(x, np.ma.masked_less(x, 3)), "mask"),
        (lambda d, x: d.ghosts(x, -1.0), "cutoff must be 0 or more"),
        (lambda d, x: d.ghosts(x, np.nan), "cutoff must hold finite numbers"),
        (lambda d, x: d.ghosts(x, (1, 2, 3)), "one value for each of 2 axes"),
        (lambda d, x: d.ghosts(x, 1e9), "periodic images"),
        (lambda d, x: d.ghosts(x - 6, 1), "row 0 .* call migrate before ghosts"),
    ],
)
def test_one_ranks_bad_argument_is_named_on_every_rank(comm, call, cause):
    domain, x = cloud(comm)
    with pytest.raises((ValueError, TypeError), match=cause):
        domain.migrate(x) if comm.rank else call(domain, x)
    assert_array_equal(domain.migrate(x), x)


@pytest.mark.threads(sizes=[3])
@pytest.mark.parametrize(
    ("call", "shown"),
    [
        (lambda d, x, odd: d.migrate(x, x.astype("f4" if odd else "i4")), r"float32 \(n, 2\)"),
        (lambda d, x, odd: d.migrate(x, x[:, odd:]), r"float64 \(n, 1\)"),
        (lambda d, x, odd: d.migrate(x, *[x] * odd), r"\(n, 2\), float64 \(n, 2\), on"),
        (lambda d, x, odd: d.ghosts(x, 1 + odd), "cutoff=2.0"),
    ],
)
def test_ranks_that_differ_are_told_how(comm, call, shown):
    domain, x = cloud(comm)
    call(domain, x, 0)
    with pytest.raises(CollectiveMismatchError, match=shown):
        call(domain, x, comm.rank % 2)


@pytest.mark.threads(sizes=[3])
def test_ranks_with_different_domains_move_nothing(comm):
    domain = Domain(Grid(comm, comm.size, periodic=True), 1 + (comm.rank == 1))
    with pytest.raises(CollectiveMismatchError, match=r"rank 1 .*lengths=\(2.0,\)"):
        domain.migrate(np.zeros((1, 1)))


@pytest.mark.threads(sizes=[3])
def test_a_step_on_stale_ghosts_or_with_a_bad_array_is_an_error_and_the_next_is_right(comm):
    domain, x = cloud(comm)
    stale, ghosts = (domain.ghosts(x, 6.0 * comm.size) for _ in range(2))
    expected = ghosts.positions(x)
    with pytest.raises(CollectiveMismatchError, match="on other ghosts"):
        (ghosts if comm.rank else stale).positions(x)
    with pytest.raises(ValueError, match=r"shape \(49, 2\); expected .* \(50,\)"):
        ghosts.positions(x[comm.rank == 0 :])
    with pytest.raises((TypeError, CollectiveMismatchError), match="out is float32"):
        ghosts.positions(x, out=None if comm.rank else expected.astype("f4"))
    with pytest.raises(CollectiveMismatchError, match="extend"):
        ghosts.extend(x) if comm.rank else ghosts.positions(x)
    assert_array_equal(ghosts.positions(x), expected)


@pytest.mark.threads(sizes=[3])
def test_positions_that_time_out_are_shifted_when_their_request_ends(comm):
    domain, x = cloud(comm)
    ghosts = domain.ghosts(x, 2)
    expected = ghosts.positions(x)
    if comm.rank == 0:
        with pytest.raises(TimeoutError) as caught:
            ghosts.positions(x, timeout=0.01)
    comm.barrier()
    assert_array_equal(ghosts.positions(x) if comm.rank else caught.value.request.wait(), expected)


def test_a_rank_without_memory_for_its_rows_stops_all_and_no_particle_moves(comm):
    domain, x = cloud(comm, 1 << 12)
    if min(comm.allgather(np.dtype(np.intp).itemsize)) < 8:
        pytest.skip("a 32-bit processor cannot describe such an array")
    huge = np.broadcast_to(np.uint8(0), (len(x), 1 << 46))
    count = len(x) * (comm.rank == 0)
    with pytest.raises(MemoryError, match="rank 0 has no memory for its rows"):
        domain.migrate(x[:count], huge[:count])
    assert_array_equal(domain.migrate(x), x)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"lengths": 0}, "lengths must be more than 0"),
        ({"lengths": 1, "origin": 1e30}, "count in a float64 sum"),
        ({"lengths": "3"}, "lengths must"),
        ({"origin": (0, np.inf)}, "origin must hold finite numbers"),
    ],
)
def test_a_domain_needs_a_size(comm, options, cause):
    with pytest.raises(ValueError, match=cause):
        Domain(Grid(comm, (8, 8)), **options)
    with pytest.raises(TypeError, match="Ghosts come from"):
        mpjpy.Ghosts()
