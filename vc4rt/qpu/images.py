"""How compiled code takes images and samplers: as pointers and words, like all else.

An image's own argument points to its pixels, and a sampler's is a word. After all the declared
arguments come the `FIELDS` of each image in turn. This is part of the binary format.
"""

from __future__ import annotations

from collections.abc import Sequence

from vc4rt.images import AddressingMode, FilterMode, ImageLayout, SamplerMode
from vc4rt.signature import AddressSpace, Parameter

FORMAT_FIELDS = ("channel_order", "channel_type")
FIELDS = (*FORMAT_FIELDS, "width", "height", "depth", "row_pitch", "slice_pitch")

# The values of OpenCL C's CLK_ constants, which SPIR fixes.
_NORMALIZED = 1
_ADDRESSING = {
    AddressingMode.NONE: 0,
    AddressingMode.CLAMP_TO_EDGE: 2,
    AddressingMode.CLAMP: 4,
    AddressingMode.REPEAT: 6,
    AddressingMode.MIRRORED_REPEAT: 8,
}
_FILTERS = {FilterMode.NEAREST: 0x10, FilterMode.LINEAR: 0x20}


def field_values(layout: ImageLayout) -> tuple[int, ...]:
    sizes = layout.width, layout.height, layout.depth
    return (*layout.format, *sizes, layout.row_pitch, layout.slice_pitch)


def sampler_word(mode: SamplerMode) -> int:
    return _NORMALIZED * mode.normalized | _ADDRESSING[mode.addressing] | _FILTERS[mode.filter]


def lowered_parameters(declared: Sequence[Parameter]) -> tuple[Parameter, ...]:
    """Return all that the code takes. Hints and shapes have an entry for each of these."""
    fields = (
        Parameter(f"{each.name}.{field}", "int", "int", AddressSpace.PRIVATE, 4, (), False, False)
        for each in declared
        if each.image
        for field in FIELDS
    )
    return (*declared, *fields)
