"""Cuts code where control can enter or leave, and chooses the blocks that repay translation."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from vc4rt.qpu.activity import Counts
from vc4rt.qpu.isa import DELAY_SLOTS, INSTRUCTION_BYTES, LoadMode, Signal

# The C compiler's time, counted in the instructions that translated code must run to win it back.
FRAGMENT_COST = 10_000_000
INSTRUCTION_COST = 150_000

_FRAGMENT_INSTRUCTIONS = 600  # the C compiler's time grows faster than a function's length
_BLOCK_INSTRUCTIONS = 200
_TOO_COLD = INSTRUCTION_COST // 100  # executions; hotter blocks do not pay for one with fewer


class Blocks:
    def __init__(self, code: bytes) -> None:
        self.length = length = len(code) // INSTRUCTION_BYTES
        words = np.frombuffer(code, "<u8", length)
        branches = np.flatnonzero(words >> 60 == Signal.BRANCH)
        offsets = words[branches].astype(np.int32) // INSTRUCTION_BYTES
        after = branches + 1 + DELAY_SLOTS
        relative = words[branches] >> 50 & 3 == 2
        semaphores = np.flatnonzero(words >> 57 == Signal.LOAD_IMMEDIATE << 3 | LoadMode.SEMAPHORE)
        entries = np.concatenate([[0], after, (after + offsets)[relative], semaphores])
        entries = np.unique(entries[(entries >= 0) & (entries < length)])
        long = np.flatnonzero((gaps := np.diff(entries, append=length)) > _BLOCK_INSTRUCTIONS)
        cuts = [entries[i] + np.arange(0, gaps[i], _BLOCK_INSTRUCTIONS) for i in long]
        self.starts = np.unique(np.concatenate([entries, *cuts]))
        self._sizes = np.diff(self.starts, append=length)

    def end_of(self, start: int) -> int:
        return start + int(self._sizes[np.searchsorted(self.starts, start)])

    def worth_translating(
        self, executions: Counts, translated: NDArray[np.bool_], instructions: int
    ) -> tuple[list[int], float]:
        """Return the starts of as many of the hottest blocks as would together repay a fragment.

        The untranslated blocks are taken to run this many instructions, shared out as in
        ``executions``. Also return the share that stays with the interpreter.
        """
        runs = np.maximum.reduceat(executions, self.starts) * ~translated[self.starts]
        order = np.argsort(-runs, kind="stable")
        sizes = self._sizes[order]
        shares = runs[order] * sizes / max(runs @ self._sizes, 1)
        gains = shares * instructions
        repaid = np.cumsum(gains - INSTRUCTION_COST * sizes) >= FRAGMENT_COST
        fits = (np.cumsum(sizes) <= _FRAGMENT_INSTRUCTIONS) & (gains >= _TOO_COLD * sizes)
        count = np.flatnonzero(repaid & fits).max(initial=-1) + 1
        return sorted(self.starts[order[:count]].tolist()), float(shares[count:].sum())
