"""Random image commands agree with numpy, for every type and format."""

import random

import numpy as np
import pytest

from tests.runtime.backend import WITH_IMAGES, PythonBackend
from tests.runtime.rig import open_rig
from vc4rt import ImageType, MemFlags
from vc4rt.core.pixels import dtype_of, encode
from vc4rt.images import FORMATS


class Model:
    """An image, and its pixels' bytes with the axes (z, y, x, byte)."""

    async def set_up(self, ctx, chance, type, format):
        self.chance, self.axes, self.format = chance, type.coordinates, format
        self.extent = [chance.randint(1, 6) if axis < self.axes else 1 for axis in range(3)]
        data = self.random_pixels(self.extent)
        self.bytes = self.as_bytes(data, self.extent).copy()
        flags = chance.choice([0, MemFlags.USE_HOST_PTR])
        if type is ImageType.IMAGE1D_BUFFER:
            padded = np.concatenate([np.zeros(16, np.uint8), self.bytes.ravel(), np.uint8([0])])
            part = (await ctx.create_buffer(padded, flags)).create_sub_buffer(16, data.nbytes + 1)
            self.image = await ctx.create_image(data.shape, format=format, buffer=part)
        else:
            self.image = await ctx.create_image(data, flags, format=format, type=type)
        return self

    def random_pixels(self, region):
        """They lie in a larger array, so that they have gaps."""
        shape = (*reversed(region[: self.axes]), self.format.channels)
        room = [size + self.chance.randint(0, 1) for size in shape]
        data = bytearray(self.chance.randbytes(int(np.prod(room)) * self.format.channel_size))
        return np.frombuffer(data, dtype_of(self.format)).reshape(room)[tuple(map(slice, shape))]

    def as_bytes(self, array, region):
        return np.ascontiguousarray(array).view(np.uint8).reshape(*region[::-1], -1)

    def place(self, region):
        origin = [self.chance.randint(0, n - r) for n, r in zip(self.extent, region, strict=True)]
        index = tuple(slice(at, at + size) for at, size in zip(origin, region, strict=True))
        return origin, self.bytes[index[::-1]]


async def step(ctx, queue, chance, one, other):
    region = [chance.choice([size, chance.randint(1, size)]) for size in one.extent]
    origin, expected = one.place(region)
    where, data = {"origin": origin, "region": region}, one.random_pixels(region)
    match chance.choice(["read", "write", "fill", "map", "to buffer", "from buffer", "copy"]):
        case "read":
            event = queue.enqueue_read_image(one.image, chance.choice([None, data]), **where)
            await event.wait()
            assert event.array.shape == data.shape
            assert np.array_equal(one.as_bytes(event.array, region), expected)
        case "write":
            queue.enqueue_write_image(one.image, data, origin=origin)
            expected[...] = one.as_bytes(data, region)
        case "fill":
            colour = [chance.randint(-1, 1) for _ in range(4)]
            queue.enqueue_fill_image(one.image, colour, **where)
            expected[...] = list(encode(colour, one.format))
        case "map":
            event = queue.enqueue_map_image(one.image, **where)
            await event.wait()
            assert np.array_equal(one.as_bytes(event.array, region), expected)
            event.array[...] = data
            queue.enqueue_unmap(one.image, event.array)
            expected[...] = one.as_bytes(data, region)
        case "to buffer":
            buffer = await ctx.create_buffer(data.nbytes + 3)
            queue.enqueue_copy_image_to_buffer(one.image, buffer, offset=3, **where)
            assert (await queue.read(buffer)).tobytes() == bytes(3) + expected.tobytes()
        case "from buffer":
            buffer = await ctx.create_buffer(bytes(3) + data.tobytes())
            queue.enqueue_copy_buffer_to_image(buffer, one.image, offset=3, **where)
            expected[...] = one.as_bytes(data, region)
        case "copy":
            region = list(map(min, region, other.extent))
            (here, source), (there, target) = other.place(region), one.place(region)
            queue.enqueue_copy_image(
                other.image, one.image, source_origin=here, target_origin=there, region=region
            )
            target[...] = source
    assert (await queue.read(one.image)).tobytes() == one.bytes.tobytes()


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("type", ImageType)
async def test_random_commands(autojump_clock, type, shared):
    chance = random.Random(type + shared * 100)
    async with open_rig(PythonBackend(shared=shared, **WITH_IMAGES)) as rig:
        for format in chance.sample(FORMATS, 10):
            one = await Model().set_up(rig.ctx, chance, type, format)
            other = await Model().set_up(rig.ctx, chance, chance.choice(list(ImageType)), format)
            for _ in range(12):
                await step(rig.ctx, rig.queue, chance, one, other)
