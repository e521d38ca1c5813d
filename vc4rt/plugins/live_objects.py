"""An add-on that knows which objects exist and where each was made."""

from __future__ import annotations

from vc4rt import log
from vc4rt.plugins.hookspecs import hookimpl
from vc4rt.plugins.observations import Deletion, LiveObject, ObjectInfo


class LiveObjects:
    """Implements ``cl_altera_live_object_tracking``. One instance may watch many contexts."""

    def __init__(self) -> None:
        self._live: dict[ObjectInfo, None] = {}

    def report(self) -> list[LiveObject]:
        """List the objects that exist, oldest first."""
        return [
            LiveObject(info.id, info.type, count, info.origin, handle)
            for info in list(self._live)
            if (count := getattr(handle := info.handle(), "reference_count", None)) is not None
        ]

    @hookimpl
    def vc4rt_live_objects(self) -> list[LiveObject]:
        return self.report()

    @hookimpl
    def vc4rt_object_created(self, info: ObjectInfo) -> None:
        self._live[info] = None

    @hookimpl
    def vc4rt_object_deleted(self, info: ObjectInfo, cause: Deletion) -> None:
        del self._live[info]
        left_open = cause == "closed" and info.type not in ("cl_context", "cl_event")
        if left_open or cause == "retained":
            log.warning("object_leaked", type=info.type, id=info.id, origin=str(info.origin))
