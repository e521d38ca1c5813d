"""Sections 8.2 and 8.3 of the OpenCL 1.2 specification, in numpy. Pixels are (z, y, x, channel)."""

import itertools

import numpy as np

from vc4rt.images import COMPONENTS, STORAGE, AddressingMode, FilterMode


def dtype_of(format_):
    return np.dtype("{}{}".format(*STORAGE[format_.type]))


def suffix_of(format_):
    """Which of read_imagef, read_imagei and read_imageui serves it."""
    return {"SIGNED": "i", "UNSIGNED": "ui"}.get(format_.type.name.partition("_")[0], "f")


def colours(format_, pixels):
    values = pixels.astype(np.float64)
    if "NORM" in format_.type.name:
        values = np.maximum(values / np.iinfo(pixels.dtype).max, -1)
    result = np.zeros((*pixels.shape[:-1], 4))
    result[..., 3] = 1
    result[..., COMPONENTS[format_.order]] = values
    return result


def stored(format_, colour):
    values, dtype = colour[..., COMPONENTS[format_.order]].astype(np.float64), dtype_of(format_)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return values.astype(dtype)
    info = np.iinfo(dtype)
    if "NORM" in format_.type.name:
        values = np.rint(np.clip(np.nan_to_num(values), -1, 1) * info.max)
    return np.clip(values, info.min, info.max).astype(dtype)


def _taps(mode, coordinate, size):
    """Return each texel along one axis, which may be in the border, with its weight."""
    if mode.addressing is AddressingMode.REPEAT:
        coordinate = coordinate - np.floor(coordinate)
    elif mode.addressing is AddressingMode.MIRRORED_REPEAT:
        coordinate = abs(coordinate - 2 * np.rint(coordinate / 2))
    u = coordinate * size if mode.normalized else coordinate
    if mode.filter is FilterMode.NEAREST:
        taps = [(np.floor(u), np.ones_like(u))]
    else:
        low, share = np.divmod(u.astype(np.float64) - 0.5, 1)
        taps = [(low, 1 - share), (low + 1, share)]
    if mode.addressing is AddressingMode.REPEAT:
        return [(index % size, weight) for index, weight in taps]
    border = mode.addressing is AddressingMode.CLAMP
    return [(np.clip(index, -border, size - 1 + border), weight) for index, weight in taps]


def sample(kind, format_, pixels, mode, coordinates):
    """``coordinates`` has a row for each read. With no addressing, this clamps to the edge."""
    bordered = colours(format_, np.pad(pixels, [(1, 1)] * 3 + [(0, 0)]))
    depth, height, width, _ = pixels.shape
    axes = [[(np.zeros(len(coordinates)), 1)] for _ in range(3)]
    for axis, size in enumerate((width, height, depth)[: kind.dimensions]):
        axes[axis] = _taps(mode, coordinates[:, axis], size)
    if kind.is_array:
        axes[2] = [(np.clip(np.rint(coordinates[:, kind.dimensions]), 0, depth - 1), 1)]
    return sum(
        bordered[np.intp(z + 1), np.intp(y + 1), np.intp(x + 1)] * (a * b * c)[:, None]
        for (x, a), (y, b), (z, c) in itertools.product(*axes)
    )
