"""Turns assembly text into machine code. docs/internals/qpu.md describes the language."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import product
from typing import TypeVar

from vc4rt.errors import Error, ErrorCode
from vc4rt.qpu import isa, mnemonics
from vc4rt.qpu.effects import FILE_REGISTERS, UNARY
from vc4rt.qpu.isa import AddOp, Alu, Branch, Instruction, LoadImmediate, LoadMode, MulOp, Mux
from vc4rt.qpu.mnemonics import Places

T = TypeVar("T")

_LABEL = re.compile(r"\s*([A-Za-z_]\w*):")
_OPERAND = re.compile(r"(?:\[[^\[\]]*\]|[^,])+")
_NUMBER = re.compile(r"[-+]?\.?\d")
_ADD_MNEMONICS = {**mnemonics.ADD_OPS, "mov": AddOp.OR, "ldi": AddOp.NOP}
_MUL_MNEMONICS = {**mnemonics.MUL_OPS, "mov": MulOp.V8MIN, "ldi": MulOp.NOP}


@dataclass
class _Part:
    """What stands between semicolons."""

    mnemonic: str
    suffixes: list[str] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    rotation: str | None = None


class _Fields(dict[str, int]):
    """An instruction's fields so far. Several parts may need one field, and must then agree."""

    def need(self, what: str, **fields: int) -> None:
        for name, value in fields.items():
            if self.setdefault(name, value) != value:
                raise ValueError(f"{what} conflicts with the rest of the instruction over {name}")


def assemble(text: str) -> bytes:
    """Return the machine code, or raise `vc4rt.Error` with the number of the first bad line."""
    labels: dict[str, int] = {}
    statements: list[tuple[int, str]] = []
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        line, start = line.partition("#")[0], 0
        with _blame(number):
            while label := _LABEL.match(line, start):
                if label[1] in labels or label[1] in mnemonics.READS:
                    raise ValueError(f"the name {label[1]!r} is already in use")
                labels[label[1]], start = len(statements), label.end()
        if statement := line[start:].strip():
            statements.append((number, statement))
    code = bytearray()
    for index, (number, statement) in enumerate(statements):
        with _blame(number):
            code += struct.pack("<Q", isa.encode(parse(statement, index, labels)))
    return bytes(code)


