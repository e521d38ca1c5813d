"""Images and samplers on the host's side, with a backend whose kernels are Python."""

import asyncio
import inspect
import json

import numpy as np
import pytest

import vc4rt
from tests.runtime.backend import WITH_IMAGES, PythonBackend
from tests.runtime.rig import open_rig, raises
from vc4rt import AddressingMode, FilterMode, ImageType, MemFlags, hookimpl, queries
from vc4rt.images import FORMATS, SamplerMode

PHOTO = np.arange(96, dtype=np.uint8).reshape(4, 6, 4)
NAN, INF = float("nan"), float("inf")


@pytest.fixture
async def rig():
    async with open_rig(PythonBackend(**WITH_IMAGES), plugins=["live_objects"]) as rig:
        yield rig


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "type", "format"),
    [
        ((4, 6, 4), "u1", {}, "IMAGE2D", "RGBA UNORM_INT8"),
        ((4, 6), "u2", {}, "IMAGE2D", "R UNORM_INT16"),
        ((4, 3), "i1", {}, "IMAGE2D", "R SNORM_INT8"),
        ((4, 6, 1), "f2", {}, "IMAGE2D", "R HALF_FLOAT"),
        ((4, 6, 2), "i4", {}, "IMAGE2D", "RG SIGNED_INT32"),
        ((6,), "f4", {}, "IMAGE1D", "R FLOAT"),
        ((2, 4, 6, 4), "u4", {}, "IMAGE3D", "RGBA UNSIGNED_INT32"),
        ((4, 6, 4), "u1", {"format": "BGRA"}, "IMAGE2D", "BGRA UNORM_INT8"),
        ((4, 6), "u1", {"format": vc4rt.ChannelOrder.A}, "IMAGE2D", "A UNORM_INT8"),
        ((4, 6), "u1", {"format": "unsigned_int8 a"}, "IMAGE2D", "A UNSIGNED_INT8"),
        ((2, 4, 6), "f4", {"type": "image2d_array"}, "IMAGE2D_ARRAY", "R FLOAT"),
        ((2, 6, 4), "f4", {"type": ImageType.IMAGE1D_ARRAY}, "IMAGE1D_ARRAY", "RGBA FLOAT"),
    ],
)
async def test_an_array_gives_the_type_and_the_format(rig, shape, dtype, options, type, format):
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    for data, more, expected in ((array, {}, array), (shape, {"dtype": dtype}, 0 * array)):
        image = await rig.ctx.create_image(data, **options, **more)
        assert (image.type.name, str(image.format)) == (type, format)
        np.testing.assert_array_equal(await rig.queue.read(image), expected, strict=True)


async def test_a_format_gives_a_blank_image_its_channels(rig):
    image = await rig.ctx.create_image((4, 6), format="rg float")
    assert (image.shape, image.dtype, image.width, image.height) == ((4, 6, 2), np.float32, 6, 4)


@pytest.mark.parametrize(
    ("shape", "type", "answers"),
    [
        ((5, 2), "image1d", [2, 10, 0, 5, 0, 0, 0]),
        ((3, 5, 2), "image1d_array", [2, 10, 10, 5, 0, 0, 3]),
        ((4, 5, 2), "image2d", [2, 10, 0, 5, 4, 0, 0]),
        ((3, 4, 5, 2), "image2d_array", [2, 10, 40, 5, 4, 0, 3]),
        ((3, 4, 5, 2), "image3d", [2, 10, 40, 5, 4, 3, 0]),
    ],
)
async def test_queries(rig, shape, type, answers):
    image = await rig.ctx.create_image(shape, type=type)
    found = [image.get_image_info(query.name) for query in queries.IMAGE]
    assert found == [image.format, *answers, None, 0, 0]
    assert image.get_info("TYPE") == ImageType[type.upper()]
    assert (image.get_info("SIZE"), image.get_info("OFFSET")) == (np.prod(shape), 0)


