import gc

import msgpack
import numpy as np
import pytest

import mpjpy
from mpjpy import Buffer, Indexed, Type
from mpjpy.arena import message_arena

INTS = np.array([1, 2, 3], "i4")
GRID = np.arange(24.0).reshape(2, 3, 4)
RECORDS = np.array([(1, 2.5, "ab"), (3, -4.0, "é")], np.dtype("i2,>f8,U2", align=True))


def with_ints(capacity=None):
    buffer = Buffer(capacity)
    buffer.put_section_header(Type.INT)
    buffer.write(INTS)
    return buffer


def reading_ints():
    buffer = with_ints()
    buffer.commit()
    assert buffer.get_section_header() is Type.INT
    return buffer


def committed(*payloads, byteorder="native"):
    buffer = Buffer(byteorder=byteorder)
    for payload in payloads:
        buffer.put(payload)
    buffer.commit()
    return buffer


def mixed(byteorder):
    buffer = Buffer(byteorder=byteorder)
    for array in (INTS, RECORDS, np.arange(70_000, dtype=np.longdouble)):
        buffer.put_section_header(array.dtype)
        buffer.write(array)
    buffer.put(GRID.T)
    buffer.put({"lookalike": mpjpy.dumps([INTS]), (1, 2): [INTS, np.float32(2), {"a": RECORDS}]})
    buffer.put("text")
    buffer.commit()
    return buffer


@pytest.mark.parametrize("order", ["big", "little"])
@pytest.mark.parametrize("dtype", ["u1", ">u8", "f2", ">c16", "M8[ms]", "S3", "U2", "g"])
def test_other_dtypes_have_plain_sections(dtype, order):
    values = np.arange(5).astype(dtype)
    buffer = Buffer(byteorder=order)
    buffer.put_section_header(dtype)
    buffer.write(values, 3)
    buffer.gather(values, [1])
    buffer.commit()
    buffer = Buffer.from_bytes(buffer.to_bytes())
    assert (buffer.get_section_header(), buffer.byteorder) == (Type.OTHER, order)
    assert buffer.section_dtype == values.dtype.newbyteorder("=")
    dest = np.zeros(buffer.section_size, buffer.section_dtype)
    buffer.read(dest)
    assert np.array_equal(dest, values[[3, 4, 1]])


@pytest.mark.parametrize("order", ["big", "little"])
def test_objects_written_in_parts_equal_one_list(order):
    items = [INTS, "a", None, (1, {"k": GRID}), *range(20), INTS[:1].astype("i1")]
    buffer = Buffer(byteorder=order)
    buffer.put_section_header(Type.OBJECT)
    for offset in range(len(items)):
        buffer.write(items, offset, 1)
        assert buffer.size == committed(items[: offset + 1]).size
    buffer.commit()
    assert buffer.to_bytes()[16:] == mpjpy.dumps(items, byteorder=order)[16:]


def test_objects_are_taken_as_they_are_when_written():
    items = [[1], INTS.copy()]
    buffer = Buffer()
    buffer.put_section_header(object)
    buffer.write(items)
    items[0].clear()
    items[1][:] = 0
    buffer.commit()
    np.testing.assert_equal(buffer.get(), [[1], INTS])


def test_objects_read_one_at_a_time_differ():
    buffer, dest = committed(["a", "b", "c"]), [None] * 3
    assert (buffer.get_section_header(), buffer.section_dtype) == (Type.OBJECT, object)
    for offset in range(3):
        buffer.read(dest, offset, 1)
    assert dest == ["a", "b", "c"]


def test_a_lone_object_is_one_element():
    buffer, dest = committed((1, 2)), [None]
    buffer.get_section_header()
    buffer.read(dest)
    assert dest == [(1, 2)]


def test_skipping_objects_skips_their_arrays():
    buffer = committed([GRID, INTS], {"u": GRID}, "last")
    buffer.get_section_header()
    buffer.skip_section()
    assert buffer.remaining == 0
    buffer.skip_section()
    assert buffer.get() == "last"


@pytest.mark.parametrize("array", [GRID, GRID.T, GRID.transpose(1, 2, 0)])
def test_a_shaped_section_is_read_in_logical_order(array):
    buffer, dest = Buffer.from_bytes(mpjpy.dumps(array)), np.zeros(24)
    assert (buffer.get_section_header(), buffer.section_size) == (Type.ARRAY, 24)
    buffer.read(dest, 0, 5)
    buffer.read(dest, 5)
    assert np.array_equal(dest, array.ravel())
    other = "little" if buffer.byteorder == "big" else "big"
    assert np.array_equal(mpjpy.loads(mpjpy.dumps(buffer, byteorder=other)).get(), array)


