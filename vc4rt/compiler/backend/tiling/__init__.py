"""Specialises a kernel for a launch by compiling a whole tile of work-items as one long vector."""
