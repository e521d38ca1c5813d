"""The faults that a schedule can inject, and the count of chances for each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable

from vc4rt.testing.schedule import Step
from vc4rt.testing.timeline import Timeline

FAULTS = ("allocation", "launch", "timeout", "device_lost", "cancel", "overheat")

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
}
BETWEEN_STEPS = ("timer", "cancel", "close", "overheat")


def fault_names(faults: Iterable[str]) -> frozenset[str]:
    if isinstance(faults, str):
        raise TypeError(f"faults must be a list, such as [{faults!r}]")
    names = frozenset(faults)
    if unknown := sorted(map(repr, names.difference(FAULTS))):
        raise ValueError(f"no fault is named {unknown[0]}; there are {', '.join(FAULTS)}")
    return names | {_SECOND_FORMS.get(name, name) for name in names}


class Injector:
    def __init__(self, allowed: Collection[str], due: Collection[Step], timeline: Timeline) -> None:
        self.allowed = allowed
        self.chances: Counter[str] = Counter()
        self.injected: list[Step] = []
        self._due = due
        self._timeline = timeline

    def strikes(self, name: str, possible: bool = True) -> bool:
        """Offer a chance for this fault, and say whether the schedule takes it."""
        if name not in self.allowed:
            return False
        self.chances[name] += 1
        if (step := Step(name, self.chances[name])) not in self._due or not possible:
            return False
        self.injected.append(step)
        self._timeline.add("fault", "fault", name, text=EFFECTS[name])
        return True
