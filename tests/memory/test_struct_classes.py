import ctypes
import gc
import weakref

import numpy as np
import pytest

from mpjpy import TypeMismatchError, WrongStateError, dumps, loads
from mpjpy.memory import MemoryStack, Pointer, Struct, Union, member, size_t, total_count
from mpjpy.memory.presets import KernelAllocationInfo, LLVMOpInfo1, LLVMOpInfoSymbol1


class Point(Struct):
    x: np.float64
    tag: ctypes.c_uint8


class Word(Union):
    bits: np.uint32
    real: np.float32


class Shape(Struct):
    origin: Point
    corners: Point * 2
    grid: ctypes.c_int16 * 2 * 3
    label: ctypes.c_char * 4
    names: ctypes.c_char_p * 2
    word: Word
    weights: Pointer = member(np.float64, length="count", non_null=True)
    count: np.uint8


def declare(annotations, base=Struct, body=(), **options):
    return type(Struct)("Bad", (base,), {"__annotations__": annotations, **dict(body)}, **options)


def test_c_sees_what_python_assigns():
    shape = Shape(grid=[[1, 2], [3, 4], [5, 6]], label="abcd", names=["é", None])
    shape.corners[1].x, shape.word.real = 2.5, 1.0
    shape.grid[2, 0] = -7
    seen = Shape.ctype.from_address(shape.address)
    assert (seen.corners[1].x, seen.grid[2][0], seen.label) == (2.5, -7, b"abcd")
    assert (list(seen.names), shape.names) == (["é".encode(), None], ("é", None))
    assert shape.word.bits == 0x3F800000
    assert Shape.offsetof("word.real") == Shape.ctype.word.offset


def test_a_nested_struct_is_a_view_that_keeps_its_parent_and_assigning_copies():
    info, symbol = LLVMOpInfo1(), LLVMOpInfoSymbol1(Name="main", Value=3)
    info.AddSymbol = symbol
    symbol.Value, view, before = 4, info.AddSymbol, total_count()
    del info, symbol
    assert (view.Name, view.Value, total_count()) == ("main", 3, before - 1)


def test_assigning_a_buffer_sets_the_length_and_keeps_it_until_cleared():
    weights = np.arange(3.0)
    alive, shapes = weakref.ref(weights), Shape.create(2)
    shapes[0] = Shape(weights=weights)
    del weights
    shapes[1:] = shapes[:1]
    shapes[0].clear()
    assert shapes[1].count == 3 and list(shapes[1].weights) == [0, 1, 2] and alive() is not None
    shapes.clear()
    assert alive() is None and not shapes[1].weights


def test_a_string_in_borrowed_memory_outlives_the_python_object():
    memory = LLVMOpInfoSymbol1.ctype()
    LLVMOpInfoSymbol1.from_address(ctypes.addressof(memory)).Name = "x" * 100
    gc.collect()
    others = [bytearray(101) for _ in range(100)]
    assert others and memory.Name == b"x" * 100


def test_an_array_slices_and_is_records_without_a_copy():
    points = Point.create(6)
    points["x"] = expected = np.arange(6.0)
    records = np.asarray(points[::-2])
    records["tag"] = 9
    assert records.dtype == Point.dtype and list(records["x"]) == list(expected[::-2])
    assert [p.tag for p in points] == [0, 9] * 3 and points[-1].x == 5 and len(points[9:]) == 0
    points[1:] = points[:-1]
    assert list(points["x"]) == [0, 0, 1, 2, 3, 4] and np.asarray(Point.create(0)).shape == (0,)


def test_from_buffer_shares_and_pins_the_memory():
    memory = bytearray(2 * Point.SIZEOF)
    points = Point.from_buffer(memory, 2)
    points[1].tag = 7
    assert memory[Point.SIZEOF + Point.offsetof("tag")] == 7
    with pytest.raises(BufferError):
        memory.clear()
    assert Point.from_address_or_none(0) is None
    assert Point.from_address_or_none(points[1].address).tag == 7


