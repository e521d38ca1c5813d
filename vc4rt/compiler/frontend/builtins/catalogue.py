"""Finds definitions in the .cl files and instantiates the generic ones.

A line such as `//: T = int uint; N = vectors` gives the values that `$T` and `$N` take from there
to the end of the file or the next such line. `$U` and `$I` are the unsigned and signed integers as
wide as `$T`, `$B` is that width in bits, and `$P` is `$N` with 3 padded to 4. `static` keeps a
function from programs, and `HEAVY` makes its vector forms a loop.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

_SIGNED = {8: "char", 16: "short", 32: "int", 64: "long"}
_BITS = {sign + name: bits for bits, name in _SIGNED.items() for sign in ("", "u")} | {"float": 32}
_GROUPS = {
    "integers": [name for name in _BITS if name != "float"],
    "numbers": list(_BITS),
    "scalar": [""],
    "vectors": ["2", "3", "4", "8", "16"],
    "writable": ["private", "global", "local"],
    "readable": ["private", "global", "local", "constant"],
    "default": [""],
    "roundings": ["_rte", "_rtz", "_rtp", "_rtn"],
}
_ITEM = re.compile(
    r"^//:(?P<ranges>.*)"
    r"|^#define (?P<macro>\w+)(?:.*\\\n)*.*"
    r"|^typedef (?:.*|struct \{\n(?:.*\n)+?\}) (?P<type>\w+);"
    r"|^constant \w+ (?P<table>\w+)\[[^;]*;"
    r"|^(?P<marks>(?:static |HEAVY )*)"
    r"(?P<code>[\w$]+ (?P<function>[\w$]+)\([^{]*\{(?:.*\} *$|(?:.*\n)+?\}))",
    re.MULTILINE,
)
_VARIABLE = re.compile(r"\$([A-Z])")


class Definition(NamedTuple):
    """A function, macro, type or table. In a generic function, `$` variables remain."""

    order: int
    name: str
    text: str
    is_function: bool
    static: bool
    heavy: bool
    whole_vectors: bool  # it is written for each width, not derived from its scalar form

    @property
    def header(self) -> str:
        return self.text.partition("{")[0].rstrip()

    @property
    def result(self) -> str:
        return self.text.split(maxsplit=1)[0]

    @property
    def parameters(self) -> tuple[str, ...]:
        """The parameters' types, spelt as `symbols.Type` spells them."""
        declarations = self.header.partition("(")[2].replace("const ", "").split(",")
        types = (re.sub(r"\w+\)?$", "", text).strip() for text in declarations)
        return tuple(filter(None, types))  # "void" leaves nothing


class _Generic(NamedTuple):
    definition: Definition
    ranges: Mapping[str, list[str]]

    def instances(self, name: str) -> Iterator[Definition]:
        """Yield the instances that are called `name`."""
        if (named := self._values_in(name)) is None:
            return
        used = _VARIABLE.findall(self.definition.header)
        ranges = {key: values for key, values in self.ranges.items() if key in used}
        ranges |= {key: [value] for key, value in named.items()}
        for values in itertools.product(*ranges.values()):
            text = _substitute(self.definition.text, dict(zip(ranges, values, strict=True)))
            yield self.definition._replace(name=name, text=text)

    def _values_in(self, name: str) -> dict[str, str] | None:
        """Return the values that make this definition's name into `name`, if any do."""
        if "$" not in self.definition.name:
            return {} if self.definition.name == name else None
        pattern = _VARIABLE.sub(
            lambda variable: f"(?P<{variable[1]}>{'|'.join(self.ranges[variable[1]])})",
            self.definition.name,
        )
        match = re.fullmatch(pattern, name)
        return match.groupdict() if match else None


def _substitute(text: str, values: dict[str, str]) -> str:
    if bits := _BITS.get(values.get("T", "")):
        values = {"B": str(bits), "I": _SIGNED[bits], "U": "u" + _SIGNED[bits], **values}
    if "N" in values:
        values = {"P": values["N"].replace("3", "4"), **values}
    return _VARIABLE.sub(lambda variable: values[variable[1]], text)


def _parse_ranges(line: str) -> dict[str, list[str]]:
    clauses = (clause.replace("=", " ").split() for clause in line.split(";"))
    return {
        variable: [value for word in words for value in _GROUPS.get(word, [word])]
        for variable, *words in clauses
    }


@functools.cache
def _index() -> dict[str, list[_Generic]]:
    """Return all definitions, by the part of their name that comes before any variable."""
    index: dict[str, list[_Generic]] = {}
    order = itertools.count()
    for path in sorted(Path(__file__).parent.glob("*.cl")):
        ranges: dict[str, list[str]] = {}
        source = re.sub(r"//(?!:).*", "", path.read_text(encoding="utf-8"))
        for item in _ITEM.finditer(source):
            if item["ranges"]:
                ranges = _parse_ranges(item["ranges"])
                continue
            definition = Definition(
                order=next(order),
                name=item["function"] or item["macro"] or item["type"] or item["table"],
                text=item["code"] or "static " * bool(item["table"]) + item[0],
                is_function=bool(item["function"]),
                static=not item["function"] or "static" in item["marks"],
                heavy="HEAVY" in (item["marks"] or ""),
                whole_vectors="$N" in item[0],
            )
            stem = definition.name.partition("$")[0]
            index.setdefault(stem, []).append(_Generic(definition, ranges))
    return index


@functools.lru_cache(maxsize=4096)
def overloads(name: str) -> tuple[Definition, ...]:
    """Return every instance that is called `name`."""
    return tuple(
        instance
        for length in range(1, len(name) + 1)
        for generic in _index().get(name[:length], ())
        for instance in generic.instances(name)
    )


def uses(text: str, *, static_only: bool = False) -> list[Definition]:
    """Return what `text` may refer to. Choosing among overloads is left to clang."""
    return [
        definition
        for word, call in set(re.findall(r"\b([A-Za-z]\w+)(\(?)", text))
        for definition in overloads(word)
        if (call or not definition.is_function) and (definition.static or not static_only)
    ]


def closure(roots: Iterable[Definition]) -> list[Definition]:
    """Return `roots` and all that they need, in the order of the files."""
    needed = set()
    pending = list(roots)
    while pending:
        if (definition := pending.pop()) not in needed:
            needed.add(definition)
            pending += uses(definition.text.replace(f"{definition.name}(", "(", 1))
    return sorted(needed)
