"""Reads the text that LLVM itself prints: valid, in canonical form, one construct to a line.

llvmlite can walk a module, but hides predicates, alignments and constant expressions.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator
from typing import TypeVar

from vc4rt.compiler.llvm.listing import unescape
from vc4rt.compiler.llvm.locations import Locations
from vc4rt.compiler.llvm.module import (
    Argument,
    Block,
    Instruction,
    Kernel,
    Module,
    Operand,
    UnsupportedError,
    Variable,
)
from vc4rt.compiler.llvm.types import BOOL, VOID, Type
from vc4rt.compiler.primitives import source_name

T = TypeVar("T")

_NAME = r'(?:"[^"]*"|[-\w.$]+)'
_TOKEN = re.compile(rf'c"[^"]*"|[%@!#]?{_NAME}(?:(?<=\de)\+\d+)?|\S')
_STARTS_TYPE = re.compile(r"(i\d+|ptr|void|half|bfloat|float|double|metadata|target|[<\[{]|%.+)$")
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
_SIMPLE_CONSTANTS = {"true": 1, "false": 0, "null": 0, "zeroinitializer": 0}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}

BINARY = frozenset(
    {"add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or"}
    | {"xor", "fadd", "fsub", "fmul", "fdiv", "frem"}
)
CASTS = frozenset(
    {"trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp"}
    | {"ptrtoint", "ptrtoaddr", "inttoptr", "bitcast", "addrspacecast"}
)


def source_file(text: str) -> str:
    file = re.search(r'!DIFile\(filename: "(?!<)([^"]*)"', text)
    return unescape(file[1]).decode(errors="replace") if file else "program"


def parse(text: str) -> Module:
    """Return the module's variables and kernels. Other functions are already inlined."""
    module = Module()
    definitions = dict(re.findall(rf"^([%!]{_NAME}) = (?:type |distinct )?(.*)", text, re.M))
    named_types: dict[str, Type] = {}

    def reader(line: str) -> _Reader:
        return _Reader(line, definitions, named_types)

    locations = Locations(definitions)

    lines = iter(text.split("\n"))
    for line in lines:
        if line.startswith("@") and not line.startswith("@llvm."):
            name, variable = reader(line).variable()
            module.variables[name] = variable
        elif re.match(r"define [^@]*\bspir_kernel ", line):
            module.kernels.append(reader(line).kernel_header())
            _read_body(module.kernels[-1], lines, reader, locations)
    return module


def _read_body(
    kernel: Kernel, lines: Iterator[str], reader: Callable[[str], _Reader], locations: Locations
) -> None:
    # An entry block with no label takes the first free number.
    block = Block(f"%{sum(argument.name[1:].isdigit() for argument in kernel.arguments)}")
    for line in iter(lines.__next__, "}"):
        if label := re.match(rf"({_NAME}):", line):
            block = Block(f"%{label[1]}")
        elif line and not line.lstrip().startswith("#dbg_"):
            if line.startswith("  switch"):
                while not (case := next(lines)).startswith("  ]"):
                    line += case
                line += case
            instruction = reader(line).instruction(locations)
            (block.phis if instruction.opcode == "phi" else block.body).append(instruction)
            kernel.blocks[block.name] = block


