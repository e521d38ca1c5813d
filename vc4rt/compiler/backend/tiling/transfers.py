"""Turns loads, stores and atomics whose addresses are a uniform base plus a table into blocks.

A block is a few DMA transfers of many rows, under one hold of the mutex. Nothing about its
addresses is tested at run time. Where a mask may leave work-items out, one test for the whole tile
chooses between the block and the general way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile

import numpy as np

from vc4rt.compiler.backend.ir import NEUTRAL, SELDOM, Guard, Node, Transfer, Value
from vc4rt.compiler.backend.tiling import cost, rectangles
from vc4rt.compiler.backend.tiling.builder import TileBuilder
from vc4rt.compiler.backend.tiling.contents import Contents, pieces_of
from vc4rt.compiler.backend.tiling.ir import ANYTHING, EFFECTS, Table
from vc4rt.compiler.backend.tiling.memory import local_segment
from vc4rt.compiler.backend.tiling.rectangles import Layout
from vc4rt.compiler.backend.tiling.rewriter import Rewriter
from vc4rt.compiler.backend.tiling.scans import Segments
from vc4rt.compiler.backend.tiling.shuffles import moves_for
from vc4rt.qpu.isa import LANES
from vc4rt.qpu.launch import ROW_BYTES

_MOST_SPAN = 1 << 30  # of one table of offsets
_MOST_LOADED_WORDS = 20 * LANES
_ATOMIC_VECTORS = 8  # the operands and the old words are in registers together
_PACKING_COST = 2  # instructions for each piece of a word


@dataclass
class _Access:
    """Its address is ``base + offsets``, in the elements that are ``active`` if ``mask`` holds."""

    old: Value
    args: list[Value]
    base: Value
    offsets: Table
    active: np.ndarray
    mask: Value

    @property
    def start(self) -> int:
        return int(self.offsets[self.active][0])

    @property
    def transfer(self) -> Transfer:
        assert isinstance(self.old.attr, Transfer)
        return self.old.attr


def make_blocks(b: TileBuilder, body: list[Node], local_bytes: int) -> list[Node]:
    return _Blocks(b, local_bytes).run(body)


class _Blocks(Rewriter):
    def __init__(self, b: TileBuilder, local_bytes: int) -> None:
        super().__init__(b)
        self._local, self._local_bytes = local_segment(b), local_bytes
        self._pending: list[_Access] = []  # of one kind, which may yet be joined by more

    def nodes(self, body: list[Node]) -> None:
        for index, node in enumerate(body):
            if node in self.new:
                continue
            if isinstance(node, Value) and node.op not in EFFECTS and node.op != "load":
                super().nodes([node])
                continue
            access = self._access(node) if isinstance(node, Value) else None
            if not (access and self._joins(access)):
                self._flush()
            if not access:
                super().nodes([node])
                continue
            self._pending.append(access)
            if access.old.op == "load":
                self._look_ahead(islice(body, index + 1, None))
            if access.old.op != "store":
                self._flush()
        self._flush()

    def _look_ahead(self, later: Iterable[Node]) -> None:
        """Join later loads from the same base, up to the next store, while registers last."""
        b, (first,) = self.b, self._pending
        address, mask = first.old.args
        words = set((first.offsets[first.active] >> 2).tolist())
        for node in takewhile(lambda n: isinstance(n, Value) and n.op not in EFFECTS, later):
            if not isinstance(node, Value) or node.op != "load" or node in self.new:
                continue
            if node.args[1] is not mask or b.form(node.args[0])[:2] != b.form(address)[:2]:
                continue
            distance = b("sub", b.form(node.args[0]).offset, b.form(address).offset)
            access = self._access(node, [b("add", first.args[0], distance), first.args[1]])
            if access and self._is_like(access):
                words |= set((access.offsets[access.active] >> 2).tolist())
                if len(words) > _MOST_LOADED_WORDS:
                    return
                self._pending.append(access)

    def _access(self, old: Value, args: list[Value] | None = None) -> _Access | None:
        b = self.b
        if old.op == "barrier":
            return None
        address, mask, *_ = args = args or [self.get(arg) for arg in old.args]
        if b.form(address).varying:
            return None
        width = self._width(old, args)
        offsets, active = np.broadcast_to(b.offset(address), width), b.active(mask, width)
        access = _Access(old, args, b.base(address), offsets, active, b.split_mask(mask)[0])
        if access.base is self._local:
            access.active = active = active & (offsets >= 0) & (offsets < self._local_bytes)
        if not active.any() or np.ptp(offsets[active]) > _MOST_SPAN:
            return None
        if old.op == "store":
            return None if np.ptp(offsets[active] % access.transfer.item_bytes) else access
        aligned = b.alignment(access.base) >= 4
        combines = old.op == "load" or access.transfer.operation in NEUTRAL
        return access if aligned and combines else None

    def _width(self, old: Value, args: list[Value]) -> int:
        return max(self.b.width(old), *map(self.b.width, args), 1)

    def _is_local(self, access: _Access) -> bool:
        """Then the whole block may be read, and written back, whatever the mask."""
        if self._local not in dict(self.b.form(access.base).terms):
            return False
        low, high = self.b.range(self.b("sub", access.base, self._local))
        offsets = access.offsets[access.active]
        return bool(low + offsets.min() >= 0 and high + offsets.max() < self._local_bytes)

    def _is_in_frame(self, access: _Access) -> bool:
        """Whether all have one index into the frame, which is then good if any of them uses it."""
        indices = access.offsets - 4 * np.arange(len(access.offsets))
        in_frame = any(atom.op == "frame" for atom, _ in self.b.form(access.base).terms)
        return in_frame and not np.ptp(indices[access.active])

    def _is_like(self, access: _Access) -> bool:
        first = self._pending[0]
        return (first.old.op, first.old.claim, first.base, first.mask) == (
            access.old.op,
            access.old.claim,
            access.base,
            access.mask,
        ) and abs(access.start - first.start) < _MOST_SPAN // 2

    def _joins(self, access: _Access) -> bool:
        """Whether a store can go out with those that are pending."""
        if not self._pending or not self._is_like(access):
            return False
        first = self._pending[0]
        distance = abs(access.start - first.start)
        # More would only spill, unless they are parts of one vector or struct.
        size = sum(int(each.active.sum()) for each in (*self._pending, access))
        in_step = distance % min(first.transfer.item_bytes, access.transfer.item_bytes) == 0
        return in_step and (size <= LANES * LANES or distance < ROW_BYTES)

    def _flush(self) -> None:
        b, accesses = self.b, self._pending
        self._pending = []
        if not accesses:
            return
        first = accesses[0]
        b.origin = first.old.origin
        local = all(map(self._is_local, accesses))
        in_frame = all(map(self._is_in_frame, accesses))
        if (local or in_frame) and self._can_write_back(accesses):
            for access in accesses:
                wanted = b.true if local else access.args[1]
                self._guarded(wanted, [], partial(self._write_back, access))
            return
        fast = {"load": self._load, "store": self._store, "atomic": self._atomic}[first.old.op]
        harmless = first.old.op != "store" and local
        if first.mask is b.true or harmless:
            results = fast(accesses)
        elif first.old.op == "load" and in_frame:
            results = self._guarded(
                first.args[1], [b.undef] * len(accesses), partial(fast, accesses)
            )
        elif first.old.op == "atomic" and np.ptp(first.offsets[first.active]) == 0:
            results = self._guarded(first.args[1], [b.undef], partial(fast, accesses))
        else:
            results = self._if_all_active(accesses, fast)
        self.new.update(zip((access.old for access in accesses), results, strict=True))

    def _if_all_active(
        self, accesses: list[_Access], fast: Callable[[list[_Access]], list[Value]]
    ) -> list[Value]:
        b, mask = self.b, accesses[0].mask
        results = [b.undef] * len(accesses)
        if b.width(mask):
            among = b.table(
                np.logical_or.reduce([np.resize(a.active, b.width(mask)) for a in accesses])
            )
            some_idle = b.somewhere(b.negate(mask), among)

            def slow() -> list[Value]:
                return [*(b.copy(access.old, access.args) for access in accesses), b.false]

            *results, mask = self._guarded(some_idle, [*results, b.true], slow, SELDOM)
        return self._guarded(mask, results, partial(fast, accesses))

    def _guarded(
        self,
        mask: Value,
        befores: list[Value],
        build: Callable[[], list[Value]],
        chance: float | None = None,
    ) -> list[Value]:
        b = self.b
        if mask.op in ("const", "table"):
            return befores if mask is b.false else build()
        with b.inside(guard := Guard(mask, chance=chance)):
            afters = build()
        pairs = zip(befores, afters, strict=True)
        return [b.result(guard, x, y, max(b.width(x), b.width(y))) for x, y in pairs]

    def _block(self, op: str, access: _Access, layout: Layout, *args: Value) -> Value:
        claim, width = access.old.claim, len(layout.offsets)
        return self.b.effect(op, *args, attr=layout.block, claim=claim, width=width)

    # Stores

    def _store(self, accesses: list[_Access]) -> list[Value]:
        b, base = self.b, accesses[0].base
        writes = [
            (access.offsets[access.active] + at, min(4, size - at), value, access.active)
            for access in accesses
            for size in [access.transfer.item_bytes * access.transfer.items]
            for at, value in zip(range(0, size, 4), access.args[2:], strict=True)
        ]
        offsets = np.unique(np.concatenate([(w[0][:, None] + range(w[1])).ravel() for w in writes]))
        staged = Contents.undefined(len(offsets))
        for starts, size, value, active in writes:
            staged.write(np.searchsorted(offsets, starts), size, value, np.flatnonzero(active))

        def places(layout: Layout) -> Table:
            own = np.searchsorted(offsets, layout.offsets + offsets[0])
            return np.where(layout.offsets == ANYTHING, ANYTHING, own)

        def price(way: list[Layout]) -> float:
            moves = 0
            for layout in way:
                pieces = pieces_of(staged.at(places(layout), layout.block.item_bytes))
                packing = _PACKING_COST * (len(pieces) - 1) * len(layout.offsets) // LANES
                moves += packing + sum(moves_for(*cells[:2]) for _, _, cells in pieces)
            return cost.of_blocks([layout.block for layout in way], "store_block", moves)

        own_bytes = sum(size for _, size, _, _ in writes)
        least = min(access.transfer.item_bytes for access in accesses)
        way = min(self._store_layouts(base, offsets, least, own_bytes), key=price)
        start = b("add", base, int(offsets[0]))
        for layout in way:
            vectors = staged.read(b, places(layout), layout.block.item_bytes)
            self._block("store_block", accesses[0], layout, start, vectors)
        return [b.undef] * len(accesses)

    def _store_layouts(
        self, base: Value, offsets: Table, least: int, own_bytes: int
    ) -> Iterator[list[Layout]]:
        """``own_bytes`` is what one work-item stores, which may lie best down a column."""
        for longest in {ROW_BYTES, min(ROW_BYTES, own_bytes + -own_bytes % 4)}:
            runs = rectangles.rows_of(offsets - offsets[0], longest)
            ends = np.array([row for run in runs for row in run]) + [offsets[0], 0]  # noqa: RUF005
            whole_words = self.b.alignment(base) >= 4 and not (ends % 4).any()
            for item_bytes in {least, 4 if whole_words else least}:
                yield from rectangles.layouts(runs, item_bytes, rectangles.MOST_STORE_GAP)

    def _can_write_back(self, accesses: list[_Access]) -> bool:
        masked = accesses[0].old.op == "store" and self.b.width(accesses[0].mask) > 0
        return masked and all(
            a.transfer.item_bytes == 4
            and (np.diff(np.sort(a.offsets[a.active])) >= 4 * a.transfer.items).all()
            for a in accesses
        )

    def _write_back(self, access: _Access) -> list[Value]:
        """Store to the QPU's own memory under a mask, by writing back what idle elements find."""
        b = self.b
        parts = [
            _Access(access.old, [], access.base, access.offsets + 4 * n, access.active, b.true)
            for n in range(access.transfer.items)
        ]
        pairs = zip(access.args[2:], self._load(parts), strict=True)
        access.args[2:] = [b.select(access.mask, new, old) for new, old in pairs]
        self._store([access])
        return []

    # Loads and atomics

    def _load(self, accesses: list[_Access]) -> list[Value]:
        wanted = [np.where(a.active, a.offsets & -4, a.offsets[a.active][0] & -4) for a in accesses]
        words = np.unique(np.concatenate(wanted))
        runs = rectangles.rows_of(_bytes_of(words - words[0]), ROW_BYTES, bridge=ROW_BYTES // 2)

        def patterns(way: list[Layout]) -> list[tuple[Table, Table]]:
            pairs = zip(accesses, wanted, strict=True)
            return [_find(way, offsets - words[0], access.active) for access, offsets in pairs]

        def price(way: list[Layout]) -> float:
            moves = sum(moves_for(*pattern) for pattern in patterns(way))
            return cost.of_blocks([layout.block for layout in way], "load_block", moves)

        b, way = self.b, min(rectangles.layouts(runs, 4, rectangles.MOST_LOAD_PITCH), key=price)
        start = b("add", accesses[0].base, int(words[0]))
        blocks = [self._block("load_block", accesses[0], layout, start) for layout in way]
        return [b.shuffle(blocks, *pattern) for pattern in patterns(way)]

    def _atomic(self, accesses: list[_Access]) -> list[Value]:
        b, (access,) = self.b, accesses
        operation, segments = access.transfer.operation, Segments(b, access.offsets, access.active)
        scanned = segments.scan(
            operation, b.select(access.mask, access.args[2], NEUTRAL[operation])
        )
        lasts = np.flatnonzero(segments.last)
        lasts = lasts[np.argsort(access.offsets[lasts])]
        lowest = int(access.offsets[lasts[0]])
        words = access.offsets[lasts] - lowest
        runs = rectangles.rows_of(_bytes_of(words), ROW_BYTES)
        way = next(rectangles.layouts(runs, 4, rectangles.MOST_LOAD_PITCH, _ATOMIC_VECTORS))
        start, blocks = b("add", access.base, lowest), []
        for block, offsets in way:
            which = np.where(offsets == ANYTHING, ANYTHING, 0)
            operands = b.shuffle([scanned], which, lasts[np.searchsorted(words, offsets)])
            layout = Layout(block._replace(operation=operation), offsets)
            blocks.append(self._block("atomic_block", access, layout, start, operands))
        word = b.shuffle(blocks, *_find(way, access.offsets - lowest, access.active))
        return [segments.found(operation, word, scanned)]


def _bytes_of(words: Table) -> Table:
    return (words[:, None] + range(4)).ravel()


def _find(way: list[Layout], offsets: Table, active: np.ndarray) -> tuple[Table, Table]:
    """Return the shuffle that takes the word at each offset out of these blocks."""
    held = np.concatenate([layout.offsets for layout in way])
    order = np.argsort(held)
    places = order[np.minimum(np.searchsorted(held[order], offsets), len(held) - 1)]
    starts = np.cumsum([0, *(len(layout.offsets) for layout in way)])
    which = np.searchsorted(starts, places, side="right") - 1
    return np.where(active, which, ANYTHING), places - starts[which]