@pytest.mark.parametrize(
    ("format", "colour", "pixel"),
    [
        ("bgra unorm_int8", (1, 0.5, 0.1, -3), [26, 128, 255, 0]),
        ("rgba unorm_int8", (NAN, INF, -INF, 10**400), [0, 255, 0, 255]),
        ("rg unorm_int16", (0.5, 2.5 / 65535, 0, 0), [32768, 2]),
        ("rgba snorm_int8", (-3, 1, -0.5, 7), [-127, 127, -64, 127]),
        ("a unsigned_int8", (1, 2, 3, 300), 255),
        ("rg signed_int16", np.int32([-40000, -7, 0, 0]), [-32768, -7]),
        ("rg unsigned_int32", (2**32 - 1, 2**70, 0, 0), [2**32 - 1] * 2),
        ("rg half_float", (1e9, 0.25, 0, 0), [INF, 0.25]),
        ("rg float", -0.5, [-0.5, -0.5]),
    ],
)
async def test_a_fill_converts_its_colour(rig, format, colour, pixel):
    image = await rig.ctx.create_image((1, 2), format=format)
    rig.queue.enqueue_fill_image(image, colour)
    assert (await rig.queue.read(image)).tolist() == [[pixel, pixel]]


async def test_a_kernel_takes_images_and_a_sampler(rig):
    source, target = await rig.ctx.create_image(PHOTO), await rig.ctx.create_image(PHOTO.shape)
    kernel = rig.program.kernel("invert")
    with rig.ctx.create_sampler(addressing="repeat", filter=FilterMode.LINEAR) as sampler:
        kernel.set_args(source, sampler, target)
    await rig.queue.run(kernel, None, (6, 4))
    assert np.array_equal(await rig.queue.read(target), ~PHOTO)
    image, mode, _ = rig.device.last_launch.arguments
    assert (image.layout.width, image.layout.row_pitch, image.span.size) == (6, 24, 96)
    assert mode == SamplerMode(True, AddressingMode.REPEAT, FilterMode.LINEAR)
    qualifiers = [kernel.get_arg_info(index, "ACCESS_QUALIFIER") for index in range(3)]
    assert qualifiers == [0x11A0, 0x11A3, 0x11A1]


async def test_the_awaitable_calls_take_an_image(rig):
    image = await rig.ctx.create_image(PHOTO.shape)
    await rig.queue.write(image, PHOTO.tobytes())
    async with rig.queue.map(image) as pixels:
        pixels[1, 2] = 0
    expected = PHOTO.copy()
    expected[1, 2] = 0
    assert np.array_equal(await rig.queue.read(image, np.empty_like(PHOTO)), expected)
    await rig.queue.enqueue_migrate([image]).wait()


async def test_maps_side_by_side_do_not_overlap(rig):
    image = await rig.ctx.create_image(PHOTO)
    left = rig.queue.enqueue_map_image(image, region=(3, 4))
    right = rig.queue.enqueue_map_image(image, origin=(3, 0))
    with raises("INVALID_OPERATION", "overlaps"):
        rig.queue.enqueue_map_image(image, "r", origin=(2, 3), region=(1, 1))
    assert image.map_count == 2 and left.array.shape == right.array.shape == (4, 3, 4)


async def test_a_map_views_the_array_of_use_host_ptr(rig):
    frame = PHOTO.copy()
    image = await rig.ctx.create_image(frame[1:3, 2:5], MemFlags.USE_HOST_PTR)
    rig.queue.enqueue_fill_image(image, 1)
    async with rig.queue.map(image, "r") as pixels:
        assert np.shares_memory(pixels, frame)
    assert (frame == 255).sum() == 24 and frame.flags.writeable


async def test_an_image_lasts_while_a_command_uses_it(rig, gate):
    before, gone = rig.ctx.statistics().memory_used, []
    source, target = await rig.ctx.create_image(PHOTO), await rig.ctx.create_image(PHOTO.shape)
    sampler = rig.ctx.create_sampler()
    source.add_destructor_callback(gone.append)
    event = rig.launch("invert", source, sampler, target, wait_for=[gate])
    source.release()
    live = {(found.id, found.type, found.reference_count) for found in rig.ctx.live_objects()}
    assert {(source.id, "cl_mem", 0), (sampler.id, "cl_sampler", 1)} <= live and not gone
    gate.complete()
    await event.wait()
    del target, sampler
    assert gone == [source] and rig.ctx.statistics().memory_used == before
    assert rig.count("cl_sampler") == 0


