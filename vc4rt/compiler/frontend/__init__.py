"""The front end: OpenCL C, LLVM IR or SPIR-V to the optimised LLVM IR that the back end takes.

The host reads `options` and `extensions`, so importing this package must not load LLVM.
"""

from __future__ import annotations

from vc4rt.profiles import DEFAULT, Profile


def source_to_ir(source: str, options: str = "", profile: Profile = DEFAULT) -> str:
    """Return what the back end gets for this OpenCL C, to study it or to test a later stage."""
    from vc4rt.compiler.frontend import clang, program
    from vc4rt.compiler.frontend.options import parse_options

    compiled = clang.compile_program(
        source.encode(), "program.cl", parse_options(options), {}, profile
    )
    return program.lower(program.load(compiled.bitcode), profile)
