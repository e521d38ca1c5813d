"""LLVM's quoted strings and names."""

from __future__ import annotations

import re

STRING = r'"[^"]*"'  # a quote inside is always escaped
NAME = rf"(?:{STRING}|[-\w.$]+)"


def unescape(text: str) -> bytes:
    """Return the bytes of what stands between a string's quotes."""

    def byte(match: re.Match[bytes]) -> bytes:
        return b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode())

    return re.sub(rb"\\(\\|[0-9A-F]{2})", byte, text.encode())


def unquote(name: str) -> str:
    """Return the text of a string, or of a name without its sigil."""
    return unescape(name.strip('"')).decode(errors="replace") if '"' in name else name


def quote(name: str) -> str:
    """Return a name as LLVM spells it after a sigil."""
    if re.fullmatch(r"[-A-Za-z._][-\w.]*|\d+", name, re.ASCII):
        return name
    return quoted(name)


def quoted(text: str) -> str:
    """Return a string as LLVM spells it."""
    plain = (chr(n) if 32 <= n < 127 and n not in b'"\\' else f"\\{n:02X}" for n in text.encode())
    return f'"{"".join(plain)}"'
