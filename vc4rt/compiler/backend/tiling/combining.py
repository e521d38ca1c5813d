"""Loads neighbouring words that all lanes want with one gather, and broadcasts each from there.

A row of a matrix or a filter's weights then take one request, and not one for each word. They also
cannot be evicted from the TMU's direct-mapped cache between their uses.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from vc4rt.compiler.backend.ir import READ_ONLY, Node, Value
from vc4rt.compiler.backend.tiling.affine import Terms
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.rewriter import Rewriter
from vc4rt.qpu.isa import LANES

_FEWEST_WORDS = 3


def combine_loads(b: TileBuilder, body: list[Node]) -> list[Node]:
    return _Combining(b).run(body)


class _Combining(Rewriter):
    def __init__(self, b: TileBuilder) -> None:
        super().__init__(b)
        self._runs: dict[Value, tuple[int, list[int]]] = {}  # a load's offset, and its run's

    def nodes(self, body: list[Node]) -> None:
        b = self.b
        loads: dict[Terms, dict[int, Value]] = defaultdict(dict)
        for node in body:
            shared = isinstance(node, Value) and node.op == "gather" and not b.width(node)
            if (
                shared
                and isinstance(node, Value)
                and (node.attr, node.args[1]) == (READ_ONLY, b.true)
            ):
                loads[b.form(node.args[0]).terms][int(b.offset(node.args[0]))] = node
        for by_offset in loads.values():
            runs: list[list[int]] = []
            for offset in sorted(by_offset):
                if not runs or len(runs[-1]) == LANES or offset - runs[-1][0] >= 4 * LANES:
                    runs.append([])
                runs[-1].append(offset)
            for run in (run for run in runs if len(run) >= _FEWEST_WORDS):
                self._runs |= {by_offset[offset]: (offset, run) for offset in run}
        super().nodes(body)

    def value(self, old: Value) -> Value:
        if old not in self._runs:
            return super().value(old)
        b, (offset, run) = self.b, self._runs[old]
        # Spare lanes repeat the last word, so that nothing is read that the kernel does not read.
        offsets = np.array(run + run[-1:] * (LANES - len(run))) - offset
        words = b.masked_gather(
            b("add", self.get(old.args[0]), b.table(offsets)), b.true, old.claim, READ_ONLY
        )
        return b.shuffle([words], np.zeros(1, np.int64), np.array([run.index(offset)]))
