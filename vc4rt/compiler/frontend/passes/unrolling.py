"""Find the loops that keep small private arrays in memory, and ask for them to be unrolled.

Once every index is a constant, the array's elements become registers. On a QPU that is worth far
more code than LLVM's own measure allows, as each access to memory takes a DMA transfer.
"""

from __future__ import annotations

import itertools
import math
import re

from vc4rt.compiler.llvm.listing import SYMBOL, Function, Listing

_MAX_ELEMENTS = 128
_LOCAL = re.compile(rf"%(?:{SYMBOL})")
_DEFINITION = re.compile(rf"  (%(?:{SYMBOL})) = (\w+) (.*)")
_LABEL = re.compile(rf"({SYMBOL}):")
_HINT = re.compile(r", !llvm\.loop !(\d+)")


def with_array_loops_marked(listing: Listing) -> str | None:
    """Return the module's text with those loops marked, or None if it has none."""
    numbers = itertools.count(listing.free_number)
    text, nodes = listing.text, []
    for function in listing.functions.values():
        headers, above, lines = _indexing_blocks(function), set(), []
        for line in function.lines:
            if label := _LABEL.match(line):
                above |= {f"%{label[1]}"} & headers
            elif _repeats(line, above) and not _has_unroll_hint(listing, line):
                loop = next(numbers)
                nodes.append(f'!{loop} = distinct !{{!{loop}, !{{!"llvm.loop.unroll.full"}}}}\n')
                line = f"{_HINT.sub('', line)}, !llvm.loop !{loop}"
            lines.append(line)
        text = text.replace("\n".join(function.lines), "\n".join(lines))
    return text + "".join(nodes) if nodes else None


def _repeats(line: str, headers: set[str]) -> bool:
    return line.startswith("  br ") and not headers.isdisjoint(_LOCAL.findall(line))


def _has_unroll_hint(listing: Listing, branch: str) -> bool:
    loop = _HINT.search(branch)
    properties = re.findall(r"!(\d+)", listing.metadata[loop[1]]) if loop else []
    return any("llvm.loop.unroll" in listing.metadata[each] for each in properties)


def _indexing_blocks(function: Function) -> set[str]:
    """Return the blocks with a phi from which an index into a small private array is computed."""
    block, blocks, operands, addresses = "", {}, {}, set()
    for line in function.lines:
        if label := _LABEL.match(line):
            block = f"%{label[1]}"
        elif definition := _DEFINITION.match(line):
            name, opcode, rest = definition.groups()
            operands[name] = [] if opcode == "load" else _LOCAL.findall(rest)
            if opcode == "phi":
                blocks[name] = block
            elif opcode == "alloca":
                if math.prod(map(int, re.findall(r"\[(\d+) x", rest))) <= _MAX_ELEMENTS:
                    addresses.add(name)
            elif opcode == "getelementptr" and not addresses.isdisjoint(operands[name]):
                addresses.add(name)
    sources, pending = set(addresses), list(addresses)
    while pending:
        fresh = set(operands.get(pending.pop(), ())) - sources
        sources |= fresh
        pending += fresh
    return {blocks[name] for name in sources & blocks.keys()}
