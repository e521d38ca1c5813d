"""A specialisation from end to end, in the compiler's process."""

from __future__ import annotations

import zlib

from vc4rt.compiler.backend import specialise
from vc4rt.compiler.job import Result, Specialisation
from vc4rt.compiler.primitives import MODES
from vc4rt.qpu.executable import Executable


def run(job: Specialisation) -> Result:
    text = zlib.decompress(job.text).decode()
    if f" !{MODES} " in text:
        from vc4rt.compiler.frontend import modes  # which loads LLVM

        text = modes.bind(text, job.kernel, job.shape.values)
    kernel = specialise(text, job.kernel, job.shape, job.profile)
    return Result(Executable((kernel,) if kernel else ()), "", ())
