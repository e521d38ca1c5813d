"""LLVM's operations on single elements: instructions, intrinsics and the QPU's own functions."""

from __future__ import annotations

from vc4rt.compiler.backend.builder import Builder
from vc4rt.compiler.backend.ir import SIGN, Value
from vc4rt.compiler.backend.lowering import floats, integers
from vc4rt.compiler.backend.lowering.integers import Limbs
from vc4rt.compiler.llvm.module import Instruction, UnsupportedError
from vc4rt.compiler.llvm.types import Type

_SHIFTS = {"shl": "shl", "lshr": "shr", "ashr": "asr"}
_WRAPPING = {"add": integers.add, "sub": integers.subtract, "mul": integers.multiply}


def apply(b: Builder, name: str, made: Instruction, args: list[Limbs]) -> Limbs:
    """Apply an operation, named by its opcode or as its intrinsic is without ``llvm.``."""
    source, target = made.operands[0].type.scalar, made.type.scalar
    for type_ in (source, target):
        if type_.kind == "float" and type_.bits != 32:
            raise UnsupportedError("double" if type_.bits == 64 else "half arithmetic")
    if source.kind == "float":
        return _float(b, name, made, target, [arg[0] for arg in args])
    return _integer(b, name, made, source.bits, args)


def _float(b: Builder, name: str, made: Instruction, target: Type, args: list[Value]) -> Limbs:
    x, y = args[0], args[1 % len(args)]
    match name:
        case "fadd" | "fsub" | "fmul":
            return [b(name, x, y)]
        case "fdiv" if made.flags & {"fast", "afn"}:
            return [floats.divide_roughly(b, x, y)]
        case "fdiv":
            return [floats.divide(b, x, y)]
        case "fneg":
            return [b("xor", x, SIGN)]
        case "fabs":
            return [b("and", x, floats.MAGNITUDE)]
        case "canonicalize":
            return [x]
        case "copysign":
            return [floats.copy_sign(b, x, y)]
        case "fmuladd":
            return [b("fadd", b("fmul", x, y), args[2])]
        case "minnum" | "maxnum" | "minimum" | "maximum" | "minimumnum" | "maximumnum":
            return [floats.extreme(b, f"f{name[:3]}", x, y, nan_wins=name.endswith("imum"))]
        case "fcmp":
            no_nan = bool(
                made.flags & {"fast", "nnan", "afn"}
            )  # see frontend/passes/unspecified.py
            return [floats.compare(b, made.detail, x, y, no_nan)]
        case "is.fpclass":
            return [floats.in_class(b, x, y.nonzero_bits)]
        case "fptosi" | "fptoui":
            return floats.to_integer(b, x, target.bits, signed=name == "fptosi")
        case "fptosi.sat" | "fptoui.sat":
            return floats.to_integer_saturated(b, x, target.bits, signed=name == "fptosi.sat")
    raise UnsupportedError(f"the float operation {name}")


def _integer(b: Builder, name: str, made: Instruction, bits: int, args: list[Limbs]) -> Limbs:
    x, y = args[0], args[1 % len(args)]
    signed = name.startswith("s")
    match name:
        case "add" | "sub" | "mul":
            return integers.resize(b, _WRAPPING[name](b, x, y), bits)
        case "and" | "or" | "xor":
            return [b(name, p, q) for p, q in zip(x, y, strict=True)]
        case "shl" | "lshr" | "ashr":
            return integers.shift(b, _SHIFTS[name], x, y[0], bits)
        case "udiv" | "sdiv" | "urem" | "srem":
            return integers.divide(b, x, y, bits, signed)[name.endswith("rem")]
        case "icmp":
            return [integers.compare(b, made.detail, x, y, bits)]
        case "trunc" | "zext" | "ptrtoint" | "ptrtoaddr" | "inttoptr":
            return integers.resize(b, x, made.type.scalar.bits)
        case "sext":
            return integers.sign_extend(b, x, bits, made.type.scalar.bits)
        case "sitofp" | "uitofp":
            return [floats.from_integer(b, x, bits, signed)]
        case "smin" | "smax" | "umin" | "umax":
            return integers.extreme(b, name[1:], x, y, bits, signed)
        case "scmp" | "ucmp":
            above, below = (integers.less(b, p, q, bits, signed) for p, q in ((y, x), (x, y)))
            return integers.sign_extend(b, [b("sub", above, below)], 32, made.type.scalar.bits)
        case "abs":
            return integers.absolute(b, x, bits)
        case "ctlz":
            return integers.leading_zeros(b, x, bits)
        case "ctpop":
            return integers.population(b, x, bits)
        case "cttz":
            lower = integers.subtract(b, x, integers.constant(b, 1, bits))
            trailing = [b("and", b("not", p), q) for p, q in zip(x, lower, strict=True)]
            return integers.population(b, integers.resize(b, trailing, bits), bits)
        case "bswap" | "bitreverse":
            return _reversed(b, x, bits, 8 if name == "bswap" else 1)
        case "fshl" | "fshr":
            return _funnel_shift(b, name == "fshl", x, y, args[2], bits)
        case "expect":
            return x
        case _ if name.endswith((".sat", ".with.overflow")) and name[1:4] in _WRAPPING:
            return _checked(b, name, x, y, bits)
    raise UnsupportedError(f"the integer operation {name}")