@contextmanager
def _blame(line: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Error(ErrorCode.INVALID_VALUE, f"line {line}: {error}") from None


def parse(statement: str, index: int, labels: Mapping[str, int]) -> Instruction:
    """Return the instruction that one statement at ``index`` stands for, or raise `ValueError`."""
    body, brace, overrides = statement.partition("{")
    parts = [_part(text) for text in body.split(";")]
    first = parts[0]
    instruction: Instruction
    if first.mnemonic not in (".word", "bra", "brr", "sacq", "srel"):
        instruction = _operations(parts)
    elif len(parts) > 1 or first.rotation:
        raise ValueError(f"{first.mnemonic} cannot be combined with anything")
    elif first.mnemonic in ("bra", "brr"):
        instruction = _branch(first, index, labels)
    elif first.suffixes:
        raise ValueError(f"{first.mnemonic} takes no suffix")
    elif first.mnemonic == ".word":
        instruction = isa.decode(_integer(_operands(first, 1)[0], 0, (1 << 64) - 1))
    else:
        number = _integer(_operands(first, 1)[0], 0, 15)
        decrement = isa.SEMAPHORE_DECREMENT * (first.mnemonic == "sacq")
        instruction = LoadImmediate(mode=LoadMode.SEMAPHORE, immediate=number | decrement)
    return _override(instruction, overrides) if brace else instruction


def _part(text: str) -> _Part:
    text, rotates, rotation = text.partition(">>")
    if not text.strip():
        raise ValueError("an operation is missing")
    head, *rest = text.split(maxsplit=1)
    mnemonic, *suffixes = head[1:].split(".")
    operands = [operand.strip() for operand in _OPERAND.findall("".join(rest))]
    return _Part(head[0] + mnemonic, suffixes, operands, rotation.strip() if rotates else None)


def _override(instruction: Instruction, text: str) -> Instruction:
    if not text.endswith("}"):
        raise ValueError("the line must end with the } that closes its {")
    fields = asdict(instruction)
    for setting in text[:-1].split():
        name, _, value = setting.partition("=")
        if name not in fields:
            raise ValueError(f"this instruction has no field {name!r}")
        fields[name] = _integer(value, -(1 << 31), (1 << 32) - 1)
    return type(instruction)(**fields)


def _operations(parts: list[_Part]) -> Alu | LoadImmediate:
    fields = _Fields()
    slots: dict[str, _Part] = {}
    for part in parts:
        if part.mnemonic in mnemonics.SIGNALS:
            if part != _Part(part.mnemonic):
                raise ValueError(f"the signal {part.mnemonic} takes no suffix or operand")
            fields.need(part.mnemonic, sig=mnemonics.SIGNALS[part.mnemonic])
        else:
            slots[_free_slot(part, slots)] = part
    if any(part.mnemonic == "nop" and part != _Part("nop") for part in slots.values()):
        raise ValueError("nop takes no suffix or operand")
    slots = {alu: part for alu, part in slots.items() if part.mnemonic != "nop"}
    loads = [part.mnemonic == "ldi" for part in slots.values()]
    if any(loads) and (fields or not all(loads)):
        raise ValueError("ldi can be combined only with another ldi of the same value")

    destinations: dict[str, Places] = {}
    sources: dict[str, str] = {}
    for alu, part in slots.items():
        op = (_ADD_MNEMONICS if alu == "add" else _MUL_MNEMONICS)[part.mnemonic]
        unary = part.mnemonic in ("mov", "ldi") or (alu == "add" and op in UNARY)
        destination, *operands = _operands(part, 2 if unary else 3)
        destinations[alu] = _destination(destination, alu, fields)
        _suffixes(part, alu, fields, may_set_flags=alu == "add" or "add" not in slots)
        if any(loads):
            fields.need(operands[0], **_load_value(operands[0]))
        else:
            fields[f"op_{alu}"] = op
            sources |= {f"{alu}_a": operands[0], f"{alu}_b": operands[-1]}
        if part.rotation is not None:
            count = 0 if part.rotation == "r5" else _integer(part.rotation, 1, 15)
            fields.need(
                "rotation", sig=isa.Signal.SMALL_IMMEDIATE, raddr_b=isa.ROTATE_BY_R5 + count
            )
    fields.update(_write_addresses(destinations))
    if not any(loads):
        return Alu(**_route(sources, fields))
    if "sig" in fields:
        raise ValueError("ldi cannot rotate")
    return LoadImmediate(**fields)


def _free_slot(part: _Part, slots: Mapping[str, _Part]) -> str:
    able = ["add"] * (part.mnemonic in _ADD_MNEMONICS) + ["mul"] * (part.mnemonic in _MUL_MNEMONICS)
    if not able:
        raise ValueError(f"unknown operation {part.mnemonic!r}")
    if part.rotation is not None:
        if "mul" not in able:
            raise ValueError("only the mul ALU can rotate")
        able = ["mul"]
    for alu in able:
        if alu not in slots:
            return alu
    raise ValueError(f"no ALU is left for {part.mnemonic}")


def _suffixes(part: _Part, alu: str, fields: _Fields, may_set_flags: bool) -> None:
    for suffix in part.suffixes:
        if suffix != "sf":
            fields.need(suffix, **{f"cond_{alu}": _look_up(mnemonics.CONDS, suffix, "condition")})
        elif may_set_flags:
            fields["sf"] = 1
        else:
            raise ValueError("the mul ALU sets flags only when the add ALU does nothing")
    fields.setdefault(f"cond_{alu}", isa.Cond.ALWAYS)


def _destination(text: str, alu: str, fields: _Fields) -> Places:
    name, dot, suffix = text.partition(".")
    places = _places(mnemonics.WRITES, name, "destination")
    if not dot:
        return places
    pm, pack = _look_up(mnemonics.PACKS, suffix, "pack")
    if "pack" in fields:
        raise ValueError("only one result can be packed")
    fields.need(text, pm=pm, pack=pack)
    if pm and alu != "mul":
        raise ValueError(f"only the mul ALU can pack .{suffix}")
    if not pm and "a" not in places:
        raise ValueError(f"only a write to file A can pack .{suffix}")
    return places if pm else {"a": places["a"]}


def _write_addresses(destinations: Mapping[str, Places]) -> dict[str, int]:
    nowhere = mnemonics.WRITES["-"]
    add, mul = destinations.get("add", nowhere), destinations.get("mul", nowhere)
    if "a" in add and "b" in mul:
        return {"ws": 0, "waddr_add": add["a"], "waddr_mul": mul["b"]}
    if "b" in add and "a" in mul:
        return {"ws": 1, "waddr_add": add["b"], "waddr_mul": mul["a"]}
    raise ValueError("both destinations are in the same register file")


def _route(sources: Mapping[str, str], fields: _Fields) -> _Fields:
    """Find a mux for each operand, given one read from each file."""
    operands = list(dict.fromkeys(sources.values()))
    # A read of file B takes any signal but the one that turns its address into an immediate.
    signal = fields.get("sig", isa.Signal.NONE)
    signal = isa.Signal.NONE if signal == isa.Signal.SMALL_IMMEDIATE else signal
    for routes in product(*(_routes(operand, signal) for operand in operands)):
        routed = _Fields(fields)
        if all(routed.setdefault(k, v) == v for _, needs in routes for k, v in needs.items()):
            muxes = {operand: mux for operand, (mux, _) in zip(operands, routes, strict=True)}
            routed.update({name: muxes[operand] for name, operand in sources.items()})
            _check_unpacking(routed, muxes)
            return routed
    raise ValueError(
        f"cannot read {', '.join(operands)} here: an instruction has one read of file A, one of "
        "file B or else an immediate, no signal beside an immediate, and one pm bit"
    )


def _check_unpacking(fields: _Fields, muxes: Mapping[str, int]) -> None:
    unpacked = Mux.R4 if fields.get("pm") else Mux.A
    for operand, mux in muxes.items():
        if fields.get("unpack") and mux == unpacked and "." not in operand:
            raise ValueError(f"{operand} cannot be read both whole and unpacked")


def _routes(operand: str, signal: int) -> list[tuple[int, dict[str, int]]]:
    """Return each mux that could carry an operand, with the fields that this would take."""
    if _NUMBER.match(operand):
        bits = _word(operand)
        codes = [code for code, value in enumerate(isa.SMALL_IMMEDIATES) if value == bits]
        if not codes:
            raise ValueError(f"{operand} is no small immediate: load it with ldi")
        return [(Mux.B, {"sig": isa.Signal.SMALL_IMMEDIATE, "raddr_b": code}) for code in codes]
    name, dot, suffix = operand.partition(".")
    unpack = _look_up(mnemonics.UNPACKS, suffix, "unpack") if dot else 0
    if name in mnemonics.ACCUMULATOR_MUXES and not unpack:
        return [(mnemonics.ACCUMULATOR_MUXES[name], {})]
    if name == "r4":
        return [(Mux.R4, {"pm": 1, "unpack": unpack})]
    places = (
        {} if name in mnemonics.ACCUMULATOR_MUXES else _places(mnemonics.READS, name, "operand")
    )
    routes: list[tuple[int, dict[str, int]]] = []
    if "a" in places:
        routes.append(
            (Mux.A, {"raddr_a": places["a"]} | ({"pm": 0, "unpack": unpack} if dot else {}))
        )
    if "b" in places and not unpack:
        routes.append((Mux.B, {"raddr_b": places["b"], "sig": signal}))
    if not routes:
        raise ValueError(f"only file A and r4 can be unpacked, not {name}")
    return routes


def _load_value(text: str) -> dict[str, int]:
    if not (text.startswith("[") and text.endswith("]")):
        return {"mode": LoadMode.WORD, "immediate": _word(text)}
    lanes = [_integer(lane, -2, 3) for lane in text[1:-1].split(",")]
    if len(lanes) != isa.LANES or (min(lanes) < 0 and max(lanes) > 1):
        raise ValueError("a list needs 16 values, all from 0 to 3 or all from -2 to 1")
    return {
        "mode": LoadMode.SIGNED_LANES if min(lanes) < 0 else LoadMode.UNSIGNED_LANES,
        "immediate": sum((value & 1 | (value & 2) << 15) << n for n, value in enumerate(lanes)),
    }


def _branch(part: _Part, index: int, labels: Mapping[str, int]) -> Branch:
    if not 1 <= len(part.operands) <= 3:
        raise ValueError(f"{part.mnemonic} takes up to two link registers and then a target")
    *links, target = part.operands
    fields = _Fields(rel=int(part.mnemonic == "brr"), immediate=0)
    for suffix in part.suffixes:
        fields.need(suffix, cond=_look_up(mnemonics.BRANCH_CONDS, suffix, "branch condition"))
    places = (_places(mnemonics.WRITES, link, "link register") for link in links)
    fields.update(_write_addresses(dict(zip(("add", "mul"), places, strict=False))))
    for term in map(str.strip, target.split("+")):
        if term in mnemonics.READS:
            address = mnemonics.READS[term].get("a", FILE_REGISTERS)
            if address >= FILE_REGISTERS or "reg" in fields:
                raise ValueError("a branch can add one register, from ra0 to ra31")
            fields.update(reg=1, raddr_a=address)
        elif _NUMBER.match(term):
            fields["immediate"] += _integer(term, -(1 << 31), (1 << 31) - 1)
        else:
            distance = _look_up(labels, term, "label") - (index + 1 + isa.DELAY_SLOTS)
            if not fields["rel"]:
                raise ValueError("a label has no absolute address: use brr")
            fields["immediate"] += distance * isa.INSTRUCTION_BYTES
    return Branch(**fields)


def _operands(part: _Part, count: int) -> list[str]:
    if len(part.operands) != count:
        raise ValueError(f"{part.mnemonic} takes {count} operands, not {len(part.operands)}")
    return part.operands


def _places(registers: Mapping[str, Places], text: str, what: str) -> Places:
    name, at, file = text.partition("@")
    places = _look_up(registers, name, what)
    if at and not (places := {key: address for key, address in places.items() if key == file}):
        raise ValueError(f"{name} is not in file {file!r}")
    return places


def _look_up(table: Mapping[str, T], name: str, what: str) -> T:
    if name not in table:
        raise ValueError(f"unknown {what} {name!r}")
    return table[name]


def _integer(text: str, lowest: int, highest: int) -> int:
    try:
        value = int(text, 0)
    except ValueError:
        raise ValueError(f"{text.strip()!r} is not an integer") from None
    if not lowest <= value <= highest:
        raise ValueError(f"{text.strip()} is not from {lowest} to {highest}")
    return value


def _word(text: str) -> int:
    """Return the bits of an integer, or of a float, which has a decimal point."""
    if "." not in text:
        return _integer(text, -(1 << 31), (1 << 32) - 1) & 0xFFFF_FFFF
    try:
        return int.from_bytes(struct.pack("<f", float(text)), "little")
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a 32-bit float") from None
