"""Calls of unmodified OpenCL libraries, each with a check of its result.

``python -m benchmarks.workloads.libraries NAME`` makes one call on the platform that the
environment selects, and prints the seconds that it took. It launches no other kernel.
"""

from __future__ import annotations

import ctypes
import importlib
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.section import check
from benchmarks.workloads.cases import Array, random_bytes, random_floats

CLBLAST = "libclblast.so.1"
_ROW_MAJOR, _NOT_TRANSPOSED = 101, 111  # CLBlast's constants
_WORDS = 1 << 18


class Call(NamedTuple):
    run: Callable[[], Array]
    expected: Array
    tolerance: float = 0.0
    compared: Any = ...  # the index of the part of the result that is defined


def _opencv(function: Callable[..., Any], tolerance: float = 0.0, compared: Any = ...) -> Call:
    """``function`` takes the module and two images. OpenCV's own CPU code is the reference."""
    cv2 = importlib.import_module("cv2")
    check(cv2.ocl.useOpenCL(), "OpenCV has no OpenCL device")
    image = random_bytes(0, 240, 320)
    images = image, image[::-1].copy()
    expected = function(cv2, *images)
    return Call(lambda: function(cv2, *map(cv2.UMat, images)).get(), expected, tolerance, compared)


def _match_template(cv2: Any, image: Any, _: Any) -> Any:
    return cv2.matchTemplate(image, random_bytes(1, 32, 32), cv2.TM_CCOEFF_NORMED)


def _to_device(*arrays: Array) -> list[Any]:
    import pyopencl as cl
    import pyopencl.array

    queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()))
    return [pyopencl.array.to_device(queue, array) for array in arrays]


def _pyopencl(name: str, values: Array, tolerance: float = 0.0) -> Call:
    function, (array,) = (
        getattr(importlib.import_module("pyopencl.array"), name),
        _to_device(values),
    )
    return Call(lambda: function(array).get(), getattr(np, name)(values, dtype=float), tolerance)


def _sgemm(n: int = 256) -> Call:
    a, b = random_floats(1, n, n), random_floats(2, n, n)
    matrices = _to_device(a, b, np.zeros_like(a))
    size, pointer, real = ctypes.c_size_t, ctypes.c_void_p, ctypes.c_float
    first, second, product = ((pointer(m.data.int_ptr), size(0), size(n)) for m in matrices)
    shape = _ROW_MAJOR, _NOT_TRANSPOSED, _NOT_TRANSPOSED, size(n), size(n), size(n)
    queue, sgemm = pointer(matrices[0].queue.int_ptr), ctypes.CDLL(CLBLAST).CLBlastSgemm

    def run() -> Array:
        status = sgemm(
            *shape, real(1), *first, *second, real(0), *product, ctypes.byref(queue), None
        )
        check(status == 0, f"CLBlast returned {status}")
        return np.asarray(matrices[2].get())

    return Call(run, a.astype(np.float64) @ b, n * 4e-6)


# By library, and then by name.
CALLS: dict[str, dict[str, Callable[[], Call]]] = {
    "OpenCV": {
        "GaussianBlur": partial(_opencv, lambda cv2, a, _: cv2.GaussianBlur(a, (5, 5), 1.5), 1),
        "blur": partial(_opencv, lambda cv2, a, _: cv2.blur(a, (5, 5)), 1),
        "erode": partial(_opencv, lambda cv2, a, _: cv2.erode(a, np.ones((3, 3), np.uint8))),
        # Its first kernel reads local memory that it has not written at the last row and column.
        "Canny": partial(_opencv, lambda cv2, a, _: cv2.Canny(a, 50, 150), 0, np.s_[8:-8, 8:-8]),
        "addWeighted": partial(_opencv, lambda cv2, a, b: cv2.addWeighted(a, 0.3, b, 0.7, 1), 1),
        "matchTemplate": partial(_opencv, _match_template, 1e-2),
    },
    "PyOpenCL": {
        "sum": lambda: _pyopencl("sum", random_floats(3, _WORDS), 0.05),
        "cumsum": lambda: _pyopencl("cumsum", random_bytes(4, _WORDS).astype(np.int32)),
    },
    "CLBlast": {"SGEMM": _sgemm},
}


def main(name: str) -> None:
    (call,) = (calls[name]() for calls in CALLS.values() if name in calls)
    start = time.perf_counter()
    result = call.run()
    seconds = time.perf_counter() - start
    error = np.abs(result.astype(np.float64) - call.expected)[call.compared].max()
    check(error <= call.tolerance, f"{name} is off by {error}")
    print(seconds)


if __name__ == "__main__":
    main(sys.argv[1])
