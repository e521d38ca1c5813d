"""Other compilers' output for an OpenCL C program, as users would bring it."""

import subprocess

from vc4rt.compiler.frontend import clang
from vc4rt.profiles import DEFAULT


def _run(command, data):
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def _bundled(source, *flags):
    return _run([*clang.command(DEFAULT), *flags, "-o", "-", "-"], source.encode())


def _clang15(source, *flags):
    start = ["clang-15", "-x", "cl", "-cl-std=CL1.2", "-target", "spir", "-c", "-emit-llvm"]
    return _run([*start, *flags, "-o", "-", "-"], source.encode())


def _translated(source, *flags):
    return _run(["llvm-spirv-15", "-o", "-", "-"], _clang15(source, *flags))


# Each with the system package that it needs, if any.
PRODUCERS = {
    "text": (None, lambda *a: _bundled(*a, "-triple", "spir", "-emit-llvm")),
    "bitcode": (None, lambda *a: _bundled(*a, "-triple", "spir", "-emit-llvm-bc")),
    "spirv": (None, lambda *a: _bundled(*a, "-triple", "spirv32", "-emit-obj")),
    "text15": ("clang-15", lambda *a: _clang15(*a, "-S")),
    "bitcode15": ("clang-15", _clang15),
    "spirv15": ("llvm-spirv-15", _translated),
}


def produce(form, source, *flags, require=None):
    program, producer = PRODUCERS[form]
    if program and require:
        require("clang-15")
        require(program)
    return producer(source, *flags)