async def test_an_image_of_a_buffer_shares_and_keeps_its_memory(rig):
    before = rig.ctx.statistics().memory_used
    buffer = await rig.ctx.create_buffer(PHOTO, MemFlags.READ_ONLY)
    image = await rig.ctx.create_image((5, 4), buffer=buffer)
    await rig.queue.write(buffer, b"abcd")
    buffer.release()
    assert (await rig.queue.read(image))[0].tobytes() == b"abcd"
    assert image.get_image_info("BUFFER") is buffer and MemFlags.READ_ONLY in image.flags
    image.release()
    assert rig.ctx.statistics().memory_used == before


async def test_a_trace_names_image_commands(autojump_clock):
    trace = vc4rt.Trace()
    async with open_rig(PythonBackend(**WITH_IMAGES), plugins=[trace]) as rig:
        image = await rig.ctx.create_image(PHOTO)
        rig.queue.enqueue_fill_image(image, 0)
        await rig.queue.read(image)
    names = [record["name"] for record in json.loads(trace.to_json())["traceEvents"]]
    assert names[1:] == ["fill_image", "read_image"]


async def test_a_backend_may_lack_images_or_formats(autojump_clock):
    class FewFormats(PythonBackend):
        @hookimpl
        def vc4rt_image_formats(self, type):
            return FORMATS[:1] if type is ImageType.IMAGE2D else []

    async with open_rig() as rig:
        assert not rig.ctx.device.image_support and rig.ctx.supported_image_formats() == ()
    async with open_rig(FewFormats(**WITH_IMAGES)) as rig:
        assert rig.ctx.supported_image_formats() == FORMATS[:1]
        assert rig.ctx.supported_image_formats("image3d") == ()
        with raises("IMAGE_FORMAT_NOT_SUPPORTED", "no image2d_t of the format RGBA UNORM_INT8"):
            await rig.ctx.create_image(PHOTO)


@pytest.mark.parametrize("limit", ["MAX_READ_IMAGE_ARGS", "MAX_WRITE_IMAGE_ARGS", "MAX_SAMPLERS"])
async def test_a_kernel_may_take_too_many(autojump_clock, limit):
    async with open_rig(PythonBackend(**WITH_IMAGES | {limit: 0})) as rig:
        image = await rig.ctx.create_image(PHOTO)
        with raises("OUT_OF_RESOURCES", f"takes 1 .* {limit} is 0"):
            rig.launch("invert", image, rig.ctx.create_sampler(), image)


def test_the_other_two_apis_have_images():
    format = vc4rt.ImageFormat(vc4rt.ChannelOrder.BGRA, vc4rt.ChannelType.UNORM_INT8)
    with vc4rt.sync.open_context(PythonBackend(**WITH_IMAGES)) as ctx:
        queue, image = ctx.create_queue(), ctx.create_image(PHOTO, format=format)
        queue.run(ctx.build("invert").kernel("invert"), (image, ctx.create_sampler(), image), 1)
        assert isinstance(image, vc4rt.sync.Image) and image.format == format
        assert np.array_equal(queue.read(image), ~PHOTO)

    async def main():
        async with vc4rt.aio.open_context(PythonBackend(**WITH_IMAGES)) as ctx:
            image = await ctx.create_image((24, 4), buffer=await ctx.create_buffer(PHOTO))
            assert isinstance(image.parent, vc4rt.aio.Buffer)
            async with ctx.create_queue().map(image, "r") as pixels:
                assert pixels.tobytes() == PHOTO.tobytes()

    asyncio.run(main())


