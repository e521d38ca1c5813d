"""Lower images and samplers to pointers and words, so that no later step need know of them.

A kernel takes them as `vc4rt.qpu.images` says. It opens each image into a private struct of the
library's, and from there on an image is a pointer to that struct and a sampler is a word.

Our clang gives both a type of their own, which is replaced. In older IR they are pointers like any
other, so there they keep their types, and are cast where they are made and where they are used.
"""

from __future__ import annotations

import re
from dataclasses import replace

from vc4rt.compiler.frontend.checks import refuse
from vc4rt.compiler.llvm.editing import Editor, constant, declare, replace_types
from vc4rt.compiler.llvm.module import Argument, Function, Instruction, Module, Operand
from vc4rt.compiler.llvm.strings import quoted
from vc4rt.compiler.llvm.types import FLOAT, INT, POINTER, VOID, Type
from vc4rt.compiler.primitives import MODES
from vc4rt.images import ImageType
from vc4rt.qpu.images import FIELDS, FORMAT_FIELDS
from vc4rt.signature import AddressSpace

BODY_SUFFIX = ".with_images"  # of the function that a wrapped kernel becomes

_BUILT_IN = re.compile(
    r"_Z\d+((?:read|write)_image(?:f|i|ui)"
    r"|get_image_(?:width|height|depth|dim|array_size|channel_order|channel_data_type))"
    r"\d+ocl_image"
)
_MAKE_SAMPLER = "__translate_sampler_initializer"
_TYPES = {kind.type_name: kind for kind in ImageType}
_PIXELS = replace(POINTER, space=AddressSpace.GLOBAL)
_STRUCT = Type("array", members=(INT,), count=17)  # the library's `Image`
_CODES = {INT: "i", FLOAT: "f", POINTER: "P5Image", _PIXELS: "PU3AS1h"}
_FIELD_METADATA = {
    "kernel_arg_addr_space": "i32 0",
    "kernel_arg_access_qual": '!"none"',
    "kernel_arg_type": '!"int"',
    "kernel_arg_base_type": '!"int"',
    "kernel_arg_type_qual": '!""',
}


def is_builtin(symbol: str) -> bool:
    return symbol == _MAKE_SAMPLER or bool(_BUILT_IN.match(symbol))


def lower(module: Module) -> bool:
    """Return whether there was anything to lower."""
    kernels = [each for each in module.kernels if any(map(_is_handle, _type_names(each)))]
    called = {name for name, f in module.functions.items() if is_builtin(name) and not f.blocks}
    if not (kernels or called or any(map(_has_handle, module.functions.values()))):
        return False
    for function in module.functions.values():
        replace_types(function, _plain)
    for function in module.definitions:
        _call_library(module, function, called)
        function.attributes = ()  # under "optnone" a handle would stay in memory, between its casts
    for name in called:
        del module.functions[name]
    for kernel in kernels:
        _wrap(module, kernel)
    return True


def _type_names(kernel: Function) -> list[str]:
    return [str(name) for name in kernel.metadata.get("kernel_arg_base_type", ())]


def _is_handle(type_name: str) -> bool:
    return type_name == "sampler_t" or type_name in _TYPES


def _plain(type_: Type) -> Type:
    if type_.name.startswith('target("spirv.Image"'):
        return POINTER
    return INT if type_.name == 'target("spirv.Sampler")' else type_


def _has_handle(function: Function) -> bool:
    return any(_plain(each.type) is not each.type for each in function.arguments)


def _cast(editor: Editor, value: Operand, type_: Type, name: str = "") -> Operand:
    if value.type == type_ and not name:
        return value
    opcode = "ptrtoint" if type_ == INT else "inttoptr" if value.type == INT else "addrspacecast"
    return editor.op("bitcast" if value.type == type_ else opcode, type_, value, name=name)


def _library(module: Module, name: str, result: Type, arguments: list[Operand]) -> Function:
    """Declare the overload that takes these arguments."""
    types = [argument.type for argument in arguments]
    codes = (f"Dv{t.count}_" * (t.kind == "vector") + _CODES.get(t.scalar, "?") for t in types)
    return declare(module, f"_Z{len(name)}{name}{''.join(codes)}", result, types)


