"""Pixels in the host program's memory, which OpenCL describes by an address and two pitches."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vc4rt.core import pixels
from vc4rt.core.checks import Array
from vc4rt.errors import Error
from vc4rt.icd import pointers
from vc4rt.images import ImageFormat, ImageType


class Pitches(NamedTuple):
    """The bytes from one row to the next, and from one slice or layer to the next, if any."""

    row: int
    slice: int

    def checked(
        self, type: ImageType, format: ImageFormat, extent: Sequence[int], code: int
    ) -> Pitches:
        """Check them for pixels of this extent, and fill in those that are 0."""
        width = extent[0] * format.pixel_size
        row = self.row or width
        if row < width:
            message = f"the row pitch is {row}, and a row of {extent[0]} pixels takes {width} bytes"
            raise Error(code, message)
        rows = extent[1] if type.dimensions > 1 else 1
        if type.has_slices and 0 < self.slice < row * rows:
            message = f"the slice pitch is {self.slice}, and {rows} rows take {row * rows} bytes"
            raise Error(code, message)
        step = self.slice or row * rows
        if step * (extent[-1] if type.has_slices else 1) > sys.maxsize:
            raise Error(code, f"the pitches {row} and {step} reach past the end of memory")
        return Pitches(row, step if type.has_slices else 0)


def view(
    address: int, type: ImageType, format: ImageFormat, extent: Sequence[int], pitches: Pitches
) -> Array:
    """View the pixels as an array with an axis for the channels. The pitches have been checked."""
    steps = [format.pixel_size, *[pitches.row] * (type.dimensions > 1), pitches.slice]
    del steps[type.coordinates :]
    size = sum((n - 1) * step for n, step in zip(extent, steps, strict=True)) + format.pixel_size
    return np.ndarray(
        (*reversed(extent), format.channels),
        pixels.dtype_of(format),
        pointers.view(address, size),
        strides=(*reversed(steps), format.channel_size),
    )


def pitches_of(array: Array, type: ImageType) -> Pitches:
    """Those of an array of pixels whose rows have no gaps inside them."""
    outermost = array.strides[0]
    if type.dimensions > 1:
        row = array.strides[type.coordinates - 2]
    else:
        row = outermost if type.is_array else array.nbytes
    return Pitches(row, outermost if type.has_slices else 0)
