"""OpenCL C, LLVM IR and SPIR-V to QPU code."""
