"""Integers of any width, on a machine with 32-bit lanes, a 24-bit multiply and no divide.

An integer is a list of 32-bit limbs, lowest first, whose bits above its width are zero.
"""

from __future__ import annotations

from functools import reduce
from itertools import pairwise

from vc4rt.compiler.backend.builder import Builder, Source
from vc4rt.compiler.backend.ir import SIGN, WORD, Value
from vc4rt.compiler.llvm.module import UnsupportedError

Limbs = list[Value]
WIDEST_FLOAT = 128  # bits of the integers that a float can approximate, as for a long long


def constant(b: Builder, number: int, bits: int) -> Limbs:
    return [b.const(number % (1 << bits) >> at) for at in range(0, bits, 32)]


def resize(b: Builder, x: Limbs, bits: int) -> Limbs:
    """Truncate, or extend with zeros."""
    count = -(-bits // 32)
    *low, top = (x + [b.false] * count)[:count]
    return [*low, b("and", top, WORD >> -bits % 32)]


def sign_filled(b: Builder, x: Limbs, bits: int) -> Limbs:
    """Return ``x`` with its sign copied through the rest of its top limb."""
    spare = -bits % 32
    if not x[-1].nonzero_bits << spare & SIGN:
        return x
    top = x[-1]
    if bits == 1:
        return [b.select(top, WORD, 0)]
    return [*x[:-1], b("asr", b("shl", top, spare), spare)]


def sign_extend(b: Builder, x: Limbs, bits: int, to: int) -> Limbs:
    x = sign_filled(b, x, bits)
    return resize(b, x + [b("asr", x[-1], 31)] * (to // 32), to)


def is_negative(b: Builder, x: Limbs, bits: int) -> Value:
    return b("gt", 0, b("shl", x[-1], -bits % 32))


def select(b: Builder, condition: Value, yes: Limbs, no: Limbs) -> Limbs:
    return [b.select(condition, y, n) for y, n in zip(yes, no, strict=True)]


def add(b: Builder, x: Limbs, y: Limbs) -> Limbs:
    """Add whole limbs; like `subtract` and `multiply`, this leaves the top one unmasked."""
    total, carry = [], b.false
    for p, q in zip(x, y, strict=True):
        partial = b("add", p, q)
        total.append(b.select(carry, b("add", partial, 1), partial))
        wrapped = b("ltu", partial, p) if p.nonzero_bits + q.nonzero_bits > WORD else b.false
        carry = b("or", wrapped, b("and", carry, b("eq", partial, WORD)))
    return total


def subtract(b: Builder, x: Limbs, y: Limbs) -> Limbs:
    difference, borrow = [], b.false
    for p, q in zip(x, y, strict=True):
        partial = b("sub", p, q)
        difference.append(b.select(borrow, b("sub", partial, 1), partial))
        borrow = b("or", b("ltu", p, q), b("and", borrow, b("eq", p, q)))
    return difference


def negate_if(b: Builder, condition: Value, x: Limbs, bits: int) -> Limbs:
    return select(b, condition, resize(b, subtract(b, constant(b, 0, bits), x), bits), x)


def absolute(b: Builder, x: Limbs, bits: int) -> Limbs:
    if bits > 32:
        return negate_if(b, is_negative(b, x, bits), x, bits)
    (filled,) = sign_filled(b, x, bits)
    return resize(b, [b("max", filled, b("sub", 0, filled))], bits)


def equal(b: Builder, x: Limbs, y: Limbs) -> Value:
    if len(x) == 1:
        return b("eq", x[0], y[0])
    differences = (b("xor", p, q) for p, q in zip(x, y, strict=True))
    return b("eq", reduce(lambda p, q: b("or", p, q), differences), 0)


def less(b: Builder, x: Limbs, y: Limbs, bits: int, signed: bool) -> Value:
    if signed:
        x, y = sign_filled(b, x, bits), sign_filled(b, y, bits)
    below = b("gt", y[-1], x[-1]) if signed else b("ltu", x[-1], y[-1])
    if len(x) == 1:
        return below
    return b.select(b("eq", x[-1], y[-1]), less(b, x[:-1], y[:-1], 0, False), below)


def compare(b: Builder, predicate: str, x: Limbs, y: Limbs, bits: int) -> Value:
    if predicate in ("eq", "ne"):
        return b("xor", equal(b, x, y), int(predicate == "ne"))
    if predicate[1:] in ("gt", "le"):
        x, y = y, x
    return b("xor", less(b, x, y, bits, predicate[0] == "s"), int(predicate[2] == "e"))


def extreme(b: Builder, op: str, x: Limbs, y: Limbs, bits: int, signed: bool) -> Limbs:
    """Return the ``min`` or the ``max``."""
    if bits <= 32 and (signed or not (x[0].nonzero_bits | y[0].nonzero_bits) & SIGN):
        if signed:
            x, y = sign_filled(b, x, bits), sign_filled(b, y, bits)
        return resize(b, [b(op, x[0], y[0])], bits)
    return select(b, less(b, x, y, bits, signed), *((x, y) if op == "min" else (y, x)))


def shift(b: Builder, op: str, x: Limbs, amount: Value, bits: int) -> Limbs:
    """Apply ``shl``, ``shr`` or ``asr``."""
    if op == "asr":
        x = sign_filled(b, x, bits)
    fill = b("asr", x[-1], 31) if op == "asr" else b.false
    toward, away = ("shl", "shr") if op == "shl" else ("shr", "shl")
    # Order the limbs so that bits always move toward the start of the list.
    limbs = x[::-1] if op == "shl" else x
    moved = [
        b("or", b(toward, limb, amount), b(away, b(away, behind, 1), b("not", amount)))
        for limb, behind in pairwise(limbs)
    ] + [b(op, limbs[-1], amount)]
    for step in (1 << n for n in range((len(x) - 1).bit_length())):
        by_limbs = b.nonzero(b("and", amount, 32 * step))
        moved = select(b, by_limbs, moved[step:] + [fill] * step, moved)
    return resize(b, moved[::-1] if op == "shl" else moved, bits)


def leading_zeros(b: Builder, x: Limbs, bits: int) -> Limbs:
    count = b("clz", x[0])
    for limb in x[1:]:
        count = b.select(b("eq", limb, 0), b("add", count, 32), b("clz", limb))
    return resize(b, [b("sub", count, -bits % 32)], bits)


def population(b: Builder, x: Limbs, bits: int) -> Limbs:
    total = b.false
    for n in x:
        n = b("sub", n, b("and", b("shr", n, 1), 0x55555555))
        n = b("add", b("and", n, 0x33333333), b("and", b("shr", n, 2), 0x33333333))
        n = b("and", b("add", n, b("shr", n, 4)), 0x0F0F0F0F)
        n = b("add", n, b("shr", n, 8))
        total = b("add", total, b("and", b("add", n, b("shr", n, 16)), 63))
    return resize(b, [total], bits)


def product(b: Builder, p: Source, q: Source) -> Value:
    """Return the low 32 bits of a product."""
    p, q = b.const(p), b.const(q)
    if p.op == "const":
        p, q = q, p
    if "mul" in b.native:
        return b("mul", p, q)
    if (n := q.constant) is not None:
        if n.bit_count() == 1:
            return b("shl", p, n.bit_length() - 1)
        if p.nonzero_bits >> 24 and n.bit_count() == 2:
            return b("add", product(b, p, n & -n), product(b, p, n & n - 1))
        if n & SIGN and -n & WORD < 1 << 24:
            return b("sub", 0, product(b, p, -n))
    cross = b("add", b("mul24", b("shr", p, 24), q), b("mul24", p, b("shr", q, 24)))
    return b("add", b("mul24", p, q), b("shl", cross, 24))


def wide_product(b: Builder, p: Value, q: Value) -> Limbs:
    if p.nonzero_bits * q.nonzero_bits <= WORD:
        return [product(b, p, q), b.false]
    (p0, p1), (q0, q1) = ((b("and", n, 0xFFFF), b("shr", n, 16)) for n in (p, q))
    low = b("mul24", p0, q0)
    middle = b("add", b("mul24", p1, q0), b("shr", low, 16))
    other = b("add", b("mul24", p0, q1), b("and", middle, 0xFFFF))
    high = b("add", b("add", b("mul24", p1, q1), b("shr", middle, 16)), b("shr", other, 16))
    return [b("or", b("shl", other, 16), b("and", low, 0xFFFF)), high]


def multiply(b: Builder, x: Limbs, y: Limbs) -> Limbs:
    total = [b.false] * len(x)
    for i, p in enumerate(x):
        for j, q in enumerate(y[: len(x) - i]):
            term = [product(b, p, q)] if i + j == len(x) - 1 else wide_product(b, p, q)
            total = add(b, total, ([b.false] * (i + j) + term + [b.false] * len(x))[: len(x)])
    return total


def to_float(b: Builder, x: Limbs) -> Value:
    """Convert an unsigned integer. Each step truncates, and together they truncate just once."""
    *lower, top = x
    halved = b("itof", b("shr", top, 1))
    result = b.select(b("gt", 0, top), b("fadd", halved, halved), b("itof", top))
    if not lower or not top.nonzero_bits:
        return to_float(b, lower) if lower else result
    return b("fadd", b("fmul", result, 2.0 ** (32 * len(lower))), to_float(b, lower))


def from_float(b: Builder, f: Value, limbs: int) -> Limbs:
    """Convert a float that is not negative, and fits, toward zero."""
    if limbs > 1:
        (high,) = from_float(b, b("fmul", f, 2.0 ** (32 - 32 * limbs)), 1)
        rest = b("fsub", f, to_float(b, [b.false] * (limbs - 1) + [high]))
        return [*from_float(b, rest, limbs - 1), high]
    doubled = b("shl", b("ftoi", b("fmul", f, 0.5)), 1)
    return [b.select(b("fgt", 2.0**30, f), b("ftoi", f), doubled)]


def divide(b: Builder, x: Limbs, y: Limbs, bits: int, signed: bool) -> tuple[Limbs, Limbs]:
    """Return the quotient and the remainder. A zero divisor gives some value and no trap."""
    if bits > WIDEST_FLOAT:
        raise UnsupportedError(f"division of integers of over {WIDEST_FLOAT} bits")
    if signed:
        x_negative, y_negative = is_negative(b, x, bits), is_negative(b, y, bits)
        quotient, rest = divide(b, absolute(b, x, bits), absolute(b, y, bits), bits, False)
        signs_differ = b("xor", x_negative, y_negative)
        return negate_if(b, signs_differ, quotient, bits), negate_if(b, x_negative, rest, bits)
    if len(x) > 1 and not x[-1].nonzero_bits and not y[-1].nonzero_bits:
        quotient, rest = divide(b, x[:-1], y[:-1], 32 * len(x) - 32, False)
        return [*quotient, b.false], [*rest, b.false]
    if "udiv" in b.native and len(x) == 1:
        return resize(b, [b("udiv", x[0], y[0])], bits), resize(b, [b("urem", x[0], y[0])], bits)
    if (n := y[0].constant) and n.bit_count() == 1 and not any(limb.nonzero_bits for limb in y[1:]):
        rest = resize(b, [b("and", x[0], n - 1)], bits)
        return shift(b, "shr", x, b.const(n.bit_length() - 1), bits), rest
    if len(x) == 1 and y[0].constant:
        by_constant = _divide_by_constant(b, x[0], y[0].number)
        return [by_constant], resize(b, [b("sub", x[0], product(b, by_constant, y[0]))], bits)

    # Each round multiplies by a reciprocal that is low by at most 2**-18. So the remainder never
    # goes negative, it loses 17 bits or more, and at the end at most one divisor is left in it.
    def scaled(n: Limbs) -> Value:
        """The reciprocal of the greatest divisors would underflow."""
        return b("fmul", to_float(b, n), 2.0**-32) if bits > 96 else to_float(b, n)

    divisor = scaled(y)
    estimate = b("recip", divisor)
    reciprocal = b("fmul", estimate, b("fsub", 2 - 2.0**-20, b("fmul", divisor, estimate)))
    quotient, rest = constant(b, 0, bits), x
    for left in range(32 * (len(x) - 1) + x[-1].nonzero_bits.bit_length(), 0, -17):
        ratio = b("fmul", scaled(rest), reciprocal)
        if left < 24:
            step = [b("and", b("ftoi", ratio), 0xFFFFFF)]
        else:
            step = from_float(b, ratio, -(-left // 32))
        step = resize(b, step, 32 * len(x))
        quotient, rest = add(b, quotient, step), subtract(b, rest, multiply(b, step, y))
    done = less(b, rest, y, bits, False)
    quotient = select(b, done, quotient, add(b, quotient, constant(b, 1, bits)))
    return resize(b, quotient, bits), resize(b, select(b, done, rest, subtract(b, rest, y)), bits)


def _divide_by_constant(b: Builder, x: Value, divisor: int) -> Value:
    """Multiply by a rounded-up reciprocal, after Granlund and Montgomery."""
    scale = (divisor - 1).bit_length()
    width = x.nonzero_bits.bit_length()
    if width <= 15 and width + scale < 32:
        return b("shr", b("mul24", x, (1 << width + scale) // divisor + 1), width + scale)
    if width <= 31:
        return b("shr", wide_product(b, x, b.const((1 << 31 + scale) // divisor + 1))[1], scale - 1)
    high = wide_product(b, x, b.const((1 << 32 + scale) // divisor + 1))[1]
    return b("shr", b("add", high, b("shr", b("sub", x, high), 1)), scale - 1)