def _reversed(b: Builder, x: Limbs, bits: int, field: int) -> Limbs:
    def limb(n: Value) -> Value:
        for width, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF)):
            if width >= field:
                up, down = b("shl", b("and", n, mask), width), b("and", b("shr", n, width), mask)
                n = b("or", up, down)
        return b("ror", n, 16)

    whole = [limb(n) for n in reversed(x)]
    return integers.shift(b, "shr", whole, b.const(-bits % 32), bits)


def _funnel_shift(b: Builder, left: bool, high: Limbs, low: Limbs, by: Limbs, bits: int) -> Limbs:
    if high == low and bits == 32:
        return [b("ror", low[0], b("sub", 0, by[0]) if left else by[0])]
    amount = integers.divide(b, by, integers.constant(b, bits, bits), bits, False)[1][0]
    rest = b("sub", bits - 1, amount)
    if left:
        low = integers.shift(b, "shr", low, b.true, bits)
    else:
        high, amount, rest = integers.shift(b, "shl", high, b.true, bits), rest, amount
    parts = integers.shift(b, "shl", high, amount, bits), integers.shift(b, "shr", low, rest, bits)
    return [b("or", p, q) for p, q in zip(*parts, strict=True)]


def _narrow_saturated(
    b: Builder, operation: str, x: Limbs, y: Limbs, bits: int, signed: bool
) -> Value:
    """A word holds the exact sum or difference, which then only needs clamping."""
    if signed:
        exact = b(operation, *(integers.sign_filled(b, n, bits)[0] for n in (x, y)))
        return b("min", b("max", exact, -1 << bits - 1), (1 << bits - 1) - 1)
    exact = b(operation, x[0], y[0])
    return b("min", exact, (1 << bits) - 1) if operation == "add" else b("max", exact, 0)


def _checked(b: Builder, name: str, x: Limbs, y: Limbs, bits: int) -> Limbs:
    """Return a saturated result, or a wrapped one followed by whether it overflowed."""
    signed, operation = name[0] == "s", name[1:4]
    if name.endswith(".sat") and bits < 32:
        return integers.resize(b, [_narrow_saturated(b, operation, x, y, bits, signed)], bits)
    result = integers.resize(b, _WRAPPING[operation](b, x, y), bits)
    if operation == "mul":

        def widen(n: Limbs) -> Limbs:
            extended = integers.sign_extend(b, n, bits, 2 * bits) if signed else n
            return integers.resize(b, extended, 2 * bits)

        exact = integers.resize(b, integers.multiply(b, widen(x), widen(y)), 2 * bits)
        overflow = b.negate(integers.equal(b, exact, widen(result)))
    elif signed:
        turned = b("xor", x[-1], result[-1])
        other = b("xor", y[-1], result[-1] if operation == "add" else x[-1])
        overflow = integers.is_negative(b, [b("and", turned, other)], bits)
    else:
        overflow = integers.less(b, *((result, x) if operation == "add" else (x, y)), bits, False)
    if name.endswith("overflow"):
        return [*result, overflow]
    limit = integers.constant(b, -(operation == "add"), bits)
    if signed:
        lowest, highest = (integers.constant(b, (1 << bits - 1) - n, bits) for n in (0, 1))
        limit = integers.select(b, integers.is_negative(b, x, bits), lowest, highest)
    return integers.select(b, overflow, limit, result)