def test_a_buffer_nests_as_one_payload():
    buffer = committed(reading_ints(), committed(), 7)
    assert buffer.get().get().tolist() == [1, 2, 3]
    assert buffer.get(out=Buffer()).size == 0
    assert buffer.get(out=Buffer()).get() == 7
    assert committed((committed(),)).get(out=Buffer()).get()[0].size == 0


def test_a_plain_section_goes_to_any_destination():
    buffer, total = with_ints(), np.ones(2, ">i4")
    buffer.commit()
    with pytest.raises(mpjpy.TypeMismatchError):
        buffer.get(out=np.zeros(3))
    with pytest.raises(mpjpy.ShapeMismatchError):
        buffer.get(out=total)
    buffer.get(out=Indexed(total, [0, 1, 0], op="sum"))
    assert total.tolist() == [5, 3]
    buffer.commit()
    column = np.zeros((3, 2), ">i4")[:, 1]
    assert buffer.get(out=column) is column
    assert column.tolist() == [1, 2, 3]


@pytest.mark.parametrize(("first", "second"), [("big", "little"), ("little", "big")])
def test_transcoding_equals_writing_in_the_other_order(first, second):
    assert mpjpy.dumps(mixed(first), byteorder=second) == mixed(second).to_bytes()


def test_an_array_of_the_other_order_inside_objects_is_transcoded():
    items = [INTS.astype(">i4"), INTS.astype("<i4")]
    buffer = Buffer.from_bytes(mpjpy.dumps(items))
    order = buffer.byteorder
    assert mpjpy.dumps(buffer, byteorder=order) == committed(items, byteorder=order).to_bytes()


@pytest.mark.parametrize("order", ["big", "little"])
@pytest.mark.parametrize("wrap", [lambda array: array, lambda array: {"a": [array]}])
def test_a_received_buffer_gives_the_same_bytes_whatever_the_senders_axis_order(wrap, order):
    received = Buffer.from_bytes(mpjpy.dumps(wrap(np.asfortranarray(GRID))))
    expected = committed(wrap(GRID), byteorder=order).to_bytes()
    assert mpjpy.dumps(received, byteorder=order) == expected


@pytest.mark.parametrize(("first", "second"), [("big", "little"), ("little", "big")])
def test_transcoding_reaches_nested_buffers(first, second):
    def nested(order):
        inner = committed(mixed(order), committed(byteorder=order), byteorder=order)
        return committed(inner, [INTS, inner, True], byteorder=order)

    assert mpjpy.dumps(nested(first), byteorder=second) == nested(second).to_bytes()


@pytest.mark.parametrize("order", ["big", "little"])
def test_a_nested_buffer_of_the_other_order_is_transcoded(order):
    inners = [committed(INTS, byteorder=each) for each in ("big", "little")]
    expected = committed(inners, byteorder=order).to_bytes()
    assert mpjpy.dumps(Buffer.from_bytes(mpjpy.dumps(inners)), byteorder=order) == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda: reading_ints().write(INTS),
        lambda: reading_ints().put(1),
        lambda: reading_ints().put_section_header(Type.INT),
        lambda: with_ints().read(INTS.copy()),
        lambda: with_ints().get_section_header(),
        lambda: with_ints().to_bytes(),
        lambda: Buffer().write(INTS),
        lambda: committed(INTS).read(INTS.copy()),
    ],
)
def test_calls_out_of_turn_are_refused(call):
    with pytest.raises(mpjpy.WrongStateError):
        call()


@pytest.mark.parametrize("method", ["commit", "clear", "get", "to_bytes", "__enter__"])
def test_nothing_works_after_free(method):
    with reading_ints() as buffer:
        pass
    with pytest.raises(mpjpy.WrongStateError, match="freed"):
        getattr(buffer, method)()


@pytest.mark.parametrize("wrong", [np.zeros(3, "u4"), np.zeros(3, "f4"), [0, 0, 0]])
def test_another_type_than_the_sections_is_refused(wrong):
    with pytest.raises(mpjpy.TypeMismatchError):
        with_ints().write(wrong)
    with pytest.raises(mpjpy.TypeMismatchError):
        reading_ints().read(wrong)


@pytest.mark.parametrize("type", [Type.ARRAY, Type.OTHER, 9, None, "nonsense"])
def test_a_header_needs_an_element_type(type):
    with pytest.raises(ValueError):
        Buffer().put_section_header(type)


