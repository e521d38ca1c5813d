"""The float operations that the QPU lacks, or does otherwise than IEEE 754."""

from __future__ import annotations

from itertools import groupby

from vc4rt.compiler.backend.builder import NEVER_NAN, Builder
from vc4rt.compiler.backend.ir import SIGN, Value
from vc4rt.compiler.backend.lowering import integers
from vc4rt.compiler.backend.lowering.integers import Limbs
from vc4rt.compiler.llvm.module import UnsupportedError

MAGNITUDE = 0x7FFFFFFF
INFINITY = 0x7F800000
_NAN = 0x7FC00000
_MANTISSA = 0x007FFFFF
_ONE = 0x3F800000
_SIGN_MASKS = {"and": MAGNITUDE, "xor": SIGN}  # with which these change only the sign


def _may_be_nan(x: Value, depth: int = 4) -> bool:
    """The QPU's arithmetic never makes a NaN, so most comparisons need no test for one."""
    if x.op in NEVER_NAN or x.nonzero_bits & MAGNITUDE <= INFINITY:
        return False
    sign_only = x.op in _SIGN_MASKS and x.args[1].constant == _SIGN_MASKS[x.op]
    sources = x.args[:1] if sign_only else x.args[-2:]
    if depth and (sign_only or x.op in ("select", "fmin", "fmax")):
        return any(_may_be_nan(source, depth - 1) for source in sources)
    return True


def _any_nan(b: Builder, *values: Value) -> Value:
    suspects = [x for x in values if _may_be_nan(x)]
    if not suspects:
        return b.false
    sizes = [b("and", x, MAGNITUDE) for x in suspects]
    return b("gt", b("max", sizes[0], sizes[-1]), INFINITY)


def compare(b: Builder, predicate: str, x: Value, y: Value, assume_numbers: bool) -> Value:
    if predicate in ("true", "false"):
        return b.const(int(predicate == "true"))
    unordered = b.false if assume_numbers else _any_nan(b, x, y)
    if predicate in ("ord", "uno"):
        return b("xor", unordered, int(predicate == "ord"))
    relation = predicate[1:]
    if relation in ("eq", "ne"):
        if y.op == "const" and y.number & MAGNITUDE:
            holds = b("eq", x, y)
        elif y.op == "const":
            holds = b("eq", b("shl", x, 1), 0)
        else:
            holds = b("or", b("eq", x, y), b("eq", b("shl", b("or", x, y), 1), 0))
        if predicate in ("oeq", "une") and not (_may_be_nan(x) and _may_be_nan(y)):
            unordered = b.false  # a NaN's bits already differ from any number's
    else:
        holds = b("fgt", x, y) if relation in ("gt", "le") else b("fgt", y, x)
    holds = b("xor", holds, int(relation in ("ne", "le", "ge")))
    return b.select(unordered, int(predicate[0] == "u"), holds)


def in_class(b: Builder, x: Value, classes: int) -> Value:
    """Test for the classes of ``llvm.is.fpclass``, each of which is a range of bit patterns."""
    size = b("and", x, MAGNITUDE)
    starts = (0, 1, _MANTISSA + 1, INFINITY, INFINITY + 1, _NAN, SIGN)

    def among(*bits: int) -> Value:
        """Take the bits for zero, denormal, normal, infinite and the two kinds of NaN."""
        found = b.false
        for wanted, group in groupby(range(6), lambda n: classes >> bits[n] & 1):
            run = list(group)
            low, high = starts[run[0]], starts[run[-1] + 1]
            if wanted:
                found = b("or", found, b("ltu", b("sub", size, low), high - low))
        return found

    return b.select(b("gt", 0, x), among(5, 4, 3, 2, 0, 1), among(6, 7, 8, 9, 0, 1))


def extreme(b: Builder, op: str, x: Value, y: Value, nan_wins: bool) -> Value:
    """Return the ``fmin`` or the ``fmax``, where a NaN either spreads or is passed over."""
    result = b.select(_any_nan(b, x), x if nan_wins else y, b(op, x, y))
    return b.select(_any_nan(b, y), y if nan_wins else x, result)


def copy_sign(b: Builder, x: Value, sign: Value) -> Value:
    return b("or", b("and", x, MAGNITUDE), b("and", sign, SIGN))


