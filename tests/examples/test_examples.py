"""Each program in examples/ against a serial answer: on threads, and as an MPI job."""

import math
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from numpy.testing import assert_allclose, assert_array_equal

from jobs import run_job
from mpjpy import run_threads

EXAMPLES = Path(__file__).parents[2] / "examples"
on_threads = pytest.mark.parametrize("size", [1, 2, 3, 7])


def load(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


def numbers_printed_by_three_ranks(name):
    job = run_job(3, EXAMPLES / f"{name}.py")
    assert job.returncode == 0, job.stderr
    return [float(number) for number in re.findall(r"\d[\d.]*(?:e[-+]\d+)?", job.stdout)]


@on_threads
@pytest.mark.parametrize("shape", [(12, 9, 8), (2, 5, 3)])
def test_fft_and_its_inverse_match_numpy(size, shape):
    fft = load("fft")
    field = np.random.default_rng(1).normal(size=shape)

    def rank(comm):
        grids = fft.pencils(comm, shape)
        spectrum = fft.fftn(grids, field[grids[2].slices])
        return grids[0].gather(spectrum), grids[2].gather(fft.ifftn(grids, spectrum))

    spectrum, again = run_threads(rank, size)[0]
    assert_allclose(spectrum, np.fft.fftn(field), atol=1e-11)
    assert_allclose(again, field, atol=1e-13)


@pytest.mark.job
def test_fft_job_finds_the_wave():
    amplitude = abs(np.fft.fftn(load("fft").noisy_wave())).max()
    *peak, error = numbers_printed_by_three_ranks("fft")
    assert_allclose(peak, [2, 3, 4, amplitude], rtol=1e-9)
    assert error < 1e-13


def dense_solution(entries, b):
    matrix = np.zeros((len(b), len(b)))
    np.add.at(matrix, (entries["row"], entries["column"]), entries["value"])
    return np.linalg.solve(matrix, b)


def solved_on_threads(example, entries, b, size):
    owners, x = np.random.default_rng(size).integers(size, size=len(b)), np.empty_like(b)

    def rank(comm):
        rows = np.flatnonzero(owners == comm.rank)
        x[rows] = example.solve(comm, rows, entries[np.isin(entries["row"], rows)], b[rows])

    run_threads(rank, size)
    return x


@pytest.mark.parametrize("nodes", [4, 60])
def test_conjugate_gradients_have_the_same_bits_on_one_to_five_ranks(nodes):
    example = load("conjugate_gradients")
    system = example.network(nodes)
    alone = solved_on_threads(example, *system, 1)
    assert_allclose(alone, dense_solution(*system), atol=1e-10)
    for size in range(2, 6):
        assert solved_on_threads(example, *system, size).tobytes() == alone.tobytes()


@pytest.mark.job
def test_conjugate_gradients_job_prints_the_very_norm_of_one_rank():
    example = load("conjugate_gradients")
    x = solved_on_threads(example, *example.network(), 1)
    assert numbers_printed_by_three_ranks("conjugate_gradients") == [math.sqrt(math.fsum(x * x))]


@pytest.fixture
def pipelined(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return load("pipelined_conjugate_gradients")


@on_threads
@pytest.mark.parametrize("nodes", [4, 60])
def test_pipelined_conjugate_gradients_solve_the_system(pipelined, nodes, size):
    system = pipelined.network(nodes)
    x = solved_on_threads(pipelined, *system, size)
    assert_allclose(x, dense_solution(*system), atol=1e-8)


@pytest.mark.job
def test_pipelined_conjugate_gradients_job_prints_the_norm_of_the_solution(pipelined):
    norm = np.linalg.norm(dense_solution(*pipelined.network()))
    printed = numbers_printed_by_three_ranks("pipelined_conjugate_gradients")
    assert_allclose(printed, [norm], rtol=1e-8)


def diffused_on_a_graph(example, n, steps):
    """Find each cell's neighbours by their distance on the cube, with no tiles and no halos."""
    centres = np.arange(n) + 0.5
    cube = np.reshape([example.on_cube(tile, n, centres, centres) for tile in range(6)], (-1, 3))
    points = cube / np.linalg.norm(cube, axis=1, keepdims=True)
    squares = sum(np.subtract.outer(x, x) ** 2 for x in cube.T)
    np.fill_diagonal(squares, np.inf)
    cell, other = np.nonzero(squares <= 4)
    assert_array_equal(np.bincount(cell), 4)
    rates = 0.1 / n**2 / ((points[cell] - points[other]) ** 2).sum(axis=1)
    heat = example.warm_spot(points)
    for _ in range(steps):
        heat += np.bincount(cell, rates * (heat[other] - heat[cell]))
    return heat.reshape(6, n, n)


@pytest.mark.parametrize(("n", "size"), [(6, 2), (6, 5), (6, 6), (6, 7), (2, 25)])
def test_the_cubed_sphere_has_the_bits_of_one_rank(n, size):
    example = load("cubed_sphere")
    alone, spread = (run_threads(lambda c: example.diffuse(c, n, 30), p)[0] for p in (1, size))
    assert_array_equal(spread, alone)
    assert_allclose(alone, diffused_on_a_graph(example, n, 30), atol=1e-14)


@pytest.mark.job
def test_cubed_sphere_job_prints_the_heat_of_one_rank():
    heat = run_threads(load("cubed_sphere").diffuse, 1)[0]
    assert_allclose(numbers_printed_by_three_ranks("cubed_sphere"), heat.sum((1, 2)), rtol=1e-9)


def solved_by_fft(source):
    n = len(source)
    eigenvalues = (2 * n * np.sin(np.pi * np.arange(n) / n)) ** 2
    return np.fft.ifft2(np.fft.fft2(source) / (1 + np.add.outer(eigenvalues, eigenvalues))).real


@pytest.mark.parametrize("size", [2, 3, 7])
def test_multigrid_has_the_bits_of_one_rank_while_its_levels_shed_ranks(size):
    example = load("multigrid")
    source = example.sources(16)

    def rank(comm):
        level = example.Level(comm, 16, cells_per_rank=16)
        coarse = level.coarser.coarser.grid
        return example.solve(level, source), np.empty(coarse.local_shape)[coarse.interior].size

    (alone, _), (solutions, cells) = (
        run_threads(rank, 1)[0],
        zip(*run_threads(rank, size), strict=True),
    )
    assert_array_equal(solutions[0], alone)
    assert_allclose(alone, solved_by_fft(source), rtol=1e-9)
    assert cells == (16, *[0] * (size - 1))


@pytest.mark.job
def test_multigrid_job_prints_the_range_of_the_solution():
    u = solved_by_fft(load("multigrid").sources())
    assert_allclose(numbers_printed_by_three_ranks("multigrid"), [u.min(), u.max()], rtol=1e-8)


@pytest.fixture(scope="module")
def prices():
    records = get_sample_data("goog.npz")["price_data"]
    return records, np.array([date.year for date in records["date"].tolist()])


@on_threads
def test_shuffle_brings_each_year_to_one_rank_in_order(size, prices):
    example, (records, years) = load("shuffle"), prices
    parts = np.array_split(records, size)
    shuffled = run_threads(lambda comm: example.shuffle(comm, parts[comm.rank]), size)
    for rank, part in enumerate(shuffled):
        assert part.tolist() == records[["date", "close"]][years % size == rank].tolist()


@pytest.mark.job
def test_shuffle_job_summarises_each_year(prices):
    records, years = prices
    expected = [
        (year, rows, np.median(records["close"][years == year]))
        for year, rows in {2004: 94, 2005: 252, 2006: 251, 2007: 251, 2008: 199}.items()
    ]
    assert_allclose(numbers_printed_by_three_ranks("shuffle"), np.ravel(expected), rtol=1e-9)


@pytest.mark.job
def test_a_sweep_prints_on_three_ranks_what_it_does_alone():
    alone, together = (run_job(ranks, EXAMPLES / "sweep.py") for ranks in (None, 3))
    assert together.returncode == 0, together.stderr
    assert together.stdout == alone.stdout
    kinds = "Setting(damping=", "ValueError('damping must not", "DivergedError('the spring broke"
    assert [alone.stdout.count(kind) for kind in kinds] == [12, 3, 3]
