"""Pickle in files and Buffers: only by choice, at both ends."""

import array
import collections
import copyreg
import datetime
import io
import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mpjpy
from everyday import OPENED, STANDARD, Tripwire, facts
from mpjpy import Buffer, Type, UnsupportedTypeError, dump, dumps, load, loads
from mpjpy.memory import Pointer
from mpjpy_launch.cli import main

need = pytest.importorskip
NOT_ALLOWED = r"comm\.pickle = True.*register"


class Box:
    def __init__(self, content):
        self.content = content


def back(value, **options):
    return loads(dumps(value, pickle=True), pickle=True, **options)


@pytest.fixture(autouse=True)
def _nothing_opened():
    OPENED.clear()


@pytest.mark.parametrize("size", [1, 1 << 18], ids=["short", "streamed"])
@pytest.mark.parametrize("wrap", [lambda v: v, lambda v: {v: 1}, lambda v: {v}, KeyError])
def test_no_reader_unpickles_without_permission(wrap, size, tmp_path, capsys):
    path, out = tmp_path / "frame", np.zeros(size)
    dump([np.ones(size), wrap(Tripwire())], path, pickle=True)
    frame = path.read_bytes()
    buffer = Buffer.from_bytes(frame)
    nested = loads(dumps([buffer], byteorder="big", pickle=True), pickle=True)[0]
    for read in (
        lambda: loads(frame, out=[out, None]),
        lambda: loads(frame, out=out),
        lambda: load(path, out=[out, None]),
        lambda: load(io.BytesIO(frame)),
        buffer.get,
        nested.get,
        lambda: (buffer.get_section_header(), buffer.read([None, None])),
    ):
        with pytest.raises(UnsupportedTypeError, match=NOT_ALLOWED):
            read()
    assert main(["inspect", "--all", str(path)]) == 0
    assert "not opened" in capsys.readouterr().out
    assert not OPENED and not out.any()
    assert load(path, out=[out, None], pickle=True)[0].all() and len(OPENED) == 1


def test_a_buffer_pickles_by_its_own_choice():
    buffer = Buffer()
    with pytest.raises(UnsupportedTypeError, match=r"register.*pickle=True"):
        buffer.put(Box(1))
    buffer, items = Buffer(pickle=True), [None] * 3
    buffer.put(Box(1))
    buffer.put_section_header(Type.OBJECT)
    buffer.write([Box(2), Box(3)])
    buffer.gather([Box(np.float32(4))], [0])
    buffer.commit()
    assert buffer.get().content == 1 and buffer.get_section_header() is Type.OBJECT
    buffer.read(items)
    assert [box.content for box in items] == [2, 3, 4]


@pytest.mark.parametrize("allowed", ["no", 1, None])
def test_the_pickle_argument_is_true_or_false(allowed):
    for call in dumps, loads, load, lambda _, pickle: Buffer(pickle=pickle):
        with pytest.raises(ValueError, match="pickle must be True or False"):
            call(dumps(1), pickle=allowed)


def test_what_travels_without_pickle_has_the_same_frame_with_it():
    pointer = Pointer.to(np.arange(2.0))
    value = [STANDARD, np.arange(3), mpjpy.Indexed(np.arange(3), [1]), pointer, memoryview(b"ab")]
    assert dumps(value, pickle=True) == dumps(value)


