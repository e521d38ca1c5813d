"""Makes llvmlite's modules, which LLVM's own passes work on.

Each gets a context of its own. In a shared one, LLVM would number a struct's name after those of
earlier builds, and the same program would give different text.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import llvmlite.binding as llvm

from vc4rt.compiler.llvm.module import Module
from vc4rt.compiler.llvm.printer import module_text


@contextmanager
def _context() -> Iterator[llvm.context.ContextRef]:
    context = llvm.create_context()
    try:
        yield context
    finally:
        context.detach()  # never freed, as Python's collector might do that before its modules


def from_text(text: str) -> llvm.ModuleRef:
    with _context() as context:
        return llvm.parse_assembly(text, context)


def from_model(module: Module) -> llvm.ModuleRef:
    return from_text(module_text(module))


def from_bitcode(bitcode: bytes) -> llvm.ModuleRef:
    with _context() as context:
        return llvm.parse_bitcode(bitcode, context)


def linked(*modules: llvm.ModuleRef) -> llvm.ModuleRef:
    """Raise `RuntimeError` if they clash."""
    with _context() as context:
        first, *others = (llvm.parse_bitcode(each.as_bitcode(), context) for each in modules)
    for other in others:
        first.link_in(other)
    return first
