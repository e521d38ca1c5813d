"""Device memory as the QPUs see it: bounded by the launch's regions, and behind caches.

DMA neither passes through the caches nor invalidates them. So a cached line needs no copy of its
data until a store changes the memory behind it.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from vc4rt.plugins.contracts import Bytes
from vc4rt.qpu.activity import LINE_BYTES
from vc4rt.qpu.claims import Claim
from vc4rt.videocore.machine import Region
from vc4rt_qpu_sim.checked.lanes import AddressError, AlignmentError, Vector
from vc4rt_qpu_sim.ram import Ram

_L2_WAYS, _L2_SETS = 4, 128
_UNIFORM_PREFETCH = 8  # bytes


class Bounds:
    """The addresses that one kind of access may touch: the regions, widened to whole granules."""

    def __init__(self, access: str, regions: Iterable[Region], granule: int) -> None:
        self._access = access
        self._starts, self._ends = [-1], [-1]
        for address, size, _ in sorted(region for region in regions if region.size):
            start, end = address // granule * granule, -(-(address + size) // granule) * granule
            if start > self._ends[-1]:
                self._starts.append(start)
                self._ends.append(end)
            self._ends[-1] = max(self._ends[-1], end)

    def holds(self, address: int, size: int) -> bool:
        return address + size <= self._limit(address)

    def check(self, address: int, size: int) -> None:
        if not self.holds(address, size):
            raise AddressError(self._access, max(address, self._limit(address)))

    def _limit(self, address: int) -> int:
        return self._ends[bisect_right(self._starts, address) - 1]


class Reach:
    """The bounds of each kind of access that makes one claim."""

    def __init__(self, regions: list[Region]) -> None:
        self.gathers = Bounds("TMU load", regions, 4)
        self.loads = Bounds("DMA load", regions, LINE_BYTES)
        self.stores = Bounds("DMA store", (region for region in regions if region.writable), 1)


class Memory:
    """If ``strict``, no line ever leaves the cache. Otherwise the cache is the chip's 32 KiB L2."""

    def __init__(self, ram: Ram, regions: tuple[Region, ...], buffers: int, strict: bool) -> None:
        self._base, self._bytes = ram.base, ram.data
        self._words = ram.data.view(np.uint32)
        self._strict = strict
        self._uniforms = Bounds("uniform read", regions, 4)
        self._regions, self._buffers = regions, buffers
        self._reaches: dict[Claim, Reach] = {}
        self._cached: set[int] = set()
        self._stale: dict[int, list[int]] = {}  # the words of cached lines that were stored to
        self._sets: defaultdict[int, list[int]] = defaultdict(list)  # least recently used first

    def reach(self, claim: Claim) -> Reach:
        if claim not in self._reaches:
            allowed = [r for i, r in enumerate(self._regions) if claim.allows(i, self._buffers)]
            self._reaches[claim] = Reach(allowed)
        return self._reaches[claim]

    def uniform(self, address: int) -> int:
        self._uniforms.check(address, 4)
        self._cache([address // LINE_BYTES, (address + _UNIFORM_PREFETCH) // LINE_BYTES])
        return self._word(address)

    def gather(self, addresses: Vector, claim: Claim) -> tuple[Vector, list[int]]:
        """Return the word at each address, and the line that it is in."""
        each = [address & ~3 for address in addresses.tolist()]
        lowest, bounds = min(each), self.reach(claim).gathers
        if not bounds.holds(lowest, max(each) + 4 - lowest):
            for address in each:
                bounds.check(address, 4)
        for address in addresses.tolist() if claim.whole_bytes > 1 else ():
            if address % 4 + claim.whole_bytes > 4:
                raise AlignmentError("TMU load", address)
        lines = [address // LINE_BYTES for address in each]
        self._cache(lines)
        if self._stale.keys().isdisjoint(lines):
            return self._words.take((addresses - self._base >> 2).view(np.int32)), lines
        return np.array([self._word(address) for address in each], np.uint32), lines

    def read(self, address: int, size: int) -> Bytes:
        return self._bytes[address - self._base :][:size]

    def write(self, address: int, data: Bytes) -> None:
        for line in range(address // LINE_BYTES, (address + len(data) - 1) // LINE_BYTES + 1):
            if line in self._cached and line not in self._stale:
                self._stale[line] = self.read(line * LINE_BYTES, LINE_BYTES).view("<u4").tolist()
        self.read(address, len(data))[:] = data

    def _word(self, address: int) -> int:
        if stale := self._stale.get(address // LINE_BYTES):
            return stale[address % LINE_BYTES // 4]
        return int(self._words[address - self._base >> 2])

    def _cache(self, lines: list[int]) -> None:
        if self._strict:
            self._cached.update(lines)
            return
        for line in dict.fromkeys(lines):
            ways = self._sets[line % _L2_SETS]
            if line in self._cached:
                ways.remove(line)
            elif len(ways) == _L2_WAYS:
                self._cached.remove(ways[0])
                self._stale.pop(ways.pop(0), None)
            ways.append(line)
            self._cached.add(line)