def _call_library(module: Module, function: Function, called: set[str]) -> None:
    def rule(made: Instruction) -> list[Instruction] | None:
        if made.symbol not in called or not made.operands:
            return None
        if made.symbol == _MAKE_SAMPLER:
            _cast(editor, made.operands[0], made.type, made.name)
            return []
        name, (image, *rest) = made.detail.replace("imageui", "imagei"), made.operands
        if name.startswith("read"):  # with no sampler, it reads as with one that has no flags
            rest[:-1] = [_cast(editor, each, INT) for each in rest[:-1]] or [constant(INT, 0)]
        elif name == "get_image_dim":
            name += str(made.type.count)
        made.operands, made.attributes, made.suffix = [_cast(editor, image, POINTER), *rest], [], ""
        made.symbol = _library(module, name, made.type, made.operands).name
        return None

    editor = Editor(function)
    editor.rewrite(rule)


def _wrap(module: Module, body: Function) -> None:
    """Put a new kernel in this one's place, which opens the images and then calls it."""
    type_names = _type_names(body)
    if len(type_names) != len(body.arguments):
        refuse(module, body, None, "the kernel's metadata does not fit its parameters")
    kernel = replace(body, arguments=[], blocks={}, attachments=dict(body.attachments))
    kernel.attachments.pop("dbg", None)
    _demote(module, body)
    module.functions = {
        each.name: each
        for old in module.functions.values()
        for each in ((kernel, body) if old is body else (old,))
    }
    editor, names = Editor(kernel), _argument_names(body)
    passed, fields, modes = [], dict[str, Operand](), []
    for index, (argument, type_name) in enumerate(zip(body.arguments, type_names, strict=True)):
        argument = replace(argument, name=f"%argument{index}")
        value = Operand(argument.type, argument.name)
        if type_name == "sampler_t":
            argument = Argument(argument.name, INT)
            value = _cast(editor, Operand(INT, argument.name), value.type)
            modes.append(index)
        elif kind := _TYPES.get(type_name):
            # A kernel may not both read and write one image, so nothing else touches its pixels.
            argument = Argument(argument.name, _PIXELS, attributes=("noalias",))
            modes += (len(type_names) + len(fields) + FIELDS.index(f) for f in FORMAT_FIELDS)
            own = {f"{index}.{f}": Operand(INT, f"{argument.name}.{f}") for f in FIELDS}
            pixels = Operand(_PIXELS, argument.name)
            value = _cast(editor, _open(module, editor, kind, pixels, *own.values()), value.type)
            names += (f"{names[index]}.{field}" for field in FIELDS)
            fields |= own
        kernel.arguments.append(argument)
        passed.append(value)
    kernel.arguments += (Argument(str(field.value), INT) for field in fields.values())
    editor.call(body, *passed)
    # Inlining splits this block, and LLVM keeps in registers only what the first part allocates.
    in_order = sorted(editor.take(), key=lambda made: made.opcode != "alloca")
    editor.add_block(*in_order, Instruction("ret"))
    _describe(module, kernel, names, len(fields), modes)


def _demote(module: Module, kernel: Function) -> None:
    """Make a kernel an ordinary function, under another name."""
    old, kernel.name = kernel.name, kernel.name + BODY_SUFFIX
    kernel.keywords = ("internal",)
    kernel.attachments = {k: node for k, node in kernel.attachments.items() if k == "dbg"}
    for function in module.definitions:
        for made in function.instructions():
            made.symbol = kernel.name if made.symbol == old else made.symbol


def _argument_names(kernel: Function) -> list[str]:
    given = kernel.metadata.get("kernel_arg_name", [])
    return [str((given[i:] or [""])[0] or f"arg{i}") for i in range(len(kernel.arguments))]


def _open(module: Module, editor: Editor, kind: ImageType, *arguments: Operand) -> Operand:
    image = editor.add(Instruction("alloca", POINTER, element=_STRUCT, alignments=[4]))
    given = [image, constant(INT, kind.dimensions), constant(INT, kind.is_array), *arguments]
    editor.call(_library(module, "open_image", VOID, given), *given)
    return image


def _describe(
    module: Module, kernel: Function, names: list[str], fields: int, modes: list[int]
) -> None:
    metadata, attachments = module.metadata, kernel.attachments
    for kind, item in _FIELD_METADATA.items():
        if kind in attachments:
            attachments[kind] = metadata.add(metadata.items(attachments[kind]) + [item] * fields)
    attachments["kernel_arg_name"] = metadata.add([f"!{quoted(name)}" for name in names])
    attachments[MODES] = metadata.add([f"i32 {index}" for index in modes])
