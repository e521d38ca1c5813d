"""Which launches get specialised code, and how the runtime waits for it."""

import logging
import threading
import zlib
from dataclasses import replace

import numpy as np
import pytest
import trio
from vc4rt_qpu_sim import QpuSimulator

import vc4rt
from benchmarks.workloads import cases, textbook
from benchmarks.workloads.launch import Launch
from vc4rt import compiler
from vc4rt.compiler import driver
from vc4rt.qpu import binary
from vc4rt.qpu.shape import Role
from vc4rt.testing import explore

SOURCE = """kernel void k(global int *out, local int *tile, int n, int frame) {
    int i = get_global_id(0), mine = get_local_id(0);
    tile[mine] = i + frame;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < n) out[i] = tile[get_local_size(0) - 1 - mine];
}"""


class Spy:
    """Stands in for the compiler. It keeps the general code, once `proceed` is set."""

    def __init__(self):
        self.shapes, self.cancelled = [], []
        self.proceed = threading.Event()
        self.proceed.set()

    def __call__(self, text, kernel, shape, profile, cancelled):
        self.shapes.append(shape)
        self.cancelled.append(cancelled)
        while not (self.proceed.wait(0.005) or cancelled.is_set()):
            pass

    async def asked(self):
        while not self.shapes:
            await trio.sleep(0.005)


@pytest.fixture(autouse=True)
def _automatic(monkeypatch):
    monkeypatch.delenv("VC4RT_SPECIALISE", raising=False)


@pytest.fixture
def spy(monkeypatch):
    monkeypatch.setattr(compiler, "specialise", spy := Spy())
    return spy


def open_context(**options):
    return vc4rt.open_context(QpuSimulator(), **options)


async def reverse(ctx, program, items=512, group=128, frame=0):
    out, queue = await ctx.create_buffer(4 * items), ctx.create_queue()
    args = out, vc4rt.Local(4 * group), items, frame
    event = await queue.run(program.kernel("k"), args, items, group)
    expected = np.arange(items, dtype=np.int32).reshape(-1, group)[:, ::-1].ravel() + frame
    assert np.array_equal(np.frombuffer(await queue.read(out), np.int32), expected)
    return event


def is_general(program, event):
    return event.counters.estimate.code == binary.load(program.binary).kernels[0].code.instructions


@pytest.mark.parametrize(
    ("mode", "items", "group", "specialised"),
    [
        ("", 512, 128, True),
        ("auto", 64, 32, False),
        ("always", 64, 32, True),
        ("never", 512, 128, False),
    ],
)
async def test_the_first_launch_runs_the_same_code_as_the_next(
    monkeypatch, mode, items, group, specialised
):
    monkeypatch.setenv("VC4RT_SPECIALISE", mode)
    async with open_context() as ctx:
        program = await ctx.build(SOURCE)
        first, second = [await reverse(ctx, program, items, group) for _ in range(2)]
        assert first.counters == second.counters
        assert is_general(program, first) != specialised


async def test_an_unknown_mode_is_named(monkeypatch):
    monkeypatch.setenv("VC4RT_SPECIALISE", "yes")
    with pytest.raises(vc4rt.Error, match="auto, always or never, not 'yes'"):
        async with open_context():
            pass


@pytest.mark.parametrize("name", [*cases.NAMES, *textbook.NAMES])
async def test_every_benchmark_is_large_and_its_small_size_is_not(spy, name):
    async with open_context() as ctx:
        if name in cases.NAMES:
            await (await Launch.prepare(ctx, cases.make(name))).run()
            assert not spy.shapes
        spy.proceed.clear()
        case = cases.make(name, "full") if name in cases.NAMES else textbook.make(name)
        async with trio.open_nursery() as nursery:
            nursery.start_soon((await Launch.prepare(ctx, case)).run)
            with trio.fail_after(30):
                await spy.asked()
            nursery.cancel_scope.cancel()
    assert (spy.shapes[0].global_size, spy.shapes[0].local_size) == (
        case.global_size,
        case.local_size,
    )


@pytest.mark.parametrize(
    ("statement", "role", "most"),
    [
        ("x[i] += n;", Role.NONE, 1),
        ("x[i] = x[i] > n;", Role.NONE, 1),
        ("x[i] = x[i >> (n & 7)];", Role.NONE, 1),
        ("x[i + n] = 1;", Role.OFFSET, 8),
        ("if (i > n) x[i + n] = 1;", Role.OFFSET, 8),
        ("if (i < n) x[i] = 1;", Role.BOUND, 70),
        ("x[i] /= n;", Role.BOUND, 70),
        ("for (int j = 0; j < n; j++) x[i] = x[i] * 3 + 1;", Role.BOUND, 70),
    ],
)
async def test_a_counter_is_compiled_for_only_a_few_times(monkeypatch, spy, statement, role, most):
    monkeypatch.setenv("VC4RT_SPECIALISE", "always")
    source = f"kernel void k(global int *x, int n) {{ int i = get_global_id(0); {statement} }}"
    async with open_context() as ctx:
        program, x, queue = (
            await ctx.build(source),
            await ctx.create_buffer(4096),
            ctx.create_queue(),
        )
        for n in range(1, 400):
            await queue.run(program.kernel("k"), (x, n), 16)
        assert binary.load(program.binary).kernels[0].hints.roles == (Role.NONE, role)
    assert 1 <= len(spy.shapes) <= most


