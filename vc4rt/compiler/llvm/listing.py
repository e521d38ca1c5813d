"""Read functions and source positions out of a module's text, which llvmlite does not expose."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

SYMBOL = r'[-\w$.]+|"[^"]*"'
_FUNCTION = re.compile(rf"^(define [^@\n]*@({SYMBOL})\(.*) \{{\n((?:(?!\}}\n).*\n)*)", re.MULTILINE)
_CALLEE = re.compile(rf"\bcall [^@\n]*@({SYMBOL})\(")


@dataclass(frozen=True)
class Function:
    name: str
    header: str
    lines: list[str]

    @property
    def is_kernel(self) -> bool:
        return " spir_kernel " in self.header.partition("@")[0]

    @cached_property
    def calls(self) -> list[tuple[str, str]]:
        """The callee and the line of each direct call."""
        found = (_CALLEE.search(line) for line in self.lines if "call " in line)
        return [(unquote(call[1]), call.string) for call in found if call]


class Listing:
    """A module as LLVM prints it, which is one definition or instruction to a line."""

    def __init__(self, text: str) -> None:
        self.text = text
        functions = (
            Function(unquote(name), header, body.splitlines())
            for header, name, body in _FUNCTION.findall(text)
        )
        self.functions = {function.name: function for function in functions}

    @cached_property
    def metadata(self) -> dict[str, str]:
        """The text of each node, by its number or name."""
        return dict(re.findall(r"^!([\w.]+) = (?:distinct )?(.*)", self.text, re.MULTILINE))

    @property
    def free_number(self) -> int:
        """The first number from which no metadata node is taken."""
        return 1 + max(map(int, filter(str.isdigit, self.metadata)), default=0)

    def position(self, line: str) -> str:
        """Return the "file:line:column" of an instruction or a function's header, or ""."""
        node = self._follow(line, "!dbg ")
        numbers = re.findall(r"\b(?:line|column): (\d+)", node)
        scope = node if "file: !" in node else self._follow(node, "scope: ")
        file = re.search(r'filename: ("[^"]*")', self._follow(scope, "file: "))
        return ":".join([unquote(file[1]), *numbers]) if file and numbers else ""

    def _follow(self, text: str, field: str) -> str:
        reference = re.search(rf"{field}!(\d+)", text)
        return self.metadata.get(reference[1], "") if reference else ""


def unquote(symbol: str) -> str:
    raw = unescape(symbol.strip('"'))
    return raw.decode(errors="replace")


def unescape(text: str) -> bytes:
    """Return the bytes of one of LLVM's strings."""

    def byte(match: re.Match[bytes]) -> bytes:
        return b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode())

    return re.sub(rb"\\(\\|[0-9A-F]{2})", byte, text.encode())
