"""Prints a module as LLVM would, but for its comments."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from vc4rt.compiler.llvm.module import (
    ACCESSES,
    BINARY,
    CASTS,
    Attributes,
    Function,
    Instruction,
    Module,
    Operand,
)
from vc4rt.compiler.llvm.strings import quote
from vc4rt.compiler.llvm.types import Type

FAST_MATH = ("reassoc", "nnan", "ninf", "nsz", "arcp", "contract", "afn")  # "fast" is all of them
FLAGS = (  # in the order in which they must be written
    *("atomic", "weak", "volatile", "inalloca", "fast", *FAST_MATH),
    *("inbounds", "nusw", "nuw", "nsw", "exact", "disjoint", "nneg", "samesign"),
)
TAIL_MARKERS = ("tail", "musttail", "notail")
_RANK = {flag: rank for rank, flag in enumerate(FLAGS)}


def module_text(module: Module) -> str:
    lines = [
        *(f"{name} = {text}" for name, text in module.preamble.items()),
        *(f"{name} = {variable.definition}" for name, variable in module.variables.items()),
        *map(function_text, module.functions.values()),
        *(f"{name} = {text}" for name, text in module.attribute_groups.items()),
        *(f"{name} = {text}" for name, text in module.metadata.nodes.items()),
    ]
    return "\n".join([*lines, ""])


def function_text(function: Function) -> str:
    arguments = [_join(str(a.type), *a.attributes, a.name) for a in function.arguments]
    listed = ", ".join(arguments + ["..."] * function.variadic)
    name = f"@{quote(function.name)}({listed})"
    header = _join(*function.keywords, str(function.result), name, *function.attributes)
    attachments = [f"!{kind} {node}" for kind, node in function.attachments.items()]
    if not function.blocks:
        return _join("declare", *attachments, header)
    return "\n".join([_join("define", header, *attachments, "{"), *_body(function), "}"])


def _body(function: Function) -> Iterator[str]:
    for index, block in enumerate(function.blocks.values()):
        if index or not block.name[1:].isdigit():
            yield f"{block.name[1:]}:"
        for made in (*block.phis, *block.body):
            for record in made.records:
                yield f"    {record}"
            yield f"  {instruction_text(made)}"


def instruction_text(made: Instruction) -> str:
    words = [made.opcode, *sorted(made.flags & _RANK.keys(), key=_RANK.__getitem__)]
    if made.opcode == "call":
        words = [*made.flags.intersection(TAIL_MARKERS), *words]
    elif made.opcode in ("icmp", "fcmp", "atomicrmw"):
        words.append(made.detail)
    text = _join(*words, _operands(made)) + made.suffix
    if made.alignments and (made.opcode in ACCESSES or made.opcode == "alloca"):
        text += f", align {made.alignments[0]}"
    for kind, node in made.attachments.items():
        text += f", !{kind} {node}"
    return f"{made.name} = {text}" if made.name else text


def _operands(made: Instruction) -> str:
    operands = made.operands
    match made.opcode:
        case "alloca" | "load" | "getelementptr":
            return ", ".join([str(made.element), *map(operand_text, operands)])
        case "call":
            result, *attributes = made.attributes or [()] * (len(operands) + 1)
            listed = ", ".join(map(operand_text, operands, attributes))
            callee = f"@{quote(made.symbol)}({listed})"
            return _join(*result, str(made.type), made.variadic, callee)
        case "phi":
            pairs = zip(map(value_text, operands), made.blocks, strict=True)
            return f"{made.type} " + ", ".join(f"[ {value}, {block} ]" for value, block in pairs)
        case "br":
            return ", ".join([*map(operand_text, operands), *(f"label {b}" for b in made.blocks)])
        case "switch":
            keys = (operand_text(Operand(operands[0].type, key)) for key in made.indices)
            cases = "".join(map("    {}, label {}\n".format, keys, made.blocks[1:]))
            return f"{operand_text(operands[0])}, label {made.blocks[0]} [\n{cases}  ]"
        case "ret" if not operands:
            return "void"
        case opcode if opcode in BINARY or opcode in ("icmp", "fcmp"):
            return f"{operand_text(operands[0])}, {value_text(operands[1])}"
        case opcode if opcode in CASTS:
            return f"{operand_text(operands[0])} to {made.type}"
    return ", ".join([*map(operand_text, operands), *map(str, made.indices)])


def operand_text(operand: Operand, attributes: Attributes = ()) -> str:
    return " ".join([str(operand.type), *attributes, value_text(operand)])


def value_text(operand: Operand) -> str:
    type_, value = operand.type, operand.value
    if isinstance(value, str):
        return value
    if operand.text or value is None:
        return operand.text or "poison"
    if isinstance(value, int):
        return _number(type_, value)
    if isinstance(value, Instruction):
        flags = [flag for flag in FLAGS if flag in value.flags]
        both_typed = value.opcode in BINARY
        inside = ", ".join(map(operand_text, value.operands)) if both_typed else _operands(value)
        return _join(value.opcode, *flags, f"({inside})")
    members = ", ".join(map(operand_text, value))
    if type_.kind == "struct":
        return f"<{{ {members} }}>" if type_.packed else f"{{ {members} }}"
    return f"<{members}>" if type_.kind == "vector" else f"[{members}]"


def _number(type_: Type, bits: int) -> str:
    if type_.kind == "int" and type_.bits == 1:
        return "true" if bits else "false"
    if type_.kind == "int":
        return str(bits - (bits >> type_.bits - 1 << type_.bits))
    if not bits:
        return "zeroinitializer"
    if type_.bits != 32:
        return f"0xH{bits:04X}" if type_.bits == 16 else f"0x{bits:016X}"
    if bits >> 23 & 0xFF == 0xFF:  # a conversion could alter a NaN
        return f"0x{bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29:016X}"
    return "0x" + struct.pack(">d", *struct.unpack(">f", bits.to_bytes(4))).hex().upper()


def _join(*words: str) -> str:
    return " ".join(filter(None, words))
