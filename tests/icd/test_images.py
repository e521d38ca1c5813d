"""What the driver adds for images: C's structs, pitches and the calls of OpenCL 1.1."""

import ctypes
import struct
from ctypes import byref, c_size_t, c_uint32

import numpy as np
import pytest

from tests.icd.direct import NO_ORDER, made, words
from vc4rt import ChannelOrder, ChannelType, ImageType, MemFlags
from vc4rt import ErrorCode as Code
from vc4rt.images import FORMATS

RG16 = struct.pack("2I", ChannelOrder.RG, ChannelType.UNSIGNED_INT16)
ZERO = words(0, 0, 0)
COPY, USE = MemFlags.COPY_HOST_PTR, MemFlags.USE_HOST_PTR


def descriptor(type=ImageType.IMAGE2D, size=(4, 3, 2), layers=2, pitches=(0, 0), mips=0, mem=0):
    return struct.pack("I6N2IP", type, *size, layers, *pitches, mips, 0, mem)


@pytest.fixture
def create(cl, scene):
    def create(flags=0, host=None, format=RG16, **fields):
        handle, status = cl.CreateImage(scene.context, flags, format, descriptor(**fields), host)
        if handle:
            images.append(handle)
        return handle, status

    images = []
    yield create
    assert [cl.ReleaseMemObject(image) for image in images] == [0] * len(images)


def ask(cl, image, *names):
    return [cl.info("GetImageInfo", "IMAGE", name, image) for name in names]


# For each type, its pitches and the part of a host array of (2, 5, 6) pixels that those select.
PITCHED = [
    (ImageType.IMAGE1D, (24, 0), np.s_[:1, :1, :4]),
    (ImageType.IMAGE1D_ARRAY, (24, 120), np.s_[:, :1, :4]),
    (ImageType.IMAGE2D, (24, 0), np.s_[:1, :3, :4]),
    (ImageType.IMAGE2D_ARRAY, (24, 120), np.s_[:, :3, :4]),
    (ImageType.IMAGE3D, (24, 120), np.s_[:, :3, :4]),
]


@pytest.mark.parametrize("flags", [COPY, USE])
@pytest.mark.parametrize(("type", "pitches", "part"), PITCHED)
def test_pitches_in_creation_reads_and_maps(cl, scene, create, flags, type, pitches, part):
    host = np.arange(60, dtype=np.uint32).reshape(2, 5, 6)
    pixels, queue = host[part].copy(), scene.queue
    region = words(*[n for n in pixels.shape[::-1] if n > 1], 1, 1)
    image = made(create(flags, host.ctypes.data, type=type, pitches=pitches))
    assert ask(cl, image, "ROW_PITCH", "SLICE_PITCH") == list(pitches)

    out, expected = np.zeros_like(host), np.zeros_like(host)
    expected[part] = pixels
    reading = (queue, image, 1, ZERO, region)
    assert cl.EnqueueReadImage(*reading, *pitches, out.ctypes.data, *NO_ORDER) == 0
    assert np.array_equal(out, expected)

    colour = (c_uint32 * 4)(70000, 1, 0, 0)
    assert cl.EnqueueFillImage(queue, image, colour, words(1, 0, 0), words(1, 1, 1), *NO_ORDER) == 0
    pixels.flat[1] = 0x1FFFF
    row, step = c_size_t(), c_size_t(1)
    mapping = (queue, image, 1, 3, ZERO, region, byref(row), byref(step))
    address = made(cl.EnqueueMapImage(*mapping, *NO_ORDER))
    assert (address == host.ctypes.data) == (flags == USE)
    for z, y, x in np.ndindex(pixels.shape):
        pixel = c_uint32.from_address(address + z * step.value + y * row.value + x * 4)
        assert pixel.value == pixels[z, y, x]
        pixel.value += 1
    assert cl.EnqueueUnmapMemObject(queue, image, address, *NO_ORDER) == 0
    assert cl.EnqueueCopyImageToBuffer(queue, image, scene.mem, ZERO, region, 0, *NO_ORDER) == 0
    assert scene.read()[: pixels.size] == (pixels + 1).ravel().tolist()


