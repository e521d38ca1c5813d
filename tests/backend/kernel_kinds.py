"""Inputs and numpy references for kernel_kinds.cl. Each case has a small and a large size."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.workloads.cases import Case, Local

SOURCE = Path(__file__).with_suffix(".cl").read_text(encoding="utf-8")
KINDS = {}
i32 = np.int32


class Kind(Case):
    source = SOURCE


def make(name, large=False):
    *launch, tolerance = KINDS[name](np.random.RandomState(1), 8 if large else 1)
    return Kind(name, *launch, atol=tolerance)


def kind(maker):
    """A maker returns the arguments, both sizes, the output's index, its value and a tolerance."""
    KINDS[maker.__name__] = maker
    return maker


def floats(rng, *shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


def ints(rng, *shape):
    return rng.randint(0, 1000, shape, np.int32)


def up(size, multiple):
    return -(-size // multiple) * multiple


@kind
def sgemm8_edges(rng, scale):
    m, n, k = 19 * scale + 1, 21 * scale + 2, 13 * scale + 3
    a, b = floats(rng, m, k), floats(rng, k, n)
    args = i32(m), i32(n), i32(k), a, b, floats(rng, m, n)
    return args, (up(n, 8), up(m, 8)), (8, 8), 5, a @ b, 1e-3


@kind
def sgemm_blocked(rng, scale):
    n, k = 32 * scale, max(32 * scale, 64)
    a, b = floats(rng, n, k), floats(rng, k, n)
    return (i32(n), i32(k), a, b, floats(rng, n, n)), (n, n // 4), (32, 8), 4, a @ b, 1e-3


@kind
def matvec(rng, scale):
    rows, n = 5 * scale**2, 125 * scale
    a, x = floats(rng, rows, n), floats(rng, n)
    return (i32(n), a, x, floats(rng, rows), Local(256)), (rows * 64,), (64,), 3, a @ x, 1e-3


@kind
def max_interleaved(rng, scale):
    values = rng.randint(-(2**31), 2**31, 500 * scale**3, np.int32)
    args = values, np.uint32(values.size), np.int32([-(2**31)])
    return args, (up(values.size, 128),), (128,), 2, values.max(keepdims=True), 0


@kind
def blelloch(rng, scale):
    values = ints(rng, 4 * scale**2, 512)
    args = values, 0 * values, Local(2048), i32(512)
    return args, (values.size // 2,), (256,), 1, values.cumsum(1) - values, 0


@kind
def transpose32(rng, scale):
    height, width = 50 * scale, 70 * scale + 1
    a = floats(rng, height, width)
    args = a, floats(rng, width, height), i32(width), i32(height)
    return args, (up(width, 32), up(height, 32) // 4), (32, 8), 1, a.T, 0


@kind
def jacobi(rng, scale):
    a = floats(rng, 24 * scale, 96 * scale)
    p = np.pad(a, 1)
    mean = (p[1:-1, :-2] + p[1:-1, 2:] + p[:-2, 1:-1] + p[2:, 1:-1]) / 4
    return (a, 0 * a, i32(a.shape[1]), i32(len(a))), a.shape[::-1], (32, 8), 1, mean, 1e-6


@kind
def fir(rng, scale):
    n, taps = 384 * scale**2, floats(rng, 31)
    signal = floats(rng, n + 30)
    args = signal, taps, i32(31), floats(rng, n), Local(4 * 158)
    return args, (n,), (128,), 3, np.correlate(signal, taps), 1e-4


@kind
def histogram64(rng, scale):
    data = rng.randint(0, 2**32, 500 * scale**3, np.uint32)
    args = data, i32(data.size), np.zeros(64, np.uint32)
    return args, (128 * 3 * scale,), (128,), 2, np.bincount(data >> 26, minlength=64), 0


@kind
def bitonic(rng, scale):
    keys = ints(rng, 3 * scale**2, 128)
    return (keys, 0 * keys), (keys.size,), (128,), 1, np.sort(keys), 0


@kind
def nbody_tiled(rng, scale):
    bodies = floats(rng, 192 * scale, 4)
    squares = ((bodies[None, :, :3] - bodies[:, None, :3]) ** 2).sum(2)
    potential = (bodies[:, 3] / np.sqrt(squares + 0.5)).sum(1)
    args = bodies, floats(rng, len(bodies)), i32(len(bodies))
    return args, (len(bodies),), (64,), 1, potential, 0.1


@kind
def walsh512(rng, scale):
    data, matrix = floats(rng, 3 * scale**2, 512), np.ones((1, 1))
    for _ in range(9):
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return (data,), (data.size // 2,), (256,), 0, data @ matrix, 1e-3


@kind
def pointer_jumping(rng, scale):
    roots = parents = (rng.rand(2 * scale**2, 256) * np.arange(256)).astype(np.int32) | 3
    for _ in range(8):
        roots = np.take_along_axis(roots, roots, 1)
    return (parents, 0 * parents), (parents.size,), (256,), 1, roots, 0


@kind
def table_walk(rng, scale):
    v = values = rng.randint(0, 2**32, (2 * scale**2, 128), np.uint32)
    table = np.tile(values, 16) + np.arange(2048, dtype=np.uint32) ** 2
    for _ in range(6):
        v = v + np.take_along_axis(table, v % 2048, 1)
    return (values, 0 * values), (values.size,), (128,), 1, v, 0


@kind
def rank_sort(rng, scale):
    keys = ints(rng, 2 * scale**2, 96)
    return (keys, 0 * keys), (keys.size,), (96,), 1, np.sort(keys // 3), 0


@kind
def relax(rng, scale):
    t = values = ints(rng, 2 * scale**2, 128) << 8
    for _ in range(45):
        p = np.pad(t, ((0, 0), (1, 1)))
        t = (p[:, :-2] + 2 * t + p[:, 2:]) >> 2
    return (values, 0 * values, i32(45)), (values.size,), (128,), 1, t, 0


@kind
def conv5x5(rng, scale):
    height, width = 21 * scale + 2, 40 * scale + 3
    image, weights = rng.randint(0, 256, (height, width), np.uint8), ints(rng, 5, 5) % 7 - 1
    sums = (sliding_window_view(np.pad(image, 2), (5, 5)) * weights).sum((2, 3))
    args = image, weights, 0 * image, i32(width), i32(height)
    return args, (up(width, 16), up(height, 16)), (16, 16), 2, np.clip(sums >> 6, 0, 255), 0


@kind
def median5x5(rng, scale):
    height, width = 4 * scale**2 // 2, 32 * scale
    image = rng.randint(0, 256, (height + 4, width + 4), np.uint8)
    medians = np.median(sliding_window_view(image, (5, 5)), (2, 3))
    args = image, np.zeros((height, width), np.uint8), i32(width)
    return args, (width, height), None, 1, medians, 0


@kind
def top_of_64(rng, scale):
    values = floats(rng, 64, 64 * scale**2)
    args = values, 0 * values[0], i32(64)
    return args, (values.shape[1],), (64,), 1, np.sort(values, 0)[-4], 0


@kind
def grid_stride(rng, scale):
    x, y = floats(rng, 2, 1001 * scale**3 // 2)
    args = y.copy(), x.copy(), np.float32(3), np.int64(x.size)
    return args, (128 * scale,), (128,), 0, y + 3 * x, 1e-6


@kind
def threshold_count(rng, scale):
    data = rng.randint(0, 256, 600 * scale**3 + 1, np.uint8)
    args = data, i32(data.size), np.int32([0])
    return args, (up(data.size, 64),), (64,), 2, np.sum(data > 100, keepdims=True), 0
