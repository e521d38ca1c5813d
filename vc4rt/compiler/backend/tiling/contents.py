"""What some bytes of memory hold, in terms of the elements of values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from vc4rt.compiler.backend.ir import Value
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.ir import ANYTHING, Table, filled

Fetch = Callable[[Sequence[Value], Table, Table], Value]  # like `TileBuilder.shuffle`


@dataclass
class Contents:
    """For each byte, ``cells`` has the number of its source, the element, and the byte of that."""

    cells: Table
    sources: list[Value] = field(default_factory=list)

    @classmethod
    def undefined(cls, size: int) -> Contents:
        """The last cell is never written, and answers for every address that is out of range."""
        return cls(np.full((size + 1, 3), ANYTHING))

    def copy(self) -> Contents:
        return Contents(self.cells.copy(), self.sources)

    def write(self, addresses: Table, size: int, value: Value, elements: Table) -> None:
        """Store the low bytes of a value's elements. Of two for one address, the last wins."""
        self.sources.append(value)
        inside = (addresses >= 0) & (addresses + size < len(self.cells))
        addresses, elements = addresses[inside], elements[inside]
        for byte in range(size):
            self.cells[addresses + byte, 0] = len(self.sources) - 1
            self.cells[addresses + byte, 1] = elements
            self.cells[addresses + byte, 2] = byte

    def at(self, addresses: Table, size: int) -> Table:
        """Return the cells of an item at each address, where a negative one stands for none."""
        inside = (addresses >= 0) & (addresses + size < len(self.cells))
        cells: Table = self.cells[np.where(inside[:, None], addresses[:, None] + range(size), -1)]
        return cells

    def read(
        self,
        b: TileBuilder,
        addresses: Table,
        size: int,
        fetch: Fetch | None = None,
        constant: Callable[[Table], Value] | None = None,
    ) -> Value:
        """Return a value whose low bytes are those at each address. The rest are arbitrary."""
        pieces, result = pieces_of(self.at(addresses, size)), b.undef
        for first, count, (which, element, byte) in pieces:
            piece = (fetch or b.shuffle)(self.sources, which, element)
            if piece is b.undef:
                continue
            piece = b("shr", piece, (constant or b.table)(8 * filled(byte, which != ANYTHING)))
            if first + count < size:
                piece = b("and", piece, 256**count - 1)
            result = b("or", result, b("shl", piece, 8 * first))
        return result


def pieces_of(cells: Table) -> list[tuple[int, int, Table]]:
    """Cut items into runs of bytes that each come from one element.

    Return each run's first byte and length, and the cells of that byte, transposed.
    """
    pieces: list[tuple[int, int, Table]] = []
    for byte in range(cells.shape[1]):
        own = cells[:, byte]
        if pieces:
            first, count, lead = pieces[-1]
            follows = (lead.T + np.array([0, 0, count]) == own).all(axis=1)
            if (follows | (own[:, 0] == ANYTHING)).all():
                pieces[-1] = first, count + 1, lead
                continue
        pieces.append((byte, 1, own.T))
    return pieces
