"""Turns machine code into text that assembles back to the same bytes."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import TypeVar

from vc4rt.errors import Error, ErrorCode
from vc4rt.qpu import assembler, effects, isa, mnemonics
from vc4rt.qpu.isa import AddOp, Alu, Branch, Cond, Instruction, LoadImmediate, LoadMode, MulOp, Mux

T = TypeVar("T")

_COMMENT_COLUMN = 64


def _names(table: Mapping[str, T]) -> dict[T, str]:
    return {code: name for name, code in table.items()}


def _register_names(registers: Mapping[str, mnemonics.Places]) -> dict[tuple[str, int], str]:
    return {place: name for name, places in registers.items() for place in places.items()}


_OPS = {"add": _names(mnemonics.ADD_OPS), "mul": _names(mnemonics.MUL_OPS)}
_CONDS, _BRANCH_CONDS = _names(mnemonics.CONDS), _names(mnemonics.BRANCH_CONDS)
_SIGNALS = _names(mnemonics.SIGNALS)
_PACKS, _UNPACKS = _names(mnemonics.PACKS), _names(mnemonics.UNPACKS)
_READS, _WRITES = _register_names(mnemonics.READS), _register_names(mnemonics.WRITES)


def disassemble(code: bytes, comments: Sequence[str] = ()) -> str:
    """Return a listing. ``comments`` has a remark, or an empty string, for each instruction."""
    if len(code) % isa.INSTRUCTION_BYTES:
        message = f"code must be a whole number of 8-byte instructions, not {len(code)} bytes"
        raise Error(ErrorCode.INVALID_VALUE, message)
    program = isa.decode_all(code)
    targets = (effects.relative_target(instruction, n) for n, instruction in enumerate(program))
    labels = {f"L{n}": n for n in targets if n is not None and 0 <= n < len(program)}
    lines = []
    for index, instruction in enumerate(program):
        if f"L{index}" in labels:
            lines.append(f"L{index}:\n")
        line = f"    {_statement(instruction, index, labels)}"
        if index < len(comments) and comments[index]:
            line = f"{line:{_COMMENT_COLUMN}} # {' '.join(comments[index].split())}"
        lines.append(f"{line}\n")
    return "".join(lines)


def _statement(instruction: Instruction, index: int, labels: Mapping[str, int]) -> str:
    """Try the plain spelling, then one that names register files, and list what still differs."""
    spellings = []
    for name_files in (False, True):
        try:
            text = _Speller(instruction, name_files).spell(index, labels)
            parsed = assembler.parse(text, index, labels)
        except (KeyError, ValueError):  # a reserved code, or fields that the syntax cannot pair
            continue
        if parsed == instruction:
            return text
        differences = [
            f"{name}={getattr(instruction, name)}"
            for name in instruction.__match_args__
            if getattr(instruction, name) != getattr(parsed, name, None)
        ]
        if type(parsed) is type(instruction):
            spellings.append(f"{text} {{{' '.join(differences)}}}")
    return min(spellings, key=len, default=f".word {isa.encode(instruction):#018x}")


class _Speller:
    def __init__(self, instruction: Instruction, name_files: bool) -> None:
        self._instruction = instruction
        self._name_files = name_files

    def spell(self, index: int, labels: Mapping[str, int]) -> str:
        instruction = self._instruction
        if isinstance(instruction, Branch):
            return self._branch(instruction, index, labels)
        return self._alu(instruction) if isinstance(instruction, Alu) else self._load(instruction)

    def _alu(self, alu: Alu) -> str:
        add, mul = effects.add_operands(alu), effects.mul_operands(alu)
        parts = ["nop"]
        if add:
            parts = [self._operation(alu, "add", alu.op_add, add, AddOp.OR)]
        if mul:
            parts.append(self._operation(alu, "mul", alu.op_mul, mul, MulOp.V8MIN))
        if effects.rotates(alu):
            parts[-1] += f" >> {alu.raddr_b - isa.ROTATE_BY_R5 or 'r5'}"
        if alu.sig not in (isa.Signal.NONE, isa.Signal.SMALL_IMMEDIATE):
            parts.append(_SIGNALS[alu.sig])
        return "; ".join(parts)

    def _operation(self, alu: Alu, side: str, op: int, muxes: tuple[int, ...], move: int) -> str:
        mnemonic = _OPS[side][op]
        if op == move and muxes[0] == muxes[1]:
            mnemonic, muxes = "mov", muxes[:1]
        sets_flags = alu.sf and (side == "add" or alu.op_add == AddOp.NOP)
        operands = ", ".join(self._operand(alu, mux) for mux in muxes)
        return f"{mnemonic}{self._result(alu, side, sets_flags)}, {operands}"

    def _operand(self, alu: Alu, mux: int) -> str:
        if mux == Mux.B and alu.sig == isa.Signal.SMALL_IMMEDIATE:
            bits = struct.pack("<I", isa.SMALL_IMMEDIATES[alu.raddr_b])
            return str(struct.unpack("<f" if 32 <= alu.raddr_b < 48 else "<i", bits)[0])
        if mux < Mux.A:
            name = f"r{mux}"
        else:
            file, address = ("a", alu.raddr_a) if mux == Mux.A else ("b", alu.raddr_b)
            name = self._register(mnemonics.READS, _READS[file, address], file)
        unpacked = alu.unpack and mux == (Mux.R4 if alu.pm else Mux.A)
        return f"{name}.{_UNPACKS[alu.unpack]}" if unpacked else name

    def _result(self, instruction: Alu | LoadImmediate, side: str, sets_flags: int) -> str:
        """Return the suffixes and the destination."""
        write = effects.destination(instruction, side)
        suffixes = "" if write.cond == Cond.ALWAYS else f".{_CONDS[write.cond]}"
        text = f"{suffixes}{'.sf' * sets_flags} {self._destination(side)}"
        pack = effects.packed(instruction, write)
        return f"{text}.{_PACKS[instruction.pm, pack]}" if pack else text

    def _destination(self, side: str) -> str:
        _, file, address, _ = effects.destination(self._instruction, side)
        return self._register(mnemonics.WRITES, _WRITES[file, address], file)

    def _register(self, registers: Mapping[str, mnemonics.Places], name: str, file: str) -> str:
        return f"{name}@{file}" if self._name_files and len(registers[name]) > 1 else name

    def _load(self, load: LoadImmediate) -> str:
        bits = load.immediate
        if load.mode == LoadMode.SEMAPHORE:
            return f"{'sacq' if bits & isa.SEMAPHORE_DECREMENT else 'srel'} {bits & 15}"
        value = hex(bits) if bits > 9 else str(bits)
        if load.mode != LoadMode.WORD:
            value = str(effects.lane_values(load))
        add = f"ldi{self._result(load, 'add', load.sf)}, {value}"
        if (load.cond_mul, load.waddr_mul) == (Cond.NEVER, isa.Write.NOP):
            return add
        if (load.cond_add, load.waddr_add, load.sf) == (Cond.NEVER, isa.Write.NOP, 0):
            add = "nop"
        return f"{add}; ldi{self._result(load, 'mul', 0)}, {value}"

    def _branch(self, branch: Branch, index: int, labels: Mapping[str, int]) -> str:
        mnemonic = "brr" if branch.rel else "bra"
        if branch.cond != isa.BranchCond.ALWAYS:
            mnemonic += f".{_BRANCH_CONDS[branch.cond]}"
        links = [self._destination("add"), self._destination("mul")]
        while links and links[-1] == "-":
            links.pop()
        label = f"L{effects.relative_target(branch, index)}"
        terms = [label if label in labels else str(branch.immediate)]
        if branch.reg:
            terms = [term for term in (f"ra{branch.raddr_a}", *terms) if term != "0"]
        return f"{mnemonic} {', '.join([*links, ' + '.join(terms)])}"
