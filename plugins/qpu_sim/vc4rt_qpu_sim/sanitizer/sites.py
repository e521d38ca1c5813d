"""Numbers the places that a report can name, so that one number gives the whole chain of calls.

OpenCL has no recursion. So a call can take a block of numbers, one for each site of its callee.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator

from vc4rt.compiler.llvm.module import UnsupportedError
from vc4rt.qpu.location import Location
from vc4rt_qpu_sim.sanitizer.bytecode import NO_SITE


class Sites:
    """Those of one function."""

    def __init__(self) -> None:
        self.count = 0
        self._starts: list[int] = []
        self._places: list[tuple[Location | None, Sites | None]] = []

    def add(self, location: Location | None, callee: Sites | None = None) -> int:
        self._starts.append(start := self.count)
        self._places.append((location, callee))
        self.count += callee.count if callee else 1
        if self.count >= NO_SITE:
            raise UnsupportedError(f"a kernel with over {NO_SITE:,} accesses and branches")
        return start

    def chain(self, site: int) -> Iterator[Location]:
        """Yield the place itself and then each call, out to the kernel."""
        index = bisect_right(self._starts, site) - 1
        location, callee = self._places[index]
        if callee:
            yield from callee.chain(site - self._starts[index])
        if location:
            yield from location.chain()
