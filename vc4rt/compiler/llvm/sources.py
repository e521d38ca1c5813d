"""Carries a program's source files in its IR, through linking, for check mode's reports."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from vc4rt.compiler.llvm.module import Module
from vc4rt.compiler.llvm.strings import quoted, unquote
from vc4rt.qpu.location import Location

_LIST = "!vc4rt.sources"  # of files: each a name, a text, and the functions that were built with it
_LINE_DIRECTIVE = re.compile(r'\s*#\s*(?:line\s+)?(\d{1,10})(?:\s+"([^"]*)")?')


def module_of(files: Mapping[str, str], functions: Iterable[str]) -> str:
    """Return the text of a module that holds only these files."""
    nodes = [f"!{number}" for number in range(len(files))]
    lines = [f"{_LIST} = !{{{', '.join(nodes)}}}"]
    names = " ".join(functions)
    for node, file in zip(nodes, files.items(), strict=True):
        lines.append(f"{node} = !{{{', '.join(f'!{quoted(each)}' for each in (*file, names))}}}")
    return "\n".join(lines)


def line_at(module: Module, place: Location) -> str:
    """Return the text of a line, if the module has it."""
    files = [
        [unquote(item[1:]) for item in module.metadata.items(node)]
        for node in module.metadata.items(_LIST)
    ]
    # Objects that were compiled apart may have the same name.
    files.sort(key=lambda file: place.function not in file[2].split())
    for name, text, _ in files:
        for file, number, line in _numbered(name, text):
            if (file, number) == (place.file.removeprefix("./"), place.line):
                return line.strip()
    return ""


def _numbered(file: str, text: str) -> Iterator[tuple[str, int, str]]:
    number = 1
    for line in re.split(r"\r\n?|\n", text):
        if directive := _LINE_DIRECTIVE.match(line):
            number, file = int(directive[1]), directive[2] or file
        else:
            yield file.removeprefix("./"), number, line
            number += 1