def test_a_section_is_read_exactly():
    buffer, dest = reading_ints(), np.zeros(4, "i4")
    with pytest.raises(mpjpy.SectionSizeMismatchError, match="only 3 remain"):
        buffer.read(dest)
    assert not dest.any()
    buffer.read(dest, 0, 2)
    with pytest.raises(mpjpy.SectionSizeMismatchError, match="unread"):
        buffer.get_section_header()
    buffer.read(dest, 3)
    assert dest.tolist() == [1, 2, 0, 3]
    with pytest.raises(mpjpy.BufferUnderflowError):
        buffer.get_section_header()


def test_an_exact_fit_is_fine_and_an_overflow_leaves_the_buffer_usable():
    buffer = with_ints(24)
    for call in (
        lambda: buffer.write(INTS),
        lambda: buffer.put(INTS),
        lambda: buffer.put_section_header(Type.BYTE),
    ):
        with pytest.raises(mpjpy.BufferOverflowError, match="capacity is 24"):
            call()
    buffer.write(INTS, 2)
    buffer.commit()
    assert (buffer.size, buffer.get().tolist()) == (24, [1, 2, 3, 3])


def test_a_refused_object_leaves_the_section_open():
    buffer = Buffer(committed([1, INTS, 2]).size)
    buffer.put_section_header(Type.OBJECT)
    buffer.write([1, INTS])
    with pytest.raises(mpjpy.UnsupportedTypeError):
        buffer.write([5, object()])
    with pytest.raises(mpjpy.BufferOverflowError):
        buffer.write(["x" * 20])
    buffer.write([2])
    buffer.commit()
    np.testing.assert_equal(buffer.get(), [1, INTS, 2])


def test_a_second_commit_rewinds_and_keeps_the_counts():
    buffer = reading_ints()
    buffer.read(np.zeros(2, "i4"))
    buffer.commit()
    assert buffer.get().tolist() == [1, 2, 3]


def test_padding_is_zero_in_reused_memory():
    buffer = committed(np.full(10, -1))
    buffer.clear()
    for _ in range(2):
        buffer.put_section_header(Type.BYTE)
        buffer.write(np.ones(1, "i1"))
    buffer.commit()
    assert buffer.to_mpjbuf()[8:20] == b"\1" + bytes(11)


def test_sections_handed_to_a_send_outlive_the_contents():
    buffer = reading_ints()
    view, _ = buffer._sections(None)
    assert buffer.remaining == 3
    buffer.clear()
    buffer.put(np.zeros(8))
    buffer.free()
    assert view[8:] == INTS.tobytes()


def test_a_message_that_cannot_be_taken_leaves_the_contents():
    buffer = with_ints(32)
    buffer.commit()
    with pytest.raises(mpjpy.BufferOverflowError):
        mpjpy.loads(mpjpy.dumps(GRID), out=buffer)
    with pytest.raises(mpjpy.FormatError):
        buffer._adopt(bytes(9), True)
    assert buffer.get().tolist() == [1, 2, 3]


def test_elements_of_no_bytes_keep_their_type_and_count():
    buffer = Buffer()
    buffer.put_section_header("S0")
    buffer.write(np.ndarray(3, "S0"))
    buffer.commit()
    array = buffer.get()
    assert (array.shape, array.dtype) == ((3,), "S0")


def test_a_reused_buffer_leaves_earlier_sections_alone():
    buffer, views = Buffer(), []
    for value in range(4):
        buffer.clear()
        buffer.put_section_header(Type.INT)
        buffer.write(np.full(1000, value, "i4"))
        buffer.commit()
        if value % 2:
            views.append(buffer._sections(None)[0])
        other = Buffer()
        buffer.get(out=other)
        views.append(other._sections(None)[0])
    assert [set(np.frombuffer(view[8:], "i4")) for view in views] == [
        {value} for value in (0, 1, 1, 2, 3, 3)
    ]


def test_clear_keeps_memory_only_while_messages_use_it():
    def used():
        return message_arena.stats()["used_bytes"]

    gc.collect()
    before, buffer = used(), committed(np.zeros(100_000))
    buffer.clear()
    assert used() - before >= 800_000
    buffer.put(1)
    buffer.clear()
    assert used() <= before

    pool = mpjpy.BuddyPool()
    buffer = Buffer(pool=pool)
    buffer.put(GRID)
    buffer.clear()
    assert pool.stats()["blocks"] == 0


@pytest.mark.parametrize("count", [15, 16, 65535, 65536])
def test_a_list_written_in_parts_has_the_shortest_header(count):
    items = [None] * count
    buffer = Buffer(byteorder="big")
    buffer.put_section_header(Type.OBJECT)
    buffer.write(items, 0, 1)
    buffer.write(items, 1)
    buffer.commit()
    assert buffer.to_bytes()[16 + 24 :] == msgpack.packb(items)