# Each line is code, words and an expression over the names of the test below.
CASES = """
IMAGE_FORMAT_NOT_SUPPORTED | gives it 3; add a fourth | make(PHOTO[..., :3])
IMAGE_FORMAT_NOT_SUPPORTED | name the image's type | make((2, 4, 6))
IMAGE_FORMAT_NOT_SUPPORTED | no image holds float64.* float32 | make(np.zeros((2, 2)))
IMAGE_FORMAT_NOT_SUPPORTED | no image holds bool | make(PHOTO > 0)
IMAGE_FORMAT_NOT_SUPPORTED | format ARGB UNORM_INT8 | make(PHOTO, format="argb")
IMAGE_FORMAT_NOT_SUPPORTED | RGB UNORM_SHORT_565 | make((2, 2), format="rgb unorm_short_565")
INVALID_IMAGE_FORMAT_DESCRIPTOR | pair the order BGRA with FLOAT | make((2, 2), format="bgra float")
INVALID_IMAGE_FORMAT_DESCRIPTOR | may name one order .r, a, rg | make(PHOTO, format="rgba8")
INVALID_IMAGE_FORMAT_DESCRIPTOR | may name one order | make(PHOTO, format="r rg")
INVALID_IMAGE_FORMAT_DESCRIPTOR | channel type is 0x7 | make(PHOTO, format=(0x10B5, 7))
INVALID_IMAGE_FORMAT_DESCRIPTOR | not int | make(PHOTO, format=4)
INVALID_IMAGE_FORMAT_DESCRIPTOR | is 4 x float32.* 4 x uint8 | make(PHOTO, format="float")
INVALID_IMAGE_FORMAT_DESCRIPTOR | is 4 x uint8.* 1 x uint8 | make(PHOTO[0], format="rgba")
INVALID_IMAGE_DESCRIPTOR | has 2 axes | make(())
INVALID_IMAGE_DESCRIPTOR | has 3 axes | make((2, 2), type="image3d")
INVALID_IMAGE_DESCRIPTOR | one of image2d, image3d | make(PHOTO, type="cube")
INVALID_IMAGE_DESCRIPTOR | given no buffer | make(4, type="image1d_buffer")
INVALID_IMAGE_DESCRIPTOR | given a buffer | make((2, 2), type="image2d", buffer=buffer)
INVALID_IMAGE_DESCRIPTOR | must be a vc4rt.Buffer | make(4, buffer=image)
INVALID_IMAGE_SIZE | width is 4,097.* IMAGE2D_MAX_WIDTH | make((1, 4097))
INVALID_IMAGE_SIZE | height is 0 | make(PHOTO[:0])
INVALID_IMAGE_SIZE | depth is 17 | make((17, 1, 1, 1))
INVALID_IMAGE_SIZE | layers is 9 | make((9, 1), type="image1d_array")
INVALID_IMAGE_SIZE | IMAGE_MAX_BUFFER_SIZE | make(129, buffer=buffer)
INVALID_IMAGE_SIZE | takes 68 bytes.* has 64 | make((17, 4), buffer=buffer)
INVALID_IMAGE_SIZE | take 134,217,728 bytes | make((2048, 4096), format="rgba float")
INVALID_IMAGE_SIZE | must be an integer | make([[1, 2], [3, 4]])
INVALID_VALUE | numpy array | make("photo.png")
INVALID_VALUE | not converted | make(PHOTO, dtype="f4")
INVALID_VALUE | exclude each other | make(PHOTO, 6)
INVALID_VALUE | pass a shape | make(PHOTO[0], buffer=buffer)
INVALID_VALUE | inherits | make(4, MemFlags.ALLOC_HOST_PTR, buffer=buffer)
INVALID_HOST_PTR | pass an array | make((2, 2), MemFlags.COPY_HOST_PTR)
INVALID_HOST_PTR | writable | make(b"abcd", MemFlags.USE_HOST_PTR)
INVALID_VALUE | no image query | image.get_image_info("SIZE")
INVALID_VALUE | one of none, clamp_to_edge | ctx.create_sampler(addressing="wrap")
INVALID_VALUE | one of nearest, linear | ctx.create_sampler(filter=1)
INVALID_VALUE | True or False | ctx.create_sampler("linear")
INVALID_VALUE | 7 x 1 x 1 pixels.* has 6 x 4 x 1 | queue.enqueue_read_image(image, region=(7,))
INVALID_VALUE | origin .0, 0, 1. | queue.enqueue_map_image(image, origin=(0, 0, 1))
INVALID_VALUE | origin .6, 0, 0. | queue.enqueue_fill_image(image, 0, origin=(6, 0))
INVALID_VALUE | region is 0 | queue.enqueue_fill_image(image, 0, region=(0, 1))
INVALID_VALUE | origin is -1 | queue.enqueue_write_image(image, PHOTO, origin=(-1, 0))
INVALID_VALUE | must be an integer | queue.enqueue_read_image(image, origin=[(1, 2), 3])
INVALID_VALUE | up to 3 integers | queue.enqueue_write_image(image, PHOTO, origin=1)
INVALID_VALUE | shape .6, 4, 4.* shape .4, 6, 4. | queue.write(image, PHOTO.transpose(1, 0, 2))
INVALID_VALUE | holds float32 | queue.write(image, PHOTO.astype("f4"))
INVALID_VALUE | 96 plain bytes | queue.write(image, b"abcd")
INVALID_VALUE | read-only | queue.read(image, bytes(96))
INVALID_VALUE | are for buffers | queue.read(image, size=4)
INVALID_VALUE | four numbers | queue.enqueue_fill_image(image, (1, 1, 1))
INVALID_VALUE | four numbers | queue.enqueue_fill_image(image, "red")
INVALID_VALUE | four integers | queue.enqueue_fill_image(row, 0.5)
INVALID_VALUE | pass the end of buffer | queue.enqueue_copy_image_to_buffer(image, buffer)
INVALID_VALUE | pass the end of buffer | queue.enqueue_copy_buffer_to_image(buffer, image)
IMAGE_FORMAT_MISMATCH | R SIGNED_INT32 | queue.enqueue_copy_image(row, image)
MEM_COPY_OVERLAP | overlaps | queue.enqueue_copy_image(image, image, region=(2, 2))
INVALID_OPERATION | may not read image | queue.read(hidden)
INVALID_OPERATION | may not write image | queue.write(hidden, PHOTO)
INVALID_OPERATION | may not write image | queue.enqueue_map_image(hidden, "w")
INVALID_MEM_OBJECT | vc4rt.Image, not Buffer | queue.enqueue_read_image(buffer)
INVALID_MEM_OBJECT | vc4rt.Buffer, not Image | queue.enqueue_fill(image, 0)
INVALID_MEM_OBJECT | vc4rt.Buffer, not Image | kernel("saxpy").set_arg(1, image)
INVALID_MEM_OBJECT | source.* not Buffer | kernel("invert").set_arg(0, buffer)
INVALID_MEM_OBJECT | source.* not NoneType | kernel("invert").set_arg(0, None)
INVALID_MEM_OBJECT | which is an image1d_t | kernel("invert").set_arg(0, row)
INVALID_SAMPLER | how.* vc4rt.Sampler, not int | kernel("invert").set_arg(1, 0)
INVALID_ARG_VALUE | target.* is write_only.* made READ_ONLY | kernel("invert").set_arg(2, image)
INVALID_ARG_VALUE | source.* is read_only.* made WRITE_ONLY | kernel("invert").set_arg(0, hidden)
"""


@pytest.mark.parametrize("case", CASES.strip().splitlines())
async def test_a_bad_call_names_its_cause_and_harms_nothing(rig, case):
    code, words, expression = case.split(" | ")
    make = rig.ctx.create_image
    names = {"make": make, "ctx": rig.ctx, "queue": rig.queue, "kernel": rig.program.kernel}
    names["image"] = await make(PHOTO, MemFlags.READ_ONLY)
    names["hidden"] = await make(PHOTO, MemFlags.HOST_NO_ACCESS | MemFlags.WRITE_ONLY)
    names["row"] = await make(np.zeros(4, np.int32))
    names["buffer"] = await rig.ctx.create_buffer(64)
    used = rig.ctx.statistics().memory_used
    with raises(code, words):
        if inspect.isawaitable(result := eval(expression, globals(), names)):
            await result
    assert np.array_equal(await rig.queue.read(names["image"]), PHOTO)
    assert rig.ctx.statistics().memory_used == used
