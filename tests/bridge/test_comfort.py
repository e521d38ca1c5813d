"""What a user sees at a prompt."""

import traceback

import numpy as np
import pytest

import vc4rt
from tests.bridge.test_aio import under_asyncio
from vc4rt import aio, sync


@pytest.fixture
def ctx(backend):
    with sync.open_context(backend) as ctx:
        yield ctx


@pytest.mark.parametrize(
    "shape, dtype",
    [
        ((3, 5), "f4"),
        ((7,), None),
        ((), "i2"),
        ((np.int64(2), 1), vc4rt.dtype("int4")),
        ((2,), "3u1"),
    ],
)
def test_a_buffer_takes_a_shape_as_numpy_does(ctx, shape, dtype):
    buffer, zeros = ctx.create_buffer(shape, dtype=dtype), np.zeros(shape, dtype or np.uint8)
    assert (buffer.shape, buffer.dtype, buffer.size) == (zeros.shape, zeros.dtype, zeros.nbytes)
    np.testing.assert_array_equal(ctx.create_queue().read(buffer), zeros, strict=True)


@pytest.mark.parametrize("convert", [np.asarray, np.array, np.sum, np.ones(4).__add__])
async def test_numpy_refuses_a_buffer(ctx, backend, convert):
    async with vc4rt.open_context(backend) as under_trio:
        for buffer in (ctx.create_buffer(4), await under_trio.create_buffer(4)):
            with pytest.raises(TypeError, match=r"queue\.read"):
                convert(buffer)


def test_a_repr_says_which_object_it_is(ctx):
    kernel, buffer = ctx.build("saxpy").kernel("saxpy"), ctx.create_buffer((2, 3), dtype="f4")
    buffer.release()
    assert repr(kernel) == f"<vc4rt.sync.Kernel {kernel.id} 'saxpy'>"
    assert repr(buffer) == f"<vc4rt.sync.Buffer {buffer.id} float32 (2, 3)>"


def frames(caught):
    return [frame.filename for frame in traceback.extract_tb(caught.value.__traceback__)]


@pytest.mark.parametrize(
    "call",
    [
        "queue.enqueue_read(buffer, offset=99)",
        "queue.read(buffer, ofset=1)",
        "queue.run(kernel, (1.0, buffer), 4)",
        "with queue.map(buffer, 'x'): pass",
        "with queue.map(): pass",
        "queue.max_pending = 0",
        "ctx.build('no_such_kernel')",
        "sync.wait_for_events([buffer])",
        "sync.open_context('no_such_backend')",
    ],
)
def test_an_error_has_the_users_frames_and_few_others(ctx, call):
    names = {"ctx": ctx, "sync": sync, "queue": ctx.create_queue(), "buffer": ctx.create_buffer(4)}
    with pytest.raises((vc4rt.Error, TypeError)) as caught:
        exec(call, names | {"kernel": ctx.build("saxpy").kernel("saxpy")})
    assert sum("tests" not in file and file != "<string>" for file in frames(caught)) <= 2


@under_asyncio
async def test_so_it_has_under_asyncio(backend):
    async with aio.open_context(backend) as ctx:
        with pytest.raises(vc4rt.Error) as caught:
            await ctx.create_queue().read(None)
    assert len(frames(caught)) <= 2


def test_the_frames_of_a_callback_that_raised_stay(backend):
    def careless(event, status):
        event.queue.read(None)

    with pytest.raises(vc4rt.Error) as caught, sync.open_context(backend) as ctx:
        event = ctx.create_queue().enqueue_marker()
        event.add_callback(careless)
        event.wait()
    assert "careless" in [frame.name for frame in traceback.extract_tb(caught.value.__traceback__)]
