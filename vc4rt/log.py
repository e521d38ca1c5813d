"""Structured log events, which cost one check until the application configures logging."""

from __future__ import annotations

import logging
import sys
from functools import partial

_standard = logging.getLogger("vc4rt")


def enabled(level: int = logging.DEBUG) -> bool:
    # Whoever configured structlog has imported it, so a silent process never pays for the import.
    is_configured = getattr(sys.modules.get("structlog"), "is_configured", None)
    if is_configured is not None and is_configured():
        return True
    return _standard.isEnabledFor(level) and _standard.hasHandlers()


def _emit(level: int, event: str, /, **fields: object) -> None:
    if not enabled(level):
        return
    import structlog

    if structlog.is_configured():
        logger = structlog.get_logger("vc4rt")
    else:
        as_text = structlog.processors.KeyValueRenderer(key_order=["event"])
        logger = structlog.wrap_logger(
            _standard, [structlog.contextvars.merge_contextvars, as_text]
        )
    getattr(logger, logging.getLevelName(level).lower())(event, **fields)


debug = partial(_emit, logging.DEBUG)
info = partial(_emit, logging.INFO)
warning = partial(_emit, logging.WARNING)
error = partial(_emit, logging.ERROR)
