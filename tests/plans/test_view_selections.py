"""An Exchange over boxes and functions."""

import dataclasses
import functools
import itertools
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import mpjpy
from mpjpy import Exchange, run_threads

COMBINERS = {"sum": np.add, "min": np.minimum, "max": np.maximum}
LAYOUTS = [
    np.copy,
    lambda a: a.astype(a.dtype.newbyteorder(), order="F"),
    lambda a: np.repeat(a[::-1], 2, axis=1)[::-1, ::2],
]


def select(field, piece):
    return piece(field) if callable(piece) else field[piece]


@st.composite
def spans(draw, count, length):
    step = draw(st.integers(1, 2 if 2 * count - 1 <= length else 1))
    reach = max(step * (count - 1) + 1, 0)
    low = draw(st.integers(0, length - reach))
    if count and draw(st.booleans()):
        return slice(low + reach - 1, low - 1 if low else None, -step)
    return slice(low, low + reach - length * draw(st.booleans()) or (None if count else 0), step)


@st.composite
def pieces(draw, extents, shape):
    """Draw a box or a function that selects `extents` of a field of `shape`."""
    turns = draw(st.integers(0, 4))
    counts = extents[::-1] if turns % 2 else extents
    box = tuple(draw(spans(count, length)) for count, length in zip(counts, shape, strict=True))
    return (lambda field: np.rot90(field[box], turns)) if turns else box


@st.composite
def plans(draw, shapes):
    """Draw {(sender, receiver): (sent items, received items)}, free to repeat and overlap."""
    drawn = {}
    for pair in sorted(
        draw(st.sets(st.tuples(*[st.integers(0, len(shapes) - 1)] * 2), max_size=6))
    ):
        most = min(min(shapes[rank]) for rank in pair)
        sizes = draw(st.lists(st.tuples(*[st.integers(0, most)] * 2), min_size=1, max_size=3))
        drawn[pair] = [[draw(pieces(size, shapes[rank])) for size in sizes] for rank in pair]
    return drawn


@given(
    st.data(),
    st.lists(st.tuples(st.integers(0, 6), st.integers(1, 6)), min_size=1, max_size=5),
    st.sampled_from(["run", "start", *COMBINERS]),
)
def test_views_do_what_numpy_does_in_rank_order(data, shapes, action):
    plan, random = data.draw(plans(shapes)), np.random.default_rng(0)
    layouts = [data.draw(st.permutations(LAYOUTS)) for _ in shapes]
    before = [
        [random.normal(size=s), random.integers(99, size=(*s, 2), dtype="i2")] for s in shapes
    ]
    after = [list(map(np.copy, fields)) for fields in before]
    for (sender, receiver), (sent, received) in plan.items():
        for one, other in zip(sent, received, strict=True):
            for n in range(2):
                if action in COMBINERS:
                    target = select(after[sender][n], one)
                    COMBINERS[action](target, select(before[receiver][n], other), out=target)
                else:
                    select(after[receiver][n], other)[...] = select(before[sender][n], one)

    def rank(comm):
        send = {
            receiver: ends[0] for (sender, receiver), ends in plan.items() if sender == comm.rank
        }
        recv = {
            sender: ends[1] for (sender, receiver), ends in plan.items() if receiver == comm.rank
        }
        recv = {sender: each[0] if len(each) == 1 else each for sender, each in recv.items()}
        exchange = Exchange(comm, send, recv)
        for layout in (layouts[comm.rank][n] for n in (0, 0, 1, 0)):
            fields = list(map(layout, before[comm.rank]))
            if action in COMBINERS:
                exchange.reverse(*fields, op=action)
            elif action == "start":
                exchange.start(*fields).wait()
            else:
                exchange.run(*fields)
            for field, expected in zip(fields, after[comm.rank], strict=True):
                assert_array_equal(field, expected)

    run_threads(rank, len(shapes))


def alone(send, recv, *fields, call="run"):
    run_threads(lambda comm: getattr(Exchange(comm, {0: send}, {0: recv}), call)(*fields), 1)


@pytest.mark.parametrize(
    ("send", "recv"),
    [
        (np.s_[1, :], np.s_[::-1, -1]),
        (np.s_[..., :2], np.s_[..., -2:]),
        (np.s_[1, 2, ...], np.s_[3, 0, ...]),
        (np.s_[1:3, :], [3, 0]),
        (slice(2), lambda f: f.T[1:3]),
        (np.diagonal, np.s_[0, :]),
        (np.s_[0, :], np.diagonal),
        (lambda f: f.reshape(-1)[3:9], lambda f: f.reshape(-1)[5:11]),
        (lambda f: np.broadcast_to(f[0], (3, 4)), np.s_[1:, :]),
        (lambda f: f.real, lambda f: f.imag.T),
    ],
)
def test_any_view_lands_by_logical_index(send, recv):
    field = np.arange(16.0).reshape(4, 4) * (1 + 2j)
    expected = field.copy()
    if callable(recv):
        target = recv(expected)
        target.flags.writeable = True
        target[...] = select(field, send)
    else:
        expected[recv] = select(field, send)
    alone(send, recv, field)
    assert_array_equal(field, expected)


def test_tuples_and_lists_of_integers_are_rows():
    field = np.arange(16).reshape(4, 4)
    alone((1, np.int8(0)), [2, 3], field)
    assert field[:, 0].tolist() == [0, 4, 4, 0]


