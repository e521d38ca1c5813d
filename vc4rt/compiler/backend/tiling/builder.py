"""Builds the tile IR: masks, shuffles and loads, on top of the affine arithmetic."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from vc4rt.compiler.backend.builder import Source, negation_of
from vc4rt.compiler.backend.ir import WORD, Attribute, Transfer, Value
from vc4rt.compiler.backend.tiling import ranges
from vc4rt.compiler.backend.tiling.affine import Affine, AffineBuilder
from vc4rt.compiler.backend.tiling.ir import ANYTHING, ARITHMETIC, Table, filled
from vc4rt.compiler.backend.tiling.tables import as_signed
from vc4rt.qpu.claims import Claim
from vc4rt.qpu.executable import Uniform
from vc4rt.qpu.isa import LANES

_SOURCE_SHIFT = 20  # a shuffle's pattern holds a source's number above an element's
_MOST_POINTS = 1 << 18  # at which a lookup is tried, to see whether it is affine


class TileBuilder(AffineBuilder):
    """``data`` holds the words of the program's constant data, with ANYTHING for a pointer."""

    def __init__(self, items: int, data: Table) -> None:
        super().__init__(items)
        self._data = data

    def copy(self, old: Value, args: Sequence[Value]) -> Value:
        """Make an operation anew, on other operands, and for no more than `items` elements."""
        items = min(self.width(old), self.items)
        match old.op:
            case "select":
                return self.select(*args)
            case "vector" | "broadcast":
                return self.make(old.op, tuple(args), width=self.width(old), bits=old.nonzero_bits)
            case op if op in ARITHMETIC:
                return self(op, *args)
            case "gather":
                return self.masked_gather(args[0], args[1], old.claim, old.attr)
            case "lookup":
                return self.lookup(self.attached(old), args[0])
            case "shuffle":
                return self.shuffle(args, *self.moves(old))
            case "pick":
                return self.pick(*args)
            case "update":
                return self.update(args, old.attr, self.width(old))
            case "previous":
                return self.make("previous", tuple(args), width=items, bits=WORD)
        width = (
            self.width(old) if old.op.endswith("_block") else items if "atomic" in old.op else None
        )
        return self.effect(old.op, *args, attr=old.attr, claim=old.claim, width=width)

    # Masks. The part of one that is known at compile time is kept outermost.

    def split_mask(self, truth: Value) -> tuple[Value, Value]:
        """Return the dynamic and the static part of a truth value, which holds where both do."""
        if truth.op in ("const", "table"):
            return self.true, truth
        if truth.op == "and" and truth.args[1].op == "table" and truth.args[0].nonzero_bits == 1:
            return truth.args[0], self.table(self.attached(truth.args[1]) & 1)
        return truth, self.true

    def active(self, mask: Value, width: int) -> np.ndarray:
        """Return which elements a mask may hold in."""
        return np.broadcast_to(np.asarray(self.numbers(self.split_mask(mask)[1])) != 0, width)

    def _rule(self, op: str, a: Value, b: Value) -> Value | None:
        if op not in ("and", "or") or a.nonzero_bits | b.nonzero_bits != 1 or b.op == "const":
            return super()._rule(op, a, b)
        (x, x_static), (y, y_static) = self.split_mask(a), self.split_mask(b)
        if op == "or" and x is not y and x_static is not y_static:
            x, y = a, b
        if x is y or (op == "and" and self.true in (x, y)):
            dynamic = y if x is self.true else x
        elif negation_of(x) is y or negation_of(y) is x:
            dynamic = self.const(int(op == "or"))
        elif op == "and" and x.op == "and" and y in x.args:
            dynamic = x
        else:
            dynamic = self.make(op, (x, y))
        static = self(op, x_static, y_static)
        if dynamic.op == "const" or static.op == "const":
            return self("and", dynamic, static)
        return self.make("and", (dynamic, static))

    def select(self, condition: Value, if_true: Source, if_false: Source) -> Value:
        yes, no = self.const(if_true), self.const(if_false)
        if condition.op in ("const", "undef") or self.undef in (yes, no) or yes is no:
            return super().select(condition, yes, no)
        if yes.nonzero_bits | no.nonzero_bits == 1 and "const" in (yes.op, no.op):
            if no.op != "const":
                condition, yes, no = self.negate(condition), no, yes
            if no is self.false:
                return self("and", condition, yes)
            return self("or", self.negate(condition), yes)
        if condition.op == "table" and self.form(yes)[:2] == self.form(no)[:2]:
            offset = np.where(self.attached(condition), self.offset(yes), self.offset(no))
            return self.compose(self.form(yes)._replace(offset=self.table(offset)))
        return super().select(condition, yes, no)

    def somewhere(self, truth: Value, among: Value | None = None) -> Value:
        """Return a truth value, uniform if possible, that holds in some element if this does."""
        truth, static = self.split_mask(self("and", truth, among or self.true))
        if truth is self.true or not self.width(truth):
            return truth if static is not self.false else static
        negated = negation_of(truth)
        test = negated or truth
        if test.op == ("and" if negated else "or"):
            parts = (self.negate(arg) if negated else arg for arg in test.args)
            return reduce(lambda x, y: self("or", x, y), (self.somewhere(p, static) for p in parts))
        forms = [self.form(arg) for arg in test.args]
        sides = [side for side, form in enumerate(forms) if form.offset.op == "table"]
        if (
            test.op == "gt"
            and len(sides) == 1
            and all(form.varying is None for form in forms)
            and self._is_exact(forms[sides[0]])
        ):
            (side,) = sides
            offsets = np.asarray(self.offset(test.args[side]))
            offsets = offsets[self.active(static, len(offsets))]
            extreme = offsets.max() if (side == 0) != bool(negated) else offsets.min()
            forms[side] = forms[side]._replace(offset=self.table(extreme))
            return self("xor", self("gt", *map(self.compose, forms)), int(bool(negated)))
        return self("and", truth, static)

    # Moving elements

    def moves(self, shuffle: Value) -> tuple[Table, Table]:
        """Return the source, or ANYTHING, and the element of it for each element of a shuffle."""
        codes = self.attached(shuffle)
        return codes >> _SOURCE_SHIFT, codes & (1 << _SOURCE_SHIFT) - 1

    def shuffle(self, sources: Sequence[Value], which: Table, element: Table) -> Value:
        numbered: dict[Value, int] = {}
        old, which, element = which, np.full(len(which), ANYTHING), element.copy()

        def take(source: Value, places: Table) -> None:
            if source.op == "shuffle":
                inner, elements = (part[element[places]] for part in self.moves(source))
                element[places] = elements
                for number in _present(inner):
                    take(source.args[number], places[inner == number])
            elif source is not self.undef:
                which[places] = numbered.setdefault(source, len(numbered))
                element[places] *= bool(self.width(source))

        for number in _present(old):
            places = np.flatnonzero(old == number)
            element[places] *= bool(self.width(sources[number]))
            take(sources[number], places)
        return self._shuffle(list(numbered), which, element) if numbered else self.undef

    def _shuffle(self, sources: list[Value], which: Table, element: Table) -> Value:
        first, known = sources[0], which != ANYTHING
        alone = len(sources) == 1
        in_place = (element == np.arange(len(which)))[known].all()
        if alone and in_place and self.width(first) == len(which):
            return first
        form = self.form(first)
        if not form.varying and all(self.form(source)[:2] == form[:2] for source in sources):
            offsets = self.merge([self.form(source).offset for source in sources], which, element)
            return self.compose(form._replace(offset=self.table(offsets)))
        codes = np.where(known, which << _SOURCE_SHIFT | element, ANYTHING << _SOURCE_SHIFT)
        uniform = alone and np.ptp(element[known]) == 0
        return self.make(
            "shuffle",
            tuple(sources),
            self.intern(codes[known][:1] if uniform else codes),
            width=0 if uniform else len(which),
            range_=ranges.union(*map(self.range, sources)),
            bits=reduce(int.__or__, (source.nonzero_bits for source in sources)),
        )

    def merge(self, tables: Sequence[Value], which: Table, element: Table) -> Table:
        """Return the entries that a shuffle of constants has."""
        merged = np.zeros(len(which), np.int64)
        for number, table in enumerate(tables):
            numbers, places = self.numbers(table), which == number
            assert numbers is not None
            merged[places] = (
                numbers[element[places]] if isinstance(numbers, np.ndarray) else numbers
            )
        return filled(merged, which != ANYTHING)

    def pick(self, array: Value, index: Value) -> Value:
        if (numbers := self.numbers(index)) is not None:
            elements = np.atleast_1d(numbers)
            which = np.where(elements < self.width(array), 0, ANYTHING)
            return self.shuffle([array], which, elements) if self.width(array) else array
        if array.op == "table":
            return self.lookup(self.attached(array), index)
        if not self.width(array):
            return array
        return self.make("pick", (array, index), width=self.width(index), bits=WORD)

    def update(self, args: Sequence[Value], attr: Attribute, width: int) -> Value:
        """All elements act, even if their operands are equal, so ``items`` counts the vectors."""
        assert isinstance(attr, Transfer)
        vectors = min(attr.items, self.items // LANES)
        value = self.effect("update", *args, attr=attr._replace(items=vectors), width=width)
        self.facts[value].is_memory = True
        return value

    # Loads

    def lookup(self, table: Table, index: Value) -> Value:
        """Return the entries of a table at an index. Past its ends, any of them will do."""
        if (numbers := self.numbers(index)) is not None:
            return self.table(table[np.minimum(numbers, len(table) - 1)])
        entries = np.asarray(as_signed(table))
        if affine := self._affine_lookup(entries, index):
            return affine
        index, steps = self("min", self("max", index, 0), len(table) - 1), np.diff(entries)
        if len(steps) and not np.ptp(steps):
            return self("add", self("mul", index, int(steps[0])), int(entries[0]))
        return self.make(
            "lookup",
            (index,),
            self.intern(table & WORD),
            range_=(int(entries.min()), int(entries.max())),
            bits=int(np.bitwise_or.reduce(table & WORD)),
        )

    def _affine_lookup(self, entries: Table, index: Value) -> Value | None:
        varying, terms, _ = self.form(index)
        spans = [range(low, high + 1) for low, high in (self.range(atom) for atom, _ in terms)]
        if varying or math.prod(map(len, spans)) * (self.width(index) or 1) > _MOST_POINTS:
            return None
        points = np.array(list(itertools.product(*spans)))
        places = (points @ [factor for _, factor in terms])[:, None] + self.offset(index)
        found = entries[np.clip(as_signed(places), 0, len(entries) - 1)]
        moves = points - points[0]
        neighbours = (math.prod(map(len, spans[n + 1 :])) for n in range(len(spans)))
        slopes = [int(found[n, 0] - found[0, 0]) for n in neighbours]
        if ((moves @ slopes)[:, None] + found[0] != found).any():
            return None
        terms = tuple((a, slope) for (a, _), slope in zip(terms, slopes, strict=True) if slope)
        return self.compose(Affine(None, terms, self.table(found[0] - points[0] @ slopes)))

    def masked_gather(self, address: Value, mask: Value, claim: Claim, attr: Attribute) -> Value:
        """Load the word that holds each address, where the mask holds."""
        if mask is self.false:
            return self.undef
        form = self.form(address)
        if form.terms == ((self.uniform(Uniform.DATA, nonzero_bits=WORD - 3), 1),) and (
            not form.varying and (words := self._constant_words(address, mask))
        ):
            return words
        dynamic, static = self.split_mask(mask)
        offset = self.offset(address)
        known = not form.varying and not self.width(dynamic)
        if known and static.op == "table" and (self.items == LANES or not np.ndim(offset)):
            # Idle elements may as well load what a neighbour does.
            mask = dynamic
            if isinstance(offset, np.ndarray):
                offset = filled(offset, self.active(static, len(offset)))
        # A misaligned load stays so, for a simulator to report.
        if self.alignment(self.base(address)) >= 4 and not np.any(offset % claim.whole_bytes):
            offset = offset & -4
        address = self.compose(form._replace(offset=self.table(offset)))
        made = self._made.get(("gather", (address, mask), attr))
        value = made or self.make("gather", (address, mask), attr, bits=WORD)
        value.claim = claim.joined(made.claim) if made else claim
        return value

    def _constant_words(self, address: Value, mask: Value) -> Value | None:
        width = max(self.width(address), self.width(mask), 1)
        places = filled(np.broadcast_to(self.offset(address) >> 2, width), self.active(mask, width))
        if places.min() < 0 or places.max() >= len(self._data):
            return None
        return None if (self._data[places] == ANYTHING).any() else self.table(self._data[places])


def _present(numbers: Table) -> list[int]:
    """Return the numbers that occur, but for ANYTHING."""
    return [number for number in dict.fromkeys(numbers.tolist()) if number != ANYTHING]