def test_an_image_of_a_buffer_and_copies(cl, scene, create):
    queue, row = scene.queue, words(4, 1, 1)
    line = made(create(type=ImageType.IMAGE1D_BUFFER, mem=scene.mem))
    plane = made(create())
    assert ask(cl, line, "BUFFER", "WIDTH", "HEIGHT") == [scene.mem, 4, 0]
    host = (c_uint32 * 4)(1, 2, 3, 4)
    assert cl.EnqueueWriteImage(queue, line, 0, ZERO, row, 0, 0, host, *NO_ORDER) == 0
    below = words(0, 2, 0)
    assert cl.EnqueueCopyBufferToImage(queue, scene.mem, plane, 4, below, row, *NO_ORDER) == 0
    assert cl.EnqueueCopyImage(queue, plane, line, below, ZERO, row, *NO_ORDER) == 0
    assert scene.read()[:5] == [2, 3, 4, 0, 0]


def test_the_calls_of_opencl_1_1(cl, scene):
    start, host = (scene.context, COPY, RG16), bytes(240)
    plane = made(cl.CreateImage2D(*start, 4, 3, 24, host))
    cube = made(cl.CreateImage3D(*start, 4, 3, 2, 24, 120, host))
    assert ask(cl, plane, "WIDTH", "HEIGHT", "DEPTH", "FORMAT") == [4, 3, 0, RG16]
    assert ask(cl, cube, "DEPTH", "SLICE_PITCH") == [2, 120]
    assert cl.CreateImage2D(*start, 4, 3, 12, host)[1] == Code.INVALID_IMAGE_SIZE
    assert cl.CreateImage3D(*start, 4, 3, 1, 0, 0, host)[1] == Code.INVALID_IMAGE_SIZE
    assert (cl.ReleaseMemObject(plane), cl.ReleaseMemObject(cube)) == (0, 0)


def test_the_list_of_formats(cl, scene):
    count, room = c_uint32(), (c_uint32 * 5)()
    assert cl.GetSupportedImageFormats(scene.context, 1, 0x10F1, 2, room, byref(count)) == 0
    assert (count.value, list(room)) == (52, [*FORMATS[0], *FORMATS[1], 0])
    for flags, type, length in [(3, 0x10F1, 2), (1, 0x10F0, 2), (1, 0x10F1, 0)]:
        status = cl.GetSupportedImageFormats(scene.context, flags, type, length, room, None)
        assert status == Code.INVALID_VALUE


def test_bad_images(cl, scene, create):
    host, cube = words(0), {"type": ImageType.IMAGE3D}
    for code, options in [
        (Code.INVALID_IMAGE_FORMAT_DESCRIPTOR, {"format": None}),
        (Code.INVALID_IMAGE_FORMAT_DESCRIPTOR, {"format": bytes(8)}),
        (Code.IMAGE_FORMAT_NOT_SUPPORTED, {"format": struct.pack("2I", 0x10B8, 0x10DE)}),
        (Code.INVALID_IMAGE_DESCRIPTOR, {"type": 0x10F0}),
        (Code.INVALID_IMAGE_DESCRIPTOR, {"mips": 1}),
        (Code.INVALID_IMAGE_DESCRIPTOR, {"mem": scene.mem}),
        (Code.INVALID_IMAGE_DESCRIPTOR, {"type": ImageType.IMAGE1D_BUFFER}),
        (Code.INVALID_IMAGE_DESCRIPTOR, {"type": ImageType.IMAGE1D_BUFFER, "mem": scene.queue}),
        (Code.INVALID_IMAGE_DESCRIPTOR, {"pitches": (16, 0)}),
        (Code.INVALID_HOST_PTR, {"flags": COPY}),
        (Code.INVALID_HOST_PTR, {"host": host}),
        (Code.INVALID_VALUE, {"flags": 3}),
    ]:
        assert create(**options) == (None, code), options
    for pitches in [(12, 0), (18, 0), (16, 32), (16, 56), (2**62, 0), (16, 2**64 - 16)]:
        assert create(COPY, host, pitches=pitches, **cube)[1] == Code.INVALID_IMAGE_DESCRIPTOR
    for size in [(0, 1, 1), (1, 2**31, 1), (1, 1, 2**64 - 1), (2048, 2048, 2048)]:
        assert create(USE, host, size=size, **cube)[1] == Code.INVALID_IMAGE_SIZE
    assert cl.CreateImage(scene.context, 0, RG16, None, None)[1] == Code.INVALID_IMAGE_DESCRIPTOR


