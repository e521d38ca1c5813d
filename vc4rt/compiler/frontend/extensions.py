"""The registry of language extensions and optional features, and which of them the device has."""

from __future__ import annotations

from typing import NamedTuple

from vc4rt.profiles import Profile

VERSIONS = (100, 110, 120, 200, 300)  # of OpenCL C, as __OPENCL_C_VERSION__ spells them


class Extension(NamedTuple):
    since: int  # the first version of OpenCL C that has it
    core: tuple[int, ...] = ()  # the versions in which every device has it
    optional_core: tuple[int, ...] = ()  # those in which a device that has it needs no pragma
    pragma: bool = False  # whether "#pragma OPENCL EXTENSION" applies to it


_ATOMICS = tuple(
    f"cl_khr_{space}_int32_{level}_atomics"
    for space in ("global", "local")
    for level in ("base", "extended")
)
_PLAIN = Extension(100)
_PRAGMA = Extension(100, pragma=True)


def _each(extension: Extension, prefix: str, names: str) -> dict[str, Extension]:
    return {prefix + name: extension for name in names.split()}


REGISTRY: dict[str, Extension] = {
    **dict.fromkeys(
        ("cl_khr_byte_addressable_store", *_ATOMICS), Extension(100, VERSIONS[1:], pragma=True)
    ),
    "cl_khr_fp64": Extension(100, optional_core=VERSIONS[2:], pragma=True),
    "cl_khr_3d_image_writes": Extension(100, (200,), (300,), pragma=True),
    "cl_khr_depth_images": Extension(120, pragma=True),
    "cles_khr_int64": Extension(110, pragma=True),
    "cl_clang_storage_class_specifiers": _PRAGMA,
    "cl_ext_float_atomics": Extension(200),
    "cl_intel_bfloat16_conversions": _PLAIN,
    "cl_intel_required_subgroup_size": Extension(200),
    **_each(_PRAGMA, "cl_khr_", "fp16 int64_base_atomics int64_extended_atomics gl_msaa_sharing"),
    **_each(
        Extension(200, pragma=True),
        "cl_khr_",
        "mipmap_image mipmap_image_writes srgb_image_writes subgroups",
    ),
    **_each(Extension(200), "cl_khr_", "extended_bit_ops integer_dot_product kernel_clock"),
    **_each(
        Extension(200),
        "cl_khr_subgroup_",
        """ballot clustered_reduce extended_types named_barrier non_uniform_arithmetic
        non_uniform_vote rotate shuffle shuffle_relative""",
    ),
    **_each(
        _PRAGMA,
        "__cl_clang_",
        "bitfields function_pointers non_portable_kernel_param_types variadic_functions",
    ),
    **_each(_PRAGMA, "cl_amd_", "media_ops media_ops2"),
    **_each(
        Extension(120),
        "cl_arm_integer_dot_product_",
        "int8 accumulate_int8 accumulate_int16 accumulate_saturate_int8",
    ),
    **_each(
        Extension(120, pragma=True),
        "cl_intel_",
        "subgroups subgroups_char subgroups_long subgroups_short device_side_avc_motion_estimation",
    ),
    **_each(Extension(120), "cl_intel_subgroup_", "buffer_prefetch local_block_io"),
    **_each(
        Extension(200, (200,), (300,)),
        "__opencl_c_",
        """atomic_order_acq_rel atomic_order_seq_cst atomic_scope_all_devices atomic_scope_device
        device_enqueue generic_address_space images pipes program_scope_global_variables
        read_write_images work_group_collective_functions""",
    ),
    **_each(
        Extension(200, optional_core=(200,)),
        "__opencl_c_",
        """ext_image_raw10_raw12 ext_image_unorm_int_2_101010 ext_image_unsigned_10x6_12x4_14x2
        integer_dot_product_input_4x8bit integer_dot_product_input_4x8bit_packed
        kernel_clock_scope_device kernel_clock_scope_sub_group kernel_clock_scope_work_group""",
    ),
    **{
        f"__opencl_c_ext_fp{bits}_{space}_atomic_{kind}": Extension(200, optional_core=(200,))
        for bits in (16, 32, 64)
        for space in ("global", "local")
        for kind in ("add", "min_max", "load_store")
        if bits == 16 or kind != "load_store"
    },
    **_each(
        Extension(300, optional_core=(300,)), "__opencl_c_", "3d_image_writes fp64 int64 subgroups"
    ),
}

# These change the host API only, so the compiler does not know them.
_HOST = (
    "cl_khr_icd",
    "cl_khr_spir",
    "cl_khr_il_program",
    "cl_altera_device_temperature",
    "cl_altera_live_object_tracking",
)


def device_extensions(profile: Profile) -> tuple[str, ...]:
    """Return the device's extensions, where it has a compiler."""
    int64 = ("cles_khr_int64",) if profile.int64 else ()
    images = ("cl_khr_3d_image_writes",) if profile.images else ()
    return (*_HOST, "cl_khr_byte_addressable_store", *_ATOMICS, *int64, *images)


def offered(profile: Profile, version: int) -> tuple[str, ...]:
    """Return the extensions and features whose macros a kernel sees in this OpenCL C version."""
    features = ["int64"] * profile.int64 + ["images", "3d_image_writes"] * profile.images
    names = (*device_extensions(profile), *(f"__opencl_c_{name}" for name in features))
    return tuple(name for name in names if name in _HOST or REGISTRY[name].since <= version)
