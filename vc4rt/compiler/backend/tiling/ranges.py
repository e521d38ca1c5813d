"""Range analysis: the least and the greatest that a result can be, as signed numbers."""

from __future__ import annotations

from vc4rt.compiler.backend.ir import SIGN

Range = tuple[int, int]
ANY: Range = (-SIGN, SIGN - 1)


def unless_wrapped(low: int, high: int) -> Range:
    return (low, high) if low >= -SIGN and high < SIGN else ANY


def union(*ranges: Range) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def of_result(op: str, operands: list[Range]) -> Range:
    (a, b), (c, d) = operands[0], operands[-1]
    match op:
        case "add":
            return unless_wrapped(a + c, b + d)
        case "sub":
            return unless_wrapped(a - d, b - c)
        case "not":
            return ~b, ~a
        case "mul":
            products = a * c, a * d, b * c, b * d
            return unless_wrapped(min(products), max(products))
        case "shl" if c >= 0 and d < 32:
            return of_result("mul", [(a, b), (1 << c, 1 << d)])
        case "asr" | "shr" if c >= 0 and d < 32 and (op == "asr" or a >= 0):
            return min(a >> c, a >> d), max(b >> c, b >> d)
        case "udiv" if a >= 0 and c > 0:
            return a // d, b // c
        case "urem" if c > 0:
            return 0, min(b, d - 1) if a >= 0 else d - 1
        case "and" if a >= 0 or c >= 0:
            return 0, min(high for low, high in operands if low >= 0)
        case "and" if c == d:  # it clears some low bits
            return unless_wrapped(a - ~c, b)
        case "min":
            return min(a, c), min(b, d)
        case "max":
            return max(a, c), max(b, d)
        case "select":
            return union(*operands[1:])
    return ANY
