"""Turns a checked launch's findings into words. No address appears, so every run reads alike."""

from __future__ import annotations

import math
from collections.abc import Iterator
from types import SimpleNamespace

from vc4rt.compiler.llvm import sources
from vc4rt.compiler.llvm.module import Module
from vc4rt.qpu.location import Location
from vc4rt_qpu_sim.sanitizer.bytecode import COPY_ENGINE, NO_SITE, Bug, Space, Touch
from vc4rt_qpu_sim.sanitizer.checker import Checker
from vc4rt_qpu_sim.sanitizer.objects import Object

Finding = SimpleNamespace  # with the fields of `FINDING`

_MOST_SHOWN = 16
_LONGEST_LINE = 160
_NEAR_NULL = 1 << 20
_VERBS = {
    Touch.READ: "reads",
    Touch.WRITE: "writes",
    Touch.ATOMIC_READ: "atomically reads",
    Touch.ATOMIC_WRITE: "atomically updates",
}
_UNSET_USES = {
    Bug.UNSET_BRANCH: "branches on",
    Bug.UNSET_ADDRESS: "makes an address from",
    Bug.UNSET_STORE: "stores to global memory",
}


class Report:
    def __init__(self, module: Module, checker: Checker) -> None:
        self._module, self._checker = module, checker

    def text(self) -> str:
        """Return one paragraph for each fault, or nothing."""
        records = self._checker.findings()
        found = [
            Finding(**dict(zip(records.dtype.names or (), r, strict=True)))
            for r in records.tolist()
        ]
        # Whether a variable that is raced on has been set is a matter of luck.
        raced = [self._checker.objects[each.object] for each in found if each.bug == Bug.RACE]
        folded: dict[object, Finding] = {}
        for each in found:
            if each.bug not in _UNSET_USES or self._origin(each)[0] not in raced:
                folded.setdefault(self._identity(each), each).repeats |= each.repeats
        paragraphs = ["\n  ".join(self._paragraph(each)) for each in folded.values()]
        if (more := len(paragraphs) - _MOST_SHOWN) > 0:
            paragraphs[_MOST_SHOWN:] = [f"There are at least {more} more faults."]
        return "\n\n".join(paragraphs)

    def _identity(self, found: Finding) -> object:
        """Repeats of one fault are at the same lines, on the same variable."""
        sites = (found.site, found.other_site)[: 1 + (found.bug == Bug.RACE)]
        lines = frozenset((place.file, place.line) for s in sites for place in self._chain(s)[:1])
        if found.bug in _UNSET_USES:
            return Bug.UNSET_STORE, self._origin(found)[0]
        return Bug.OUT_OF_BOUNDS if found.bug == Bug.INDEX else found.bug, lines, found.object

    def _paragraph(self, found: Finding) -> Iterator[str]:
        kind, *details, cure = self._explain(found)
        yield f"{kind}, in kernel {self._checker.code.name}"
        yield from details
        if found.repeats:
            yield "Other work-items do so too."
        yield cure

    def _explain(self, found: Finding) -> list[str]:
        """Return the kind of fault, then what happened, then the likely cure."""
        target, who = self._checker.objects[found.object], self._who(found.group, found.item)
        act, here = f"{who} {_VERBS[found.touch]}", self._lines(found.site)
        element = _element(target, found.offset)
        match found.bug:
            case Bug.RACE:
                return self._race(found, target)
            case Bug.OUT_OF_BOUNDS if not target.address:
                null = f"{act} {element}, and argument {target.argument} ({target.name}) is null"
                return ["null pointer", null, *here, "Pass a buffer, or test the pointer first."]
            case Bug.OUT_OF_BOUNDS:
                cure = "Check the index, and guard against work-items past the end of the data."
                if target.space != Space.GLOBAL:
                    cure = "Check the index, or make the array larger."
                return ["out-of-bounds access", f"{act} {element}", *here, _extent(target), cure]
            case Bug.INDEX:
                inside = f" in {target.name}" if target.name else ""
                index = f"{who} uses index {found.offset} of an array of {found.size}{inside}"
                cure = "Check the index. It may not reach into the next row or member."
                return ["out-of-bounds access", index, *here, cure]
            case Bug.WILD_POINTER:
                kind = "null pointer" if abs(found.offset) < _NEAR_NULL else "stray pointer"
                stray = f"{act} through a pointer that points into no buffer or variable"
                return [kind, stray, *here, "Check where the pointer gets its value."]
            case Bug.MISALIGNED:
                needed = f"which is not a multiple of {found.detail}"
                cure = "Align the offset to the type, or use vloadn, vstoren or a packed struct."
                where = f"{act} byte {found.offset} of {target.name}, {needed}"
                return ["misaligned access", where, *here, _extent(target), cure]
            case Bug.FORBIDDEN:
                return self._forbidden(found, target, f"{act} {element}")
            case bug if bug in _UNSET_USES:
                origin, offset = self._origin(found)
                source = f"{_element(origin, offset)}, which nothing has set"
                value = f"{who} {_UNSET_USES[bug]} a value from {source}"
                cure = f"Give {origin.name} a value on every path before it is used."
                return ["uninitialised value", value, *here, _extent(origin), cure]
        return self._divergence(found)

    def _race(self, found: Finding, target: Object) -> list[str]:
        space, element = target.space.name, _element(target, found.offset)
        earlier = self._who(found.other_group, found.other_item)
        if found.group != found.other_group:
            cure = "No barrier orders work-groups. Use atomics, separate outputs or two launches."
        elif COPY_ENGINE in (found.item, found.other_item):
            cure = "Put a barrier before the copy, and touch its memory only after the wait."
        elif found.detail:
            cure = f"The barrier between the two lacks CLK_{space}_MEM_FENCE."
        else:
            cure = f"Put barrier(CLK_{space}_MEM_FENCE) between the two."
            if found.touch == found.other_touch:
                cure = f"Give each work-item its own element, or use an atomic. Or else p{cure[1:]}"
        return [
            f"data race in {space.lower()} memory",
            f"{earlier} {_VERBS[found.other_touch]} {element}",
            *self._lines(found.other_site),
            f"{self._who(found.group, found.item)} {_VERBS[found.touch]} {element}",
            *self._lines(found.site),
            _extent(target),
            cure,
        ]

    def _forbidden(self, found: Finding, target: Object, act: str) -> list[str]:
        kind = (
            "load from a write-only buffer"
            if found.touch == Touch.READ
            else "store to a read-only buffer"
        )
        cure = "Make the buffer READ_WRITE, or check the order of the arguments."
        if found.touch == Touch.ATOMIC_WRITE:
            kind = "atomic on a read-only or write-only buffer"
        if target.space == Space.CONSTANT:
            kind, cure = "store to constant memory", "Copy it to a private or a local array first."
        return [kind, act, *self._lines(found.site), _extent(target), cure]

    def _divergence(self, found: Finding) -> list[str]:
        who, other = (self._who(found.group, item) for item in (found.item, found.other_item))
        here, alike = self._lines(found.site), found.other_site == found.site
        there = [] if alike or found.other_site == NO_SITE else self._lines(found.other_site)
        match found.bug:
            case Bug.DIVERGENT_BARRIER:
                what = "wait_group_events" if found.detail else "barrier"
                size = math.prod(self._checker.geometry.local_size)
                fate = "waits elsewhere" if there else "ends without reaching it"
                if alike:
                    fate = f"gives it other {'events' if found.detail else 'flags'}"
                return [
                    f"divergent {what}",
                    f"{who} reaches this {what}, as {found.size} of its group's {size} do",
                    *(*here, f"{other} {fate}", *there),
                    "Every work-item must reach it alike. Move it out of the branch, "
                    "and return only after it.",
                ]
            case Bug.DIVERGENT_COPY:
                fate = "gives it other arguments" if alike else "does not"
                return [
                    "divergent asynchronous copy",
                    *(f"{who} starts this copy", *here, f"{other} {fate}", *there),
                    "The whole group makes one copy, so every work-item must make the same call.",
                ]
            case Bug.UNAWAITED_COPY:
                return [
                    "asynchronous copy that is not awaited",
                    *(f"group {self._group(found.group)} ends with this copy under way", *here),
                    "Pass its event to wait_group_events.",
                ]
        return [
            "wait for an invalid event",
            *(f"{who} waits for entry {found.detail} of its list, which no copy returned", *here),
            "Wait only for events that async_work_group_copy has returned.",
        ]

    def _origin(self, found: Finding) -> tuple[Object, int]:
        """The variable that an undefined value came from, and the offset in it."""
        scratch = (o for o in self._checker.objects if o.space in (Space.PRIVATE, Space.LOCAL))
        before = (each for each in scratch if each.size and each.address <= found.detail)
        origin = max(before, key=lambda each: each.address, default=self._checker.objects[0])
        return origin, found.detail - origin.address

    def _who(self, group: int, item: int) -> str:
        if item == COPY_ENGINE:
            return f"the asynchronous copy of group {self._group(group)}"
        _, sizes, groups, offsets = self._checker.geometry
        local = _position(item, sizes)
        places = zip(offsets, _position(group, groups), sizes, local, strict=True)
        whole = [offset + index * size + each for offset, index, size, each in places]
        where = f"local id {self._shown(local)}, group {self._group(group)}"
        return f"work-item {self._shown(whole)} ({where})"

    def _group(self, group: int) -> str:
        return self._shown(_position(group, self._checker.geometry.groups))

    def _shown(self, position: list[int]) -> str:
        items, _, _, offsets = self._checker.geometry
        dimensions = 1 + max(d for d in range(3) if not d or items[d] > 1 or offsets[d])
        return str(position[0] if dimensions == 1 else tuple(position[:dimensions]))

    def _chain(self, site: int) -> list[Location]:
        return [place for place in self._checker.code.sites.chain(site) if place.line]

    def _lines(self, site: int) -> list[str]:
        lines = []
        for depth, place in enumerate(self._chain(site)):
            text = sources.line_at(self._module, place)
            text = text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}..."
            lines.append(
                f"  {'called from ' * bool(depth)}{place.file}:{place.line}  {text}".rstrip()
            )
        return lines


def _position(number: int, sizes: tuple[int, int, int]) -> list[int]:
    return [number % sizes[0], number // sizes[0] % sizes[1], number // sizes[0] // sizes[1]]


def _steps(target: Object) -> list[int]:
    """The bytes that each of its subscripts steps over."""
    type_, steps = target.type, [] if target.argument is None else [target.type.size]
    while type_.kind == "array":
        type_ = type_.members[0]
        steps.append(type_.size)
    return [max(step, 1) for step in steps]


def _element(target: Object, offset: int) -> str:
    text = target.name
    for step in _steps(target):
        index, offset = divmod(offset, step)
        text += f"[{index}]"
    return f"byte {offset} of {text}" if offset else text


def _extent(target: Object) -> str:
    what = f"{target.name}, in {target.space.name.lower()} memory,"
    if target.argument is not None:
        what = f"Argument {target.argument} ({target.name})"
    counts, size = [], target.size
    for step in _steps(target):
        counts.append(str(size // step))
        size = step
    if not counts or size == 1 or target.size % size:
        return f"{what} has {target.size} bytes."
    return f"{what} has {' x '.join(counts)} element{'s' * (counts != ['1'])} of {size} bytes."