def _reciprocal(b: Builder, x: Value) -> Value:
    estimate = b("recip", x)
    return b("fmul", estimate, b("fsub", 2.0, b("fmul", x, estimate)))


def divide(b: Builder, x: Value, y: Value) -> Value:
    """Divide to within 1 ulp, and exactly if the quotient is a float. Denormals count as zero."""
    # Divide the mantissas, as floats from 1 to 2. Their low 24 bits are the same mantissas as
    # integers, hidden bit and all, which give the exact remainder to correct the estimate with.
    top, bottom = (b("or", b("and", n, _MANTISSA), _ONE) for n in (x, y))
    reciprocal = _reciprocal(b, bottom)
    estimate = b("ftoi", b("fmul", b("fmul", top, 2.0**23), reciprocal))
    remainder = b("sub", b("shl", top, 23), b("mul24", estimate, bottom))
    correction = b("fmul", b("itof", remainder), b("fmul", reciprocal, 2.0**-23))
    half_ulp = b.select(b("gt", bottom, top), 0.25, 0.5)  # so that truncation rounds to nearest
    scaled = b("fadd", b("itof", estimate), b("fadd", correction, half_ulp))

    top_exponent, bottom_exponent = (b("shr", b("and", n, MAGNITUDE), 23) for n in (x, y))
    scale = b("sub", b("sub", top_exponent, bottom_exponent), 23)
    exponent = b("add", b("shr", scaled, 23), scale)
    size = b("add", scaled, b("shl", scale, 23))
    infinite = b("or", b("eq", top_exponent, 255), b("eq", bottom_exponent, 0))
    zero = b("or", b("eq", top_exponent, 0), b("eq", bottom_exponent, 255))
    size = b.select(b("gt", exponent, 254), INFINITY, b.select(b("gt", exponent, 0), size, 0))
    size = b.select(infinite, b.select(zero, _NAN, INFINITY), b.select(zero, 0, size))
    return b.select(_any_nan(b, x, y), _NAN, b("or", size, b("and", b("xor", x, y), SIGN)))


def divide_roughly(b: Builder, x: Value, y: Value) -> Value:
    """Divide as relaxed maths allows: to a few ulp, for divisors in the normal range."""
    first = _reciprocal(b, y)
    quotient = b("fmul", x, first)
    return b("fadd", quotient, b("fmul", first, b("fsub", x, b("fmul", quotient, y))))


def from_integer(b: Builder, x: Limbs, bits: int, signed: bool) -> Value:
    if not signed:
        return integers.to_float(b, x)
    if bits <= 32:
        return b("itof", integers.sign_filled(b, x, bits)[0])
    size = integers.to_float(b, integers.absolute(b, x, bits))
    return b("or", size, b("and", integers.sign_filled(b, x, bits)[-1], SIGN))


def to_integer(b: Builder, x: Value, bits: int, signed: bool) -> Limbs:
    if bits > integers.WIDEST_FLOAT:
        raise UnsupportedError(f"conversion of a float to an integer of {bits} bits")
    if bits < 32:
        return integers.resize(b, [b("ftoi", x)], bits)
    if not signed:
        return integers.resize(b, integers.from_float(b, x, -(-bits // 32)), bits)
    if bits == 32:
        # Sources differ on what ftoi makes of -2**31.
        return [b.select(b("ltu", x, -(2.0**31)), b("ftoi", x), SIGN)]
    size = to_integer(b, b("and", x, MAGNITUDE), bits, signed=False)
    return integers.negate_if(b, b("gt", 0, x), size, bits)


def to_integer_saturated(b: Builder, x: Value, bits: int, signed: bool) -> Limbs:
    """LLVM makes this of a conversion that is then clamped."""
    result = to_integer(b, x, bits, signed)
    end = 1 << bits - signed
    lowest = -end if signed else 0
    for outside, limit in (
        (b.negate(b("fgt", float(end) if end < 2**128 else INFINITY, x)), end - 1),
        (b("fgt", float(lowest), x), lowest),
        (_any_nan(b, x), 0),
    ):
        result = integers.select(b, outside, integers.constant(b, limit, bits), result)
    return result
