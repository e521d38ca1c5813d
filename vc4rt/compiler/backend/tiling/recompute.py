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
from vc4rt.compiler.backend.tiling.ir import ANYTHING, ARITHMETIC, Table, UnsuitableError, filled

_LOAD_SIZE = 4  # operations
_MOST_SELECTS = 128  # in one expression; each takes a pass over all the sources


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
    return _Merge(b, constant or b.table).among(sources, which, element)


class _Merge:
    """Makes one expression of several, of which each element wants one.

    Where they have the same shape, only their tables differ. An element that wants none of them
    takes a neighbour's place, in all the tables alike, so it loads only what some writer loaded.
    """

    def __init__(self, b: TileBuilder, constant: Callable[[Table], Value]) -> None:
        self._b, self._constant = b, constant
        self._done: dict[Hashable, Value] = {}
        self._selects = 0

    def among(self, sources: Sequence[Value], which: Table, element: Table) -> Value:
        undefined = [n for n, source in enumerate(sources) if source is self._b.undef]
        known = (which != ANYTHING) & ~np.isin(which, undefined)
        if not known.any():
            return self._b.undef
        used, which = np.unique(filled(which, known), return_inverse=True)
        element = filled(element, known)
        pattern = which.tobytes(), element.tobytes()

        def merged(values: Sequence[Value]) -> Value:
            if (key := (*values, pattern)) not in self._done:
                self._done[key] = self._merge(values, which, element, merged)
            return self._done[key]

        return merged([sources[number] for number in used])

    def _merge(
        self,
        values: Sequence[Value],
        which: Table,
        element: Table,
        merged: Callable[[Sequence[Value]], Value],
    ) -> Value:
        b, first = self._b, values[0]
        if not b.width(first) and all(value is first for value in values):
            return first
        alike = np.array([self._shape(value) == self._shape(first) for value in values])[which]
        if not alike.all():
            self._selects += 1
            if self._selects > _MOST_SELECTS:
                raise UnsuitableError("its writers have too little in common")
            parts = [
                self.among(values, np.where(own, which, ANYTHING), element)
                for own in (alike, ~alike)
            ]
            return b.select(self._constant(alike.astype(np.int64)), *parts)
        forms = [b.form(value) for value in values]
        if all(form.varying is value for form, value in zip(forms, values, strict=True)):
            operands = zip(*(value.args for value in values), strict=True)
            return b.copy(first, [merged(each) for each in operands])
        varying = merged([form.varying or b.false for form in forms])
        offsets = self._constant(b.merge([form.offset for form in forms], which, element))
        return b(
            "add", b("add", varying, b.compose(Affine(None, forms[0].terms, b.false))), offsets
        )

    def _shape(self, value: Value) -> Hashable:
        varying, terms, _ = self._b.form(value)
        return terms, varying and (varying.op, varying.attr, varying.claim, len(varying.args))