def test_reverse_combines_one_member_of_a_record():
    field = np.array([(b"a", 1), (b"b", 2)], "S1,f8")
    alone(lambda f: f["f1"][:1], lambda f: f["f1"][1:], field, call="reverse")
    assert field.tolist() == [(b"a", 3), (b"b", 2)]
    with pytest.raises(ValueError, match="not defined for"):
        alone(lambda f: f["f0"][:1], lambda f: f["f0"][1:], field, call="reverse")


FIELD = np.arange(16.0).reshape(4, 4)


@pytest.mark.parametrize(
    ("recv", "error", "cause"),
    [
        (lambda f: f[:2].copy(), ValueError, r"recv\[0\] returned a copy"),
        ([lambda f: f[[0, 1]]], ValueError, r"recv\[0\]\[0\] returned a copy"),
        (lambda f: FIELD[2:], ValueError, "a view of something else"),
        (lambda f: np.lib.stride_tricks.as_strided(f[3], (2, 4), f.strides), ValueError, "else"),
        (lambda f: np.broadcast_to(f[3], (2, 4)), ValueError, "cells overlap"),
        (lambda f: f[0, 0], TypeError, "returned a float64"),
        (lambda f: f.fill(1), ValueError, "read-only"),
        (lambda f: f[9], IndexError, r"in recv\[0\], for a field of float64 \(4, 4\)"),
        (lambda f: f[:, :2], mpjpy.ShapeMismatchError, r"\(4, 2\).*\(2, 4\)"),
        (np.s_[3:5, :], IndexError, r"slice\(3, 5, None\) is outside axis 0"),
        (np.s_[:2, -5:4], IndexError, "outside axis 1"),
        (np.s_[..., 4], IndexError, "4 is outside axis 1"),
        (np.s_[:2, :, :], IndexError, "has 3 axes"),
        (np.s_[:2, [0, 1]], IndexError, "must hold slices"),
        (np.s_[:2, :0.5], IndexError, "slice of integers"),
        (np.s_[..., :2, ...], IndexError, "more than one"),
        ([slice(2), slice(4)], IndexError, "a list must hold only"),
        ([np.s_[:2, :], 3], IndexError, r"recv\[0\]\[1\] is 3"),
        ([(0, 1), (2, 3)], IndexError, "1-D"),
    ],
)
def test_a_bad_selection_is_refused_and_changes_nothing(recv, error, cause):
    with pytest.raises(error, match=cause):
        alone(np.s_[:2, :], recv, FIELD)
    assert_array_equal(FIELD.ravel(), np.arange(16))


def test_a_function_is_called_once_for_each_layout_and_no_field_is_kept():
    shapes = []

    def first_row(field):
        shapes.append(field.shape)
        return field[0]

    def rank(comm):
        plan = Exchange(comm, {0: first_row}, {0: np.s_[1, ...]})
        for width in 3, 4, 3, 4:
            field = np.ones((2, width))
            plan.run(field)
            plan.start(field, field.copy()).wait()
            plan.reverse(field)
            assert field.tolist() == [[2] * width, [1] * width]
            field = weakref.ref(field)
            assert field() is None

    run_threads(rank, 1)
    assert shapes == [(2, 3), (2, 4)]


@dataclasses.dataclass(slots=True)
class Side:
    row: int = 0

    def select(self, field):
        return field[self.row]

    __call__ = select


class Tile:
    FIRST = Side()

    def __init__(self, side):
        self.side = side

    def edge(self, field):
        return field[self.side.row]


def row_of(field, holder=None):
    return field[ROW if holder is None else holder.row]


def edge_of(field, tile):
    return field[tile.side.row]


def functions_made_in_a_loop():
    """Yield for each row of three a list of functions that select it, at that moment."""
    global ROW
    table, array, side, settings = {"row": [0]}, np.zeros(1, int), Side(), SimpleNamespace()
    tile, first = Tile(side), Tile.FIRST
    for row in range(3):
        ROW = table["row"][0] = array[0] = side.row = settings.row = row

        def helper():
            return row  # noqa: B023

        yield [
            lambda f: f[row],  # noqa: B023
            lambda f: f[helper()],
            lambda f: f[next(ROW for _ in "x")],  # noqa: B023
            lambda f: f[table["row"][0]],
            lambda f: f[array[0]],
            lambda f: f[settings.row],
            lambda f: side.select(f),
            lambda f: tile.edge(f),
            lambda f: f[row + first.row if first is Tile.FIRST else 3],  # noqa: B023
            row_of,
            functools.partial(row_of, holder=side),
            lambda f, tile=tile, select=edge_of: select(f, tile),
            side.select,
            side,
        ]


def test_a_function_sees_its_variables_as_they_were_when_the_plan_was_made():
    def rank(comm):
        plans = [
            (row, Exchange(comm, {0: function}, {0: np.s_[3, ...]}))
            for row, functions in enumerate(functions_made_in_a_loop())
            for function in functions
        ]
        for width, (row, plan) in itertools.product([2, 3], plans):
            field = np.arange(4.0).repeat(width).reshape(4, width)
            plan.run(field)
            assert field[3].tolist() == [row] * width

    run_threads(rank, 1)
