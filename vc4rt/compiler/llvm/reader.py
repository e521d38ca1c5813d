"""Reads the parts of one line of LLVM's text: words, attributes, types and values."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Mapping
from typing import TypeVar

from vc4rt.compiler.llvm.module import (
    BINARY,
    CASTS,
    Attributes,
    Instruction,
    Operand,
    UnsupportedError,
)
from vc4rt.compiler.llvm.strings import NAME, STRING, unescape
from vc4rt.compiler.llvm.types import POINTER, VOID, Type

T = TypeVar("T")

_TOKEN = re.compile(rf" *(c{STRING}|[%@!#]?{NAME}(?:(?<=\de)\+\d+)?|\S|$)")
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "x86_fp80": 80, "fp128": 128}
_TYPE_WORDS = rf"(?:i\d+|ptr|void|{'|'.join(_FLOAT_BITS)}|metadata|target|token|label)\b"
_VALUE_WORDS = "true|false|null|none|zeroinitializer|undef|poison|splat|blockaddress|asm"
_OPCODES = "|".join(sorted({"getelementptr", *BINARY, *CASTS}))
_STARTS_TYPE = re.compile(rf" *(?:{_TYPE_WORDS}|[<\[{{%])")
_STARTS_ANOTHER = re.compile(f",{_STARTS_TYPE.pattern}")
_PLAIN_TYPE = re.compile(r" *(ptr(?: addrspace\(\d+\))?|i\d+|float|<\d+ x \w+>)")
_PLAIN_OPERAND = re.compile(rf"{_PLAIN_TYPE.pattern} (%[-\w.]+|-?\d+)(?![^,) ])")
_KEYWORD = re.compile(rf" *((?!{_TYPE_WORDS})(?:align \d+|[a-z]\w*))")
_ATTRIBUTE = re.compile(rf' *((?!(?:{_VALUE_WORDS}|{_OPCODES})\b|c")(?:align \d+|[a-z]\w*|")) ?')
_WORD = re.compile(rf" *((?:align|section) \S+|{STRING}(?:={STRING})?|[#\w]+)")
_BRACKET = re.compile(rf"{STRING}|[()]")
_SIMPLE_CONSTANTS = {"true": 1, "false": 0, "null": 0, "zeroinitializer": 0}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


class Types(dict[str, Type]):
    """One object for each type of a module, by its text, so that a layout is worked out once."""

    def __init__(self, definitions: Mapping[str, str]) -> None:
        self.definitions = definitions
        self.operands: dict[tuple[str, str], Operand] = {}  # the plain ones, by type and value


class Reader:
    def __init__(self, line: str, types: Types, position: int = 0) -> None:
        self.line, self.position, self._types = line, position, types

    # Tokens

    def peek(self) -> str:
        found = _TOKEN.match(self.line, self.position)
        return found[1] if found else ""

    def take(self) -> str:
        found = _TOKEN.match(self.line, self.position)
        if not found or not found[1]:
            raise UnsupportedError(f"the line '{self.line.strip()[:80]}'")
        self.position = found.end()
        return found[1]

    def accept(self, text: str) -> bool:
        """Pass over ``text`` if it is next. LLVM's spacing is fixed, so it includes its spaces."""
        found = self.line.startswith(text, self.position)
        self.position += len(text) * found
        return found

    def rest(self) -> str:
        return self.line[self.position :]

    def bracketed(self, item: Callable[[], T]) -> list[T]:
        closer, items = _CLOSERS[self.take()], []
        while self.peek() != closer:
            items.append(item())
            self.accept(",")
        self.take()
        return items

    def parenthesised(self) -> str:
        """Take an opening parenthesis, if that is next, with all up to its closing one."""
        start, depth = self.position, 0
        if self.line.startswith("(", start):
            for token in _BRACKET.finditer(self.line, start):
                depth += {"(": 1, ")": -1}.get(token[0], 0)
                self.position = token.end()
                if not depth:
                    break
        return self.line[start : self.position]

    def _words(self, pattern: re.Pattern[str]) -> Attributes:
        words = []
        while found := pattern.match(self.line, self.position):
            self.position = found.end(1)
            words.append(found[1] + self.parenthesised())
        return tuple(words)

    def keywords(self) -> Attributes:
        """Take the words that stand before a type."""
        return self._words(_KEYWORD)

    def attributes(self) -> Attributes:
        """Take the words that stand between a type and a value."""
        return self._words(_ATTRIBUTE)

    def function_attributes(self) -> Attributes:
        return self._words(_WORD)

    # Types

    def at_type(self) -> bool:
        return bool(_STARTS_TYPE.match(self.line, self.position))

    def type(self) -> Type:
        plain = _PLAIN_TYPE.match(self.line, self.position)
        if plain and (known := self._types.get(plain[1])):
            self.position = plain.end()
            return known
        made = self._new_type()
        return self._types.setdefault(str(made), made)

    def _new_type(self) -> Type:
        if self.peek() == "{":
            return Type("struct", members=tuple(self.bracketed(self.type)))
        token = self.take()
        if token in ("<", "["):
            return self._bracketed_type(token)
        if token == "ptr":
            space = self.parenthesised()[1:-1] if self.accept(" addrspace") else 0
            return Type("pointer", POINTER.bits, space=int(space))
        if token.startswith("%"):
            return self._types.get(token) or self._named_struct(token)
        if token in _FLOAT_BITS:
            return Type("float", _FLOAT_BITS[token], name=token)
        if token in ("void", "opaque", "metadata"):
            return Type("void", name=token)
        if token == "target":  # an event, an image or a sampler
            return Type("pointer", POINTER.bits, name=token + self.parenthesised())
        if token[0] == "i" and token[1:].isdigit() and len(token) <= 5:
            return Type("int", int(token[1:]))
        raise UnsupportedError(f"the type {token}")

    def _named_struct(self, name: str) -> Type:
        body = Reader(self._types.definitions[name].removeprefix("type "), self._types).type()
        return Type(body.kind, members=body.members, packed=body.packed, name=name)

    def _bracketed_type(self, opener: str) -> Type:
        if self.peek() == "{":
            made = Type("struct", members=self.type().members, packed=True)
        elif (count := self.take()).isdigit() and self.accept(" x"):
            kind = self.type()
            made = Type("vector" if opener == "<" else "array", members=(kind,), count=int(count))
        else:
            raise UnsupportedError("a vector of variable length")
        self.take()
        return made

    # Values

    def operand(self) -> Operand:
        plain = _PLAIN_OPERAND.match(self.line, self.position)
        if plain and (known := self._types.operands.get((plain[1], plain[2]))):
            self.position = plain.end()
            return known
        made = self.value(self.type())
        if plain:
            self._types.operands[plain[1], plain[2]] = made
        return made

    def operands(self) -> list[Operand]:
        return [self.operand(), *self.further_operands()]

    def further_operands(self) -> list[Operand]:
        operands = []
        while _STARTS_ANOTHER.match(self.line, self.position):
            self.position += 1
            operands.append(self.operand())
        return operands

    def value(self, type_: Type) -> Operand:
        start = self.position
        if type_.name == "metadata":
            self._skip_metadata()
            return Operand(type_, None, self.line[start : self.position].lstrip())
        token = self.take()
        if token[0] in "%@":
            return Operand(type_, token)
        constant = self._constant(token, type_)
        return Operand(type_, constant, self.line[start : self.position].lstrip())

    def _skip_metadata(self) -> None:
        if self.at_type():
            self.operand()
        else:
            self.take()
            self.parenthesised()

    def _constant(self, token: str, type_: Type) -> int | tuple[Operand, ...] | Instruction | None:
        if token in _SIMPLE_CONSTANTS:
            return _SIMPLE_CONSTANTS[token]
        if token in ("undef", "poison"):
            return None
        if token in _CLOSERS:
            self.position -= not type_.packed  # a packed struct has a second pair of brackets
            members = tuple(self.bracketed(self.operand))
            self.position += type_.packed
            return members
        if token == "splat":
            return tuple(self.bracketed(self.operand)) * type_.count
        if token.startswith('c"'):
            return tuple(Operand(type_.members[0], byte) for byte in unescape(token[2:-1]))
        if token[0].isalpha():
            return self._expression(token, type_)
        if type_.kind == "float":
            return _float_bits(token, type_.bits)
        return int(token) % (1 << type_.bits)

    def _expression(self, opcode: str, type_: Type) -> Instruction:
        if opcode != "getelementptr" and opcode not in CASTS | BINARY:
            raise UnsupportedError(f"the constant expression {opcode}")
        made = Instruction(opcode, type_, flags=frozenset(self.keywords()))
        self.take()
        made.element = self.type() if opcode == "getelementptr" else VOID
        self.accept(",")
        made.operands = self.operands()
        if self.accept(" to"):
            self.type()
        self.take()
        return made


def _float_bits(token: str, bits: int) -> int:
    if token.startswith(("0xH", "0xR", "0xK", "0xL")):
        return int(token[3:], 16)
    # A float is printed as the double of the same value.
    exact = token.startswith("0x")
    double = int(token, 16) if exact else int.from_bytes(struct.pack(">d", float(token)))
    return double if bits == 64 else narrow(double)


def narrow(double: int) -> int:
    """Return the bits of the float whose value these bits of a double have."""
    if double >> 52 & 0x7FF == 0x7FF:  # a conversion could alter a NaN
        return double >> 63 << 31 | 0xFF << 23 | double >> 29 & 0x7FFFFF
    return int.from_bytes(struct.pack(">f", *struct.unpack(">d", double.to_bytes(8))))
