"""Arrays as users bring them: any dtype, any strides, any size."""

import gc
import threading

import numpy as np
import pytest

import vc4rt
from tests.runtime.backend import PythonBackend
from tests.runtime.rig import open_rig
from vc4rt.actors import transfers

GRID = np.arange(48, dtype=np.float32).reshape(6, 8)
PARTICLE = vc4rt.dtype(mass="float", position="float3")
LAYOUTS = {
    "fortran": np.asfortranarray(GRID),
    "transposed": GRID.T,
    "strided": GRID[::2, 1::3],
    "reversed": GRID[::-1],
    "broadcast": np.broadcast_to(GRID[0], (3, 8)),
    "no dimensions": np.array(2.5),
    "structs": GRID.reshape(-1).view(PARTICLE)[::2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
async def test_any_layout_travels_in_c_order(ctx, queue, layout):
    array = LAYOUTS[layout]
    made = await ctx.create_buffer(array)
    written = await ctx.create_buffer(np.zeros(array.shape, array.dtype))
    await queue.write(written, array)
    for buffer in (made, written):
        result = await queue.read(buffer)
        assert (result.dtype, result.shape) == (array.dtype, array.shape)
        assert (result == array).all()
    out = np.zeros(array.shape, array.dtype, order="F")
    assert (await queue.read(made, out) == array).all() and (out == array).all()


async def test_a_rectangle_of_a_fortran_array(ctx, queue):
    buffer, out = await ctx.create_buffer(GRID), np.zeros((2, 3), np.float32, order="F")
    place = {"region": (8, 2), "buffer_origin": (4, 3), "buffer_pitches": (32, 1 << 70)}
    await queue.enqueue_read_rect(buffer, out, host_pitches=[12], **place).wait()
    assert out.tolist() == [[25, 26, 0], [33, 34, 0]]
    queue.enqueue_write_rect(buffer, np.asfortranarray(GRID[:2, :2]), **place)
    assert (await queue.read(buffer))[3:5, 1:3].tolist() == [[0, 1], [8, 9]]


async def test_a_part_keeps_the_dtype_if_it_holds_whole_elements(ctx, queue):
    buffer = await ctx.create_buffer(64, dtype=np.int16)
    queue.enqueue_fill(buffer, -2)
    assert (await queue.read(buffer, offset=60)).tolist() == [-2, -2]
    assert (await queue.read(buffer, offset=61)).tolist() == [255, 254, 255]


@pytest.mark.parametrize("shared", [False, True])
async def test_large_transfers_go_in_steps_off_the_loop(monkeypatch, shared):
    monkeypatch.setattr(transfers, "_STEP_BYTES", 300_000)
    data = np.random.default_rng(0).integers(0, 256, (2000, 1000), np.uint8)
    async with open_rig(PythonBackend(shared=shared), scheduler=None) as rig:
        rig.device.copying_threads.clear()
        queue, a = rig.queue, await rig.ctx.create_buffer(data)
        b = await rig.ctx.create_buffer(data.size)
        queue.enqueue_copy(a, b)
        queue.enqueue_fill(a, b"\x01\x02")
        queue.enqueue_copy_rect(
            b, a, region=(900, 2000), source_pitches=[1000], target_pitches=[1000]
        )
        data[:, 900:] = [1, 2] * 50
        assert (await queue.read(a) == data).all()
        assert threading.get_ident() not in rig.device.copying_threads


async def test_on_the_simulator_a_map_copies_nothing_and_an_old_view_is_harmless():
    async with vc4rt.open_context("qpu_sim") as ctx:
        queue, buffer = ctx.create_queue(), await ctx.create_buffer(1 << 20)
        async with queue.map(buffer) as view:
            derived = view[:]
            queue.enqueue_fill(buffer, 7)
            await queue.finish()
            assert (view == 7).all()
        forgotten = queue.enqueue_map(buffer).array
        await queue.finish()
        buffer.release()
        for stale in (view, forgotten):
            with pytest.raises(ValueError, match="read-only"):
                stale[0] = 1
        derived[:] = 9
        assert not (await queue.read(await ctx.create_buffer(1 << 20))).any()
    del ctx, queue, buffer
    gc.collect()
    derived[:] = 1
    assert view.sum() == 1 << 20


def test_dtypes_are_laid_out_as_in_opencl_c():
    assert [vc4rt.dtype(name).itemsize for name in ("uchar", "short3", "long16")] == [1, 8, 128]
    vector = np.array((1, 2, 3, 4), vc4rt.dtype("int4"))
    assert vector["z"] == vector["s2"] == 3
    outer = vc4rt.dtype(tag="char", inner=PARTICLE, counts=("ushort", 3))
    assert ([outer.fields[name][1] for name in outer.names], outer.itemsize) == ([0, 16, 48], 64)
