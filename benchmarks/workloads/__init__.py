"""Eleven kernels, with their inputs and numpy references."""
