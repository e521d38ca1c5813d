"""The front end: OpenCL C, LLVM IR or SPIR-V to the optimised LLVM IR that the back end takes.

The host reads `options` and `extensions`, so importing this package must not load LLVM.
"""

from __future__ import annotations

from vc4rt.profiles import DEFAULT, Profile


def source_to_ir(source: str, options: str = "", profile: Profile = DEFAULT) -> str:
    """Return what the back end gets for this OpenCL C, to study it or to test a later stage."""
    from vc4rt.compiler.frontend import program
    from vc4rt.compiler.frontend.options import parse_options
    from vc4rt.compiler.job import Input, Language

    given = Input(Language.OPENCL_C, source.encode(), "program.cl")
    module = program.read(given, parse_options(options), {}, profile).module
    return program.lower(program.complete(module, profile)).text
