"""The image functions against a model of the specification, in general and specialised code."""

import contextlib
import functools
import itertools
import random

import numpy as np
import pytest
from vc4rt_qpu_sim import QpuSimulator

from tests.builtins import sampling
from vc4rt.images import (
    FORMATS,
    AddressingMode,
    ChannelOrder,
    ChannelType,
    FilterMode,
    ImageFormat,
    ImageLayout,
    ImageType,
    SamplerMode,
)
from vc4rt.plugins.contracts import BuildRequest, ImageSpan, KernelLaunch, ProgramInput, Span
from vc4rt.profiles import DEFAULT

ITEMS = 64
VALUES = {"f": ("float4", np.float32), "i": ("int4", np.int32), "ui": ("uint4", np.uint32)}
REPEATING = (AddressingMode.REPEAT, AddressingMode.MIRRORED_REPEAT)
ALL_MODES = [SamplerMode(*m) for m in itertools.product((False, True), AddressingMode, FilterMode)]
# OpenCL leaves repeating undefined for coordinates that are not normalised.
MODES = [mode for mode in ALL_MODES if mode.normalized or mode.addressing not in REPEATING]
EDGE = SamplerMode(False, AddressingMode.CLAMP_TO_EDGE, FilterMode.NEAREST)
RGBA8 = ImageFormat(ChannelOrder.RGBA, ChannelType.UNORM_INT8)
SAMPLED = [kind for kind in ImageType if kind is not ImageType.IMAGE1D_BUFFER]
WILD = [np.nan, -np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**31, -(2.0**31), 2.0**23, -1e-40, -1e-9]


def kinds(every, quick=(ImageType.IMAGE2D,)):
    marks = {kind: () if kind in quick else pytest.mark.long for kind in every}
    return [pytest.param(kind, id=kind.name, marks=marks[kind]) for kind in every]


@functools.cache
def source(kind, suffix, use):
    """A kernel for one use of an image. Coordinates and values come in fours."""
    used = {1: "x", 2: "xy", 3: "xyzw"}[kind.dimensions + kind.is_array]
    at, read = f"at[get_global_id(0)].{used}", f"values[get_global_id(0)] = read_image{suffix}"
    access, coordinate, statement = {
        "float": ("read_only", "float4", f"{read}(image, sampler, {at})"),
        "int": ("read_only", "int4", f"{read}(image, sampler, {at})"),
        "plain": ("read_only", "int4", f"{read}(image, {at})"),
        "write": (
            "write_only",
            "int4",
            f"write_image{suffix}(image, {at}, values[get_global_id(0)])",
        ),
    }[use]
    return f"""
        #pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
        kernel void k({access} {kind.type_name} image, sampler_t sampler,
                      const global {coordinate} *at, global {VALUES[suffix][0]} *restrict values) {{
            {statement};
        }}"""


class Picture:
    """Seeded pixels of odd sizes. Nothing may touch the gaps between the rows and the slices."""

    def __init__(self, kind, format_, seed=0):
        self.kind, self.format = kind, format_
        rng, dtype, pixel = (
            np.random.default_rng(seed),
            sampling.dtype_of(format_),
            format_.pixel_size,
        )
        height = 5 if kind.dimensions > 1 else 1
        depth = 3 if kind.is_array or kind.dimensions > 2 else 1
        row = (7 + seed % 2) * pixel
        self.layout = ImageLayout(kind, format_, 7, height, depth, row, row * (height + seed % 3))
        self.bytes = rng.integers(0, 256, self.layout.size, np.uint8)
        strides = self.layout.slice_pitch, row, pixel, dtype.itemsize
        self.pixels = np.ndarray(
            (depth, height, 7, format_.channels), dtype, self.bytes, 0, strides
        )
        if dtype.kind == "f":
            self.pixels[...] = rng.uniform(-4, 4, self.pixels.shape)
        else:
            self.pixels[0, 0, :2] = [[np.iinfo(dtype).min], [np.iinfo(dtype).max]]

    @property
    def sizes(self):
        """Along each coordinate."""
        sizes = [*self.pixels.shape[2::-1][: self.kind.dimensions]]
        return np.array([*sizes, *[self.layout.depth] * self.kind.is_array, 1, 1, 1][:4])


