"""A builder that keeps integer arithmetic in an affine normal form.

Each sum is built as ``(varying + uniform terms) + table``. So two addresses that differ by a
constant have the same base, however the source wrote them, and an address whose base is uniform
is known for every work-item at compile time.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from vc4rt.compiler.backend.builder import Source
from vc4rt.compiler.backend.ir import COMPARISONS, WORD, Value, signed
from vc4rt.compiler.backend.tiling import ranges
from vc4rt.compiler.backend.tiling.ir import Numbers
from vc4rt.compiler.backend.tiling.ranges import Range
from vc4rt.compiler.backend.tiling.tables import TableBuilder, as_signed

Terms = tuple[tuple[Value, int], ...]  # uniform values, oldest first, each with a signed factor

_MOST_TERMS = 6  # a longer sum is of data, and taking it apart would only repeat work
_COMMUTATIVE = frozenset({"add", "mul", "mul24", "and", "or", "xor", "min", "max", "eq"})


class Affine(NamedTuple):
    varying: Value | None
    terms: Terms
    offset: Value  # a constant or a table


class AffineBuilder(TableBuilder):
    def __init__(self, items: int) -> None:
        super().__init__(items)
        self._forms: dict[Value, Affine] = {}

    def __call__(self, op: str, *sources: Source) -> Value:
        args = tuple(self.false if s is self.undef else self.const(s) for s in sources)
        if op in _COMMUTATIVE and args[0].op in ("const", "table"):
            args = args[::-1]
        return (
            self.fold(op, args)
            or (len(args) == 2 and self._rule(op, *args))
            or super().__call__(op, *args)
        )

    def form(self, value: Value) -> Affine:
        if known := self._forms.get(value):
            return known
        if value.op in ("const", "table"):
            return Affine(None, (), value)
        if self.width(value):
            return Affine(value, (), self.false)
        return Affine(None, ((value, 1),), self.false)

    def offset(self, value: Value) -> Numbers:
        """Return the constant part of a value, with signs."""
        numbers = self.numbers(self.form(value).offset)
        assert numbers is not None
        return as_signed(numbers)

    def base(self, value: Value) -> Value:
        """Return all of a value but its constant part."""
        return self.compose(self.form(value)._replace(offset=self.false))

    def compose(self, form: Affine) -> Value:
        total = None
        for count, (atom, factor) in enumerate(form.terms, 1):
            subtract = factor < 0 and total is not None
            term = self._times(atom, -factor if subtract else factor)
            if term is not atom:
                self._remember(term, None, ((atom, -factor if subtract else factor),))
            if total is not None:
                reach = ranges.unless_wrapped(*self._reach(None, form.terms[:count]))
                term = self.make("sub" if subtract else "add", (total, term), range_=reach)
                self._remember(term, None, form.terms[:count])
            total = term
        if form.varying and total:
            total = self.make("add", (form.varying, total))
            self._remember(total, form.varying, form.terms)
        total = total or form.varying
        if total is None or form.offset is self.false:
            return total or form.offset
        total = self.make("add", (total, form.offset))
        return self._remember(total, *form)

    def alignment(self, value: Value) -> int:
        """Return the greatest power of two that is known to divide a value."""
        return value.nonzero_bits & -value.nonzero_bits or 1 << 32

    def bounds(self, value: Value) -> tuple[Numbers, Numbers]:
        """Return the range of each element by itself."""
        form = self.form(value)
        if form.offset.op != "table" or not self._is_exact(form):
            return self.range(value)
        low, high = self._reach(form.varying, form.terms)
        return low + self.offset(value), high + self.offset(value)

    def _remember(
        self, value: Value, varying: Value | None, terms: Terms, offset: Value | None = None
    ) -> Value:
        if value.op != "const":
            self._forms.setdefault(value, Affine(varying, terms, offset or self.false))
        return value

    def _times(self, value: Value, factor: int) -> Value:
        factor &= WORD
        if factor < 2:
            return value if factor else self.false
        if factor == WORD:
            return self.make("sub", (self.false, value))
        if factor.bit_count() == 1:
            return self.make("shl", (value, self.const(factor.bit_length() - 1)))
        return self.make("mul", (value, self.const(factor)))

    def _reach(self, varying: Value | None, terms: Terms) -> Range:
        """Return the range of a sum as it would be if nothing wrapped."""
        low, high = self.range(varying) if varying else (0, 0)
        for atom, factor in terms:
            least, most = sorted(factor * end for end in self.range(atom))
            low, high = low + least, high + most
        return low, high

    def _is_exact(self, form: Affine) -> bool:
        """Whether a sum never wraps."""
        (low, high), (least, most) = self._reach(form.varying, form.terms), self.range(form.offset)
        return ranges.unless_wrapped(low + least, high + most) == (low + least, high + most)

    # Rules

    def _rule(self, op: str, a: Value, b: Value) -> Value | None:
        n = b.constant
        match op:
            case "add" | "sub":
                return self._sum(op, a, b)
            case "or" | "xor" if not a.nonzero_bits & b.nonzero_bits and self._is_index(a, b):
                return self._sum("add", a, b)
            case "mul" if n is not None:
                return self._scaled(a, n)
            case "mul24" if max(a.nonzero_bits, b.nonzero_bits) < 1 << 24:
                return self("mul", a, b)
            case "shl" if n is not None and (a in self._forms or not self.width(a)):
                return self._scaled(a, 1 << n % 32)
            case "shl" | "shr" | "asr" | "ror" if n is None:
                amount = self._modulo(b, 32)
                return None if amount is b else self(op, a, amount)
            case "shr" | "asr" if n is not None:
                return self._quotient(a, 1 << n % 32, signed=op == "asr")
            case "udiv" | "urem" if n and n.bit_count() == 1:
                return self("shr", a, n.bit_length() - 1) if op == "udiv" else self("and", a, n - 1)
            case "udiv" if n:
                return self._quotient(a, n, signed=False)
            case "urem" if n and (quotient := self._quotient(a, n, signed=False)):
                return self("sub", a, self("mul", quotient, n))
            case "and" if n is not None and a in self._forms:
                return self._masked(a, n)
            case "min" | "max":
                return self._extreme(op, a, b)
            case _ if op in COMPARISONS and op != "fgt":
                return self._compare(op, a, b)
        return None

    def _is_index(self, a: Value, b: Value) -> bool:
        """Whether a sum of two values is more likely an index than packed data or a truth."""
        plain = self.form(a).varying is None or self.form(b).varying is None
        return plain and a.nonzero_bits | b.nonzero_bits > 1

    def _sum(self, op: str, a: Value, b: Value) -> Value:
        x, y = self.form(a), self.form(b)
        if _is_hash(x.varying) or _is_hash(y.varying):
            return super().__call__(op, a, b)
        terms = self._merged(x.terms, y.terms, 1 if op == "add" else -1)
        varying = x.varying
        if len(terms) > _MOST_TERMS:
            uniform = (self.compose(Affine(None, each.terms, self.false)) for each in (x, y))
            terms = ((self.make(op, tuple(uniform)), 1),)
        if op == "sub" and y.varying is varying:
            varying = None
        elif y.varying and (varying or op == "sub"):
            varying = self.make(op, (varying or self.false, y.varying))
        offset = self(op, x.offset, y.offset) if y.offset is not self.false else x.offset
        if op == "add":
            varying = varying or y.varying
        return self.compose(Affine(varying, terms, offset))

    def _merged(self, terms: Terms, others: Terms, sign: int) -> Terms:
        if not others:
            return terms
        factors = dict(terms)
        for atom, factor in others:
            factors[atom] = signed(factors.get(atom, 0) + sign * factor & WORD)
        kept = (term for term in factors.items() if term[1])
        return tuple(sorted(kept, key=lambda term: self.facts[term[0]].serial))

    def _scaled(self, value: Value, factor: int) -> Value:
        varying, terms, offset = self.form(value)
        varying = varying and self._times(varying, factor)
        scaled = Affine(None, self._merged((), terms, factor), self("mul", offset, factor))
        if varying and varying.op == "const":
            return self("add", self.compose(scaled), varying)
        return self.compose(scaled._replace(varying=varying))

    def _modulo(self, value: Value, modulus: int) -> Value:
        """Return a value with fewer parts and the same remainder by a power of two."""
        varying, terms, offset = self.form(value)
        if varying and varying.op in ("shl", "mul") and self.alignment(varying) >= modulus:
            varying = None
        terms = tuple((a, f) for a, f in terms if self.alignment(a) * f % modulus)
        return self.compose(Affine(varying, terms, self("and", offset, modulus - 1)))

    def _masked(self, value: Value, mask: int) -> Value | None:
        base = self.base(value)
        if ~mask & WORD < self.alignment(base):  # it clears only bits that the base lacks
            return self("add", base, self("and", self.form(value).offset, mask))
        low = self._modulo(value, 1 << mask.bit_length())
        return self("and", low, mask) if self.form(low)[:2] != self.form(value)[:2] else None

    def _quotient(self, value: Value, divisor: int, signed: bool) -> Value | None:
        """Divide each part by itself, rounding down, if only the constant has a remainder."""
        form = self.form(value)
        if form.varying or any(factor % divisor for _, factor in form.terms):
            return None
        if not self._is_exact(form) or not (signed or self.range(value)[0] >= 0):
            return None
        terms = tuple((atom, factor // divisor) for atom, factor in form.terms)
        return self.compose(Affine(None, terms, self.table(self.offset(value) // divisor)))

    def difference(self, a: Value, b: Value) -> tuple[Numbers, Numbers]:
        """Return the range of ``a - b`` for each element, without wrapping."""
        x, y = self.form(a), self.form(b)
        if x.varying is y.varying and self._is_exact(x) and self._is_exact(y):
            negated = tuple((atom, -factor) for atom, factor in y.terms)
            factors = dict(x.terms)
            for atom, factor in negated:
                factors[atom] = factors.get(atom, 0) + factor
            low, high = self._reach(None, tuple(factors.items()))
            offset = self.offset(a) - self.offset(b)
            return low + offset, high + offset
        (a_low, a_high), (b_low, b_high) = self.bounds(a), self.bounds(b)
        return a_low - b_high, a_high - b_low

    def _extreme(self, op: str, a: Value, b: Value) -> Value | None:
        low, high = self.difference(a, b)
        if _all(low >= 0):
            return a if op == "max" else b
        return (b if op == "max" else a) if _all(high <= 0) else None

    def _compare(self, op: str, a: Value, b: Value) -> Value | None:
        if op == "eq" and self.form(a)[:2] == self.form(b)[:2]:
            return self("eq", self.form(a).offset, self.form(b).offset)
        if self.range(a) == self.range(b) == ranges.ANY:
            return None
        low, high = self.difference(a, b)
        if op == "eq":
            holds, fails = (low == 0) & (high == 0), (low > 0) | (high < 0)
        elif op == "gt":
            holds, fails = low > 0, high <= 0
        else:
            (a_low, a_high), (b_low, _) = self.bounds(a), self.bounds(b)
            holds = (a_low >= 0) & (high < 0)
            fails = (b_low >= 0) & ((low >= 0) | (a_high < 0))
        if _all(holds | fails):
            return self.table(holds)
        if op == "ltu" and min(self.range(a)[0], self.range(b)[0]) >= 0:
            return self("gt", b, a)  # one form, for `somewhere` and for sharing
        return None


def _is_hash(value: Value | None) -> bool:
    """Such a value is no index, and taking its sums apart would only repeat work."""
    return value is not None and value.op in ("xor", "ror") and value.nonzero_bits == WORD


def _all(truths: bool | np.ndarray) -> bool:
    return truths if isinstance(truths, bool) else bool(truths.all())
