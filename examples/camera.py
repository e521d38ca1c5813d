"""Find motion in a stream of frames, with one queue for uploads and another for kernels.

python examples/camera.py [trace.json]      # open the trace in Perfetto

While one frame is compared with the last, the next is already on its way. The camera here is a
stand-in that draws a moving square; put any async source of RGB arrays in its place.
"""

import sys
from dataclasses import dataclass

import numpy as np
import trio

import vc4rt

WIDTH, HEIGHT = 320, 240
FRAMES, FRAMES_PER_SECOND = 12, 60
IN_FLIGHT = 2  # frames
THRESHOLD = 32  # above the sensor's noise

SOURCE = """
// Mark each pixel whose brightness has changed, and remember the brightness for the next frame.
__kernel void motion(__global const uchar *restrict rgb, __global uchar *restrict last,
                     __global uchar *restrict moved, uint threshold)
{
    size_t i = get_global_id(0);
    uchar gray = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
    moved[i] = abs_diff(gray, last[i]) > threshold;
    last[i] = gray;
}
"""


@dataclass
class Slot:
    """The device memory of one frame in flight."""

    rgb: vc4rt.Buffer
    moved: vc4rt.Buffer


async def camera():
    noise = np.random.default_rng(0)
    for number in range(FRAMES):
        await trio.sleep(1 / FRAMES_PER_SECOND)
        frame = noise.integers(0, 16, (HEIGHT, WIDTH, 3), np.uint8)
        frame[100:140, 20 * number : 20 * number + 40] = (250, 200, 40)
        yield frame


async def submit(ctx, free_slots, results):
    """Enqueue the work of each frame, and wait for none of it."""
    motion = (await ctx.build(SOURCE)).kernel("motion")
    last = await ctx.create_buffer(WIDTH * HEIGHT)
    uploads, kernels = ctx.create_queue(), ctx.create_queue()
    async with results:
        async for frame in camera():
            slot = await free_slots.receive()  # so a slow device holds the camera back
            uploaded = uploads.enqueue_write(slot.rgb, frame)
            args = (slot.rgb, last, slot.moved, THRESHOLD)
            kernels.enqueue_kernel(motion, args, WIDTH * HEIGHT, wait_for=[uploaded])
            await results.send((slot, kernels.enqueue_read(slot.moved)))


async def report(results, free_slots):
    async for slot, read in results:
        await read.wait()
        await free_slots.send(slot)  # only now may the next upload overwrite it
        rows, columns = np.nonzero(read.array)
        if len(rows):
            print(f"{len(rows)} pixels moved, around ({columns.mean():.1f}, {rows.mean():.1f})")
        else:
            print("nothing moved")


async def main(*plugins):
    async with vc4rt.open_context(plugins=plugins) as ctx:
        give_slot, take_slot = trio.open_memory_channel(IN_FLIGHT)
        give_result, take_result = trio.open_memory_channel(IN_FLIGHT)
        for _ in range(IN_FLIGHT):
            rgb = await ctx.create_buffer(WIDTH * HEIGHT * 3)
            moved = await ctx.create_buffer(np.zeros((HEIGHT, WIDTH), np.uint8))
            give_slot.send_nowait(Slot(rgb, moved))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(submit, ctx, take_slot, give_result)
            nursery.start_soon(report, take_result, give_slot)


if __name__ == "__main__":
    trace = vc4rt.Trace()
    trio.run(main, trace)
    if len(sys.argv) > 1:
        trace.save(sys.argv[1])
