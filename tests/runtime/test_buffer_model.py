"""Random buffers, sub-buffers and transfers agree with plain numpy arrays."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    consumes,
    rule,
    run_state_machine_as_test,
)

import vc4rt.sync
from tests.runtime.backend import PythonBackend
from tests.runtime.rig import raises
from vc4rt import MemFlags

SEEDS = st.integers(0, 1 << 16)


@dataclass(eq=False)
class Pair:
    """``model`` views its parent's model, just as a sub-buffer views its parent."""

    buffer: object
    model: np.ndarray


def noise(seed, size):
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8)


def draw_range(data, size, step=1):
    """Mostly a range that fits, and now and then one that passes the end."""
    start = data.draw(st.integers(0, size // step)) * step
    return start, data.draw(st.integers(1, (size - start) // step + 1)) * step


def draw_side(data, region):
    """Return one side of a rectangle: its origin, its pitches and the index of each byte."""
    origin = data.draw(st.tuples(st.integers(0, 5), st.integers(0, 2), st.integers(0, 1)))
    row = region[0] + data.draw(st.integers(0, 6))
    plane = row * (region[1] + data.draw(st.integers(0, 1)))
    spans = (range(start, start + size) for start, size in zip(origin, region, strict=True))
    return origin, (row, plane), [x + y * row + z * plane for x, y, z in product(*spans)]


REGIONS = st.tuples(st.integers(1, 6), st.integers(1, 3), st.integers(1, 2))


class Buffers(RuleBasedStateMachine):
    """Commands are left in flight, and only a read or a map waits for them."""

    pairs = Bundle("pairs")

    def __init__(self, ctx):
        super().__init__()
        self.ctx, self.queue, self.live = ctx, ctx.create_queue(), []
        self.alignment = ctx.device.mem_base_addr_align // 8

    def keep(self, buffer, model):
        self.live.append(Pair(buffer, model))
        return self.live[-1]

    @staticmethod
    def attempt(fits, call, *args, overlaps=False, **options):
        if fits and not overlaps:
            return call(*args, **options)
        with raises("MEM_COPY_OVERLAP" if fits else "INVALID_VALUE"):
            call(*args, **options)
        return None

    @rule(target=pairs, size=st.integers(1, 8), seed=SEEDS, kind=st.sampled_from("0cu"))
    def create(self, size, seed, kind):
        size = size * 53
        if kind == "0":
            return self.keep(self.ctx.create_buffer(size), np.zeros(size, np.uint8))
        flags = MemFlags.USE_HOST_PTR if kind == "u" else MemFlags.COPY_HOST_PTR
        return self.keep(self.ctx.create_buffer(noise(seed, size), flags), noise(seed, size))

    @rule(target=pairs, pair=pairs.filter(lambda p: p.model.base is None), data=st.data())
    def create_sub_buffer(self, pair, data):
        start = data.draw(st.sampled_from(range(0, len(pair.model), self.alignment)))
        size = data.draw(st.integers(1, len(pair.model) - start))
        return self.keep(pair.buffer.create_sub_buffer(start, size), pair.model[start:][:size])

    @rule(pair=consumes(pairs))
    def release(self, pair):
        self.live.remove(pair)
        pair.buffer.release()

    @rule(pair=pairs, data=st.data(), seed=SEEDS, stride=st.sampled_from([1, 2, -1]))
    def write(self, pair, data, seed, stride):
        start, size = draw_range(data, len(pair.model))
        host, part = noise(seed, size * abs(stride))[::stride], pair.model[start:][:size]
        if self.attempt(
            len(part) == size, self.queue.enqueue_write, pair.buffer, host, offset=start
        ):
            part[:] = host

    @rule(pair=pairs, data=st.data(), stride=st.sampled_from([1, 3]))
    def read(self, pair, data, stride):
        start, size = draw_range(data, len(pair.model))
        out, part = np.zeros(size * stride, np.uint8)[::stride], pair.model[start:][:size]
        if (
            self.attempt(len(part) == size, self.queue.read, pair.buffer, out, offset=start)
            is not None
        ):
            assert (out == part).all()

    @rule(pair=pairs, data=st.data(), seed=SEEDS, width=st.sampled_from([1, 2, 4, 16, 128]))
    def fill(self, pair, data, seed, width):
        start, size = draw_range(data, len(pair.model), width)
        pattern, part = noise(seed, width), pair.model[start:][:size]
        fill = self.queue.enqueue_fill
        if self.attempt(len(part) == size, fill, pair.buffer, pattern, offset=start, size=size):
            part[:] = np.tile(pattern, size // width)

    @rule(source=pairs, to=pairs, data=st.data())
    def copy(self, source, to, data):
        start, size = draw_range(data, min(len(source.model), len(to.model)))
        other = data.draw(st.integers(0, max(len(to.model) - size, 0)))
        here, there = source.model[start:][:size], to.model[other:][:size]
        if self.attempt(
            len(here) == len(there) == size,
            self.queue.enqueue_copy,
            source.buffer,
            to.buffer,
            overlaps=np.shares_memory(here, there),
            source_offset=start,
            target_offset=other,
            size=size,
        ):
            there[:] = here

    @rule(pair=pairs, data=st.data(), region=REGIONS, seed=SEEDS, reads=st.booleans())
    def host_rect(self, pair, data, region, seed, reads):
        origin, pitches, inside = draw_side(data, region)
        host_origin, host_pitches, outside = draw_side(data, region)
        host = noise(seed, max(outside) + 1)
        expected = host.copy()
        event = self.attempt(
            max(inside) < len(pair.model),
            self.queue.enqueue_read_rect if reads else self.queue.enqueue_write_rect,
            pair.buffer,
            host,
            region=region,
            buffer_origin=origin,
            buffer_pitches=pitches,
            host_origin=host_origin,
            host_pitches=host_pitches,
        )
        if event and reads:
            event.wait()
            expected[outside] = pair.model[inside]
            assert (host == expected).all()
        elif event:
            pair.model[inside] = host[outside]

    @rule(source=pairs, to=pairs, data=st.data(), region=REGIONS)
    def copy_rect(self, source, to, data, region):
        origin, pitches, here = draw_side(data, region)
        other, other_pitches, there = draw_side(data, region)
        unlike = source is to and all(np.not_equal(pitches, other_pitches))
        shift = source.model.ctypes.data - to.model.ctypes.data
        if self.attempt(
            max(here) < len(source.model) and max(there) < len(to.model) and not unlike,
            self.queue.enqueue_copy_rect,
            source.buffer,
            to.buffer,
            overlaps={index + shift for index in here} & set(there),
            region=region,
            source_origin=origin,
            source_pitches=pitches,
            target_origin=other,
            target_pitches=other_pitches,
        ):
            to.model[there] = source.model[here]

    @rule(pair=pairs, data=st.data(), seed=SEEDS, flags=st.sampled_from([1, 2, 3, 4]))
    def map(self, pair, data, seed, flags):
        start = data.draw(st.integers(0, len(pair.model) - 1))
        part = pair.model[start:][: data.draw(st.integers(1, 99))]
        with self.queue.map(pair.buffer, flags, offset=start, size=len(part)) as view:
            assert flags == vc4rt.MapFlags.WRITE_INVALIDATE_REGION or (view == part).all()
            if flags != vc4rt.MapFlags.READ:
                view[:] = part[:] = noise(seed, len(part))

    def teardown(self):
        try:
            for pair in self.live:
                assert (self.queue.read(pair.buffer) == pair.model).all()
        finally:
            for pair in self.live:
                pair.buffer.release()
            self.queue.finish()
        assert self.ctx.statistics().memory_used == 0


@pytest.mark.parametrize("examples", [15, pytest.param(500, marks=pytest.mark.long)])
@pytest.mark.parametrize("backend", ["qpu_sim", "unshared"])
def test_buffers_agree_with_numpy(backend, examples):
    options = settings(
        max_examples=examples,
        stateful_step_count=40,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    backend = PythonBackend(shared=False) if backend == "unshared" else backend
    with vc4rt.sync.open_context(backend) as ctx:
        run_state_machine_as_test(lambda: Buffers(ctx), settings=options)
