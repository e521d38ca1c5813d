"""The fast engine: a native interpreter, and translation of hot code to host vector code."""

from vc4rt_qpu_sim.fast.engine import FastEngine
from vc4rt_qpu_sim.fast.toolchain import available

__all__ = ["FastEngine", "available"]