class _Reader:
    """The tokens of one line."""

    def __init__(self, line: str, definitions: dict[str, str], types: dict[str, Type]) -> None:
        self._tokens = ["", *reversed(_TOKEN.findall(line))]
        self._definitions = definitions
        self._types = types

    @property
    def _next(self) -> str:
        return self._tokens[-1]

    def _take(self) -> str:
        return self._tokens.pop()

    def _accept(self, token: str) -> bool:
        return self._next == token and bool(self._take())

    def _after(self, token: str) -> str | None:
        """Return what follows a token that may be anywhere in the rest of the line."""
        return self._tokens[self._tokens.index(token) - 1] if token in self._tokens else None

    def _list(self, item: Callable[[], T]) -> list[T]:
        closer, items = _CLOSERS[self._take()], []
        while not self._accept(closer):
            items.append(item())
            self._accept(",")
        return items

    def _skip_brackets(self) -> None:
        depth = int(self._accept("("))
        while depth:
            depth += {"(": 1, ")": -1}.get(self._take(), 0)

    def _words(self) -> list[str]:
        """Take the keywords that stand before a type."""
        words = []
        while not _STARTS_TYPE.match(self._next) and self._next not in ("(", "label", ""):
            words.append(self._take())
            if words[-1] in ("range", "nofpclass", "dereferenceable", "syncscope", "addrspace"):
                self._skip_brackets()
        return words

    def _space(self) -> int:
        return self._list(lambda: int(self._take()))[0] if self._accept("addrspace") else 0

    def _defined(self, name: str) -> _Reader:
        return _Reader(self._definitions[name], self._definitions, self._types)

    # Types and values

    def type(self) -> Type:
        if self._next == "{":
            return Type("struct", members=tuple(self._list(self.type)))
        token = self._take()
        if token not in self._types:
            if token in ("<", "["):
                return self._bracketed_type(token)
            if token == "ptr":
                return Type("pointer", 32, space=self._space())
            self._types[token] = self._named_type(token)
        return self._types[token]

    def _bracketed_type(self, opener: str) -> Type:
        if self._next == "{":
            made = Type("struct", members=self.type().members, packed=True)
        else:
            count, _, element = int(self._take()), self._take(), self.type()
            made = Type("vector" if opener == "<" else "array", members=(element,), count=count)
        self._take()
        # One object for each type, so that its layout is worked out once.
        return self._types.setdefault(repr(made), made)

    def _named_type(self, token: str) -> Type:
        if token.startswith("%"):
            return self._defined(token).type()
        if token in _FLOAT_BITS:
            return Type("float", _FLOAT_BITS[token])
        if token in ("void", "opaque", "metadata"):
            return VOID
        if token == "target":  # events are the only such type left without images
            self._skip_brackets()
            return Type("pointer", 32)
        if re.fullmatch(r"i\d{1,4}", token):
            return Type("int", int(token[1:]))
        raise UnsupportedError(f"the type {token}")

    def operand(self) -> Operand:
        return self._value(self.type())

    def _value(self, type_: Type) -> Operand:
        if self._next in ("<", "[", "{"):
            if type_.packed:
                self._take()
            members = tuple(self._list(self.operand))
            if type_.packed:
                self._take()
            return Operand(type_, members)
        token = self._take()
        if token[0] in "%@":
            return Operand(type_, token)
        if token in ("undef", "poison"):
            return Operand(type_, None)
        if token in _SIMPLE_CONSTANTS:
            return Operand(type_, _SIMPLE_CONSTANTS[token])
        if token == "splat":
            return Operand(type_, tuple(self._list(self.operand)) * type_.count)
        if token.startswith('c"'):
            data = unescape(token[2:-1])
            return Operand(type_, tuple(Operand(type_.members[0], byte) for byte in data))
        if token[0].isalpha():
            return Operand(type_, self._expression(token, type_))
        if type_.kind == "float":
            return Operand(type_, _float_bits(token, type_.bits))
        return Operand(type_, int(token) % (1 << type_.bits))

    def _expression(self, opcode: str, type_: Type) -> Instruction:
        if opcode != "getelementptr" and opcode not in CASTS | BINARY:
            raise UnsupportedError(f"the constant expression {opcode}")
        made = Instruction(opcode, type_)
        self._words()
        self._take()
        if opcode == "getelementptr":
            made.element = self.type()
            self._take()
        made.operands = self._operands()
        if self._accept("to"):
            self.type()
        self._take()
        return made

    def _operands(self) -> list[Operand]:
        operands = [self.operand()]
        while self._next == "," and _STARTS_TYPE.match(self._tokens[-2]):
            self._take()
            operands.append(self.operand())
        return operands

    # Whole lines

    def variable(self) -> tuple[str, Variable]:
        name, space, external = self._take(), 0, False
        while self._next not in ("global", "constant"):
            if self._next in ("alias", "ifunc"):
                raise UnsupportedError(f"the {self._next} {name}")
            if self._next == "addrspace":
                space = self._space()
            else:
                external |= self._take() in ("external", "extern_weak")
        read_only = self._take() == "constant"
        type_ = self.type()
        initializer = None if external else self._value(type_)
        alignment = int(self._after("align") or type_.alignment)
        return name, Variable(type_, space, alignment, initializer, read_only)

    def kernel_header(self) -> Kernel:
        while not self._next.startswith("@"):
            self._take()
        name = unescape(self._take()[1:].strip('"')).decode(errors="replace")
        kernel = Kernel(name, self._list(self._argument), {})
        while self._next:
            token = self._take()
            if token.startswith("!") and self._definitions.get(self._next, "").startswith("!{"):
                node = self._defined(self._take())
                node._take()
                kernel.metadata[token[1:]] = node._list(node._metadata_item)
        return kernel

    def _metadata_item(self) -> str | Operand:
        if self._next.startswith("!") or self._next == "null":
            return unescape(self._take()[2:-1]).decode(errors="replace")
        return self.operand()

    def _argument(self) -> Argument:
        type_, by_value, restrict = self.type(), None, False
        while not self._next.startswith("%"):
            attribute = self._take()
            restrict |= attribute == "noalias"
            if attribute == "byval":
                (by_value,) = self._list(self.type)
            self._skip_brackets()
        return Argument(self._take(), type_, by_value, restrict)

    def instruction(self, locations: Locations) -> Instruction:
        node = self._after("!dbg")
        made = Instruction("", location=locations[node] if node else None)
        if self._next.startswith("%"):
            made.name, _ = self._take(), self._take()
        words = self._words()
        made.opcode = "call" if "call" in words else words[0]
        made.flags = frozenset(words)
        made.detail = words[-1]
        try:
            self._read_operands(made)
        except UnsupportedError as error:
            raise UnsupportedError(str(error), made.line) from None
        return made

    def _read_operands(self, made: Instruction) -> None:
        match made.opcode:
            case "call":
                self._read_call(made)
            case "phi":
                made.type = self.type()
                while self._accept("["):
                    made.operands.append(self._value(made.type))
                    _, block, _ = self._take(), self._take(), self._take()
                    made.blocks.append(block)
                    self._accept(",")
            case "br" | "switch":
                if self._next != "label":
                    made.operands = [self.operand()]
                while self._next and not self._next.startswith("!"):
                    if self._accept("label"):
                        made.blocks.append(self._take())
                    elif self._next in (",", "[", "]"):
                        self._take()
                    elif isinstance(case := self.operand().value, int):
                        made.indices.append(case)
            case "ret" | "unreachable" | "fence":
                pass
            case "alloca" | "load" | "getelementptr":
                made.element = self.type()
                if self._accept(",") and _STARTS_TYPE.match(self._next):
                    made.operands = self._operands()
                made.alignments = [int(self._after("align") or 1)]
                made.type = _result_type(made)
            case opcode if opcode in BINARY or opcode in ("icmp", "fcmp"):
                first, _ = self.operand(), self._take()
                made.operands = [first, self._value(first.type)]
                made.type = _result_type(made)
            case _:
                made.operands = self._operands()
                made.alignments = [int(self._after("align") or 1)]
                while self._accept(",") and self._next.isdigit():
                    made.indices.append(int(self._take()))
                made.type = self.type() if self._accept("to") else _result_type(made)

    def _read_call(self, made: Instruction) -> None:
        made.type = self.type()
        self._skip_brackets()  # the parameter types of a variadic function
        callee = self._take()
        if not callee.startswith("@"):
            raise UnsupportedError("inline assembly" if callee == "asm" else "an indirect call")
        made.symbol = callee[1:].strip('"')
        made.detail = source_name(made.symbol)
        if "metadata" not in self._tokens:
            made.operands = self._list(lambda: self._call_argument(made))

    def _call_argument(self, call: Instruction) -> Operand:
        type_ = self.type()
        call.alignments.append(1)
        while self._next in _ARGUMENT_ATTRIBUTES:
            if self._take() == "align":
                call.alignments[-1] = int(self._take())
            self._skip_brackets()
        return self._value(type_)


