"""The device's own answers, less the features that vc4rt gives no way to reach."""

from __future__ import annotations

from typing import Any

from vc4rt.compiler.frontend.extensions import REGISTRY
from vc4rt_host_opencl.driver import cl

_CORE_QUERIES = range(0x1000, 0x104A)  # of OpenCL 1.2
_NOT_OURS = ("PLATFORM", "PARENT_DEVICE")
_VENDORS = ("_NV", "_AMD", "_ARM", "_INTEL", "_QCOM")
_VENDOR_EXTENSIONS = (
    "cl_amd_device_attribute_query",
    "cl_nv_device_attribute_query",
    "cl_nv_pragma_unroll",
)
_NEEDING_HOST_CALLS = ("image", "_gl_", "motion_estimation")
_CORRECTLY_ROUNDED_DIVIDE_SQRT = 1 << 7  # its build option is not among those that we pass on


def describe(device: Any) -> dict[str, object]:
    names = [
        name
        for name, number in vars(cl.device_info).items()
        if name.isupper() and number in _CORE_QUERIES and name not in _NOT_OURS
    ]
    answers = {name: answer for name in names if (answer := _ask(device, name)) is not None}
    extensions = [
        name
        for name in device.extensions.split()
        if name in (*_VENDOR_EXTENSIONS, "cl_khr_3d_image_writes")
        or (name in REGISTRY and not any(part in name for part in _NEEDING_HOST_CALLS))
    ]
    return {
        **answers,
        "VERSION": f"OpenCL 1.2 vc4rt over {device.version}",
        "EXTENSIONS": " ".join(extensions),
        "SINGLE_FP_CONFIG": device.single_fp_config & ~_CORRECTLY_ROUNDED_DIVIDE_SQRT,
        "EXECUTION_CAPABILITIES": cl.device_exec_capabilities.KERNEL,
        "BUILT_IN_KERNELS": "",
        "QUEUE_PROPERTIES": cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        | cl.command_queue_properties.PROFILING_ENABLE,
        "PARTITION_MAX_SUB_DEVICES": 0,
        "PARTITION_PROPERTIES": (0,),
        "PARTITION_AFFINITY_DOMAIN": 0,
        "PARTITION_TYPE": (0,),
        "REFERENCE_COUNT": 1,
    }


def vendor_query(device: Any, name: str) -> object | None:
    return _ask(device, name) if name.endswith(_VENDORS) and hasattr(cl.device_info, name) else None


def _ask(device: Any, name: str) -> object | None:
    try:
        answer = device.get_info(getattr(cl.device_info, name))
    except cl.Error:
        return None
    if isinstance(answer, list):
        return tuple(answer)
    return answer if isinstance(answer, int | str) else None
