"""LLVM's operations on scalars, and its intrinsics, in terms of the bytecode's."""

from __future__ import annotations

from functools import reduce

from vc4rt.compiler.llvm.module import Instruction, UnsupportedError
from vc4rt.compiler.llvm.types import Type
from vc4rt_qpu_sim.sanitizer.bytecode import Op, Relation
from vc4rt_qpu_sim.sanitizer.emitter import Cells, Emitter, scalars

_SIGN = 1 << 31
_PLAIN = {"add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr"}
_PLAIN |= {"and", "or", "xor", "ctlz", "ctpop"}
_RELATIONS = {"eq": 1, "gt": 2, "ge": 3, "lt": 4, "le": 5, "ne": 6}  # as sets of `Relation`
_WHOLE_PREDICATES = {"false": 0, "ord": 7, "uno": 8, "true": 15}
# The first bit pattern of each class of llvm.is.fpclass, and the bits of that class for each sign.
_CLASSES = (
    *((0, 6, 5), (1, 7, 4), (1 << 23, 8, 3)),
    *((0x7F800000, 9, 2), (0x7F800001, 0, 0), (0x7FC00000, 1, 1)),
)


def apply(e: Emitter, name: str, made: Instruction, args: list[int]) -> Cells:
    """Apply an operation, named by its opcode or as its intrinsic is without ``llvm.``."""
    source, target = made.operands[0].type.scalar, made.type.scalar
    if any(type_.kind == "float" and type_.bits != 32 for type_ in (source, target)):
        raise UnsupportedError("arithmetic on floats of other than 32 bits")
    if source.kind == "float":
        return [_float(e, name, made, args)]
    if name[1:4] in ("add", "sub", "mul") and "." in name:
        return _checked(e, name, source.bits, *args)
    return [_integer(e, name, made, source.bits, args)]


