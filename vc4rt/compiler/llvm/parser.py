"""Reads the text that LLVM itself prints: valid, in canonical form, one construct to a line.

llvmlite can walk a module, but hides predicates, alignments and constants, and can edit little.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from vc4rt.compiler.llvm.metadata import Metadata
from vc4rt.compiler.llvm.module import (
    ACCESSES,
    BINARY,
    CASTS,
    Argument,
    Attributes,
    Block,
    Function,
    Instruction,
    Module,
    Operand,
    UnsupportedError,
    Variable,
)
from vc4rt.compiler.llvm.printer import FLAGS, TAIL_MARKERS
from vc4rt.compiler.llvm.reader import Reader, Types
from vc4rt.compiler.llvm.strings import NAME, STRING, unquote
from vc4rt.compiler.llvm.types import BOOL, POINTER, VOID, Type, vector
from vc4rt.compiler.primitives import source_name

_DEFINITION = re.compile(rf"([%@!$]{NAME}|[\w #]+) = ")
_LABEL = re.compile(rf"({NAME}):")
_RESULT = re.compile(rf"  (?:(%{NAME}) = )?")
_ATTACHMENT = re.compile(r",? !([-\w.$]+) (!\d+)")
_ALIGNMENT = re.compile(r", align (\d+)")
_LAST_ALIGNMENT = re.compile(rf"{STRING}|, align (\d+)")
_PLAIN = {
    *("select", "freeze", "fneg", "extractelement", "insertelement", "shufflevector"),
    *("extractvalue", "insertvalue", "store", "atomicrmw", "cmpxchg", *CASTS),
}


def source_file(text: str) -> str:
    """Return the name of the program's first file, for an error that has no line."""
    file = re.search(r'!DIFile\(filename: ("(?!<)[^"]*")', text)
    return unquote(file[1]) if file else "program"


def parse(text: str, *, bodies: bool = True, locations: bool = True) -> Module:
    """Two parts take time, and can be left out.

    Without ``bodies``, functions are read as if they were declarations. Without ``locations``,
    an instruction has only its attachment, which `Module.locate` can look up.
    """
    module, variables = Module(), dict[str, str]()
    functions: list[list[str]] = []
    lines = iter(text.split("\n"))
    for line in lines:
        if line[:1] == "!":
            name, _, module.metadata.nodes[name] = line.partition(" = ")
        elif line.startswith(("define ", "declare ")):
            functions.append([line, *iter(lines.__next__, "}")] if line[-1] == "{" else [line])
        elif found := _DEFINITION.match(line):
            name = found[1]
            sections = {"@": variables, "a": module.attribute_groups}
            sections.get(name[0], module.preamble)[name] = line[found.end() :]
        elif line and line[0] != ";":
            raise UnsupportedError("inline assembly" if line.startswith("module asm") else line)
    types = Types(module.preamble)
    module.variables = {name: _variable(name, each, types) for name, each in variables.items()}
    for header, *body in functions:
        function = _header(Reader(header, types), types, module.metadata)
        module.functions[function.name] = function
        if body and bodies:
            _read_body(function, iter(body), types, module.metadata)
    defined = {f.name: f for f in module.definitions if not f.is_kernel}
    for function in module.definitions:
        for made in function.instructions():
            made.callee = defined.get(made.symbol)
            made.location = module.locate(made) if locations else None
    return module


def _variable(name: str, definition: str, types: Types) -> Variable:
    reader = Reader(definition, types)
    words = reader.keywords()
    if words[-1] not in ("global", "constant"):
        raise UnsupportedError(f"the {words[-1]} {name}")
    type_, start = reader.type(), reader.position
    external = "external" in words or "extern_weak" in words
    stated = [found for found in _LAST_ALIGNMENT.findall(definition, start) if found]
    return Variable(
        type_,
        space=int(_argument_of("addrspace", words) or 0),
        alignment=int(stated[0]) if stated else type_.alignment,
        read_only=words[-1] == "constant",
        definition=definition,
        read_initializer=lambda: (
            None if external else Reader(definition, types, start).value(type_)
        ),
    )


def _argument_of(name: str, attributes: Attributes) -> str:
    """Return the 4 of "align 4", or the i32 of "byval(i32)"."""
    for attribute in attributes:
        if attribute.startswith((f"{name} ", f"{name}(")):
            return attribute[len(name) + 1 :].removesuffix(")")
    return ""


def _header(reader: Reader, types: Types, metadata: Metadata) -> Function:
    def argument() -> Argument | None:
        if reader.peek() == "...":
            reader.take()
            return None
        type_, attributes = reader.type(), reader.attributes()
        by_value = _argument_of("byval", attributes)
        name = reader.take() if reader.peek().startswith("%") else ""
        return Argument(
            name, type_, Reader(by_value, types).type() if by_value else None, attributes
        )

    reader.take()
    attachments = _attachments(reader)  # a declaration has them first
    keywords, result, name = reader.keywords(), reader.type(), unquote(reader.take()[1:])
    arguments = reader.bracketed(argument)
    function = Function(name, list(filter(None, arguments)), result=result, keywords=keywords)
    function.variadic, function.attributes = None in arguments, reader.function_attributes()
    function.attachments = attachments | _attachments(reader)
    if reader.rest() not in ("", " {"):
        raise UnsupportedError(f"the ending of the header of {name}")
    for kind, node in function.attachments.items():
        if kind == "dbg":
            function.location = metadata.location(node)
        else:
            function.metadata[kind] = [_item(each, types) for each in metadata.items(node)]
    return function


def _item(text: str, types: Types) -> str | Operand:
    reader = Reader(text, types)
    return reader.operand() if reader.at_type() else unquote(text[1:]) * text.startswith('!"')


