"""Turns LLVM's line tables into source locations."""

from __future__ import annotations

import re
from collections.abc import Mapping

from vc4rt.compiler.llvm.listing import unquote
from vc4rt.qpu.location import Location

LIBRARY_FILE = "<built-in>"


class Locations:
    def __init__(self, nodes: Mapping[str, str]) -> None:
        self._nodes = nodes
        self._known: dict[str, Location] = {}

    def __getitem__(self, node: str) -> Location:
        if node not in self._known:
            self._known[node] = self._read(node)
        return self._known[node]

    def _field(self, node: str, name: str) -> str:
        found = re.search(rf'[( ]{name}: ("[^"]*"|[^,)]*)', self._nodes.get(node, ""))
        return found[1] if found else ""

    def _read(self, node: str) -> Location:
        scope = self._field(node, "scope")
        file = unquote(self._field(self._field(scope, "file"), "filename"))
        while self._nodes[scope].startswith("!DILexicalBlock"):
            scope = self._field(scope, "scope")
        function = unquote(self._field(scope, "name"))
        caller = self[call] if (call := self._field(node, "inlinedAt")) else None
        if file == LIBRARY_FILE:
            return Location(file, 0, 0, function.partition("$")[0], caller, builtin=True)
        if caller and not caller.caller and caller.function == function:
            caller = None  # clang makes each kernel a stub that calls its body
        line, column = (int(self._field(node, name) or 0) for name in ("line", "column"))
        return Location(file, line, column, function, caller)
