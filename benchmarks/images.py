"""A 3 x 3 Gaussian filter runs on 640 x 480 pixels of four bytes, with the edges clamped. It is
written once for images and once for `uchar4` buffers, in `benchmarks/workloads/filters.cl`. In
floats the images are `UNORM_INT8`, and in integers `UNSIGNED_INT8`. Each result is within one level
of numpy's. The general code, which serves any format, is what `VC4RT_SPECIALISE=never` gives.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import vc4rt.sync
from benchmarks.section import Figure, Options, check, step
from benchmarks.workloads import cases
from vc4rt import ChannelOrder, ChannelType, ImageFormat

_SOURCE = Path(cases.__file__).with_name("filters.cl")
_SIZE = 640, 480
_TYPES = {"floats": ChannelType.UNORM_INT8, "integers": ChannelType.UNSIGNED_INT8}


def measure(options: Options) -> Iterator[Figure]:
    for name in _TYPES:
        image, buffer = _estimate(name, "image"), _estimate(name, "buffer")
        with patch.dict(os.environ, VC4RT_SPECIALISE="never"):
            general = _estimate(name, "image")
        title = f"3 x 3 filter in {name}, on an image over on a buffer (estimate)"
        note = f"{image:.1f} ms against {buffer:.1f} ms; general code: {general:.0f} ms"
        yield Figure(title, image / buffer, "x", at_most=1.5, note=note)


def _estimate(name: str, memory: str) -> float:
    """Return the milliseconds on a Pi."""
    step(kernel := f"{name}_{memory}")
    pixels = cases.random_bytes(0, *_SIZE[::-1], 4)
    windows = sliding_window_view(np.pad(pixels, [(1, 1), (1, 1), (0, 0)], "edge"), (3, 3), (0, 1))
    expected = (windows * np.outer([1, 2, 1], [1, 2, 1])).sum((3, 4)) / 16
    with vc4rt.sync.open_context("qpu_sim") as ctx:
        program, queue = ctx.build(_SOURCE.read_text(encoding="utf-8")), ctx.create_queue()
        if memory == "image":
            format_ = ImageFormat(ChannelOrder.RGBA, _TYPES[name])
            args = [ctx.create_image(each, format=format_) for each in (pixels, 0 * pixels)]
        else:
            args = [ctx.create_buffer(pixels), ctx.create_buffer(0 * pixels), *_SIZE]
        event = queue.run(program.kernel(kernel), args, _SIZE)
        check(abs(queue.read(args[1]) - expected).max() < 1, kernel)
        return float(event.counters.estimated_seconds * 1e3)
