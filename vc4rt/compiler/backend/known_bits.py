"""Known bits: the bits of a result that are zero whatever the operands hold.

A value keeps the complement, `Value.nonzero_bits`: those bits that may be set.
"""

from __future__ import annotations

from vc4rt.compiler.backend.ir import COMPARISONS, FOLD, SIGN, WORD, Value


def nonzero_bits(op: str, args: tuple[Value, ...]) -> int:
    a, b = args[0].nonzero_bits, args[-1].nonzero_bits
    amount = args[-1].constant
    match op:
        case "and":
            return a & b
        case "or" | "xor":
            return a | b
        case "select":
            return args[1].nonzero_bits | b
        case "add":
            return _up_to(a + b) & -_lowest(a | b) if a & b else a | b
        case "sub":
            return -_lowest(a | b) & WORD
        case "mul24":
            return _up_to((a & 0xFFFFFF) * (b & 0xFFFFFF)) & -_lowest(a) * _lowest(b)
        case "shl" | "shr" | "asr" | "ror" if amount is not None:
            return FOLD[op](a, amount) & WORD
        case "shl" | "asr" | "ror" if not a:
            return 0
        case "shr":
            return _up_to(a)
        case "min" | "max" if not (a | b) & SIGN:
            return _up_to(FOLD[op](a, b))
        case "max" if not a & b & SIGN:
            return _up_to((a | b) & ~SIGN)
        case "mul":
            return _up_to(a * b) & -_lowest(a) * _lowest(b)
        case "rotate" | "broadcast":
            return a
        case "clz":
            return 63
    return 1 if op in COMPARISONS else WORD


def _up_to(limit: int) -> int:
    return (1 << limit.bit_length()) - 1 & WORD


def _lowest(bits: int) -> int:
    return bits & -bits
