"""Instructions on images, as calls of the built-in functions."""

from __future__ import annotations

from vc4rt.compiler.frontend.spirv.body import Body, Handlers
from vc4rt.compiler.frontend.spirv.values import UINT, VOID, Type, Value
from vc4rt.compiler.frontend.spirv.words import Instruction, unsupported
from vc4rt.images import ChannelOrder, ChannelType

handles = Handlers()

# SPIR-V numbers these from 0.
_ENUMERATIONS = {
    "ImageQueryOrder": ("get_image_channel_order", min(ChannelOrder)),
    "ImageQueryFormat": ("get_image_channel_data_type", min(ChannelType)),
}


@handles("SampledImage")
def _pair(body: Body, instruction: Instruction) -> Value:
    (image, sampler), kind = body.arguments(instruction, 2), body.result_type(instruction)
    first = body.emit(kind, f"insertvalue {kind} zeroinitializer, {image}, 0")
    return body.emit(kind, f"insertvalue {first}, {sampler}, 1")


@handles("Image")
def _image(body: Body, instruction: Instruction) -> Value:
    return _part(body, body.arguments(instruction, 1)[0], 0)


def _part(body: Body, pair: Value, index: int) -> Value:
    return body.emit(pair.type.member(index), f"extractvalue {pair}, {index}")


@handles("ImageSampleExplicitLod")
def _sample(body: Body, instruction: Instruction) -> Value:
    (pair, at), kind = body.arguments(instruction, 2), body.result_type(instruction)
    image, sampler = (_part(body, pair, index) for index in (0, 1))
    return body.built_in(kind, f"read_image{_suffix(kind)}", [image, sampler, at])


@handles("ImageRead")
def _read(body: Body, instruction: Instruction) -> Value:
    kind = body.result_type(instruction)
    return body.built_in(kind, f"read_image{_suffix(kind)}", body.arguments(instruction, 2))


@handles("ImageWrite")
def _write(body: Body, instruction: Instruction) -> None:
    arguments = list(map(body.value, instruction.take(3)))
    body.built_in(VOID, f"write_image{_suffix(arguments[2].type)}", arguments)


def _suffix(colour: Type) -> str:
    if colour.count != 4 or colour.scalar.bits != 32:
        unsupported(f"a pixel of type {colour.c_name}")
    return "f" if colour.scalar.kind == "float" else "i"


@handles(*_ENUMERATIONS)
def _format(body: Body, instruction: Instruction) -> Value:
    name, first = _ENUMERATIONS[instruction.name]
    number = body.built_in(UINT, name, body.arguments(instruction, 1))
    if body.module.faulty_writer:  # it takes the answer for OpenCL C's number
        return number
    return body.binary("sub", number, Value(UINT, f"{first:d}"))


@handles("ImageQuerySize", "ImageQuerySizeLod")
def _size(body: Body, instruction: Instruction) -> Value:
    (image,), kind = body.arguments(instruction, 1), body.result_type(instruction)
    if not (shape := image.type.image):
        raise ValueError(f"a value of type {image.type} is used as an image")
    names = ["width", "height", "depth"][: shape.dimensions] + ["array_size"] * shape.is_array
    result = Value(kind, "zeroinitializer")
    for index, name in enumerate(names):
        size = body.resize(body.built_in(UINT, f"get_image_{name}", [image]), kind.scalar)
        if kind.kind != "vector":
            return size
        result = body.emit(kind, f"insertelement {result}, {size}, i32 {index}")
    return result
