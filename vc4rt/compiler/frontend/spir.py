"""Bring LLVM IR from other compilers, SPIR 1.2 included, to the form that our clang gives."""

from __future__ import annotations

import itertools
import re
import struct

from vc4rt.compiler.diagnostics import ProgramError
from vc4rt.compiler.llvm.listing import SYMBOL, Listing, unquote

_GENERIC_WAIT = "@_Z17wait_group_eventsiPU3AS49ocl_event"
_WAIT = "@_Z17wait_group_eventsiP9ocl_event"


def normalise(text: str) -> str:
    """Take and return a module as LLVM prints it."""
    triple = re.search(r'^target triple = "([^"-]*)', text, re.MULTILINE)
    if triple and triple[1] not in ("spir", "spirv32"):
        raise ProgramError(f"error: the IR is for '{triple[1]}'; compile it with -target spir")
    text = re.sub(r"^ +#dbg_.*\n", "", text, flags=re.MULTILINE)
    text = text.replace(" call spir_kernel ", " call ")  # LLVM no longer allows such a call
    # SPIR 1.2 mangles a pointer's qualifiers before its address space.
    text = re.sub(r"@_Z\w+", lambda name: re.sub(r"P([VK]+)(U3AS\d)", r"P\2\1", name[0]), text)
    return _attach_metadata(_narrow_printf(_wait_on_private_events(text)))


def _wait_on_private_events(text: str) -> str:
    """Before version 16, clang passed the list of events as a generic pointer."""
    return re.sub(
        rf"^declare .*{_GENERIC_WAIT}\(.*",
        f"define internal void {_GENERIC_WAIT}(i32 %count, ptr addrspace(4) %events) {{\n"
        "  %private = addrspacecast ptr addrspace(4) %events to ptr\n"
        f"  call void {_WAIT}(i32 %count, ptr %private)\n"
        "  ret void\n}\n"
        f"declare void {_WAIT}(i32, ptr)",
        text,
        flags=re.MULTILINE,
    )


def _narrow_printf(text: str) -> str:
    """A compiler that assumes double widens printf's floats, in a program that has no double."""
    if "@printf(" not in text or "double" not in text:
        return text
    return re.sub(r"^define .*?^\}$", _narrow_function, text, flags=re.MULTILINE | re.DOTALL)


def _narrow_function(function: re.Match[str]) -> str:
    body = function[0]
    printed = set()
    for call in set(re.findall(r"@printf\(.*", body)):
        printed.update(re.findall(rf"double>? (?:noundef )?(%(?:{SYMBOL}))", call))
        narrowed = re.sub(r"\bdouble((?: noundef)?) (0x\w+|-?\d[-+.\de]*)", _narrow_constant, call)
        body = body.replace(call, re.sub(r"\bdouble(?=>? )", "float", narrowed))
    for name in map(re.escape, printed):
        widening = rf"({name}) = fpext (?:[a-z]+ )*?((?:<\d+ x )?float>? \S+) to [^,\n]*"
        body, found = re.subn(widening, r"\1 = freeze \2", body)
        if not found or re.search(rf"double.*{name}(?![-\w$.])", body):
            return function[0]  # it computes in double after all, which is refused later
    return body


def _narrow_constant(constant: re.Match[str]) -> str:
    text = constant[2]
    bits = int(text, 16) if text.startswith("0x") else int(struct.pack(">d", float(text)).hex(), 16)
    return f"float{constant[1]} 0x{bits >> 29 << 29:016X}"


def _attach_metadata(text: str) -> str:
    """Move each kernel's metadata from SPIR 1.2's one list onto the kernel itself."""
    listing = Listing(text)
    numbers = itertools.count(listing.free_number)
    headers, nodes = {}, []
    for name, tagged in _listed_kernels(listing).items():
        if function := listing.functions.get(name):
            header = re.sub(r"(?:spir_\w+ )?void @", "spir_kernel void @", function.header, count=1)
            for (tag, operands), number in zip(tagged.items(), numbers, strict=False):
                header += f" !{tag} !{number}"
                nodes.append(f"!{number} = !{{{operands}}}\n")
            headers[function.header] = header
    text = re.sub(
        r"^define .*(?= \{$)", lambda m: headers.get(m[0], m[0]), text, flags=re.MULTILINE
    )
    return re.sub(r"^!opencl\.kernels = .*", "", text, flags=re.MULTILINE) + "".join(nodes)


def _listed_kernels(listing: Listing) -> dict[str, dict[str, str]]:
    kernels = {}
    for number in re.findall(r"!(\d+)", listing.metadata.get("opencl.kernels", "")):
        node = listing.metadata[number]
        if function := re.match(rf"!\{{ptr @({SYMBOL})", node):
            children = (listing.metadata[child] for child in re.findall(r", !(\d+)", node))
            tagged = (re.fullmatch(r'!\{!"(\w+)"(?:, )?(.*)\}', child) for child in children)
            kernels[unquote(function[1])] = {tag[1]: tag[2] for tag in tagged if tag}
    return kernels
