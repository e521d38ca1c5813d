"""Splits build options into words.

Programs are written for drivers that split on spaces, honour quotes or not, and pass the rest on.
So quotes group as in a shell, but what has a meaning in C, or in a path, stays as it was written.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

_CHARACTER = re.compile(r"'(?:[^'\\]|\\(?:x[0-9A-Fa-f]+|[0-7]{1,3}|.))'", re.DOTALL)
_SINGLE_QUOTED = re.compile(r"'([^']*)'")
_DOUBLE_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"', re.DOTALL)
_ESCAPE = re.compile(r"""\\\\\\"|\\\\|\\(?![\w?])(.)""", re.DOTALL)
_PLAIN = re.compile(r"""[^ \t\r\n'"\\]+|.""", re.DOTALL)
_AN_OPTION = re.compile(r"\s-[A-Za-z]")


def split(text: str) -> list[str]:
    """Raise `ValueError` if a double quote is never closed."""
    words: list[str] = []
    position = 0
    while position < len(text):
        if text[position] in " \t\r\n":
            position += 1
        else:
            word, position = _word(text, position, after_define=words[-1:] == ["-D"])
            words.append(word)
    return words


def join(words: Iterable[str]) -> str:
    """Return text that `split` takes apart into these words."""
    return " ".join('"{}"'.format(re.sub(r'(["\\])', r"\\\1", word)) for word in words)


def _word(text: str, position: int, after_define: bool) -> tuple[str, int]:
    word, quoted = "", False
    while position < len(text) and text[position] not in " \t\r\n":
        follows_quote, quoted = quoted, False
        in_macro = (after_define or word.startswith("-D")) and "=" in word
        if text[position] == '"':
            if not (found := _DOUBLE_QUOTED.match(text, position)):
                raise ValueError("a double quote is never closed")
            piece, quoted = re.sub(r'\\(["\\])', r"\1", found[1]), True
        elif in_macro and not follows_quote and (found := _CHARACTER.match(text, position)):
            piece = found[0]
        elif (found := _SINGLE_QUOTED.match(text, position)) and (
            follows_quote or _groups(word, found)
        ):
            piece, quoted = found[1], True
        elif found := _ESCAPE.match(text, position):  # \\\" is a quote inside a quoted C string
            piece = found[1] or found[0].replace('\\\\\\"', '\\"')
            quoted = follows_quote  # as in 'it'\''s'
        else:
            found = _PLAIN.match(text, position)
            assert found
            piece = found[0]
        word, position = word + piece, found.end()
    return word, position


def _groups(before: str, quoted: re.Match[str]) -> bool:
    """Tell a pair of single quotes from the apostrophes in two paths, or in one."""
    if before.endswith("="):
        return True
    closes = not quoted.string[quoted.end() : quoted.end() + 1].isalnum()
    return (
        closes if before in ("", "-D", "-I", "-U") else closes and not _AN_OPTION.search(quoted[1])
    )
