"""The paths that a run took through its code, inferred from how often each instruction ran."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from vc4rt.qpu import effects
from vc4rt.qpu.isa import DELAY_SLOTS, Branch, BranchCond, Instruction


class Flow:
    """A jump is an edge from a branch's last delay slot. Only instructions that ran have edges."""

    def __init__(self, program: Sequence[Instruction | None], executions: Sequence[int]) -> None:
        """``program`` has None for each instruction that never ran."""
        self._edges = {n: [n + 1] for n, instruction in enumerate(program) if instruction}
        self._returns: dict[int, int] = {}  # where each call goes on afterwards
        targets = set()
        for index, branch in enumerate(program):
            last = index + DELAY_SLOTS
            if not isinstance(branch, Branch) or last not in self._edges:
                continue
            if branch.cond == BranchCond.ALWAYS:
                self._edges[last] = []
            target = effects.relative_target(branch, index)
            if target is not None and not branch.reg:
                self._edges[last].append(target)
                targets.add(target)
            if effects.destinations(branch):
                self._returns[last] = last + 1
        for index, edges in self._edges.items():
            edges[:] = [edge for edge in edges if edge in self._edges]
            if len(edges) == 2:
                onward, target = (executions[edge] for edge in edges)
                # Unless others jump there too, the next instruction counts the branches not taken.
                taken = target if edges[0] in targets else executions[index] - onward
                if taken > onward:
                    edges.reverse()

    def usual_path(self, index: int, limit: int) -> Iterator[int]:
        """Yield what most often runs after ``index``, up to a register branch or the limit."""
        for _ in range(limit):
            if not self._edges[index]:
                return
            index = self._edges[index][0]
            yield index

    def track(self, change: Callable[[int, int], int]) -> dict[int, int]:
        """Follow a value that starts at 0, and that ``change(index, value)`` updates.

        Return its value before each instruction, on the first path found there.
        """
        before: dict[int, int] = {}
        for start in self._edges:
            work = [(start, 0)]
            while work:
                index, value = work.pop()
                if index in before or index not in self._edges:
                    continue
                before[index] = value
                after = change(index, value)
                if index in self._returns:
                    work.append((self._returns[index], after))
                work += [(edge, after) for edge in reversed(self._edges[index])]
        return before