@pytest.mark.parametrize(
    "value",
    [
        bytearray(b"ab"),
        array.array("d", [1.5]),
        np.ones(2, "i1,f4").view(np.recarray),
        np.array([{1}, None]),
        np.zeros(2, STANDARD["dtype with metadata"]),
        collections.defaultdict(list, a=[1]),
        {len: KeyError(print)},
        SimpleNamespace(kind=int),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_be_refused_or_change_its_type_keeps_it(value):
    assert facts(back(value)) == facts(value)


def test_a_value_that_pickle_refuses_is_named_with_the_reason():
    with pytest.raises(
        UnsupportedTypeError, match=r"payload\[1\].*register.*pickle failed.*lambda"
    ):
        dumps([Box(1), lambda: 0], pickle=True)


def test_an_address_is_never_pickled():
    values, box = np.arange(2.0), Box(None)
    box.__array_interface__ = values.__array_interface__
    assert facts(back(box)) == facts(values)


def test_objects_stay_shared_and_a_failure_between_them_harms_none():
    shared = Box(np.arange(3))
    first, second, view, third = back([Box(shared), Box(shared), memoryview(b"a"), Box(shared)])
    assert first.content is second.content and view.tolist() == [97]
    assert third.content.content.tolist() == [0, 1, 2]


@pytest.mark.parametrize("order", ["big", "little"])
@pytest.mark.parametrize("dtype", [">f8", "<i4", "M8[s]", "i1,<f8"])
@pytest.mark.parametrize("cut", [lambda a: a, lambda a: a.T, lambda a: a[::-2, 1:]])
def test_arrays_inside_are_sections_and_arrive_writable(cut, dtype, order):
    dtype = pickle.loads(pickle.dumps(np.dtype(dtype)))  # by which NumPy 1 gives dates metadata
    values = cut(np.arange(6000).reshape(60, 100).astype(dtype))
    frame = dumps(Box(values), byteorder=order, pickle=True)
    assert int.from_bytes(frame[24:32], order) < 500 and len(frame) < values.nbytes + 700
    arrived = loads(frame, pickle=True).content
    assert facts(arrived) == facts(values) and arrived.flags.writeable and arrived.flags.aligned


def test_a_pickle_that_cannot_be_opened_stays_in_the_error():
    frame = dumps([np.arange(3), Box(1)], pickle=True).replace(b"Box", b"Bag")
    with pytest.raises(UnsupportedTypeError, match=r"AttributeError.*Bag") as caught:
        loads(frame, pickle=True)
    assert caught.value.payload.to_bytes()[16:] == frame[16:]


def test_a_pickled_array_arrives_in_out_or_leaves_all_of_it_alone():
    out = [np.zeros(2), np.zeros(1, "u1")]
    for unfit in Box(1), bytearray(2):
        with pytest.raises(mpjpy.Error, match=r"out\[1\]") as caught:
            back([np.ones(2), unfit], out=out)
        assert type(caught.value.payload[1]) is type(unfit) and not out[0].any()
    assert back([np.ones(2), bytearray(b"a")], out=out)[1] is out[1]
    assert out[0].all() and out[1] == 97


def test_the_golden_frame_opens():
    first, second, data = load(Path(__file__).parent / "golden" / "pickle.big.mpjf", pickle=True)
    assert first == second == collections.UserList([b"shared", 1.5]) and first[0] is second[0]
    assert bytes(data[0]) == b"a section"


def table():
    pandas = need("pandas")
    times = pandas.date_range("2024", periods=4, tz="UTC")
    columns = {"x": np.arange(4.0), "s": list("abca"), "c": pandas.Categorical(list("xyxy"))}
    return pandas.DataFrame(columns, times)


LIBRARIES = {
    "pandas": table,
    "pandas rows": lambda: need("pandas").DataFrame(np.arange(12.0).reshape(4, 3)).iloc[1:3],
    "Arrow": lambda: need("pyarrow").table({"a": [1, None], "b": ["x", "y"]}),
    "Arrow array": lambda: need("pyarrow").array([1, 2]),
    "sparse": lambda: need("scipy.sparse").csr_array(np.eye(3)),
    "xarray": lambda: need("xarray").DataArray(np.eye(2), {"x": [1, 2]}, ("x", "y")),
    "pint": lambda: need("pint").Quantity(np.arange(2.0), "km"),
    "PyTorch": lambda: need("torch").nn.Parameter(need("torch").ones(3).bfloat16()),
}


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_librarys_value_arrives_as_pickle_alone_gives_it(name):
    value = LIBRARIES[name]()
    arrived, expected = back(value), pickle.loads(pickle.dumps(value))
    assert (type(arrived), str(arrived)) == (type(expected), str(value))


@pytest.mark.parametrize("allowed", [False, True])
def test_a_models_state_arrives_in_another_model(allowed):
    torch = need("torch")
    model, other = (torch.nn.BatchNorm1d(3) for _ in range(2))
    model(torch.rand(4, 3))
    frame = dumps(model.state_dict(), pickle=allowed)
    state = loads(frame, out=other.state_dict(), pickle=allowed)
    assert state._metadata == model.state_dict()._metadata
    assert torch.equal(other.running_mean, model.running_mean)


def test_a_container_of_pickled_values_is_one_pickle_beside_the_arrays():
    boxes, out = [(n, Box(n)) for n in range(50)], np.zeros(2)
    frame = dumps({"boxes": boxes, "u": np.ones(2), "first": boxes[0][1]}, pickle=True)
    assert frame.count(b"mpjpy.pickle") == 2
    arrived = loads(frame, out={"boxes": None, "u": out, "first": None}, pickle=True)
    assert [(n, box.content) for n, box in arrived["boxes"]] == [(n, n) for n in range(50)]
    assert arrived["first"] is arrived["boxes"][0][1] and arrived["u"] is out and out.all()


def test_a_registered_value_among_pickled_ones_is_not_pickled():
    class Zone(datetime.tzinfo):
        def __reduce__(self):
            return str, ("pickled",)

    mpjpy.register(Zone, "among pickles", lambda _: None, lambda _: datetime.UTC)
    assert back([Box(1), Box(2), Zone()])[2] is datetime.UTC
    assert back([Box(1), Box(2), datetime.time(tzinfo=Zone())])[2].tzinfo is datetime.UTC


def test_many_repeats_stay_one_object():
    row = [1]
    rows = back([{"row": row} for _ in range(40)])
    assert rows == [{"row": [1]}] * 40 and len({id(each["row"]) for each in rows}) == 1


def test_each_message_has_its_own_memo_and_the_current_reducers(monkeypatch):
    box = Box(1)
    assert back(box).content == 1
    box.content = 2
    assert back(box).content == 2
    monkeypatch.setitem(copyreg.dispatch_table, Box, lambda _: (str, ("reduced",)))
    assert back(box) == "reduced"
