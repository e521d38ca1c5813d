"""Estimates a version's time from its IR, with the timing model's figures, to choose among them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from vc4rt.compiler.backend import pressure
from vc4rt.compiler.backend.builder import is_comparison
from vc4rt.compiler.backend.codegen.vpm import OWN_ROWS
from vc4rt.compiler.backend.ir import (
    SELDOM,
    SFU,
    Block,
    Guard,
    Loop,
    Node,
    Subroutine,
    Transfer,
    Value,
    walk,
)
from vc4rt.compiler.backend.tiling.ir import Table
from vc4rt.compiler.backend.tiling.legalise import Legal
from vc4rt.compiler.backend.tiling.sampling import Sample
from vc4rt.qpu import timing
from vc4rt.qpu.activity import LINE_BYTES, RECENT_LINES
from vc4rt.qpu.isa import DELAY_SLOTS, INSTRUCTION_BYTES, LANES, QPUS
from vc4rt.qpu.origins import Cause

# Guesses, where only the data could tell.
_TRIPS = 24
_CHANCES = {True: 1, None: 0.5, False: 0.1}  # that a guard runs, by what the sample found
_PRIVATE_RUNS = 4  # of lanes that agree on an index into a private array
_SCATTERED_LINES = 6  # touched by a vector whose addresses come from data
# The mutex is shared by all QPUs, so a slot under it is worth several instructions.
_SERIAL_WEIGHT = QPUS // 2
_LOCKING = 6  # instructions under the mutex, beside those for rows and rectangles
_ROUTINE = 25  # instructions with which a general load, store or atomic examines its addresses
_DMA_SHARE = 0.7  # of the time under the mutex, for which the path to memory is busy
_UNPAIRED = 0.5  # of the less busy ALU's operations, that find no partner
_REGISTERS = 52  # that are left for values
_MOST_TRANSFERS = 4  # for each value that is spilled
_SPILLS_PER_TRANSFER = 8
_MUL_ALU = frozenset({"fmul", "mul24", "rotate", "broadcast"})
_CACHED_INSTRUCTIONS = timing.INSTRUCTION_CACHE_LINES * LINE_BYTES // INSTRUCTION_BYTES
_FETCH = timing.L2_LATENCY * INSTRUCTION_BYTES / LINE_BYTES  # for each instruction that misses
_LOAD, _STORE = "a", "b"


def _transfer(engine: str, rows: float) -> float:
    return timing.DMA_START[engine] + rows * timing.DMA_ROW[engine]


def _serial(block: Block, op: str) -> float:
    """Return the slots for which a block holds the mutex."""
    engines = {"load_block": [_LOAD], "store_block": [_STORE], "atomic_block": [_LOAD, _STORE]}[op]
    transfers = sum(_transfer(e, r.rows) + 2 for e in engines for r in block.rectangles)
    return _LOCKING + len(engines) * block.vectors + transfers


def of_blocks(blocks: Sequence[Block], op: str, instructions: int) -> float:
    return instructions + _SERIAL_WEIGHT * sum(_serial(block, op) for block in blocks)


@dataclass
class Estimate:
    slots: float  # from the launch's start to its end
    tile_slots: float  # that a QPU takes for one tile
    instructions: int
    pressure: int  # the most values that are live at once

    @property
    def spills(self) -> int:
        return max(0, self.pressure - _REGISTERS)


@dataclass
class _Body:
    runs: float  # for each tile
    instructions: float = 0
    stalls: float = 0
    mutex: float = 0
    lines: float = 0  # that miss the TMU's cache
    spilled: int = 0  # values, with those of the bodies inside it


def estimate(legal: Legal, sample: Sample, extents: list[int]) -> Estimate:
    walker, tiles = _Walker(legal, sample, extents[0]), math.prod(extents)
    alone = mutex = memory = 0.0
    for body in walker.bodies:
        rivals = sum(other.instructions for other in walker.bodies if other.runs > body.runs / 2)
        missing = max(0, 1 - _CACHED_INSTRUCTIONS / max(rivals, 1))
        alone += body.runs * (body.instructions * (1 + missing * _FETCH) + body.stalls)
        mutex += body.runs * body.mutex
        memory += body.runs * body.lines * timing.RAM_LINE
    qpus = min(tiles, QPUS)
    demands = np.array([alone, mutex, memory])
    each = max(timing.queueing(demands, [1] * qpus) @ demands, memory + mutex * _DMA_SHARE) * qpus
    size = int(sum(body.instructions for body in walker.bodies))
    first_fetches = size * timing.RAM_LATENCY * INSTRUCTION_BYTES / LINE_BYTES
    peak = max(walker.peaks.values(), default=0)
    return Estimate(each * -(-tiles // QPUS) + first_fetches, each, size, peak)


class _Walker:
    def __init__(self, legal: Legal, sample: Sample, row_of_tiles: int) -> None:
        self.bodies: list[_Body] = []
        self.peaks: dict[int, int] = {}
        self._legal, self._sample = legal, sample
        self._partly_idle = max(1 / row_of_tiles, SELDOM)  # the share of tiles that may be so
        self._nests = {id(n.body): n for n in walk(legal.body) if isinstance(n, Loop | Guard)}
        self._calls: dict[Subroutine, float] = defaultdict(float)
        pressure.estimate(legal.body, set(), self.peaks)
        self.visit(legal.body, 0)
        while self._calls:
            callee, runs = self._calls.popitem()
            self.visit(callee.body, runs)

    def visit(self, nodes: list[Node], runs: float, share: float = 1) -> int:
        """Return the most values that are live at once in a body, with those that pass through.

        ``share`` is that of the tiles which this code is for.
        """
        self.bodies.append(own := _Body(runs))
        add = mul = 0.0
        peak = self.peaks.get(id(nodes), 0)
        gathers: list[Node | None] = []
        first_inner = len(self.bodies)
        for node in nodes:
            source = self._legal.sources.get(node)
            if isinstance(node, Loop):
                trips = (
                    (isinstance(source, Loop) and self._sample.trips.get(source))
                    or node.trips
                    or _TRIPS
                )
                outermost = nodes is self._legal.body
                peak = max(peak, self.visit(node.body, 1 if outermost else runs * trips, share))
                add += len(node.phis)
            elif isinstance(node, Guard):
                chance, inner_share = node.chance or self._chance(source), share
                if node.chance == SELDOM:
                    chance = min(self._partly_idle / share, 1)
                elif node.chance:
                    inner_share = node.chance
                peak = max(peak, self.visit(node.body, runs * chance, inner_share))
                add += 1 + DELAY_SLOTS + len(node.phis) / 2
            elif isinstance(node, Value) and node.op == "gather":
                gathers.append(source)
            elif isinstance(node, Value) and isinstance(source, Value):
                self._add_transfer(source, own)
            elif isinstance(node, Value) and isinstance(callee := node.args[0].attr, Subroutine):
                self._calls[callee] += runs
                add += 2 * (1 + DELAY_SLOTS)
            elif isinstance(node, Value):
                mul += node.op in _MUL_ALU or node.op == "select"
                add += node.op not in _MUL_ALU and node.op != "vector"
                add += 2 * (node.op in SFU) - is_comparison(node) / 2
        own.instructions += max(add, mul) + _UNPAIRED * min(add, mul) + len(gathers) + 2
        own.stalls = timing.RAM_LATENCY * bool(gathers) + max(
            0, 3 * len(gathers) - own.instructions
        )
        own.lines = self._misses(gathers)
        spilled = max(0, self._own_peak(nodes, peak) - _REGISTERS)
        inner = max((body.spilled for body in self.bodies[first_inner:]), default=0)
        own.spilled = max(spilled, inner)
        transfers = _spill_transfers(own.spilled) - _spill_transfers(inner)
        own.mutex += transfers * (_LOCKING + _transfer(_LOAD, 1))
        own.instructions += (own.spilled - inner) * _MOST_TRANSFERS * _LOCKING
        return peak

    def _own_peak(self, nodes: list[Node], peak: int) -> int:
        """What only passes through a body is spilled outside it."""
        return peak if peak <= _REGISTERS else pressure.estimate(nodes, set(self._results(nodes)))

    def _results(self, nodes: list[Node]) -> list[Value]:
        nest = self._nests.get(id(nodes))
        return [phi.after for phi in nest.phis] if nest else []

    def _chance(self, source: Node | None) -> float:
        seen = self._sample.taken.get(source, []) if isinstance(source, Guard) else []
        return float(np.mean([_CHANCES[taken] for taken in seen])) if seen else 1

    def _addresses(self, source: Node | None) -> list[Table | None]:
        return self._sample.addresses.get(source, []) if isinstance(source, Value) else []

    def _misses(self, gathers: list[Node | None]) -> float:
        """Follow a direct-mapped cache through the sample. Return the misses of one run.

        The timing model judges a request by its first line alone. Taking the worse of the two
        views keeps the search from choosing code that only the model would like.
        """
        runs = list(zip(*filter(None, map(self._addresses, gathers)), strict=False))
        cache: dict[int, int] = {}
        firsts: dict[int, int] = {}
        misses = np.zeros((len(runs), 2))
        for run, counts in zip(runs, misses, strict=True):
            counts += _SCATTERED_LINES * sum(addresses is None for addresses in run)
            for lines in (_lines(each) for each in run if each is not None and len(each)):
                counts[0] += sum(_evicts(cache, line) for line in lines)
                counts[1] += _evicts(firsts, lines[0]) * len(lines)
        steady = misses[-1:] if len(runs) <= 2 else misses
        return float(steady.mean(axis=0).max()) if runs else len(gathers) / 2

    def _add_transfer(self, access: Value, body: _Body) -> None:
        if isinstance(access.attr, Block):
            body.mutex += _serial(access.attr, access.op)
            body.instructions += access.attr.vectors + _LOCKING
            return
        assert isinstance(access.attr, Transfer)
        addresses = next(iter(self._addresses(access)), None)
        body.instructions += _ROUTINE
        scattered = _PRIVATE_RUNS if access.origin.cause is Cause.PRIVATE_MEMORY else LANES // 2
        if access.op == "store":
            size = access.attr.item_bytes * access.attr.items
            steps = [] if addresses is None else np.diff(addresses).tolist()
            runs = scattered if addresses is None else 1 + sum(step != size for step in steps)
            rows = LANES if access.attr.items > 1 else runs
            starts = 1 if len(set(steps)) == 1 else runs
            body.mutex += (
                starts * (_LOCKING + timing.DMA_START[_STORE]) + rows * timing.DMA_ROW[_STORE]
            )
            return
        granule = 4 if access.op == "atomic" else LINE_BYTES
        count = scattered if addresses is None else len(set((addresses // granule).tolist()))
        writing = _transfer(_STORE, 1) * (access.op == "atomic")
        count = -(-count // 2) if access.attr.scattered else count  # two lines share a DMA
        body.mutex += count * (_LOCKING + _transfer(_LOAD, 1) + writing)
        body.instructions += count * _ROUTINE


def _spill_transfers(spilled: int) -> float:
    """The first few go to the VPM, and the next are those that are used least."""
    in_ram = max(0, spilled - OWN_ROWS)
    return in_ram * min(1 + in_ram / _SPILLS_PER_TRANSFER, _MOST_TRANSFERS)


def _lines(addresses: Table) -> list[int]:
    return [line for line, _ in groupby((addresses // LINE_BYTES).tolist())]


def _evicts(cache: dict[int, int], line: int) -> bool:
    missed = cache.get(line % RECENT_LINES) != line
    cache[line % RECENT_LINES] = line
    return missed
