"""Split a SPIR-V binary into instructions."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple, NoReturn

from vc4rt.compiler.diagnostics import ProgramError
from vc4rt.compiler.frontend.spirv.grammar import IGNORED, OPCODES

_MAGIC = 0x07230203
_HEADER_WORDS = 5
_NEWEST = 0x010600


class Instruction(NamedTuple):
    name: str
    operands: tuple[int, ...]

    def take(self, count: int) -> tuple[int, ...]:
        """Return the first operands, which the instruction must have."""
        if len(self.operands) < count:
            raise ValueError(f"an Op{self.name} has too few operands")
        return self.operands[:count]


def instructions(data: bytes) -> Iterator[Instruction]:
    count, odd = divmod(len(data), 4)
    if odd or count < _HEADER_WORDS:
        raise ValueError("it is truncated")
    words = struct.unpack(f"{'<' if data[0] == _MAGIC & 0xFF else '>'}{count}I", data)
    if words[0] != _MAGIC or words[1] & 0xFF0000FF or not 0x010000 <= words[1] <= _NEWEST:
        raise ValueError("its header names no version from 1.0 to 1.6")
    position = _HEADER_WORDS
    while position < count:
        length, opcode = divmod(words[position], 1 << 16)
        if not 0 < length <= count - position:
            raise ValueError(f"the instruction at byte {4 * position} is cut short")
        name = OPCODES.get(opcode, f"code {opcode}")
        if name not in IGNORED:
            yield Instruction(name, words[position + 1 : position + length])
        position += length


def generator(data: bytes) -> tuple[int, int]:
    """Return Khronos's number for the tool that wrote a module, and that tool's version."""
    is_little = data[:4] == _MAGIC.to_bytes(4, "little")
    return divmod(int.from_bytes(data[8:12], "little" if is_little else "big"), 1 << 16)


def string(words: Sequence[int]) -> str:
    text, end, _ = struct.pack(f"<{len(words)}I", *words).partition(b"\0")
    if not end:
        raise ValueError("a string has no end")
    return text.decode(errors="replace")


def unsupported(what: str) -> NoReturn:
    raise ProgramError(f"error: the SPIR-V module uses {what}, which this device does not support")
