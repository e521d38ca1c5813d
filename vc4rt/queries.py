"""Every ``clGet*Info`` query: its name, its number, its C type and where its value is."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from vc4rt.errors import Error, ErrorCode


class Query(NamedTuple):
    """``ctype`` is a C type without ``cl_``, or ``handle`` for one of our objects or None.

    An array's value is a tuple, but that of ``char[]`` is a str and that of ``uchar[]`` bytes.
    ``pointer`` is an address and ``binary[]`` a tuple of bytes.
    """

    name: str
    number: int
    ctype: str
    attribute: str = ""  # of the object that is asked; a device asks its backend instead


class Table:
    def __init__(self, title: str, *queries: Query) -> None:
        self.title = title
        self._queries = queries
        self._index: dict[str | int, Query] = {
            key: query for query in queries for key in (query.name, query.number)
        }

    def __iter__(self) -> Iterator[Query]:
        return iter(self._queries)

    def __getitem__(self, key: str | int) -> Query:
        """Find a query by its name or its number."""
        if (query := self._index.get(key)) is None:
            shown = hex(key) if isinstance(key, int) else repr(key)
            raise Error(ErrorCode.INVALID_VALUE, f"{shown} is no {self.title} query")
        return query

    def answer(self, key: str | int, subject: object) -> Any:
        return attrgetter(self[key].attribute)(subject)


# A backend must answer these, but for the two handles.
DEVICE_CORE = (
    Query("TYPE", 0x1000, "ulong"),
    Query("VENDOR_ID", 0x1001, "uint"),
    Query("MAX_COMPUTE_UNITS", 0x1002, "uint"),
    Query("MAX_WORK_ITEM_DIMENSIONS", 0x1003, "uint"),
    Query("MAX_WORK_GROUP_SIZE", 0x1004, "size_t"),
    Query("MAX_WORK_ITEM_SIZES", 0x1005, "size_t[]"),
    Query("PREFERRED_VECTOR_WIDTH_CHAR", 0x1006, "uint"),
    Query("PREFERRED_VECTOR_WIDTH_SHORT", 0x1007, "uint"),
    Query("PREFERRED_VECTOR_WIDTH_INT", 0x1008, "uint"),
    Query("PREFERRED_VECTOR_WIDTH_LONG", 0x1009, "uint"),
    Query("PREFERRED_VECTOR_WIDTH_FLOAT", 0x100A, "uint"),
    Query("PREFERRED_VECTOR_WIDTH_DOUBLE", 0x100B, "uint"),
    Query("MAX_CLOCK_FREQUENCY", 0x100C, "uint"),
    Query("ADDRESS_BITS", 0x100D, "uint"),
    Query("MAX_READ_IMAGE_ARGS", 0x100E, "uint"),
    Query("MAX_WRITE_IMAGE_ARGS", 0x100F, "uint"),
    Query("MAX_MEM_ALLOC_SIZE", 0x1010, "ulong"),
    Query("IMAGE2D_MAX_WIDTH", 0x1011, "size_t"),
    Query("IMAGE2D_MAX_HEIGHT", 0x1012, "size_t"),
    Query("IMAGE3D_MAX_WIDTH", 0x1013, "size_t"),
    Query("IMAGE3D_MAX_HEIGHT", 0x1014, "size_t"),
    Query("IMAGE3D_MAX_DEPTH", 0x1015, "size_t"),
    Query("IMAGE_SUPPORT", 0x1016, "bool"),
    Query("MAX_PARAMETER_SIZE", 0x1017, "size_t"),
    Query("MAX_SAMPLERS", 0x1018, "uint"),
    Query("MEM_BASE_ADDR_ALIGN", 0x1019, "uint"),
    Query("MIN_DATA_TYPE_ALIGN_SIZE", 0x101A, "uint"),
    Query("SINGLE_FP_CONFIG", 0x101B, "ulong"),
    Query("GLOBAL_MEM_CACHE_TYPE", 0x101C, "uint"),
    Query("GLOBAL_MEM_CACHELINE_SIZE", 0x101D, "uint"),
    Query("GLOBAL_MEM_CACHE_SIZE", 0x101E, "ulong"),
    Query("GLOBAL_MEM_SIZE", 0x101F, "ulong"),
    Query("MAX_CONSTANT_BUFFER_SIZE", 0x1020, "ulong"),
    Query("MAX_CONSTANT_ARGS", 0x1021, "uint"),
    Query("LOCAL_MEM_TYPE", 0x1022, "uint"),
    Query("LOCAL_MEM_SIZE", 0x1023, "ulong"),
    Query("ERROR_CORRECTION_SUPPORT", 0x1024, "bool"),
    Query("PROFILING_TIMER_RESOLUTION", 0x1025, "size_t"),
    Query("ENDIAN_LITTLE", 0x1026, "bool"),
    Query("AVAILABLE", 0x1027, "bool"),
    Query("COMPILER_AVAILABLE", 0x1028, "bool"),
    Query("EXECUTION_CAPABILITIES", 0x1029, "ulong"),
    Query("QUEUE_PROPERTIES", 0x102A, "ulong"),
    Query("NAME", 0x102B, "char[]"),
    Query("VENDOR", 0x102C, "char[]"),
    Query("DRIVER_VERSION", 0x102D, "char[]"),
    Query("PROFILE", 0x102E, "char[]"),
    Query("VERSION", 0x102F, "char[]"),
    Query("EXTENSIONS", 0x1030, "char[]"),
    Query("PLATFORM", 0x1031, "handle"),
    Query("DOUBLE_FP_CONFIG", 0x1032, "ulong"),
    Query("PREFERRED_VECTOR_WIDTH_HALF", 0x1034, "uint"),
    Query("HOST_UNIFIED_MEMORY", 0x1035, "bool"),
    Query("NATIVE_VECTOR_WIDTH_CHAR", 0x1036, "uint"),
    Query("NATIVE_VECTOR_WIDTH_SHORT", 0x1037, "uint"),
    Query("NATIVE_VECTOR_WIDTH_INT", 0x1038, "uint"),
    Query("NATIVE_VECTOR_WIDTH_LONG", 0x1039, "uint"),
    Query("NATIVE_VECTOR_WIDTH_FLOAT", 0x103A, "uint"),
    Query("NATIVE_VECTOR_WIDTH_DOUBLE", 0x103B, "uint"),
    Query("NATIVE_VECTOR_WIDTH_HALF", 0x103C, "uint"),
    Query("OPENCL_C_VERSION", 0x103D, "char[]"),
    Query("LINKER_AVAILABLE", 0x103E, "bool"),
    Query("BUILT_IN_KERNELS", 0x103F, "char[]"),
    Query("IMAGE_MAX_BUFFER_SIZE", 0x1040, "size_t"),
    Query("IMAGE_MAX_ARRAY_SIZE", 0x1041, "size_t"),
    Query("PARENT_DEVICE", 0x1042, "handle"),
    Query("PARTITION_MAX_SUB_DEVICES", 0x1043, "uint"),
    Query("PARTITION_PROPERTIES", 0x1044, "intptr_t[]"),
    Query("PARTITION_AFFINITY_DOMAIN", 0x1045, "ulong"),
    Query("PARTITION_TYPE", 0x1046, "intptr_t[]"),
    Query("REFERENCE_COUNT", 0x1047, "uint"),
    Query("PREFERRED_INTEROP_USER_SYNC", 0x1048, "bool"),
    Query("PRINTF_BUFFER_SIZE", 0x1049, "size_t"),
)
# Features of later versions, answered with zero for "absent".
DEVICE_LATER = (
    Query("MAX_READ_WRITE_IMAGE_ARGS", 0x104C, "uint"),
    Query("MAX_GLOBAL_VARIABLE_SIZE", 0x104D, "size_t"),
    Query("QUEUE_ON_DEVICE_PROPERTIES", 0x104E, "ulong"),
    Query("QUEUE_ON_DEVICE_PREFERRED_SIZE", 0x104F, "uint"),
    Query("QUEUE_ON_DEVICE_MAX_SIZE", 0x1050, "uint"),
    Query("MAX_ON_DEVICE_QUEUES", 0x1051, "uint"),
    Query("MAX_ON_DEVICE_EVENTS", 0x1052, "uint"),
    Query("SVM_CAPABILITIES", 0x1053, "ulong"),
    Query("GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE", 0x1054, "size_t"),
    Query("MAX_PIPE_ARGS", 0x1055, "uint"),
    Query("PIPE_MAX_ACTIVE_RESERVATIONS", 0x1056, "uint"),
    Query("PIPE_MAX_PACKET_SIZE", 0x1057, "uint"),
    Query("PREFERRED_PLATFORM_ATOMIC_ALIGNMENT", 0x1058, "uint"),
    Query("PREFERRED_GLOBAL_ATOMIC_ALIGNMENT", 0x1059, "uint"),
    Query("PREFERRED_LOCAL_ATOMIC_ALIGNMENT", 0x105A, "uint"),
    Query("ATOMIC_MEMORY_CAPABILITIES", 0x1063, "ulong"),
    Query("ATOMIC_FENCE_CAPABILITIES", 0x1064, "ulong"),
    Query("DEVICE_ENQUEUE_CAPABILITIES", 0x1070, "ulong"),
    Query("PIPE_SUPPORT", 0x1071, "bool"),
)
# Extensions' queries, which are INVALID_VALUE unless a plugin answers.
DEVICE_EXTENSIONS = (
    Query("IMAGE_PITCH_ALIGNMENT", 0x104A, "uint"),
    Query("IMAGE_BASE_ADDRESS_ALIGNMENT", 0x104B, "uint"),
    Query("IL_VERSION", 0x105B, "char[]"),
    Query("TERMINATE_CAPABILITY_KHR", 0x2031, "ulong"),
    Query("COMPUTE_CAPABILITY_MAJOR_NV", 0x4000, "uint"),
    Query("COMPUTE_CAPABILITY_MINOR_NV", 0x4001, "uint"),
    Query("REGISTERS_PER_BLOCK_NV", 0x4002, "uint"),
    Query("WARP_SIZE_NV", 0x4003, "uint"),
    Query("GPU_OVERLAP_NV", 0x4004, "bool"),
    Query("KERNEL_EXEC_TIMEOUT_NV", 0x4005, "bool"),
    Query("INTEGRATED_MEMORY_NV", 0x4006, "bool"),
    Query("ATTRIBUTE_ASYNC_ENGINE_COUNT_NV", 0x4007, "uint"),
    Query("PCI_BUS_ID_NV", 0x4008, "uint"),
    Query("PCI_SLOT_ID_NV", 0x4009, "uint"),
    Query("PCI_DOMAIN_ID_NV", 0x400A, "uint"),
    Query("PREFERRED_WORK_GROUP_SIZE_AMD", 0x4030, "size_t"),
    Query("MAX_WORK_GROUP_SIZE_AMD", 0x4031, "size_t"),
    Query("MAX_ATOMIC_COUNTERS_EXT", 0x4032, "uint"),
    Query("PREFERRED_CONSTANT_BUFFER_SIZE_AMD", 0x4033, "size_t"),
    Query("PCIE_ID_AMD", 0x4034, "uint"),
    Query("PROFILING_TIMER_OFFSET_AMD", 0x4036, "ulong"),
    Query("TOPOLOGY_AMD", 0x4037, "uchar[]"),
    Query("BOARD_NAME_AMD", 0x4038, "char[]"),
    Query("GLOBAL_FREE_MEMORY_AMD", 0x4039, "size_t[]"),
    Query("SIMD_PER_COMPUTE_UNIT_AMD", 0x4040, "uint"),
    Query("SIMD_WIDTH_AMD", 0x4041, "uint"),
    Query("SIMD_INSTRUCTION_WIDTH_AMD", 0x4042, "uint"),
    Query("WAVEFRONT_WIDTH_AMD", 0x4043, "uint"),
    Query("GLOBAL_MEM_CHANNELS_AMD", 0x4044, "uint"),
    Query("GLOBAL_MEM_CHANNEL_BANKS_AMD", 0x4045, "uint"),
    Query("GLOBAL_MEM_CHANNEL_BANK_WIDTH_AMD", 0x4046, "uint"),
    Query("LOCAL_MEM_SIZE_PER_COMPUTE_UNIT_AMD", 0x4047, "uint"),
    Query("LOCAL_MEM_BANKS_AMD", 0x4048, "uint"),
    Query("THREAD_TRACE_SUPPORTED_AMD", 0x4049, "bool"),
    Query("GFXIP_MAJOR_AMD", 0x404A, "uint"),
    Query("GFXIP_MINOR_AMD", 0x404B, "uint"),
    Query("AVAILABLE_ASYNC_QUEUES_AMD", 0x404C, "uint"),
    Query("MAX_REAL_TIME_COMPUTE_QUEUES_AMD", 0x404D, "uint"),
    Query("MAX_REAL_TIME_COMPUTE_UNITS_AMD", 0x404E, "uint"),
    Query("PARENT_DEVICE_EXT", 0x4054, "handle"),
    Query("PARTITION_TYPES_EXT", 0x4055, "ulong[]"),
    Query("AFFINITY_DOMAINS_EXT", 0x4056, "ulong[]"),
    Query("REFERENCE_COUNT_EXT", 0x4057, "uint"),
    Query("PARTITION_STYLE_EXT", 0x4058, "ulong[]"),
    Query("EXT_MEM_PADDING_IN_BYTES_QCOM", 0x40A0, "size_t"),
    Query("PAGE_SIZE_QCOM", 0x40A1, "size_t"),
    Query("SPIR_VERSIONS", 0x40E0, "char[]"),
    Query("CORE_TEMPERATURE_ALTERA", 0x40F3, "int"),
)
DEVICE = Table("device", *DEVICE_CORE, *DEVICE_LATER, *DEVICE_EXTENSIONS)

PLATFORM = Table(
    "platform",
    Query("PROFILE", 0x0900, "char[]", "_edition"),
    Query("VERSION", 0x0901, "char[]", "version"),
    Query("NAME", 0x0902, "char[]", "name"),
    Query("VENDOR", 0x0903, "char[]", "vendor"),
    Query("EXTENSIONS", 0x0904, "char[]", "_extension_string"),
    Query("ICD_SUFFIX_KHR", 0x0920, "char[]", "_icd_suffix"),
)
CONTEXT = Table(
    "context",
    Query("REFERENCE_COUNT", 0x1080, "uint", "reference_count"),
    Query("DEVICES", 0x1081, "handle[]", "_devices"),
    Query("PROPERTIES", 0x1082, "intptr_t[]", "_properties"),
    Query("NUM_DEVICES", 0x1083, "uint", "_device_count"),
)
QUEUE = Table(
    "queue",
    Query("CONTEXT", 0x1090, "handle", "context"),
    Query("DEVICE", 0x1091, "handle", "context.device"),
    Query("REFERENCE_COUNT", 0x1092, "uint", "reference_count"),
    Query("PROPERTIES", 0x1093, "ulong", "properties"),
)
MEM = Table(
    "buffer",
    Query("TYPE", 0x1100, "uint", "_type"),
    Query("FLAGS", 0x1101, "ulong", "flags"),
    Query("SIZE", 0x1102, "size_t", "size"),
    Query("HOST_PTR", 0x1103, "pointer", "_host_pointer"),
    Query("MAP_COUNT", 0x1104, "uint", "map_count"),
    Query("REFERENCE_COUNT", 0x1105, "uint", "reference_count"),
    Query("CONTEXT", 0x1106, "handle", "context"),
    Query("ASSOCIATED_MEMOBJECT", 0x1107, "handle", "parent"),
    Query("OFFSET", 0x1108, "size_t", "_offset"),
)
IMAGE = Table(
    "image",
    Query("FORMAT", 0x1110, "uint[]", "format"),
    Query("ELEMENT_SIZE", 0x1111, "size_t", "format.pixel_size"),
    Query("ROW_PITCH", 0x1112, "size_t", "_layout.row_pitch"),
    Query("SLICE_PITCH", 0x1113, "size_t", "_slice_pitch"),
    Query("WIDTH", 0x1114, "size_t", "width"),
    Query("HEIGHT", 0x1115, "size_t", "_height"),
    Query("DEPTH", 0x1116, "size_t", "_depth"),
    Query("ARRAY_SIZE", 0x1117, "size_t", "_array_size"),
    Query("BUFFER", 0x1118, "handle", "parent"),
    Query("NUM_MIP_LEVELS", 0x1119, "uint", "_mip_levels"),
    Query("NUM_SAMPLES", 0x111A, "uint", "_samples"),
)
SAMPLER = Table(
    "sampler",
    Query("REFERENCE_COUNT", 0x1150, "uint", "reference_count"),
    Query("CONTEXT", 0x1151, "handle", "context"),
    Query("NORMALIZED_COORDS", 0x1152, "bool", "normalized"),
    Query("ADDRESSING_MODE", 0x1153, "uint", "addressing"),
    Query("FILTER_MODE", 0x1154, "uint", "filter"),
)
PROGRAM = Table(
    "program",
    Query("REFERENCE_COUNT", 0x1160, "uint", "reference_count"),
    Query("CONTEXT", 0x1161, "handle", "context"),
    Query("NUM_DEVICES", 0x1162, "uint", "_device_count"),
    Query("DEVICES", 0x1163, "handle[]", "_devices"),
    Query("SOURCE", 0x1164, "char[]", "source"),
    Query("BINARY_SIZES", 0x1165, "size_t[]", "_binary_sizes"),
    Query("BINARIES", 0x1166, "binary[]", "_binaries"),
    Query("NUM_KERNELS", 0x1167, "size_t", "_kernel_count"),
    Query("KERNEL_NAMES", 0x1168, "char[]", "_kernel_list"),
    Query("IL", 0x1169, "uchar[]", "il"),
)
PROGRAM_BUILD = Table(
    "program build",
    Query("BUILD_STATUS", 0x1181, "int", "build_status"),
    Query("BUILD_OPTIONS", 0x1182, "char[]", "options"),
    Query("BUILD_LOG", 0x1183, "char[]", "log"),
    Query("BINARY_TYPE", 0x1184, "uint", "binary_type"),
)
KERNEL = Table(
    "kernel",
    Query("FUNCTION_NAME", 0x1190, "char[]", "name"),
    Query("NUM_ARGS", 0x1191, "uint", "_argument_count"),
    Query("REFERENCE_COUNT", 0x1192, "uint", "reference_count"),
    Query("CONTEXT", 0x1193, "handle", "context"),
    Query("PROGRAM", 0x1194, "handle", "program"),
    Query("ATTRIBUTES", 0x1195, "char[]", "signature.attributes"),
)
KERNEL_WORK_GROUP = Table(
    "work-group",
    Query("WORK_GROUP_SIZE", 0x11B0, "size_t", "max_work_group_size"),
    Query("COMPILE_WORK_GROUP_SIZE", 0x11B1, "size_t[]", "_required_size"),
    Query("LOCAL_MEM_SIZE", 0x11B2, "ulong", "_local_bytes"),
    Query("PREFERRED_WORK_GROUP_SIZE_MULTIPLE", 0x11B3, "size_t", "_preferred_multiple"),
    Query("PRIVATE_MEM_SIZE", 0x11B4, "ulong", "signature.private_bytes"),
)
KERNEL_ARG = Table(
    "kernel argument",
    Query("ADDRESS_QUALIFIER", 0x1196, "uint", "address_qualifier"),
    Query("ACCESS_QUALIFIER", 0x1197, "uint", "parameter.access"),
    Query("TYPE_NAME", 0x1198, "char[]", "parameter.type_name"),
    Query("TYPE_QUALIFIER", 0x1199, "ulong", "type_qualifier"),
    Query("NAME", 0x119A, "char[]", "parameter.name"),
)
EVENT = Table(
    "event",
    Query("COMMAND_QUEUE", 0x11D0, "handle", "queue"),
    Query("COMMAND_TYPE", 0x11D1, "uint", "command_type"),
    Query("REFERENCE_COUNT", 0x11D2, "uint", "reference_count"),
    Query("COMMAND_EXECUTION_STATUS", 0x11D3, "int", "status"),
    Query("CONTEXT", 0x11D4, "handle", "context"),
)
PROFILING = Table(
    "profiling",
    Query("QUEUED", 0x1280, "ulong", "times.queued"),
    Query("SUBMIT", 0x1281, "ulong", "times.submit"),
    Query("START", 0x1282, "ulong", "times.start"),
    Query("END", 0x1283, "ulong", "times.end"),
)
