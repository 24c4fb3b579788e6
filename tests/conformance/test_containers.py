"""Reductions of lists, tuples and dicts: each leaf gets what it would get alone."""

import collections
import copy
import tracemalloc

import numpy as np
import pytest

import mpjpy
from conformance.ring import assert_same
from optional import ml_types

CALLS = "allreduce", "reduce", "scan", "exscan", "reduce_scatter"
Pair = collections.namedtuple("Pair", "weight bias")
pytestmark = pytest.mark.threads(up_to=3)
lengths = pytest.mark.parametrize("length", [5, 9000], ids=["small", "large"])


def bits(value):
    if isinstance(value, tuple):
        return tuple(map(bits, value))
    array = np.asarray(value)
    exact = array.tolist() if array.dtype in ("g", "G", "O") else array.tobytes()
    return type(value), array.dtype, array.shape, exact


def assorted(rank, length):
    random = np.random.default_rng(rank)
    real, whole = random.normal(size=(length, 2)), random.integers(-2, 3, (length, 2))
    return [
        *(real.astype(dtype) for dtype in ["f2", "f4", "g", *ml_types("bfloat16")]),
        real.astype("<>"[rank % 2] + "f4", order="CF"[rank % 2])[::-1],
        real[:2, 0], real[:0], whole.astype("><"[rank % 2] + "i2"), whole, whole[:, 1] > 0,
    ]  # fmt: skip


@lengths
@pytest.mark.parametrize("op", ["sum", "mean", "prod", "max", "minloc", "lxor", np.add, np.hypot])
@pytest.mark.quick("*-small", "*sum-large", "*minloc-large")
def test_each_leaf_gets_the_bits_that_it_would_get_alone(comm, op, length):
    arrays, rank = assorted(comm.rank, length), comm.rank
    numbers = [0.1 * rank, 3, rank == 1, np.float32(0.1) if rank else 0, np.array(rank, "u1")]
    numbers += [np.longdouble(rank), *(scalar(rank) for scalar in ml_types("bfloat16"))]
    for name in CALLS:
        call = getattr(comm, name)
        leaves = arrays + numbers * (name != "reduce_scatter")
        together, alone = call(leaves, op), [call(leaf, op) for leaf in leaves]
        if alone[0] is None:
            assert together is None
        else:
            assert list(map(bits, together)) == list(map(bits, alone))
    assert list(map(bits, arrays)) == list(map(bits, assorted(rank, length)))


def test_containers_keep_their_types_and_dicts_pair_by_key(comm):
    def model(factor, step):
        keys = {"b": 1, 2: 2, (0, "x"): 3, None: 4, "\udc80": 5}
        state = collections.OrderedDict(a=np.full(2, factor), z=2**70 * factor)
        state._metadata = {"version": 2}
        return {
            "keys": {key: keys[key] * factor for key in list(keys)[::step]},
            "state": state,
            "rest": [Pair(factor, (1j * factor,)), [], {}, collections.Counter(n=factor)],
        }

    step = -1 if comm.rank % 2 else 1
    total = comm.allreduce(model(1, step))
    assert_same(total, model(comm.size, step))
    assert total["state"]._metadata == {"version": 2}
    assert comm.allreduce({np.int64(1) if comm.rank else 1: 1}) == {1: comm.size}
    assert comm.allreduce(()) == ()


@lengths
def test_out_may_be_the_input_with_its_numbers(comm, length):
    n, weight = comm.size, np.full((length, 2), 2 * comm.rank, ">f4", "F")
    step = {"w": [weight], "loss": comm.rank, "pair": Pair(np.ones(length), 2.0 * comm.rank)}
    bias = step["pair"].weight
    assert comm.allreduce(step, "mean", out=step) is step
    assert step["w"][0] is weight
    assert step["pair"].weight is bias
    assert (weight == n - 1).all()
    assert (step["loss"], step["pair"].bias) == ((n - 1) / 2, n - 1)


@lengths
def test_out_may_have_gaps_selections_and_pairs(comm, length):
    ramp, n = np.arange(float(length)), comm.size
    out = [None, mpjpy.Indexed(np.zeros(length), np.arange(length)[::-1]), np.zeros(())]
    total = comm.allreduce([ramp, ramp, 1.5], out=out)
    assert_same([total[0], out[1].array[::-1], out[2]], [n * ramp, n * ramp, np.array(1.5 * n)])
    assert out[0] is None
    assert total[1] is out[1]
    out = {"x": (np.zeros(length), np.zeros(length, "i4"))}
    assert comm.allreduce({"x": ramp + comm.rank}, "maxloc", out=out) is out
    assert_same(out["x"], (ramp + n - 1, np.full(length, n - 1, "i4")))
    share = np.array_split(ramp, n)[comm.rank]
    expected = n * share
    assert_same(comm.reduce_scatter([ramp], out=[share])[0], expected)


@pytest.mark.parametrize("length", [5, 700_000], ids=["small", "several slabs"])
@pytest.mark.parametrize("name", ["allreduce", "scan"])
def test_tied_and_crossed_arrays_are_read_before_they_are_written(comm, name, length):
    ramp, call = np.arange(length, dtype="f4"), getattr(comm, name)
    n = comm.size if name == "allreduce" else comm.rank + 1
    tied, other = ramp.copy(), -ramp
    call([tied, other, tied], out=[tied, other, tied])
    assert_same([tied, other], [n * ramp, -n * ramp])
    one, other = ramp.copy(), -ramp
    call([one, other], out=[other[::-1], one])
    assert_same([other[::-1], one], [n * ramp, -n * ramp])


