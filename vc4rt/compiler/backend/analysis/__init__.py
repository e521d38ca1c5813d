"""What can be learnt from a kernel's LLVM IR before it is lowered."""
