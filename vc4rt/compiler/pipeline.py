"""A job from end to end, in the compiler's process: the front end, then the back end."""

from __future__ import annotations

import importlib
import sys
import threading
import zlib
from dataclasses import replace

import llvmlite.binding as llvm

from vc4rt.compiler.forking import forked_map
from vc4rt.compiler.frontend import program
from vc4rt.compiler.job import Job, Language, Result
from vc4rt.errors import BuildError
from vc4rt.qpu.executable import Executable

_BACK_END = "vc4rt.compiler.backend"
_WORTH_FORKING = 50_000  # characters of LLVM IR: some tenths of a second in the back end


def run(job: Job) -> Result:
    if job.goal == "executable" and _BACK_END not in sys.modules:
        _start_importing(_BACK_END)  # which takes about as long as the wait for clang
    modules, log, included = [], "", set[str]()
    try:
        for given in job.inputs:
            translated = program.read(given, job.options, job.headers, job.profile)
            if job.inspected and given.language is Language.OPENCL_C:
                translated = program.with_sources(translated, given, job.headers)
            modules.append(translated.module)
            log += translated.log
            included |= translated.included
        return Result(_make(job, program.link(modules)), log, tuple(sorted(included)))
    except BuildError as error:
        error.log = log + error.log
        raise


def _start_importing(name: str) -> None:
    usual = threading.stack_size(4 << 20)  # the usual, huge stack counts toward the memory limit
    threading.Thread(target=importlib.import_module, args=[name]).start()
    threading.stack_size(usual)


def _make(job: Job, module: llvm.ModuleRef) -> Executable | bytes:
    if job.goal == "read":
        return b""
    if job.goal == "bitcode":
        program.check(module.clone(), job.profile)
        return bytes(module.as_bitcode())
    module = program.complete(module, job.profile)
    unoptimised = zlib.compress(str(module).encode()) if job.inspected else b""
    ir, kept = program.lower(module, job.reduce_strength)
    from vc4rt.compiler.backend import compile_module

    each = forked_map if len(ir) > _WORTH_FORKING else map
    return replace(compile_module(ir, job.profile, each=each, kept=kept), unoptimised=unoptimised)