def test_validate_checks_nested_structs_and_lengths():
    outer = declare({"items": KernelAllocationInfo * 2})()
    outer.items[0].base = b"ab"
    with pytest.raises(ValueError, match="base must not be null"):
        outer.validate()
    outer.items[1].base = b"abc"
    outer.validate()
    outer.items[1].size = 4
    for use in outer.validate, lambda: dumps(outer):
        with pytest.raises(IndexError, match="is 4, but it points at 3"):
            use()


def freed():
    with Shape.calloc(2) as shapes:
        return shapes[1].origin, shapes[1].grid


def out_of_frame():
    with MemoryStack.current().frame() as stack:
        shape = Shape.malloc(stack=stack)
        assert shape.address % Shape.ALIGNOF == 0
        return shape.origin, shape.grid


@pytest.mark.parametrize("ended", [freed, out_of_frame])
@pytest.mark.parametrize(
    "use",
    [
        lambda p: p.x,
        lambda p: setattr(p, "x", 1),
        lambda p: p.address,
        np.asarray,
        dumps,
        Point.clear,
        Point.free,
        Point.validate,
        Point().set,
        lambda p: loads(dumps(Point()), out=p),
    ],
)
def test_use_after_the_end_raises_but_numpy_views_stay_valid(ended, use):
    point, grid = ended()
    with pytest.raises(WrongStateError):
        use(point)
    grid[...] = 1
    assert grid.sum() == 6


def test_free_releases_once_and_only_what_malloc_gave():
    points, before = Point.malloc(2), total_count()
    borrowed = Point.from_address(points.address), Point.from_buffer(bytearray(99))
    for other in points[0], points[:], *borrowed:
        with pytest.raises(WrongStateError, match="borrowed"):
            other.free()
    points.free()
    assert total_count() == before - 1
    with pytest.raises(WrongStateError, match="freed"):
        points.free()


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("count", 256, OverflowError),
        ("count", -1, OverflowError),
        ("count", 1.5, TypeError),
        ("label", "abcde", ValueError),
        ("grid", [1, 2], ValueError),
        ("origin", Word(), TypeError),
        ("names", ["a", "b\0"], ValueError),
        ("names", ["a"], ValueError),
        ("typo", 1, AttributeError),
        ("weights", np.zeros(2, "f4"), TypeMismatchError),
        ("weights", np.zeros(256), OverflowError),
        ("weights", bytes(9), ValueError),
        ("weights", np.zeros(4)[::2], ValueError),
    ],
)
def test_a_bad_value_changes_nothing(name, value, error):
    shape = Shape()
    with pytest.raises(error):
        setattr(shape, name, value)
    assert not any(shape.pointer.get_byte_buffer())


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Point.create(2)[2], IndexError, "outside"),
        (lambda: Point.create(-1), ValueError, "at least 0"),
        (lambda: Point.create(4)[::2].pointer, ValueError, "contiguous"),
        (lambda: Point.from_address(0), ValueError, "null"),
        (lambda: Point.from_buffer(bytearray(8)), ValueError, "memory has 8"),
        (lambda: Point.from_buffer(bytes(99)).clear(), ValueError, "read-only"),
        (lambda: Point(y=1), TypeError, "no member 'y'"),
        (lambda: Struct(), TypeError, "no members"),
        (lambda: declare({"n": int}), TypeError, "Bad.n is annotated"),
        (lambda: declare({"free": size_t}), TypeError, "hides"),
        (lambda: declare({"n": size_t}, Point), TypeError, "nest"),
        (lambda: declare({"n": size_t}, body={"n": 1}), TypeError, "default"),
        (lambda: declare({"p": Pointer}, body={"p": member(length="n")}), TypeError, "integer"),
        (lambda: declare({"n": size_t}, Union, travels_as="m"), TypeError, "travels_as"),
    ],
)
def test_misuse_is_an_exception(call, error, words):
    with pytest.raises(error, match=words):
        call()
