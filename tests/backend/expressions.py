"""Random integer expressions, each written twice: in OpenCL C and in Python.

None has undefined behaviour. The Python shares nothing with any compiler, so it is the oracle.
"""

from typing import NamedTuple


class Type(NamedTuple):
    name: str
    bits: int
    signed: bool

    @property
    def wide(self):
        """The type in which its arithmetic wraps without overflowing."""
        return "ulong" if self.bits == 64 else "uint"

    @property
    def dtype(self):
        return f"<{'i' if self.signed else 'u'}{self.bits // 8}"

    @property
    def limits(self):
        return -self.signed << self.bits - 1, (1 << self.bits - self.signed) - 1

    def wrap(self, number):
        low = self.limits[0]
        return (int(number) - low) % (1 << self.bits) + low

    def clamp(self, number):
        return min(max(number, self.limits[0]), self.limits[1])


TYPES = [
    Type("u" * (not signed) + name, bits, signed)
    for name, bits in (("char", 8), ("short", 16), ("int", 32), ("long", 64))
    for signed in (True, False)
]
INT, UINT, _, ULONG = TYPES[4:]


class Code(NamedTuple):
    c: str
    py: str


def cast(type_, code):
    return Code(f"(({type_.name})({code.c}))", f"T_{type_.name}.wrap({code.py})")


def divide(a, b):
    """Return C's quotient and remainder."""
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return [quotient, a - quotient * b]


def _rotate(a, b, bits):
    a %= 1 << bits
    return a << b % bits | a >> bits - b % bits


ORACLE = {f"T_{type_.name}": type_ for type_ in TYPES} | {"rotate": _rotate}
ORACLE["divide"] = lambda a, b: divide(a, 1 if b in (0, -1) else b)
PRELUDE = "#define SAFE(b) ((b) == 0 || ((b) < 0 && (b) == -1) ? 1 : (b))\n"

# Operands a and b have the result's type t, and w is its wide type. All results are then cast to t.
_SHARED = ("&", "|", "^", "<", "<=", "==", "!=", ">")
_OPERATIONS = [
    *[(f"({{w}}){{a}} {op} ({{w}}){{b}}", f"{{a}} {op} {{b}}") for op in "+++--**"],
    *[(f"{{a}} {op} {{b}}",) * 2 for op in (*_SHARED, "^")],
    ("({w}){a} << ({b} & {top})", "{a} << ({b} & {top})"),
    ("{a} >> ({b} & {top})", "{a} >> ({b} & {top})"),
    ("~{a}", "~{a}"),
    ("{a} && {b}", "bool({a} and {b})"),
    ("min({a}, {b})", "min({a}, {b})"),
    ("max({a}, {b})", "max({a}, {b})"),
]
_RARE_OPERATIONS = [
    ("{a} / SAFE({b})", "divide({a}, {b})[0]"),
    (
        "{a} % SAFE({b})",
        "divide({a}, {b})[1]",
    ),
    ("abs({a})", "abs({a})"),
    ("clz({a})", "{bits} - ({a} % 2**{bits}).bit_length()"),
    ("popcount({a})", "({a} % 2**{bits}).bit_count()"),
    ("mul_hi({a}, {b})", "{a} * {b} >> {bits}"),
    ("hadd({a}, {b})", "{a} + {b} >> 1"),
    ("add_sat({a}, {b})", "T_{t}.clamp({a} + {b})"),
    ("sub_sat({a}, {b})", "T_{t}.clamp({a} - {b})"),
    ("rotate({a}, {b})", "rotate({a}, {b}, {bits})"),
    # Small whole numbers, on which floats are exact however they round.
    ("(int)((float)({a} & 511) * (float)({b} & 63) - 77.0f)", "({a} & 511) * ({b} & 63) - 77"),
    ("(float)(short){a} < (float)(char){b}", "T_short.wrap({a}) < T_char.wrap({b})"),
]


class Expressions:
    """``leaves`` holds functions that take a depth and return code that reads something."""

    def __init__(self, rng, types):
        self.rng, self.types, self.leaves = rng, types, []

    def constant(self, type_):
        rng = self.rng
        edge = (1 << rng.randrange(type_.bits + 1)) + rng.randint(-1, 1)
        n = type_.wrap(rng.choice([rng.randint(-17, 33), edge, rng.getrandbits(type_.bits)]))
        literal = f"{n % (1 << type_.bits)}u{'l' * (type_.bits == 64)}"
        return Code(f"(({type_.name}){literal})", f"({n})")

    def of(self, type_, depth=2):
        rng = self.rng
        if depth <= 0 or rng.random() < 0.15:
            return cast(type_, rng.choice(self.leaves)(depth - 1))
        if rng.random() < 0.2:
            return cast(type_, self.of(rng.choice(self.types), depth))
        a = self.of(type_, depth - 1)
        b = self.constant(type_) if rng.random() < 0.35 else self.of(type_, depth - 1)
        if rng.random() < 0.08:
            test = self.test(depth - 1)
            return cast(
                type_, Code(f"{test.c} ? {a.c} : {b.c}", f"{a.py} if {test.py} else {b.py}")
            )
        c, py = rng.choice(_RARE_OPERATIONS if rng.random() < 0.15 else _OPERATIONS)
        names = {"t": type_.name, "w": type_.wide, "bits": type_.bits, "top": type_.bits - 1}
        return cast(
            type_, Code(c.format(a=a.c, b=b.c, **names), py.format(a=a.py, b=b.py, **names))
        )

    def below(self, limit, depth=1):
        n = self.of(UINT, depth)
        return Code(f"({n.c} % {limit})", f"({n.py} % {limit})")

    def test(self, depth=1):
        rng = self.rng
        if rng.random() < 0.5:
            left, right = self.below(rng.choice([2, 3, 4, 16]), depth), Code("0", "0")
            op = rng.choice(["==", "!="])
        else:
            type_ = rng.choice(self.types)
            left, right = self.of(type_, depth), self.of(type_, depth - 1)
            op = rng.choice(["<", ">=", ">"])
        return Code(f"({left.c} {op} {right.c})", f"({left.py} {op} {right.py})")
