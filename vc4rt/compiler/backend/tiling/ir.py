"""The tile IR: the back end's IR, with values as long as a tile and not just 16 lanes.

A *tile* is the block of work-items that one QPU runs together. A value has an *element* for each
of them, and its *width* is their number, which is a multiple of 16. A value that is the same for
all is *uniform*, and has width 0. All elements run each node before any runs the next, so a barrier
orders only what is in memory.

Beside the operations of `backend.ir`, and in place of its memory operations, there are:

    table                              a constant for each element
    mul, udiv, urem                    whole 32-bit operations, so that they can be analysed
    lookup   index                     an entry of a constant table
    shuffle  sources...                elements of other values, in a constant pattern
    pick     array, index              the elements of a value that an index chooses
    update   array, index, operands... the array after a store or an atomic at each index
    previous update                    what each index found there
    gather, load, store, atomic        as there, but each takes a mask after its address
    local_load, local_store, local_atomic    the same, on local memory that is to be in registers
    load_block, store_block, atomic_block    as there, but on one value for all the vectors
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vc4rt.compiler.backend import ir

Table = NDArray[np.int64]
Numbers = Table | int  # a constant for each element, or one for all

ANYTHING = -1  # in a shuffle's pattern: an element that nobody reads
LEAVES = ir.LEAVES | {"table"}
ARITHMETIC = ir.PURE | {"mul", "udiv", "urem"}
LOCAL = frozenset({"local_load", "local_store", "local_atomic"})
PURE = ARITHMETIC | {"lookup", "shuffle", "pick", "update", "previous"}
EFFECTS = ir.EFFECTS | {"local_store", "local_atomic"}
OPERATIONS = PURE | LOCAL | ir.OPERATIONS


class LocalAccess(NamedTuple):
    start: int  # the addresses of the variables that it may touch
    end: int
    size: int = 4
    operation: str = ""  # of an atomic


class UnsuitableError(Exception):
    """This way to compile the kernel does not work, or would take too much code."""


def vectors_of(table: Table) -> Table:
    """Return a table with a row for each 16 elements."""
    return table.reshape(-1, 16)


def filled(table: Table, known: NDArray[np.bool_]) -> Table:
    """Give each entry that is not known the value of the last that is, or else of the first."""
    if known.all() or not known.any():
        return table
    nearest = np.maximum.accumulate(np.where(known, np.arange(len(table)), known.argmax()))
    result: Table = table[nearest]
    return result
