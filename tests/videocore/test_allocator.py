import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vc4rt.errors import Error, ErrorCode
from vc4rt.videocore.allocator import ALIGNMENT, Allocator, align

START, SIZE = 0x1000, 64 * ALIGNMENT


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(st.booleans(), st.integers(1, SIZE // 3)), max_size=60))
def test_agrees_with_a_map_of_every_line(steps):
    allocator, lines, live = Allocator(START, SIZE), bytearray(SIZE // ALIGNMENT), []
    for allocating, number in steps:
        if allocating or not live:
            count = align(number) // ALIGNMENT
            if bytes(count) not in lines:
                with pytest.raises(Error):
                    allocator.allocate(number)
                continue
            address = allocator.allocate(number)
            first, misalignment = divmod(address - START, ALIGNMENT)
            assert (misalignment, lines[first : first + count]) == (0, bytes(count))
            lines[first : first + count] = b"x" * count
            live.append((address, first, count))
        else:
            address, first, count = live.pop(number % len(live))
            allocator.free(address)
            lines[first : first + count] = bytes(count)
        assert allocator.free_bytes == lines.count(0) * ALIGNMENT
        assert allocator.largest_free == max(map(len, lines.split(b"x"))) * ALIGNMENT


def test_keeps_inside_a_range_that_is_not_aligned():
    allocator = Allocator(1, 3 * ALIGNMENT)
    assert allocator.size == 2 * ALIGNMENT
    assert allocator.allocate(2 * ALIGNMENT) == ALIGNMENT


def test_a_refusal_says_what_was_asked_and_what_is_free():
    allocator = Allocator(0, 3072)
    first, _, last = (allocator.allocate(1024) for _ in range(3))
    allocator.free(first)
    allocator.free(last)
    with pytest.raises(Error, match=r"2,000 bytes .* 2,048 are free, but at most 1,024") as caught:
        allocator.allocate(2000)
    assert caught.value.code == ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE


def test_a_second_free_is_refused():
    allocator = Allocator(0, 1024)
    allocator.free(allocator.allocate(1))
    with pytest.raises(ValueError, match="nothing is allocated"):
        allocator.free(0)


def test_threads_leave_it_whole():
    allocator = Allocator(0, 1 << 20)

    def churn():
        for size in range(1, 3000, 7):
            allocator.free(allocator.allocate(size))

    threads = [threading.Thread(target=churn) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert allocator.largest_free == 1 << 20
