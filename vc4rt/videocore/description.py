"""The answers that a VideoCore IV gives to OpenCL 1.2's device queries."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass
from importlib import metadata

from vc4rt import compiler
from vc4rt.compiler import recording
from vc4rt.compiler.frontend.extensions import device_extensions
from vc4rt.profiles import Profile
from vc4rt.qpu.isa import LANES
from vc4rt.qpu.launch import PRINTF_BYTES
from vc4rt.videocore.allocator import ALIGNMENT

_TYPE_GPU = 4
_FP_ROUND_TO_ZERO = 8
_READ_ONLY_CACHE = 1
_LOCAL_MEMORY_IS_GLOBAL = 2
_EXEC_KERNEL = 1
_QUEUE_OUT_OF_ORDER, _QUEUE_PROFILING = 1, 2
_BROADCOM = 0x14E4
# A library that keeps binaries of its own must see a new driver, or its builds would go unrecorded.
_RECORDING = f"+recording.{os.urandom(4).hex()}"

# Extensions that need the compiler, each with the query that it adds and the answer.
_INTERMEDIATE_FORMS = {
    "cl_khr_il_program": ("IL_VERSION", " ".join(f"SPIR-V_1.{minor}" for minor in range(7))),
    "cl_khr_spir": ("SPIR_VERSIONS", "1.2"),
}
_IMAGE_LIMITS = {
    "IMAGE2D_MAX_HEIGHT": 8192,
    "IMAGE2D_MAX_WIDTH": 8192,
    "IMAGE3D_MAX_DEPTH": 2048,
    "IMAGE3D_MAX_HEIGHT": 2048,
    "IMAGE3D_MAX_WIDTH": 2048,
    "IMAGE_MAX_ARRAY_SIZE": 2048,
    "IMAGE_MAX_BUFFER_SIZE": 1 << 24,
    "MAX_READ_IMAGE_ARGS": 128,
    "MAX_SAMPLERS": 16,
    "MAX_WRITE_IMAGE_ARGS": 64,
}


@dataclass(frozen=True)
class Chip:
    """What differs from one VideoCore IV, real or simulated, to another."""

    name: str
    memory_bytes: int
    clock_mhz: int = 250
    shares_memory: bool = True


def describe(chip: Chip, profile: Profile) -> dict[str, object]:
    compiles = compiler.available() or recording.is_replaying()
    extensions = [e for e in device_extensions(profile) if compiles or e not in _INTERMEDIATE_FORMS]
    largest_buffer = chip.memory_bytes // 4 * 3  # the rest leaves room for code and workspaces
    widths = dict.fromkeys(("CHAR", "SHORT", "INT", "FLOAT"), LANES)
    widths |= {"LONG": LANES if profile.int64 else 0, "DOUBLE": 0, "HALF": 0}
    return {
        "NAME": chip.name,
        "VENDOR": "Broadcom",
        "VENDOR_ID": _BROADCOM,
        "TYPE": _TYPE_GPU,
        "PROFILE": "EMBEDDED_PROFILE",
        "VERSION": f"OpenCL 1.2 vc4rt {_version()}",
        "OPENCL_C_VERSION": "OpenCL C 1.2 vc4rt",
        "DRIVER_VERSION": _version() + (_RECORDING if recording.is_recording() else ""),
        "EXTENSIONS": " ".join(extensions),
        **dict(query for name, query in _INTERMEDIATE_FORMS.items() if name in extensions),
        "AVAILABLE": True,
        "COMPILER_AVAILABLE": compiles,
        "LINKER_AVAILABLE": compiles,
        # Execution
        "MAX_COMPUTE_UNITS": 1,
        "MAX_CLOCK_FREQUENCY": chip.clock_mhz,
        "MAX_WORK_ITEM_DIMENSIONS": 3,
        "MAX_WORK_GROUP_SIZE": profile.max_work_group_size,
        "MAX_WORK_ITEM_SIZES": (profile.max_work_group_size,) * 3,
        "MAX_PARAMETER_SIZE": 1024,
        "EXECUTION_CAPABILITIES": _EXEC_KERNEL,
        "BUILT_IN_KERNELS": "",
        "QUEUE_PROPERTIES": _QUEUE_PROFILING | (_QUEUE_OUT_OF_ORDER if profile.out_of_order else 0),
        "PROFILING_TIMER_RESOLUTION": 1,
        "PRINTF_BUFFER_SIZE": PRINTF_BYTES if profile.printf else 0,
        "PREFERRED_INTEROP_USER_SYNC": True,
        # Arithmetic
        **{f"PREFERRED_VECTOR_WIDTH_{name}": width for name, width in widths.items()},
        **{f"NATIVE_VECTOR_WIDTH_{name}": width for name, width in widths.items()},
        "SINGLE_FP_CONFIG": _FP_ROUND_TO_ZERO,
        "DOUBLE_FP_CONFIG": 0,
        # Memory
        "ADDRESS_BITS": 32,
        "ENDIAN_LITTLE": True,
        "ERROR_CORRECTION_SUPPORT": False,
        "HOST_UNIFIED_MEMORY": chip.shares_memory,
        "GLOBAL_MEM_SIZE": chip.memory_bytes,
        "MAX_MEM_ALLOC_SIZE": largest_buffer,
        "MEM_BASE_ADDR_ALIGN": 8 * ALIGNMENT,
        "MIN_DATA_TYPE_ALIGN_SIZE": ALIGNMENT,
        "GLOBAL_MEM_CACHE_TYPE": _READ_ONLY_CACHE,
        "GLOBAL_MEM_CACHE_SIZE": 32 << 10,
        "GLOBAL_MEM_CACHELINE_SIZE": 64,
        "MAX_CONSTANT_BUFFER_SIZE": largest_buffer,
        "MAX_CONSTANT_ARGS": 64,
        "LOCAL_MEM_TYPE": _LOCAL_MEMORY_IS_GLOBAL,
        "LOCAL_MEM_SIZE": 32 << 10,
        "IMAGE_SUPPORT": profile.images,
        **{name: limit * profile.images for name, limit in _IMAGE_LIMITS.items()},
        # What it lacks
        "PARTITION_MAX_SUB_DEVICES": 0,
        "PARTITION_PROPERTIES": (0,),
        "PARTITION_AFFINITY_DOMAIN": 0,
        "PARTITION_TYPE": (0,),
        "REFERENCE_COUNT": 1,
    }


@functools.cache
def _version() -> str:
    return metadata.version("vc4rt")
