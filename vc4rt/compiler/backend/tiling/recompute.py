"""Gets other work-items' values by computing them again, with those work-items' ids.

A tile of local memory that only copies global data then needs no storage and no barrier: each
reader loads from the source (Fang et al., "Grover", ICPP 2014).
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from vc4rt.compiler.backend.ir import READ_ONLY, Value
from vc4rt.compiler.backend.tiling.affine import Affine
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.ir import ANYTHING, ARITHMETIC, Table, filled

_LOAD_SIZE = 4  # operations


def can_recompute(b: TileBuilder, value: Value, room: int, loads: bool) -> bool:
    """Whether at most ``room`` operations make a value from tables and uniform values."""
    pending, seen = [value], set[Value]()
    while pending and room >= 0:
        if (value := pending.pop()) in seen or value.op == "table" or not b.width(value):
            continue
        seen.add(value)
        if loads and (value.op == "lookup" or (value.op, value.attr) == ("gather", READ_ONLY)):
            room -= _LOAD_SIZE
        elif value.op in ARITHMETIC - {"call"}:
            room -= 1
        else:
            return False
        pending += value.args
    return room >= 0


def recompute(
    b: TileBuilder,
    sources: Sequence[Value],
    which: Table,
    element: Table,
    constant: Callable[[Table], Value] | None = None,
) -> Value:
    """Return what a shuffle would. ``constant`` turns the shuffle of a table into a value."""
    known = which != ANYTHING
    if not known.any():
        return b.undef
    used, which = np.unique(filled(which, known), return_inverse=True)
    values = tuple(sources[number] for number in used)
    return _Merge(b, which, filled(element, known), constant or b.table)(values)


class _Merge:
    """Makes one expression of several, of which each element wants one.

    Where they have the same shape, only their tables differ. None stands for any value.
    """

    def __init__(
        self, b: TileBuilder, which: Table, element: Table, constant: Callable[[Table], Value]
    ) -> None:
        self._b, self._which, self._element, self._constant = b, which, element, constant
        self._done: dict[Hashable, Value] = {}

    def __call__(self, values: tuple[Value | None, ...]) -> Value:
        if values not in self._done:
            self._done[values] = self._merge(values)
        return self._done[values]

    def _merge(self, values: tuple[Value | None, ...]) -> Value:
        b = self._b
        values = tuple(None if value is b.undef else value for value in values)
        present = [value for value in values if value]
        if not present:
            return b.undef
        first = present[0]
        if not b.width(first) and all(value is first for value in present):
            return first
        shape = self._shape(first)
        same = [value if value and self._shape(value) == shape else None for value in values]
        rest = tuple(None if own else value for value, own in zip(values, same, strict=True))
        if any(rest):
            wanted = np.array([value is not None for value in same])[self._which]
            return b.select(self._constant(wanted.astype(np.int64)), self(tuple(same)), self(rest))
        forms = [b.form(value) if value else None for value in values]
        if any(
            form and form.varying is not value for form, value in zip(forms, values, strict=True)
        ):
            which = np.where(np.array([bool(f) for f in forms])[self._which], self._which, ANYTHING)
            offsets = b.merge([f.offset if f else b.false for f in forms], which, self._element)
            uniform = b.compose(Affine(None, b.form(first).terms, b.false))
            varying = self(tuple(form.varying if form else None for form in forms))
            return b("add", b("add", varying, uniform), self._constant(offsets))
        args = zip(*(value.args if value else [None] * len(first.args) for value in values))  # noqa: B905
        return b.copy(first, [self(each) for each in args])

    def _shape(self, value: Value) -> Hashable:
        varying, terms, _ = self._b.form(value)
        return terms, varying and (varying.op, varying.attr, varying.claim)
