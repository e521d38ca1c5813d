"""Samplers, and the checks of a request for one."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from vc4rt import queries
from vc4rt.api.resource import Resource
from vc4rt.core import checks
from vc4rt.core.image import SamplerState
from vc4rt.errors import Error, ErrorCode
from vc4rt.images import AddressingMode, FilterMode, SamplerMode

if TYPE_CHECKING:
    from vc4rt.api.context import Context


class Sampler(Resource):
    """Says how a kernel reads an image: its coordinates, its edges and its filter."""

    _state: SamplerState
    _queries = queries.SAMPLER

    def __init__(self, context: Context, state: SamplerState) -> None:
        self.context = context
        self.normalized = state.mode.normalized
        self.addressing = state.mode.addressing
        self.filter = state.mode.filter
        super().__init__(state)


def checked_mode(normalized: object, addressing: object, filter: object) -> SamplerMode:
    edges = checks.member(AddressingMode, addressing, "addressing")
    if normalized is None:  # OpenCL defines these two only for normalised coordinates
        normalized = edges in (AddressingMode.REPEAT, AddressingMode.MIRRORED_REPEAT)
    if not isinstance(normalized, int | np.bool_) or normalized not in (0, 1):
        message = f"normalized is {normalized!r}, and must be True or False"
        raise Error(ErrorCode.INVALID_VALUE, message)
    return SamplerMode(bool(normalized), edges, checks.member(FilterMode, filter, "filter"))
