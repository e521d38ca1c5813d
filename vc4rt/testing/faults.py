"""The faults that a schedule can inject, and the count of chances for each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Literal

from vc4rt.errors import Error, ErrorCode
from vc4rt.testing.schedule import Step
from vc4rt.testing.timeline import Timeline

Fault = Literal[
    "allocation", "launch", "timeout", "device_lost", "cancel", "overheat", "cancel_task"
]

FAULTS: tuple[Fault, ...] = ("allocation", "launch", "timeout", "device_lost", "cancel", "overheat")
# Only a scenario whose tasks can do without each other survives this, so it is asked for by name.
CANCEL_TASK = "cancel_task"  # in a schedule, the task's number follows

# By their names in a schedule, where two of those have a second form.
_SECOND_FORMS = {"timeout": "timer", "cancel": "close"}
EFFECTS = {
    "allocation": "the allocation fails",
    "launch": "the launch fails",
    "timeout": "the kernel never ends",
    "timer": "everything stalls until the next timer",
    "device_lost": "the device is lost",
    "cancel": "the scenario is cancelled",
    "close": "the scenario is cancelled, and its context closes without delay",
    "overheat": "the device overheats",
    CANCEL_TASK: "task {} is cancelled",
}
BETWEEN_STEPS = ("timer", "cancel", "close", "overheat", CANCEL_TASK)


def kind_of(name: str) -> str:
    """A step's name, without the number of a task."""
    return name.rstrip("0123456789")


def fault_names(faults: Iterable[str]) -> frozenset[str]:
    if isinstance(faults, str):
        raise TypeError(f"faults must be a list, such as [{faults!r}]")
    names = frozenset(faults)
    known = (*FAULTS, CANCEL_TASK)
    if unknown := sorted(map(repr, names.difference(known))):
        raise ValueError(f"no fault is named {unknown[0]}; there are {', '.join(known)}")
    return names | {_SECOND_FORMS.get(name, name) for name in names}


class Injector:
    def __init__(self, allowed: Collection[str], due: Collection[Step], timeline: Timeline) -> None:
        self.allowed = allowed
        self.chances: Counter[str] = Counter()
        self.injected: list[Step] = []
        self._due = due
        self._timeline = timeline
        self._moments = 0  # between steps

    def strikes(self, name: str, possible: bool = True) -> bool:
        """Offer a chance for this fault, and say whether the schedule takes it."""
        if name not in self.allowed:
            return False
        self.chances[name] += 1
        return possible and self._take(name, EFFECTS[name])

    def choose_victims(self, tasks: Iterable[int]) -> list[int]:
        """Offer a chance to cancel each of these. Their chances count the steps of the run."""
        self._moments += 1
        victims = []
        for task in tasks:
            self.chances[name := f"{CANCEL_TASK}{task}"] = self._moments
            if self._take(name, EFFECTS[CANCEL_TASK].format(task)):
                victims.append(task)
        return victims

    def allocate(self, size: int) -> None:
        if self.strikes("allocation"):
            message = f"an injected fault refused {size} bytes"
            raise Error(ErrorCode.MEM_OBJECT_ALLOCATION_FAILURE, message)

    def _take(self, name: str, effect: str) -> bool:
        if (step := Step(name, self.chances[name])) not in self._due:
            return False
        self.injected.append(step)
        self._timeline.add("fault", "fault", name, text=effect)
        return True
