"""The contract's checks of images and samplers. A device that reports none skips them."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any
from unittest import SkipTest

import numpy as np
from numpy.typing import NDArray

from vc4rt.core import pixels
from vc4rt.images import (
    COMPONENTS,
    FORMATS,
    STORAGE,
    AddressingMode,
    ChannelOrder,
    ChannelType,
    FilterMode,
    ImageFormat,
    ImageLayout,
    ImageType,
    SamplerMode,
)
from vc4rt.plugins.contracts import ImageSpan
from vc4rt.signature import AccessQualifier, AddressSpace
from vc4rt.testing.contract_rig import Rig, expect, expect_equal, finish, read

IMAGE_CHECKS: list[Callable[[Rig], None]] = []

# The least that OpenCL's embedded profile allows.
_LIMITS = {
    "IMAGE2D_MAX_WIDTH": 2048,
    "IMAGE2D_MAX_HEIGHT": 2048,
    "IMAGE_MAX_BUFFER_SIZE": 2048,
    "IMAGE_MAX_ARRAY_SIZE": 256,
    "MAX_READ_IMAGE_ARGS": 8,
    "MAX_WRITE_IMAGE_ARGS": 1,
    "MAX_SAMPLERS": 8,
}
_RGBA8 = ImageFormat(ChannelOrder.RGBA, ChannelType.UNSIGNED_INT8)
_RGBA_FLOAT = ImageFormat(ChannelOrder.RGBA, ChannelType.FLOAT)
_RGBA_UNORM = ImageFormat(ChannelOrder.RGBA, ChannelType.UNORM_INT8)

_SAMPLE = """
kernel void sample(read_only image2d_t in, sampler_t how, write_only image2d_t out, float step) {
    int x = get_global_id(0);
    write_imagef(out, (int2)(x, 1), read_imagef(in, how, (float2)((x - 1.5f) * step, 0.5f)));
}"""
_LAST_PIXELS = """
kernel void last_pixels(image1d_t a, image1d_buffer_t b, image1d_array_t c, image2d_t d,
                        image2d_array_t e, image3d_t f, global uint4 *out) {
    out[0] = read_imageui(a, get_image_width(a) - 1);
    out[1] = read_imageui(b, 4);
    out[2] = read_imageui(c, (int2)(get_image_width(c), get_image_array_size(c)) - 1);
    out[3] = read_imageui(d, get_image_dim(d) - 1);
    out[4] = read_imageui(e, (int4)(get_image_dim(e), get_image_array_size(e), 1) - 1);
    out[5] = read_imageui(f, (int4)(get_image_dim(f).xyz, 1) - 1);
}"""
_DECODE = """
kernel void decode(image2d_t in, int kind, global float4 *out) {
    int2 at = (int2)(2, 1);
    if (kind == 'u') *out = convert_float4(read_imageui(in, at));
    else if (kind == 'i') *out = convert_float4(read_imagei(in, at));
    else *out = read_imagef(in, at);
}"""


def _check(body: Callable[[Rig], None]) -> Callable[[Rig], None]:
    IMAGE_CHECKS.append(body)
    return body


def _formats(rig: Rig, type: ImageType = ImageType.IMAGE2D) -> list[ImageFormat]:
    if not rig.info.get("IMAGE_SUPPORT"):
        raise SkipTest("the device has no images")
    offered = rig.hook.vc4rt_image_formats(device=rig.device, type=type)
    return [format for format in FORMATS if offered is None or format in offered]


def _image(rig: Rig, values: NDArray[Any], format: ImageFormat, type: ImageType) -> ImageSpan:
    """``values`` has the axes (depth, height, width, channels)."""
    depth, height, width, _ = values.shape
    row = width * format.pixel_size
    layout = ImageLayout(type, format, width, height, depth, row, row * height)
    return ImageSpan(rig.buffer(values, pixels.dtype_of(format)), layout)


@_check
def images_have_the_least_limits_and_formats(rig: Rig) -> None:
    formats = _formats(rig)
    for name, least in _LIMITS.items():
        expect(rig.info.get(name, 0) >= least, f"{name} is under OpenCL's least, {least}")
    for format in (_RGBA8, _RGBA_FLOAT, _RGBA_UNORM):
        expect(format in formats, f"the format {format}, which OpenCL requires, is not offered")


@_check
def signatures_describe_images_and_samplers(rig: Rig) -> None:
    _formats(rig)
    source, sampler, target, number = rig.build(_SAMPLE).kernels["sample"].parameters
    found = [(p.image, p.access, p.space, p.sampler) for p in (source, sampler, target, number)]
    wanted = [
        (ImageType.IMAGE2D, AccessQualifier.READ_ONLY, AddressSpace.GLOBAL, False),
        (None, AccessQualifier.NONE, AddressSpace.PRIVATE, True),
        (ImageType.IMAGE2D, AccessQualifier.WRITE_ONLY, AddressSpace.GLOBAL, False),
        (None, AccessQualifier.NONE, AddressSpace.PRIVATE, False),
    ]
    expect(found == wanted, f"the parameters are described as {found}, and not as {wanted}")
    expect(source.reads and target.writes, "the images are not said to be read and written")
    expect(not source.writes, "a read-only image is said to be written")


@_check
def each_type_of_image_lies_in_plain_rows(rig: Rig) -> None:
    shapes = {
        ImageType.IMAGE1D: (1, 1, 3),
        ImageType.IMAGE1D_BUFFER: (1, 1, 5),
        ImageType.IMAGE1D_ARRAY: (2, 1, 3),
        ImageType.IMAGE2D: (1, 3, 5),
        ImageType.IMAGE2D_ARRAY: (2, 3, 5),
        ImageType.IMAGE3D: (4, 3, 5),
    }
    if not all(_RGBA8 in _formats(rig, type) for type in shapes):
        raise SkipTest("the device lacks a type of image")
    chance = np.random.default_rng(17)
    values = {type: chance.integers(256, size=(*shape, 4)) for type, shape in shapes.items()}
    images = [_image(rig, values[type], _RGBA8, type) for type in shapes]
    out = rig.buffer(np.zeros((len(shapes), 4)))
    finish(rig.launch(rig.build(_LAST_PIXELS), (*images, out), (1,)))
    wanted = [found[-1, -1, -1] for found in values.values()]
    expect_equal(read(out).reshape(-1, 4), wanted, "last pixels")


@_check
def each_offered_format_is_decoded(rig: Rig) -> None:
    formats, out = _formats(rig), rig.buffer(np.zeros(4), np.float32)
    program = rig.build(_DECODE)
    for format in formats:
        kind, dtype = STORAGE[format.type][0], pixels.dtype_of(format)
        values = np.arange(6 * format.channels).reshape(1, 2, 3, -1) * (5 if kind == "u" else -5)
        scale = 1 if format.type.is_integer_valued or kind == "f" else np.iinfo(dtype).max
        wanted = values[0, 1, 2] / scale
        function = struct.pack("<i", ord(kind) * format.type.is_integer_valued)
        image = _image(rig, values, format, ImageType.IMAGE2D)
        finish(rig.launch(program, (image, function, out), (1,)))
        found = read(out, np.float32)[list(COMPONENTS[format.order])]
        expect(np.allclose(found, wanted, 1e-6, 0), f"{format} gave {found}, and not {wanted}")


@_check
def samplers_address_and_filter_and_writes_keep_other_pixels(rig: Rig) -> None:
    _formats(rig)
    program = rig.build(_SAMPLE)
    row = np.repeat([40, 80, 120, 160], 4).reshape(1, 1, 4, 4)
    source = _image(rig, row, _RGBA_UNORM, ImageType.IMAGE2D)
    for addressing, filter, step, wanted in (
        (AddressingMode.CLAMP_TO_EDGE, FilterMode.NEAREST, 1, [1, 1, 1, 2, 3, 4, 4, 4]),
        (AddressingMode.CLAMP, FilterMode.NEAREST, 1, [0, 0, 1, 2, 3, 4, 0, 0]),
        (AddressingMode.REPEAT, FilterMode.NEAREST, 0.25, [3, 4, 1, 2, 3, 4, 1, 2]),
        (AddressingMode.MIRRORED_REPEAT, FilterMode.NEAREST, 0.25, [2, 1, 1, 2, 3, 4, 4, 3]),
        (AddressingMode.CLAMP_TO_EDGE, FilterMode.LINEAR, 2, [1, 1, 1.5, 3.5, 4, 4, 4, 4]),
    ):
        mode = SamplerMode(step < 1, addressing, filter)
        target = _image(rig, np.full((1, 3, 8, 4), 9), _RGBA_UNORM, ImageType.IMAGE2D)
        finish(rig.launch(program, (source, mode, target, struct.pack("<f", step)), (8,)))
        found = read(target.span, np.uint8).reshape(3, 8, 4)
        expect_equal(found[1, :, 0], np.multiply(wanted, 40), f"pixels with {mode}")
        expect_equal(found[::2], 9, "pixels that the kernel does not write")
