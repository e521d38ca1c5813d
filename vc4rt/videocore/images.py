"""Turns a launch's images and samplers into the arguments that compiled code takes."""

from __future__ import annotations

from collections.abc import Sequence

from vc4rt.images import SamplerMode
from vc4rt.plugins.contracts import Argument, ImageSpan, Span
from vc4rt.qpu.images import field_values, sampler_word

PlainArgument = bytes | Span | int | None


def lowered(arguments: Sequence[Argument]) -> tuple[PlainArgument, ...]:
    """Return one argument for each of `vc4rt.qpu.images.lowered_parameters`."""
    declared: list[PlainArgument] = []
    fields: list[int] = []
    for argument in arguments:
        if isinstance(argument, ImageSpan):
            declared.append(argument.span)
            fields += field_values(argument.layout)
        elif isinstance(argument, SamplerMode):
            declared.append(sampler_word(argument).to_bytes(4, "little"))
        else:
            declared.append(argument)
    return (*declared, *(field.to_bytes(4, "little") for field in fields))
