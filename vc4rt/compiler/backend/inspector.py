"""Verifies the code after each pass, and shows it to whoever asked."""

from __future__ import annotations

import os
from collections.abc import Callable

from vc4rt.compiler.backend import ir
from vc4rt.compiler.backend.codegen import listing
from vc4rt.compiler.backend.codegen.machine import Op
from vc4rt.compiler.backend.codegen.verify import verify

Dump = Callable[[str, str], None]  # takes the name of a stage and its listing


class Inspector:
    """Does nothing unless it has a ``dump``, or ``VC4RT_VERIFY`` is on, as it is in the tests."""

    def __init__(self, dump: Dump | None = None) -> None:
        self._dump = dump
        self._verifies = bool(dump) or os.environ.get("VC4RT_VERIFY", "") not in ("", "0")

    def body(self, stage: str, body: list[ir.Node], *vocabulary: frozenset[str]) -> None:
        if self._dump:
            self._dump(stage, ir.dump(body))
        if self._verifies:
            ir.verify(body, *vocabulary)

    def ops(
        self, stage: str, ops: list[Op], *, allocated: bool = False, expanded: bool = False
    ) -> None:
        if self._dump:
            self._dump(stage, listing.dump(ops))
        if self._verifies:
            verify(ops, allocated=allocated, expanded=expanded)