class Device:
    def __init__(self, stack):
        self._simulator = QpuSimulator(memory=16 << 20)
        self._device = self._simulator.vc4rt_open_device(DEFAULT)
        stack.callback(self._device.close)
        self._programs = {}

    def run(self, text, *arguments):
        """Arrays and pictures are passed as device memory, and are then updated from it."""
        if text not in self._programs:
            request = BuildRequest("build", (ProgramInput("source", text.encode()),))
            self._programs[text] = self._simulator.vc4rt_build(self._device, request)
        passed, copies = [], []
        for argument in arguments:
            if isinstance(argument, Picture | np.ndarray):
                is_image = isinstance(argument, Picture)
                data = argument.bytes if is_image else argument.reshape(-1).view(np.uint8)
                memory = self._simulator.vc4rt_allocate(self._device, data.size)
                memory.write(0, data)
                copies.append((memory, data))
                span = Span(memory, 0, data.size)
                argument = ImageSpan(span, argument.layout) if is_image else span
            passed.append(argument)
        launch = KernelLaunch(self._programs[text], "k", tuple(passed), (ITEMS,), None, (0,))
        with contextlib.closing(self._simulator.vc4rt_launch(self._device, launch)) as job:
            while not job.advance(1):
                pass
        for memory, data in copies:
            memory.read(0, data)
            memory.free()
        return job.counters

    def read(self, picture, use, mode, at):
        suffix = sampling.suffix_of(picture.format)
        values = np.zeros((ITEMS, 4), VALUES[suffix][1])
        self.run(source(picture.kind, suffix, use), picture, mode, at, values)
        return values

    def write(self, picture, at, values):
        text = source(picture.kind, sampling.suffix_of(picture.format), "write")
        self.run(text, picture, EDGE, at, values)


@pytest.fixture
def open_device(monkeypatch):
    def opened(specialise="never"):
        monkeypatch.setenv("VC4RT_SPECIALISE", specialise)
        return Device(stack)

    with contextlib.ExitStack() as stack:
        yield opened


