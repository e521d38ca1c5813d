"""The kernels and library calls that are measured, with their inputs and references."""