def bitcast(e: Emitter, cells: Cells, source: Type, target: Type) -> Cells:
    have, want = source.scalar.bits, target.scalar.bits
    if have == want:
        return cells
    result = []
    for start in range(0, want * len(scalars(target)), want):
        pieces = []
        for index in range(start // have, (start + want - 1) // have + 1):
            piece, shift = cells[index], index * have - start
            if shift < 0:
                piece = e.integer(Op.LSHR, have, piece, e.constant(-shift, have))
            piece = e.resize(piece, have, want)
            if shift > 0:
                piece = e.integer(Op.SHL, want, piece, e.constant(shift, want))
            pieces.append(piece)
        result.append(reduce(lambda a, b: e.integer(Op.OR, want, a, b), pieces))
    return result


def _compare(e: Emitter, predicate: str, bits: int, x: int, y: int) -> int:
    if predicate[1] == "g":
        predicate, x, y = predicate.replace("g", "l"), y, x
    return e.integer(Op[predicate.upper()], bits, x, y)


def _extreme(e: Emitter, name: str, bits: int, x: int, y: int) -> int:
    first_wins = _compare(e, name[0] + ("lt" if name.endswith("min") else "gt"), bits, x, y)
    return e.select(first_wins, x, y, bits)


def _integer(e: Emitter, name: str, made: Instruction, bits: int, args: Cells) -> int:
    x, y, target_bits = args[0], args[1 % len(args)], made.type.scalar.bits

    def do(op: Op, a: int, b: int | None = None) -> int:
        return e.integer(op, bits, a, b)

    def number(value: int) -> int:
        return e.constant(value, bits)

    match name:
        case _ if name in _PLAIN:
            return do(Op[name.upper()], x, x if name == "ctlz" else y)
        case "icmp":
            return _compare(e, made.detail, bits, x, y)
        case "trunc" | "zext" | "sext" | "ptrtoint" | "ptrtoaddr" | "inttoptr":
            return e.resize(x, bits, target_bits, signed=name == "sext")
        case "sitofp" | "uitofp":
            return e.emit(Op.TO_FLOAT, e.new(), x, bits=bits, mode=name == "sitofp")
        case "smin" | "smax" | "umin" | "umax":
            return _extreme(e, name, bits, x, y)
        case "scmp" | "ucmp":
            above, below = (_compare(e, name[0] + how, bits, x, y) for how in ("gt", "lt"))
            return e.resize(e.integer(Op.SUB, 8, above, below), 8, target_bits, signed=True)
        case "abs":
            return _extreme(e, "smax", bits, x, do(Op.SUB, number(0), x))
        case "cttz":
            return do(Op.CTPOP, do(Op.AND, do(Op.XOR, x, number(-1)), do(Op.SUB, x, number(1))))
        case "bswap" | "bitreverse":
            width, result = 8 if name == "bswap" else 1, number(0)
            for at in range(0, bits, width):
                field = do(Op.AND, do(Op.LSHR, x, number(at)), number((1 << width) - 1))
                result = do(Op.OR, do(Op.SHL, result, number(width)), field)
            return result
        case "fshl" | "fshr":
            amount = do(Op.UREM, args[2], number(bits))
            rest = do(Op.SUB, number(bits - 1), amount)
            if name == "fshl":
                y = do(Op.LSHR, y, number(1))
            else:
                x, amount, rest = do(Op.SHL, x, number(1)), rest, amount
            return do(Op.OR, do(Op.SHL, x, amount), do(Op.LSHR, y, rest))
        case "expect":
            return x
    raise UnsupportedError(f"the integer operation {name}")


def _checked(e: Emitter, name: str, bits: int, x: int, y: int) -> Cells:
    """Return a saturated result, or a wrapped one followed by whether it overflowed."""
    if (wide := 2 * bits) > 128:
        raise UnsupportedError(f"the operation {name} on {bits} bits")
    signed = name[0] == "s"
    exact = e.integer(
        Op[name[1:4].upper()], wide, *(e.resize(n, bits, wide, signed) for n in (x, y))
    )
    if name.endswith("overflow"):
        result = e.resize(exact, wide, bits)
        return [result, e.integer(Op.NE, wide, exact, e.resize(result, bits, wide, signed))]
    lowest, highest = -signed << bits - 1, (1 << bits - signed) - 1
    exact = _extreme(e, "smax", wide, exact, e.constant(lowest, wide))
    return [e.resize(_extreme(e, "smin", wide, exact, e.constant(highest, wide)), wide, bits)]


def _float(e: Emitter, name: str, made: Instruction, args: Cells) -> int:
    x, y, bits = args[0], args[1 % len(args)], made.type.scalar.bits

    def masked(op: Op, value: int, mask: int) -> int:
        return e.integer(op, 32, value, e.constant(mask, 32))

    def is_nan(value: int) -> int:
        return e.float(Op.FCMP, value, mode=Relation.UNORDERED)

    match name:
        case "fadd" | "fsub" | "fmul" | "fdiv":
            return e.float(Op[name.upper()], x, y)
        case "fneg":
            return masked(Op.XOR, x, _SIGN)
        case "fabs":
            return masked(Op.AND, x, ~_SIGN)
        case "canonicalize":
            return x
        case "copysign":
            return e.integer(Op.OR, 32, masked(Op.AND, x, ~_SIGN), masked(Op.AND, y, _SIGN))
        case "fmuladd":
            return e.float(Op.FADD, e.float(Op.FMUL, x, y), args[2])
        case "minnum" | "maxnum" | "minimum" | "maximum" | "minimumnum" | "maximumnum":
            for_x, for_y = (x, y) if name.endswith("imum") else (y, x)
            result = e.select(is_nan(x), for_x, e.float(Op[f"F{name[:3].upper()}"], x, y), 32)
            return e.select(is_nan(y), for_y, result, 32)
        case "fcmp":
            if (relations := _WHOLE_PREDICATES.get(made.detail)) is None:
                relations = _RELATIONS[made.detail[1:]] | 8 * (made.detail[0] == "u")
            return e.float(Op.FCMP, x, y, relations)
        case "is.fpclass":
            return _in_class(e, x, y)
        case "fptosi" | "fptoui":
            return e.emit(Op.TO_INTEGER, e.new(bits), x, bits=bits, mode=name == "fptosi")
        case "fptosi.sat" | "fptoui.sat":
            signed = name == "fptosi.sat"
            result, end = _float(e, name[:6], made, args), 127 + bits - signed << 23
            for relations, bound, limit in (
                (Relation.GREATER | Relation.EQUAL, end, (1 << bits - signed) - 1),
                (Relation.LESS | Relation.EQUAL, (end | _SIGN) * signed, -signed << bits - 1),
                (Relation.UNORDERED, 0, 0),
            ):
                outside = e.float(Op.FCMP, x, e.constant(bound), relations)
                result = e.select(outside, e.constant(limit, bits), result, bits)
            return result
    raise UnsupportedError(f"the float operation {name}")


def _in_class(e: Emitter, x: int, classes: int) -> int:
    size = e.integer(Op.AND, 32, x, e.constant(_SIGN - 1))
    negative, bit = e.integer(Op.SLT, 32, x, e.constant(0)), e.constant(0)
    for start, if_positive, if_negative in _CLASSES:
        this = e.select(negative, e.constant(if_negative), e.constant(if_positive), 32)
        bit = e.select(e.integer(Op.ULE, 32, e.constant(start), size), this, bit, 32)
    return e.resize(e.integer(Op.LSHR, 32, classes, bit), 32, 1)
