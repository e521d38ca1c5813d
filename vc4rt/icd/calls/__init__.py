"""The function behind each entry point. It checks what only C can get wrong, and calls the API.

Each takes the `State` and the decoded parameters, and runs on the trio thread. It returns None, a
handle or an address, or else an awaitable of one if the call has to wait. It fails with `Error`.
"""

from __future__ import annotations

from typing import NoReturn

from vc4rt.api.unsupported import REFUSALS
from vc4rt.errors import Error, ErrorCode
from vc4rt.icd.calls import (  # noqa: F401  (each adds to FUNCTIONS)
    buffers,
    commands,
    contexts,
    events,
    image_commands,
    images,
    kernels,
    objects,
    platforms,
    programs,
)
from vc4rt.icd.calls.programs import FailedWithResult as FailedWithResult
from vc4rt.icd.calls.registry import FUNCTIONS, Function

_NOT_OFFERED = (ErrorCode.INVALID_OPERATION, "vc4rt offers OpenCL 1.2, without this call")


def function_of(name: str) -> Function:
    def refuse(*arguments: object) -> NoReturn:
        raise Error(*REFUSALS.get(name, _NOT_OFFERED))

    return FUNCTIONS.get(name, refuse)
