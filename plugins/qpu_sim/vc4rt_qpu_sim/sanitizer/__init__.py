"""Check mode inside a kernel: an interpreter of its unoptimised IR, with shadow memory."""

from vc4rt_qpu_sim.sanitizer.jobs import inspected

__all__ = ["inspected"]
