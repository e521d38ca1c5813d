"""A specialisation from end to end, in the compiler's process."""

from __future__ import annotations

import re
import zlib

from vc4rt.compiler.backend import specialise
from vc4rt.compiler.job import Result, Specialisation
from vc4rt.compiler.primitives import MODES
from vc4rt.qpu.executable import Executable

_TEMPLATE = re.compile(rf"^define .* !{re.escape(MODES)} !", re.MULTILINE)


def run(job: Specialisation) -> Result:
    text = zlib.decompress(job.text).decode()
    if _TEMPLATE.search(text):
        from vc4rt.compiler.frontend import modes  # which loads LLVM

        text = modes.bind(text, job.kernel, job.shape.values)
    kernel = specialise(text, job.kernel, job.shape, job.profile)
    return Result(Executable((kernel,) if kernel else ()), "", ())