async def test_the_shape_holds_what_is_worth_knowing(spy):
    source = """kernel void k(global int *a, global int *b, local int *t,
                              long step, int n, float f) {
        int i = get_global_id(0);
        if (i < n) a[i * step] = b[i] * f;
    }"""
    async with open_context() as ctx:
        a, kernel = await ctx.create_buffer(1 << 17), (await ctx.build(source)).kernel("k")
        await ctx.create_queue().run(kernel, (a, a, vc4rt.Local(12), 3, 8190, 2.0), 8192)
    (shape,) = spy.shapes
    assert (shape.global_size, shape.local_size, shape.global_offset) == ((8192,), None, (0,))
    assert shape.aliased and shape.local_bytes == (0, 0, 12, 0, 0, 0)
    assert shape.values == (None, None, None, 3, 8190, None)
    assert shape.alignments == (64, 64, 1, 1, 2, 1)
    assert replace(shape, global_size=None, values=(None,) * 6).covers(shape)
    assert not replace(shape, aliased=False).covers(shape)
    assert not shape.covers(replace(shape, alignments=(4, 64, 1, 1, 2, 1)))


async def test_waiting_stalls_no_other_queue_and_is_not_the_devices_time(spy):
    spy.proceed.clear()
    async with open_context(kernel_timeout=0.5) as ctx, trio.open_nursery() as nursery:
        program, ended = await ctx.build(SOURCE), []

        async def large():
            ended.append(await reverse(ctx, program))

        nursery.start_soon(large)
        nursery.start_soon(large)
        await spy.asked()
        await reverse(ctx, program, 32, 16)
        busy = ctx.statistics().busy_seconds
        await trio.sleep(0.7)
        assert not ended and ctx.statistics().busy_seconds == busy
        spy.proceed.set()
    assert len(ended) == 2 and len(spy.shapes) == 1


async def test_a_cancelled_launch_stops_its_compilation_and_the_next_starts_anew(spy):
    spy.proceed.clear()
    async with open_context() as ctx:
        program = await ctx.build(SOURCE)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(reverse, ctx, program)
            await spy.asked()
            nursery.cancel_scope.cancel()
        assert await trio.to_thread.run_sync(spy.cancelled[0].wait, 10)
        spy.proceed.set()
        await reverse(ctx, program)
    assert len(spy.shapes) == 2


def test_the_explorer_sees_one_history(monkeypatch):
    monkeypatch.setenv("VC4RT_SPECIALISE", "always")

    async def scenario(ctx):
        program = await ctx.build(SOURCE)
        assert not is_general(program, await reverse(ctx, program, 64, 32))

    explore(scenario, runs=3)


async def test_a_second_context_finds_the_code_on_disk(monkeypatch):
    counts = []
    for _ in range(2):
        async with open_context() as ctx:
            counts.append((await reverse(ctx, await ctx.build(SOURCE), 768, 96)).counters)
        monkeypatch.setattr(driver, "run_in_child", None)
    assert counts[0] == counts[1]


@pytest.mark.parametrize("text", [b"damaged", zlib.compress(b"define nonsense")])
async def test_a_failure_keeps_the_general_code_but_is_loud_in_tests(monkeypatch, caplog, text):
    async with open_context() as ctx:
        data = binary.dump(replace(binary.load((await ctx.build(SOURCE)).binary), text=text))
        with pytest.raises(vc4rt.Error):
            await reverse(ctx, await ctx.load(data))
    monkeypatch.setenv("VC4RT_VERIFY", "0")
    caplog.clear()
    async with open_context() as ctx:
        program = await ctx.load(data)
        with caplog.at_level(logging.WARNING, "vc4rt"):
            assert all([is_general(program, await reverse(ctx, program)) for _ in range(2)])
    assert caplog.text.count("specialising_failed") == 1


async def test_a_binary_specialises_where_there_is_a_compiler_and_runs_where_there_is_none(
    monkeypatch,
):
    async with open_context() as ctx:
        program = await ctx.load((await ctx.build(SOURCE)).binary)
        assert not is_general(program, await reverse(ctx, program))
        monkeypatch.setattr(compiler, "available", lambda: False)
        program = await ctx.load(program.binary)
        assert is_general(program, await reverse(ctx, program))


async def test_images_of_irregular_sizes_share_their_code(spy):
    source = """kernel void k(global uchar *image, int width, int height) {
        int x = get_global_id(0), y = get_global_id(1);
        if (x < width && y < height) image[y * width + x] = x + y;
    }"""
    async with open_context() as ctx:
        kernel, queue = (await ctx.build(source)).kernel("k"), ctx.create_queue()
        for width, height in zip(range(101, 140, 2), range(91, 170, 4), strict=True):
            image = await ctx.create_buffer(np.zeros((height, width), np.uint8))
            await queue.run(kernel, (image, width, height), (width + -width % 16, height), (16, 1))
            expected = np.add.outer(range(height), range(width)).astype(np.uint8)
            assert np.array_equal((await queue.read(image)).reshape(height, width), expected)
    assert len(spy.shapes) == 1