def check_read(device, picture, use, mode, seed=0):
    rng, sizes = np.random.default_rng(seed), picture.sizes
    if use == "float":
        # Eighths hit the edges and the centres of texels. The rest lie anywhere.
        at = (
            rng.uniform(-2, 3, (ITEMS, 4))
            if mode.normalized
            else rng.uniform(-3, sizes + 3, (ITEMS, 4))
        )
        at[::2] = np.rint(8 * at[::2]) / 8
        at[1::4] = rng.random((ITEMS // 4, 4)) * (1 if mode.normalized else sizes)
        at = np.float32(at)
    else:
        at = np.int32(rng.integers(-2, sizes + 2, (ITEMS, 4)))
    found = device.read(picture, use, mode, at)
    expected = sampling.sample(picture.kind, picture.format, picture.pixels, mode, at)
    what = f"{picture.format} {mode}"
    if mode.filter is FilterMode.LINEAR:
        np.testing.assert_allclose(found, expected, atol=2e-5, rtol=0, err_msg=what)
    elif "NORM" in picture.format.type.name:
        ulps = abs(found - expected) / np.spacing(np.float32(abs(expected)))
        whole = np.isin(expected, (-1, 0, 1))
        assert ulps.max() <= 2 and not ulps[whole].any(), what
    else:
        np.testing.assert_array_equal(found, expected, err_msg=what)


def check_write(device, picture, seed=0):
    rng, format_ = np.random.default_rng(seed), picture.format
    places = [*itertools.product(*(range(-1, size + 1) for size in picture.sizes[:3]))]
    places = [p for p in places if not any(p[picture.kind.dimensions + picture.kind.is_array :])]
    at = np.full((ITEMS, 4), [[2**31 - 1], [-(2**31)]] * (ITEMS // 2), np.int32)
    at[: len(places), :3] = rng.permutation(places)[:ITEMS]
    dtype = VALUES[sampling.suffix_of(format_)][1]
    if dtype is np.float32:
        values = np.float32(rng.uniform(-1.2, 1.2, (ITEMS, 4)))
        specials = [np.inf, -np.inf, 0, 1, -1, 0.5, 1e-6, 7e4, *[np.nan] * ("NORM" in str(format_))]
        values[::3] = rng.choice(specials, values[::3].shape)
    else:
        values = rng.integers(0, 2**32, (ITEMS, 4), np.uint32).view(dtype)
        values >>= rng.integers(0, 32, values.shape).astype(dtype)
    before = picture.bytes.copy()
    for place, pixel in zip(at, sampling.stored(format_, values), strict=True):
        used = place[: picture.kind.dimensions + picture.kind.is_array]
        if all(0 <= n < size for n, size in zip(used, picture.sizes, strict=False)):
            x, y, z = [*used, 0, 0][:3]
            picture.pixels[(y, 0, x) if picture.kind is ImageType.IMAGE1D_ARRAY else (z, y, x)] = (
                pixel
            )
    expected, picture.bytes[:] = picture.bytes.copy(), before
    device.write(picture, at, values)
    np.testing.assert_array_equal(picture.bytes, expected, err_msg=str(format_))
    assert (expected != before).any()


def modes_for(format_, use):
    if use == "float":
        filters = sampling.suffix_of(format_) == "f"
        return [mode for mode in MODES if filters or mode.filter is FilterMode.NEAREST]
    nearest = [mode for mode in MODES if not mode.normalized and mode.filter is FilterMode.NEAREST]
    return nearest if use == "int" else [EDGE]


@pytest.mark.parametrize("kind", kinds(SAMPLED))
def test_one_binary_samples_every_format_with_every_sampler(open_device, kind):
    device = open_device()
    for seed, format_ in enumerate(FORMATS):
        for mode in modes_for(format_, "float"):
            check_read(device, Picture(kind, format_, seed), "float", mode, seed)


@pytest.mark.parametrize("kind", kinds(ImageType, quick=[ImageType.IMAGE1D_ARRAY]))
def test_integer_coordinates_with_a_sampler_and_without(open_device, kind):
    device = open_device()
    for seed, format_ in enumerate(FORMATS):
        for use in ("int", "plain") if kind in SAMPLED else ("plain",):
            for mode in modes_for(format_, use):
                check_read(device, Picture(kind, format_, seed), use, mode, seed)


@pytest.mark.parametrize("kind", kinds(ImageType, quick=[ImageType.IMAGE3D]))
def test_writes_convert_to_every_format_and_leave_all_else_alone(open_device, kind):
    device = open_device()
    for seed, format_ in enumerate(FORMATS):
        check_write(device, Picture(kind, format_, seed), seed)


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=pytest.mark.long if n > 1 else ()) for n in range(120)]
)
def test_specialised_code(open_device, seed):
    choose, device = random.Random(seed).choice, open_device("always")
    use = ("float", "write", "float", "int", "write", "plain")[seed % 6]
    kind = choose(SAMPLED if use in ("float", "int") else list(ImageType))
    picture = Picture(kind, FORMATS[7 * seed % len(FORMATS)], seed)
    if use == "write":
        check_write(device, picture, seed)
    else:
        check_read(device, picture, use, choose(modes_for(picture.format, use)), seed)


@pytest.mark.parametrize("kind", kinds(SAMPLED))
@pytest.mark.parametrize("specialise", ["never", pytest.param("always", marks=pytest.mark.long)])
def test_no_coordinate_reads_outside_the_image(open_device, kind, specialise):
    """The simulator refuses an address outside the image, and the gaps inside it hold NaN."""
    device, rng = open_device(specialise), np.random.default_rng(0)
    picture = Picture(kind, ImageFormat(ChannelOrder.R, ChannelType.FLOAT), seed=1)
    picture.bytes[:] = 0xFF
    picture.pixels[...] = 1
    for mode in ALL_MODES if specialise == "never" else ALL_MODES[kind % 5 :: 5]:
        floats = np.float32(rng.choice([*WILD, 0.5], (ITEMS, 4)))
        integers = np.int32(rng.choice([-(2**31), 2**31 - 1, 2**24, -1, 1], (ITEMS, 4)))
        for use, at in ("float", floats), ("int", integers):
            red = device.read(picture, use, mode, at)[:, 0]
            assert ((red >= 0) & (red <= 1)).all(), mode


def test_a_normalised_coordinate_finds_the_texel_that_rounding_to_nearest_would(open_device):
    device, picture = open_device(), Picture(ImageType.IMAGE2D, RGBA8)
    edges = np.float32(np.arange(ITEMS)[:, None] // 8 / picture.sizes)
    at = (edges.view(np.int32) + (np.arange(ITEMS)[:, None] % 8 - 4) * (edges > 0)).astype(np.int32)
    mode, at = SamplerMode(True, AddressingMode.CLAMP, FilterMode.NEAREST), at.view(np.float32)
    expected = sampling.sample(picture.kind, RGBA8, picture.pixels, mode, at)
    np.testing.assert_allclose(device.read(picture, "float", mode, at), expected, rtol=2e-7)


def test_halves_and_floats_keep_their_special_values(open_device):
    device, at = open_device(), np.int32([[n % 7, 0, 0, 0] for n in range(ITEMS)])
    for channel_type in ChannelType.HALF_FLOAT, ChannelType.FLOAT:
        picture = Picture(ImageType.IMAGE2D, ImageFormat(ChannelOrder.R, channel_type))
        picture.pixels[0, 0, :, 0] = [np.nan, np.inf, -np.inf, -0.0, 6e-8, 65504, 1e-40]
        found = device.read(picture, "float", EDGE, np.float32(at))[:7, 0]
        assert found.tobytes() == np.float32(picture.pixels[0, 0, :, 0]).tobytes()


def test_queries_through_a_helper_function(open_device):
    pictures = [Picture(kind, FORMATS[9 * n]) for n, kind in enumerate(ImageType)]
    parameters = ", ".join(f"{kind.type_name} i{n}" for n, kind in enumerate(ImageType))
    text = f"""
        int4 dimensions(image3d_t image) {{ return get_image_dim(image); }}
        #define FORMAT(i) get_image_channel_order(i), get_image_channel_data_type(i)
        #define COMMON(i) (int4)(get_image_width(i), FORMAT(i), 0)
        kernel void k({parameters}, global int4 *out) {{
            if (get_global_id(0)) return;
            out[0] = COMMON(i0), out[1] = COMMON(i1), out[2] = COMMON(i2);
            out[3] = COMMON(i3), out[4] = COMMON(i4), out[5] = COMMON(i5);
            out[6] = (int4)(get_image_dim(i0), get_image_dim(i2));
            out[7] = dimensions(i1);
            out[8] = (int4)(get_image_height(i0), get_image_depth(i1),
                            get_image_array_size(i2), get_image_array_size(i4));
        }}"""
    out = np.zeros((9, 4), np.int32)
    open_device().run(text, *pictures, out)
    assert out[:6].tolist() == [[7, *picture.format, 0] for picture in pictures]
    assert out[6:].tolist() == [[7, 5, 7, 5], [7, 5, 3, 0], [5, 3, 3, 3]]
