"""Why an instruction is in a kernel: the source that it came from, and the cause of its cost."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from vc4rt.qpu.location import Location


class Cause(StrEnum):
    """Work that the source does not spell out. Binaries store these values."""

    NONE = ""
    SPILL = "spill"
    BARRIER = "barrier"
    LOCAL_MEMORY = "local memory"
    PRIVATE_MEMORY = "private memory"
    SCATTER = "scatter"
    ATOMIC = "atomic"
    EMULATED = "emulated built-in"
    WORK_ITEM_LOOP = "work-item loop"


@dataclass(frozen=True, slots=True)
class Origin:
    location: Location | None = None
    cause: Cause = Cause.NONE

    def __bool__(self) -> bool:
        return bool(self.location or self.cause)

    def called_from(self, site: Origin) -> Origin:
        """Return what a shared routine's instruction counts as, during one call."""
        return Origin(site.location, site.cause or self.cause)


UNKNOWN = Origin()
