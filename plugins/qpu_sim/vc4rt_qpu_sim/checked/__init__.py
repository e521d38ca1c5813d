"""The checked engine: an interpreter that takes the least forgiving reading of the hardware."""

from vc4rt_qpu_sim.checked.engine import CheckedEngine

__all__ = ["CheckedEngine"]