def _attachments(reader: Reader) -> dict[str, str]:
    attachments = {}
    while found := _ATTACHMENT.match(reader.line, reader.position):
        attachments[found[1]], reader.position = found[2], found.end()
    return attachments


def _read_body(function: Function, lines: Iterator[str], types: Types, metadata: Metadata) -> None:
    # An entry block with no label takes the first free number.
    block = Block(f"%{sum(argument.name[1:].isdigit() for argument in function.arguments)}")
    records: tuple[str, ...] = ()
    for line in lines:
        if line.startswith("    #dbg_"):
            records += (line.strip(),)
        elif line.startswith(" "):
            if line.startswith("  switch "):
                while not (case := next(lines)).startswith("  ]"):
                    line += case
                line += case
            made = _instruction(line, types, metadata)
            made.records, records = records, ()
            (block.phis if made.opcode == "phi" else block.body).append(made)
            function.blocks[block.name] = block
        elif label := _LABEL.match(line):
            block = Block(f"%{label[1]}")


def _instruction(line: str, types: Types, metadata: Metadata) -> Instruction:
    start = _RESULT.match(line)
    assert start
    made = Instruction("", name=start[1] or "")
    # Attachments are read first, so that an error has its place. They follow any string or list.
    if (end := line.find(", !", max(line.rfind('"'), line.rfind(")"), 0))) >= 0:
        line, made.attachments = line[:end], dict(_ATTACHMENT.findall(line, end))
    reader = Reader(line, types, start.end())
    words = reader.keywords()
    try:
        if "call" in words[:2]:
            _read_call(made, reader, words)
        else:
            made.opcode, made.detail, made.flags = words[0], words[-1], frozenset(words)
            _read_operands(made, reader, words)
    except UnsupportedError as error:
        node = made.attachments.get("dbg")
        raise UnsupportedError(str(error), metadata.location(node) if node else None) from None
    return made


def _read_operands(made: Instruction, reader: Reader, words: Attributes) -> None:
    match made.opcode:
        case "alloca" | "load" | "getelementptr":
            made.element = reader.type()
            made.operands = reader.further_operands()
        case opcode if opcode in _PLAIN:
            made.operands = reader.operands()
        case opcode if opcode in BINARY or opcode in ("icmp", "fcmp"):
            first, _ = reader.operand(), reader.take()
            made.operands = [first, reader.value(first.type)]
        case "phi":
            made.type = reader.type()
            while reader.accept(" [") or reader.accept(", ["):
                made.operands.append(reader.value(made.type))
                _, block, _ = reader.take(), reader.take(), reader.take()
                made.blocks.append(block)
            return
        case "br" | "switch":
            _read_targets(made, reader)
            return
        case "ret" | "unreachable" | "fence":
            if made.opcode == "ret" and not reader.accept(" void"):
                made.operands = [reader.operand()]
            made.suffix = "".join(f" {word}" for word in words[1:])
            return
        case _:
            raise UnsupportedError(f"the instruction {made.opcode}")
    made.type = reader.type() if made.opcode in CASTS and reader.accept(" to") else _type_of(made)
    rest = reader.rest()
    if made.opcode in ACCESSES or made.opcode == "alloca":
        made.suffix, alignment, after = _ALIGNMENT.split(rest)
        made.alignments = [int(alignment)]
        if after:
            raise UnsupportedError("a private variable in another address space")
    elif rest:
        made.indices = [int(index) for index in rest.split(",")[1:]]
        made.type = _type_of(made)


def _read_targets(made: Instruction, reader: Reader) -> None:
    if reader.peek() != "label":
        made.operands = [reader.operand()]
    while token := reader.peek():
        if token in ("label", ",", "[", "]"):
            reader.take()
        elif token.startswith("%"):
            made.blocks.append(reader.take())
        elif isinstance(case := reader.operand().value, int):
            made.indices.append(case)


def _read_call(made: Instruction, reader: Reader, words: Attributes) -> None:
    def argument() -> Operand:
        type_ = reader.type()
        made.attributes.append(() if type_.name == "metadata" else reader.attributes())
        made.alignments.append(int(_argument_of("align", made.attributes[-1]) or 1))
        return reader.value(type_)

    made.opcode, made.flags = "call", frozenset(words) & {*FLAGS, *TAIL_MARKERS}
    made.attributes.append(tuple(w for w in words if w not in made.flags and w != "call"))
    made.type = reader.type()
    reader.accept(" ")
    made.variadic = reader.parenthesised()
    callee = reader.take()
    if not callee.startswith("@"):
        raise UnsupportedError("inline assembly" if callee == "asm" else "an indirect call")
    made.symbol = unquote(callee[1:])
    made.detail = source_name(made.symbol)
    made.operands = reader.bracketed(argument)
    made.suffix = reader.rest()


def _type_of(made: Instruction) -> Type:
    if made.opcode == "alloca":
        return POINTER
    first, last = made.operands[0].type, made.operands[-1].type
    match made.opcode:
        case "load":
            return made.element
        case "store":
            return VOID
        case "icmp" | "fcmp":
            return first.of(BOOL)
        case "select" | "atomicrmw":
            return last
        case "cmpxchg":
            return Type("struct", members=(last, BOOL))
        case "extractelement":
            return first.scalar
        case "shufflevector":
            return vector(first.scalar, last.count)
        case "getelementptr":
            shape = next((o.type for o in made.operands if o.type.kind == "vector"), first)
            return shape.of(first.scalar)
        case "extractvalue":
            for index in made.indices:
                first = first.member(index)[0]
    return first