_ARGUMENT_ATTRIBUTES = frozenset(
    {"align", "byval", "captures", "dead_on_return", "dead_on_unwind", "dereferenceable"}
    | {"dereferenceable_or_null", "elementtype", "immarg", "initializes", "inreg", "noalias"}
    | {"noext", "nofpclass", "nofree", "nonnull", "noundef", "range", "readnone", "readonly"}
    | {"returned", "signext", "sret", "writable", "writeonly", "zeroext"}
)


def _result_type(made: Instruction) -> Type:
    types = [operand.type for operand in made.operands]
    match made.opcode:
        case "alloca":
            return Type("pointer", 32)
        case "load":
            return made.element
        case "store":
            return VOID
        case "icmp" | "fcmp" if types[0].kind == "vector":
            return Type("vector", members=(BOOL,), count=types[0].count)
        case "icmp" | "fcmp":
            return BOOL
        case "select" | "atomicrmw":
            return types[1]
        case "cmpxchg":
            return Type("struct", members=(types[1], BOOL))
        case "extractelement":
            return types[0].scalar
        case "shufflevector":
            return Type("vector", members=types[0].members, count=types[2].count)
        case "extractvalue":
            inner = types[0]
            for index in made.indices:
                inner = inner.member(index)[0]
            return inner
    return types[0]


def _float_bits(token: str, bits: int) -> int:
    if token.startswith(("0xH", "0xR")):
        return int(token[3:], 16)
    # A float is printed as the double of the same value.
    exact = token.startswith("0x")
    double = int(token, 16) if exact else int.from_bytes(struct.pack(">d", float(token)))
    if bits == 64:
        return double
    if double >> 52 & 0x7FF == 0x7FF:  # a conversion could alter a NaN
        return double >> 63 << 31 | 0xFF << 23 | double >> 29 & 0x7FFFFF
    return int.from_bytes(struct.pack(">f", *struct.unpack(">d", double.to_bytes(8))))
