"""vc4rt's queues, events and extensions over any installed OpenCL device, through PyOpenCL."""

from vc4rt_host_opencl.backend import HostOpenCL

__all__ = ["HostOpenCL"]
