"""From LLVM IR for one work-item to our IR, which runs 16 work-items side by side."""
