"""OpenCL C, LLVM IR and SPIR-V to QPU code. Importing this needs neither llvmlite nor ziglang."""

from vc4rt.compiler.driver import Output, available, build, identify, specialise
from vc4rt.compiler.process import unload

__all__ = ["Output", "available", "build", "identify", "specialise", "unload"]
