"""A job from end to end, in the compiler's process: the front end, then the back end."""

from __future__ import annotations

import llvmlite.binding as llvm

from vc4rt.compiler.forking import forked_map
from vc4rt.compiler.frontend import program
from vc4rt.compiler.job import Job, Result
from vc4rt.errors import BuildError
from vc4rt.qpu.executable import Executable

_WORTH_FORKING = 50_000  # characters of LLVM IR: some tenths of a second in the back end


def run(job: Job) -> Result:
    modules, log, included = [], "", set[str]()
    try:
        for given in job.inputs:
            translated = program.read(given, job.options, job.headers, job.profile)
            modules.append(translated.module)
            log += translated.log
            included |= translated.included
        return Result(_make(job, program.link(modules)), log, tuple(sorted(included)))
    except BuildError as error:
        error.log = log + error.log
        raise


def _make(job: Job, module: llvm.ModuleRef) -> Executable | bytes:
    if job.goal == "read":
        return b""
    if job.goal == "bitcode":
        program.check(module.clone(), job.profile)
        return bytes(module.as_bitcode())
    ir = program.lower(module, job.profile, job.reduce_strength)
    from vc4rt.compiler.backend import compile_module  # only now, so that errors come sooner

    return compile_module(ir, job.profile, each=forked_map if len(ir) > _WORTH_FORKING else map)
