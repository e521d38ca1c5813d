"""The shape of a launch as words of a command line, such as ``global=640,480 width=640``."""

from __future__ import annotations

import argparse
import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from vc4rt.api import dtypes
from vc4rt.cli import images
from vc4rt.cli.arguments import sizes
from vc4rt.cli.programs import choose_kernel, declaration
from vc4rt.cli.terminal import CommandError
from vc4rt.images import FORMATS, AddressingMode, FilterMode, SamplerMode
from vc4rt.qpu.images import FORMAT_FIELDS, lowered_parameters, sampler_word
from vc4rt.qpu.shape import MAX_ALIGNMENT, Bits, LaunchShape, alignment_of
from vc4rt.signature import AddressSpace, Parameter, Signature

_FORMATS = {format: str(format).lower().replace(" ", ":") for format in FORMATS}
_SAMPLERS = {
    sampler_word(SamplerMode(normalized, addressing, filter)): (
        f"{filter.name},{addressing.name}{',normalized' * normalized}".lower()
    )
    for normalized, addressing, filter in itertools.product(
        (False, True), AddressingMode, FilterMode
    )
}


def parse(words: Sequence[str], signatures: Mapping[str, Signature]) -> tuple[str, LaunchShape]:
    """Return the kernel's name, and a shape for whole buffers that do not overlap."""
    named = "=" not in words[0]
    signature = signatures[choose_kernel(list(signatures), words[0] if named else None)]
    given = dict(word.partition("=")[::2] for word in words[named:])
    global_size, local_size = (_sizes(given.pop(key, None)) for key in ("global", "local"))
    if not local_size and (required := signature.required_work_group_size):
        local_size = required[: len(global_size or required)]
    _check_sizes(signature, global_size, local_size)
    local_bytes, alignments, values = [], [], []
    for parameter in signature.parameters:
        if (parameter.image or parameter.sampler) and parameter.name in given:
            given = _as_integers(parameter, given.pop(parameter.name), given) | given
    for parameter in lowered_parameters(signature.parameters):
        text = given.pop(parameter.name, None)
        is_local = parameter.space is AddressSpace.LOCAL
        local_bytes.append(_local_bytes(parameter, text) if is_local else 0)
        values.append(value := None if is_local or text is None else _value(parameter, text))
        is_buffer = parameter.space in (AddressSpace.GLOBAL, AddressSpace.CONSTANT)
        alignments.append(
            MAX_ALIGNMENT if is_buffer else 1 if value is None else alignment_of(value)
        )
    if given:
        raise CommandError(f"{declaration(signature)} has no parameter {next(iter(given))}")
    offset = (0,) * len(global_size or local_size or ()) or None
    by_parameter = tuple(local_bytes), tuple(alignments), tuple(values)
    return signature.name, LaunchShape(global_size, local_size, offset, False, *by_parameter)


def describe(shape: LaunchShape, signature: Signature) -> str:
    named = {"global": shape.global_size, "local": shape.local_size}
    words = [f"{name}={','.join(map(str, size))}" for name, size in named.items() if size]
    parameters = lowered_parameters(signature.parameters)
    known = {
        parameter.name: size or value
        for parameter, size, value in zip(parameters, shape.local_bytes, shape.values, strict=True)
    }
    for parameter in parameters:
        value = known.get(name := parameter.name)
        if parameter.image:
            format = tuple(known.pop(f"{name}.{field}") for field in FORMAT_FIELDS)
            words += (f"{name}={text}" for each, text in _FORMATS.items() if each == format)
        elif value is not None:
            words.append(f"{name}={_SAMPLERS.get(value, value) if parameter.sampler else value}")
    return " ".join(words) or "any size"


def _as_integers(parameter: Parameter, text: str, given: Mapping[str, str]) -> dict[str, str]:
    """Spell a sampler, or an image's format, as the words that the code takes."""
    name = parameter.name
    if parameter.sampler:
        try:
            return {name: str(sampler_word(images.sampler_mode(text)))}
        except ValueError as error:
            raise CommandError(f"{name} (sampler_t) cannot be {text!r}: {error}") from None
    formats = [each for each, spelt in _FORMATS.items() if spelt == text.lower()]
    if not formats:
        raise CommandError(f"give one of the device's formats, as in {name}=rgba:unorm_int8")
    words = {f"{name}.{f}": f"{n:d}" for f, n in zip(FORMAT_FIELDS, formats[0], strict=True)}
    if (width := given.get(f"{name}.width", "")).isdecimal() and len(width) < 10:
        words[f"{name}.row_pitch"] = str(int(width) * formats[0].pixel_size)  # rows have no gaps
    return words


def _sizes(text: str | None) -> tuple[int, ...] | None:
    try:
        size = None if text is None else sizes(text)
    except argparse.ArgumentTypeError as error:
        raise CommandError(str(error)) from None
    if size and (len(size) > 3 or not all(0 < n < 1 << 32 for n in size)):
        raise CommandError(f"{text!r} is not one to three sizes from 1 to {(1 << 32) - 1:,}")
    return size


def _check_sizes(
    signature: Signature, items: tuple[int, ...] | None, group: tuple[int, ...] | None
) -> None:
    if not group:
        return
    if math.prod(group) > signature.max_work_group_size:
        limit = signature.max_work_group_size
        raise CommandError(f"a work-group of {signature.name} has at most {limit} work-items")
    if signature.required_work_group_size not in (None, (*group, 1, 1)[:3]):
        raise CommandError(
            f"{signature.name} needs local size {signature.required_work_group_size}"
        )
    if items and (
        len(items) != len(group) or any(n % m for n, m in zip(items, group, strict=True))
    ):
        raise CommandError(f"the local size {group} does not divide the global size {items}")


def _local_bytes(parameter: Parameter, text: str | None) -> int:
    if not (text and text.isdecimal() and len(text) < 10 and int(text)):
        raise CommandError(f"give the bytes of local memory, as in {parameter.name}=1024")
    return int(text)


def _value(parameter: Parameter, text: str) -> Bits:
    element = dtypes.parse("uint" if parameter.sampler else parameter.base_type)
    if not element or element[1] != 1 or np.dtype(element[0]).kind not in "iu":
        raise CommandError(f"{parameter.name} is no integer, so a version cannot know its value")
    try:
        number = int(text, 0)
        return Bits(int.from_bytes(number.to_bytes(parameter.size, signed=number < 0)))
    except (ValueError, OverflowError):
        raise CommandError(f"{parameter.name} ({parameter.type_name}) cannot be {text!r}") from None
