"""Measures vc4rt against its goals and its peers. Run it as ``python -m benchmarks``."""
