"""The QPU simulator backend."""

from vc4rt_qpu_sim.backend import QpuSimulator

__all__ = ["QpuSimulator"]
