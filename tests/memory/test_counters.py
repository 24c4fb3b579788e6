"""Pointers, stacks and pools are counted and limited together."""

import gc
from pathlib import Path

import pytest

from mpjpy import BuddyPool, memory
from mpjpy.memory import MemoryStack, Pointer

MIB = 1 << 20
ALLOCATORS = [Pointer.malloc, Pointer.calloc, MemoryStack, lambda size: BuddyPool().create(size)]


@pytest.fixture(autouse=True)
def no_garbage_before_and_no_limits_after():
    gc.collect()
    yield
    memory.max_bytes = memory.max_physical_bytes = None


def totals():
    return memory.total_bytes(), memory.total_count()


@pytest.mark.parametrize("make", [*ALLOCATORS, lambda size: Pointer.from_address(8, size, int)])
def test_an_allocation_counts_while_it_lives(make):
    nbytes, count = totals()
    held = [make(1000), Pointer.to(bytes(5)), Pointer.from_address(8, 5)]
    assert totals() == (nbytes + 1000, count + 1)
    held.clear()
    assert totals() == (nbytes, count)


@pytest.mark.parametrize("make", ALLOCATORS)
def test_max_bytes_holds_for_all_together(make):
    memory.max_bytes = memory.total_bytes() + 1000
    with Pointer.malloc(600) as held:
        before = totals()
        for refused in make, held.realloc:
            with pytest.raises(MemoryError, match="max_bytes"):
                refused(401)
        assert totals() == before and make(400) is not None and len(held) == 600


def test_garbage_is_collected_before_a_pointer_is_refused():
    memory.max_bytes = memory.total_bytes() + 1000
    cycle = [Pointer.malloc(1000)]
    cycle.append(cycle)
    del cycle
    assert len(Pointer.malloc(1000)) == 1000


def test_limits_read_text_and_refuse_nonsense():
    memory.max_bytes = "1.5 GiB"
    for size in -1, "much":
        with pytest.raises(ValueError, match=str(size)):
            memory.max_bytes = size
    assert (memory.max_bytes, memory.max_physical_bytes) == (1536 * MIB, None)


def test_max_physical_bytes_counts_the_whole_process():
    memory.max_physical_bytes = memory.physical_bytes() + 32 * MIB
    assert len(Pointer.malloc(MIB)) == MIB
    with pytest.raises(MemoryError, match="max_physical_bytes"):
        Pointer.malloc(memory.max_physical_bytes)


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="only the peak is known")
def test_trimming_returns_the_pages_of_pointers_and_pools():
    memory.trim_memory()
    pool, before = BuddyPool(MIB), memory.physical_bytes()
    pool.destroy(pool.create(10))
    Pointer.malloc(32 * MIB).fill(1).close()
    filled = memory.physical_bytes()
    assert filled > before + 24 * MIB
    assert memory.trim_memory() == 33 * MIB and pool.stats()["regions"] == 0
    assert memory.physical_bytes() < filled - 24 * MIB
    assert 0 < memory.available_physical_bytes() < memory.total_physical_bytes()


@pytest.mark.parametrize(
    ("nbytes", "text"),
    [(0, "0 B"), (1023, "1023 B"), (1536, "1.5 KiB"), (3 << 29, "1.5 GiB"), (1 << 64, "16384 PiB")],
)
def test_sizes_are_written_as_they_are_read(nbytes, text):
    assert (memory.format_bytes(nbytes), memory.parse_bytes(text)) == (text, nbytes)
