"""Frames release what was allocated in them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mpjpy import WrongStateError
from mpjpy.memory import MemoryStack


def test_each_thread_has_its_own_64_kib():
    stack = MemoryStack.current()
    assert stack is MemoryStack.current() and stack.size == 65536
    with ThreadPoolExecutor(1) as other, stack.frame():
        assert other.submit(MemoryStack.current).result() is not stack
        with pytest.raises(WrongStateError, match="thread"):
            other.submit(stack.malloc, 1).result()


def test_an_inner_frame_is_reused_and_leaves_the_outer_even_after_an_error():
    with MemoryStack("1k").frame() as stack:
        outer = stack.malloc(16).fill(1)
        with pytest.raises(KeyError), stack.frame():
            address = stack.malloc(100).fill(2).address
            raise KeyError
        again = stack.calloc(100)
        assert (again.address, list(again), list(outer)) == (address, [0] * 100, [1] * 16)
    assert stack.used == 0


@pytest.mark.parametrize("alignment", [1, 8, 64, 8192])
def test_allocations_are_aligned(alignment):
    with MemoryStack().frame() as stack:
        first, second = stack.malloc(3), stack.malloc(5, alignment=alignment)
        assert second.address % alignment == 0
        assert 0 <= second.address - (first.address + 3) < alignment


@pytest.mark.parametrize(
    ("arguments", "error"),
    [((49,), MemoryError), ((1 << 70,), MemoryError), ((-1,), ValueError), ((1, 3), ValueError)],
)
def test_a_refusal_changes_nothing(arguments, error):
    with MemoryStack(64).frame() as stack:
        first = stack.malloc(1)
        with pytest.raises(error):
            stack.malloc(*arguments)
        assert (stack.used, stack.malloc(48).address) == (1, first.address + 16)


def test_allocating_needs_a_frame():
    with pytest.raises(WrongStateError, match="no frame"):
        MemoryStack().malloc(1)


def test_a_view_that_outlives_its_frame_is_not_overwritten():
    with MemoryStack().frame() as stack:
        with stack.frame(), stack.malloc(4).fill(7) as pointer:
            view = np.asarray(pointer)
        stack.calloc(4)
    assert view.tolist() == [7] * 4


def test_frames_left_out_of_order_end_with_the_outer():
    stack = MemoryStack()
    inner = stack.frame()
    with stack.frame():
        pointer = inner.__enter__().malloc(1)
    with pytest.raises(WrongStateError, match="frame has ended"):
        pointer.zero()
    with stack.frame():
        later = stack.calloc(1)
        inner.__exit__(None, None, None)
        assert later[0] == 0