def test_bad_commands(cl, scene, create):
    queue, image, host, whole = scene.queue, made(create()), words(0), words(4, 3, 1)
    for origin, region, pitches, address in [
        (None, whole, (0, 0), host),
        (ZERO, None, (0, 0), host),
        (ZERO, whole, (0, 0), None),
        (ZERO, words(4, 3, 0), (0, 0), host),
        (ZERO, words(2**63, 2**63, 1), (0, 0), host),
        (words(2**64 - 1, 0, 0), whole, (0, 0), host),
        (ZERO, whole, (15, 0), host),
        (ZERO, whole, (2**63, 0), host),
        (ZERO, whole, (16, 48), host),
    ]:
        for call in (cl.EnqueueReadImage, cl.EnqueueWriteImage):
            status = call(queue, image, 1, origin, region, *pitches, address, *NO_ORDER)
            assert status == Code.INVALID_VALUE
    assert cl.EnqueueFillImage(queue, image, None, ZERO, whole, *NO_ORDER) == Code.INVALID_VALUE
    mapped = cl.EnqueueMapImage(queue, image, 1, 1, ZERO, whole, None, None, *NO_ORDER)
    assert mapped == (None, Code.INVALID_VALUE)
    assert {
        cl.EnqueueReadImage(queue, scene.mem, 1, ZERO, whole, 0, 0, host, *NO_ORDER),
        cl.EnqueueCopyImage(queue, image, None, ZERO, ZERO, whole, *NO_ORDER),
        cl.EnqueueCopyImageToBuffer(queue, image, image, ZERO, whole, 0, *NO_ORDER),
        cl.EnqueueReadBuffer(queue, image, 1, 0, 4, host, *NO_ORDER),
        cl.CreateSubBuffer(image, 0, 0x1220, words(0, 4))[1],
        cl.GetImageInfo(scene.mem, 0x1114, 0, None, None),
        cl.SetKernelArg(scene.kernel, 0, ctypes.sizeof(c_size_t), words(image)),
    } == {Code.INVALID_MEM_OBJECT}


def test_images_and_samplers_as_arguments(cl, scene, create):
    program = scene.source(b"""kernel void k(image2d_t in, sampler_t s, write_only image2d_t out) {
        write_imageui(out, (int2)(0, 0), read_imageui(in, s, (int2)(9, 9)));
    }""")
    assert cl.BuildProgram(program, 0, None, None, None, None) == 0
    kernel, size = made(cl.CreateKernel(program, b"k")), ctypes.sizeof(c_size_t)
    source = made(create(COPY | MemFlags.READ_ONLY, (c_uint32 * 12)(*range(12))))
    target = made(create())
    for index, length, value, code in [
        (0, size, None, Code.INVALID_ARG_VALUE),
        (0, size, words(0), Code.INVALID_MEM_OBJECT),
        (0, size, words(scene.mem), Code.INVALID_MEM_OBJECT),
        (1, size, words(source), Code.INVALID_SAMPLER),
        (1, size, None, Code.INVALID_SAMPLER),
        (1, size + 1, words(scene.sampler), Code.INVALID_ARG_SIZE),
        (2, size, words(source), Code.INVALID_ARG_VALUE),
        (0, size, words(source), 0),
        (1, size, words(scene.sampler), 0),
        (2, size, words(target), 0),
    ]:
        assert cl.SetKernelArg(kernel, index, length, value) == code
    assert cl.EnqueueTask(scene.queue, kernel, *NO_ORDER) == 0
    pixel = c_uint32()
    reading = (scene.queue, target, 1, ZERO, words(1, 1, 1), 0, 0)
    assert (cl.EnqueueReadImage(*reading, byref(pixel), *NO_ORDER), pixel.value) == (0, 11)
    assert (cl.ReleaseKernel(kernel), cl.ReleaseProgram(program)) == (0, 0)