@lengths
@pytest.mark.parametrize(
    ("odd", "kind", "place"),
    [
        (lambda n: [np.zeros(n), np.zeros(n, "f4")], mpjpy.TypeMismatchError, r"\['z'\]\[1\]"),
        (lambda n: [np.zeros(n), np.zeros(n + 1)], mpjpy.ShapeMismatchError, r"\['z'\]\[1\]"),
        (lambda n: [np.zeros(n)], mpjpy.ShapeMismatchError, r"\['z'\]: out has a list of 1"),
    ],
)
def test_an_out_that_does_not_fit_is_untouched(comm, odd, kind, place, length):
    def model(x):
        return {"a": np.full(length, x, "f4"), "n": x, "z": [np.full(length, x)] * 2}

    if comm.rank != 1:
        assert_same(comm.allreduce(model(1.0), out=model(0.0)), model(float(comm.size)))
        return
    out = model(0.0) | {"z": odd(length)}
    before = copy.deepcopy(out)
    with pytest.raises(kind, match=place) as caught:
        comm.allreduce(model(1.0), out=out)
    assert_same(out, before)
    assert_same(caught.value.payload, model(float(comm.size)))


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ({"w": [np.ones(3), 1]}, r"float64 \(3,\) at \['m'\]\['w'\]\[0\]"),
        ({"w": [np.ones(2, "f4"), 1]}, r"float32 \(2,\) at \['m'\]\['w'\]\[0\]"),
        ({"w": [np.ones(2)]}, r"nothing at \['m'\]\['w'\]\[1\]"),
        ({"w": [np.ones(2), 1], "x": 1}, r"a number at \['m'\]\['x'\]"),
        ({"v": [np.ones(2), 1]}, r"nothing at \['m'\]\['w'\]"),
        ({"w": {0: np.ones(2), 1: 1}}, r"a dict at \['m'\]\['w'\]"),
        ({"w": Pair(np.ones(2), 1)}, r"namedtuple of weight, bias at \['m'\]\['w'\]"),
        ({"w": [np.ones(2), 0.5]}, r"float 0.5 at \['m'\]\['w'\]\[1\]"),
        ({"w": [np.ones(2), None]}, r"at \['m'\]\['w'\]\[1\]: .*NoneType"),
        ({"w": [np.array(["a"]), 1]}, r"at \['m'\]\['w'\]\[0\]: op 'sum' is not defined"),
    ],
)
def test_every_rank_learns_where_the_containers_differ(comm, odd, words):
    mine = odd if comm.rank == 1 else {"w": [np.ones(2), np.int64(1)]}
    with pytest.raises((mpjpy.Error, ValueError), match=words) as caught:
        comm.allreduce({"a": 1, "m": mine})
    assert comm.rank == 1 or caught.type is mpjpy.CollectiveMismatchError
    assert comm.allreduce([1]) == [comm.size]


def test_other_mistakes_leave_the_comm_usable(comm):
    with pytest.raises(mpjpy.CollectiveMismatchError, match=r"a container.*a number"):
        comm.allreduce(1 if comm.rank else [1])
    endless = []
    endless.append(endless)
    with pytest.raises(mpjpy.LimitError, match="contains itself"):
        comm.allreduce(endless)
    with pytest.raises(ValueError, match="print alike"):
        comm.allreduce({float("nan"): 1, float("nan"): 2})
    with pytest.raises(ValueError, match=r"at \[1\]: reduce_scatter cuts"):
        comm.reduce_scatter([np.ones(2), 1])
    with pytest.raises(ValueError, match=r"at \[0\]: out is a broadcast view"):
        comm.allreduce([np.ones(2)], out=[np.broadcast_to(0.0, 2)])
    with pytest.raises((ZeroDivisionError, mpjpy.CollectiveMismatchError), match="by zero"):
        comm.allreduce([1, 0], np.frompyfunc(lambda a, b: a // b, 2, 1))
    assert comm.allreduce([1]) == [comm.size]


@pytest.mark.parametrize("shape", [(), (3,), (30_000,)], ids=str)
def test_an_overflow_names_its_leaf_on_every_rank_and_writes_nothing(comm, shape):
    step = {"a": np.ones(9000), "b": np.ones(shape, "i1"), "c": np.ones(shape, "i1")}
    step["c"].flat[-1] = 127 if comm.rank == 0 else 1
    before = copy.deepcopy(step)
    for name in "allreduce", "reduce", "scan":
        with pytest.raises(OverflowError, match=r"at \['c'\]: the sum does not fit in int8"):
            getattr(comm, name)(step, out=step)
        assert_same(step, before)
    step["c"].flat[-1] = 127 if comm.rank == 0 else 0
    assert comm.allreduce(step, out=step)["c"].flat[-1] == 127


@pytest.mark.parametrize("total", [400, 40_000], ids=["small", "large"])
@pytest.mark.parametrize("name", CALLS)
def test_messages_do_not_grow_with_the_leaves(comm, name, total):
    def messages(call, given):
        before = sum(peer.messages_sent for peer in comm.stats().values())
        getattr(comm, call)(given)
        return sum(peer.messages_sent for peer in comm.stats().values()) - before

    leaves = np.split(np.ones(total), 200) + [1, 0.5] * 50 * (name in ("allreduce", "reduce"))
    plain = "allreduce" if name == "reduce_scatter" else name
    assert messages(name, leaves) == messages(plain, np.ones(total))


@pytest.mark.threads(sizes=(2,))
def test_a_large_model_is_averaged_in_bounded_memory(comm):
    model = {i: np.full(250_000, i + 2 * comm.rank, "f4") for i in range(40)}
    comm.barrier()
    tracemalloc.start()
    comm.allreduce(model, "mean", out=model)
    peak = tracemalloc.get_traced_memory()[1]
    comm.barrier()
    tracemalloc.stop()
    assert peak < 10e6  # of thread ranks together
    assert all((array == i + comm.size - 1).all() for i, array in model.items())
