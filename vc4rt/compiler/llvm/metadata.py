"""A module's metadata nodes, and the source locations that its line tables describe."""

from __future__ import annotations

import re

from vc4rt.compiler.llvm.strings import STRING, unquote
from vc4rt.qpu.location import Location

LIBRARY_FILE = "<built-in>"

_ITEM = re.compile(rf'(?:{STRING}|<[^>]*>|\([^)]*\)|[^,"])+')
_LOCATION = re.compile(r"line: (\d+)(?:, column: (\d+))?, scope: (!\d+)(?:, inlinedAt: (!\d+))?")


class Metadata:
    """Most nodes are never looked at, so each is kept as text and taken apart on demand."""

    def __init__(self) -> None:
        self.nodes: dict[str, str] = {}  # by name, such as "!7" or "!opencl.kernels"
        self._locations: dict[str, Location] = {}
        self._scopes: dict[str, tuple[str, str]] = {}
        self._unused = 0

    def items(self, node: str) -> list[str]:
        """Return the items of a tuple. A node of any other kind has none."""
        text = self.nodes.get(node, "").removeprefix("distinct ")
        return [each.strip() for each in _ITEM.findall(text[2:-1])] if text[:2] == "!{" else []

    def set_items(self, node: str, items: list[str], distinct: bool = False) -> None:
        self.nodes[node] = f"{'distinct ' * distinct}!{{{', '.join(items)}}}"

    def add(self, items: list[str]) -> str:
        """Add a tuple, and return its name."""
        while (node := f"!{self._unused}") in self.nodes:
            self._unused += 1
        self.set_items(node, items)
        return node

    def loop_properties(self, node: str) -> dict[str, str]:
        """Return what an ``!llvm.loop`` attachment says: each property's name and its node."""
        properties = ((self.items(each), each) for each in self.items(node)[1:])
        return {unquote(items[0][1:]): each for items, each in properties if items}

    def add_loop(self, properties: list[str]) -> str:
        node = self.add([])
        self.set_items(node, [node, *properties], distinct=True)
        return node

    def location(self, node: str) -> Location:
        """Return the place that an instruction's or a function's ``!dbg`` attachment names."""
        if node not in self._locations:
            self._locations[node] = self._read_location(node)
        return self._locations[node]

    def _read_location(self, node: str) -> Location:
        found = _LOCATION.search(self.nodes[node])
        line, column, scope, call = (
            found.groups() if found else (self._field(node, "line"), "", node, "")
        )
        file, function = self._scope(scope)
        caller = self.location(call) if call else None
        if file == LIBRARY_FILE:  # its functions are called NAME$NUMBER
            return Location(file, 0, 0, function.partition("$")[0], caller, builtin=True)
        if caller and not caller.caller and caller.function == function:
            caller = None  # clang makes each kernel a stub that calls its body
        return Location(file, int(line or 0), int(column or 0), function, caller)

    def _scope(self, node: str) -> tuple[str, str]:
        """Return the names of the file and of the function."""
        if node not in self._scopes:
            function = node
            while "!DILexicalBlock" in self.nodes.get(function, "")[:32]:
                function = self._field(function, "scope")
            file = self._field(self._field(node, "file"), "filename")
            self._scopes[node] = unquote(file), unquote(self._field(function, "name"))
        return self._scopes[node]

    def _field(self, node: str, name: str) -> str:
        fields = re.findall(rf"(\w+): ({STRING}|[^,)]*)", self.nodes.get(node, ""))
        return str(dict(fields).get(name, ""))
