"""The benchmark kernels' launches, each with the way that one would do its job in numpy.

The kernels are those of ``benchmarks/workloads``. Each runs at two sizes, of which the larger
fits the memory of a Pi Zero and takes some milliseconds.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view as windows
from numpy.typing import NDArray

Array = NDArray[Any]
_int, _float = np.int32, np.float32


class Case(NamedTuple):
    arguments: tuple[Array | np.generic | int, ...]  # an int is the bytes of a __local pointer
    output: int  # the index of the argument that holds the result
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    numpy: Callable[[], Array]
    tolerance: float = 0.0
    outliers: float = 0.0  # the share of the results that may miss it


class Benchmark(NamedTuple):
    case: Callable[[int], Case]
    small: int
    large: int
    options: str = ""


def _floats(*shape: int) -> Array:
    return np.random.RandomState(shape).uniform(-1, 1, shape).astype(_float)


def _bytes(*shape: int) -> Array:
    return np.random.RandomState(shape).randint(0, 256, shape, np.uint8)


def _saxpy(width: int, n: int) -> Case:
    a, (x, y) = _float(1.7), _floats(2, n)
    return Case((a, x, y), 2, (n // width,), (12,), lambda: a * x + y, 1e-6)


def _sgemm(group: tuple[int, int], n: int) -> Case:
    a, b = _floats(2, n, n)
    arguments = _int(n), _int(n), a, b, np.zeros_like(a)
    return Case(arguments, 4, (n, n), group, lambda: a @ b, n * 4e-6)


def _sobel(height: int) -> Case:
    width = height * 3 // 2
    image = _bytes(height, width) // 4

    def numpy() -> Array:
        p = image.astype(np.int16)
        down, across = p[:-2] + 2 * p[1:-1] + p[2:], p[:, :-2] + 2 * p[:, 1:-1] + p[:, 2:]
        strength = abs(down[:, 2:] - down[:, :-2]) + abs(across[2:] - across[:-2])
        return np.pad(strength.clip(0, 255).astype(np.uint8), 1)

    arguments = image, np.ones_like(image), _int(width), _int(height)
    return Case(arguments, 1, (width, height), (12, 1), numpy)


def _rgb_to_gray(n: int) -> Case:
    rgb = _bytes(n, 3)

    def numpy() -> Array:
        r, g, b = rgb.T.astype(np.uint16)
        return np.asarray((77 * r + 150 * g + 29 * b + 128) >> 8, np.uint8)

    return Case((rgb, np.zeros(n, np.uint8)), 1, (n,), (12,), numpy)


def _mandelbrot(height: int) -> Case:
    width, most = height * 3 // 2, height // 2
    pixel = _float(3 / width)

    def numpy() -> Array:
        y, x = np.indices((height, width), _float) * pixel
        c = (x - 2 + 1j * (y - 1)).astype(np.complex64).ravel()
        z, live, counts = np.zeros_like(c), np.arange(c.size), np.zeros(c.size, _int)
        for _ in range(most):
            inside = z.real**2 + z.imag**2 <= 4
            z, c, live = z[inside], c[inside], live[inside]
            z = z * z + c
            counts[live] += 1
        return counts

    out = np.zeros(width * height, _int)
    arguments = out, _int(width), _float(-2), _float(-1), pixel, _int(most)
    return Case(arguments, 0, (width, height), (12, 1), numpy, outliers=0.01)


def _reduce(group: int, n: int) -> Case:
    values = _floats(n // group, group)
    arguments = values, np.zeros(n // group, _float), 4 * group
    return Case(arguments, 1, (n,), (group,), lambda: values.sum(1), group * 1e-6)


def _histogram(n: int) -> Case:
    data = _bytes(n)
    return Case((data, np.zeros(256, _int)), 1, (n,), (12,), partial(np.bincount, data, None, 256))


def _histogram_local(n: int) -> Case:
    (data, bins), *_ = case = _histogram(n)
    items = min(n, 12 * 256)
    return Case((data, _int(n), bins), 2, (items,), (256,), case.numpy)


def _nbody(n: int) -> Case:
    bodies, softening = _floats(n, 4), _float(0.01)
    bodies[:, 3] = 1 / n

    def numpy() -> Array:
        delta = bodies[:, :3] - bodies[:, np.newaxis, :3]
        square = np.einsum("ijk,ijk->ij", delta, delta) + softening
        pull = bodies[:, 3] / (square * np.sqrt(square))
        return np.pad(np.einsum("ijk,ij->ik", delta, pull), ((0, 0), (0, 1)))

    return Case((bodies, np.ones_like(bodies), _int(n), softening), 1, (n,), (12,), numpy, 1e-3)


def _xorshift_hash(n: int) -> Case:
    keys, seed = _bytes(4 * n).view(np.uint32), np.uint32(0xC0FFEE11)

    def numpy() -> Array:
        h: Array = keys ^ seed
        for _ in range(16):
            h ^= h << 13
            h ^= h >> 17
            h ^= h << 5
            h *= np.uint32(0x9E3779B1)
        return h

    return Case((keys, np.zeros_like(keys), seed, _int(16)), 1, (n,), (12,), numpy)


def _scan(n: int) -> Case:
    values = _bytes(n // 256, 256).astype(_int)
    return Case((values, np.zeros_like(values)), 1, (n,), (256,), lambda: values.cumsum(1, _int))


def _transpose(n: int) -> Case:
    a = _floats(n, n)
    return Case((a, np.zeros_like(a), _int(n), _int(n)), 1, (n, n), (16, 16), a.T.copy)


def _blur(n: int) -> Case:
    image = _bytes(n, n)

    def numpy() -> Array:
        padded = np.pad(image, 2, "edge").astype(np.uint16)
        rows = np.asarray(sum(padded[v : v + n] for v in range(5)))
        return np.asarray(sum(rows[:, u : u + n] for u in range(5)) // 25, np.uint8)

    return Case((image, np.zeros_like(image), _int(n), _int(n)), 1, (n, n), (16, 16), numpy)


def _fft(n: int) -> Case:
    signal = _floats(n, 512).view(np.complex64)
    twiddle = np.exp(-2j * np.pi * np.arange(128) / 256).astype(np.complex64)
    arguments = signal, twiddle, np.zeros_like(signal)
    return Case(arguments, 2, (128 * n,), (128,), lambda: np.fft.fft(signal), 2e-4)


def _convolution(side: int) -> Case:
    depth = side // 4 if side > 16 else 2
    image, weights = _floats(depth, side + 2, side + 2), _floats(depth, depth, 3, 3)

    def numpy() -> Array:
        patches = windows(image, (3, 3), (1, 2))
        return np.tensordot(weights, patches, ((1, 2, 3), (0, 3, 4))).clip(0)

    out = np.zeros((depth, side, side), _float)
    arguments = image, weights, out, _int(depth), _int(side), _int(side)
    return Case(arguments, 2, (side, side, depth), (16, 4, 1), numpy, 2e-4)


def _median(n: int) -> Case:
    values = _bytes(n + 30).astype(_int)

    def numpy() -> Array:
        return np.partition(windows(values, 31), 15)[:, 15]

    return Case((values, np.zeros(n, _int)), 1, (n,), (min(n, 64),), numpy)


BENCHMARKS = {
    "saxpy": Benchmark(partial(_saxpy, 1), 1536, 3 << 17),
    "saxpy16": Benchmark(partial(_saxpy, 16), 1536, 3 << 17),
    "sgemm_naive": Benchmark(partial(_sgemm, (12, 1)), 12, 192),
    "sgemm_tiled": Benchmark(partial(_sgemm, (3, 3)), 6, 192, "-DTILE=3"),
    "sobel": Benchmark(_sobel, 16, 640),
    "rgb_to_gray": Benchmark(_rgb_to_gray, 768, 3 << 18),
    "mandelbrot": Benchmark(_mandelbrot, 16, 256),
    "reduce_sum": Benchmark(partial(_reduce, 8), 192, 3 << 18),
    "histogram": Benchmark(_histogram, 192, 3 << 16),
    "nbody": Benchmark(_nbody, 24, 768),
    "xorshift_hash": Benchmark(_xorshift_hash, 192, 3 << 16),
    "sgemm16": Benchmark(partial(_sgemm, (16, 16)), 16, 192),
    "reduce256": Benchmark(partial(_reduce, 256), 256, 3 << 18),
    "scan256": Benchmark(_scan, 256, 3 << 17),
    "transpose16": Benchmark(_transpose, 16, 640),
    "blur_tile": Benchmark(_blur, 16, 512),
    "histogram_local": Benchmark(_histogram_local, 256, 3 << 16),
    "fft256": Benchmark(_fft, 1, 240),
    "conv3x3": Benchmark(_convolution, 16, 64),
    "private_median": Benchmark(_median, 16, 6144),
}
