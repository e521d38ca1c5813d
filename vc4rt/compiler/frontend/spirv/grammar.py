"""The numbers that the SPIR-V and OpenCL.std specifications give to the names that we use."""

from __future__ import annotations

from enum import IntEnum

from vc4rt.images import ImageType


def _numbered(text: str) -> dict[int, str]:
    """Each name has the number after the one before it, unless a number stands between them."""
    names, number = {}, 0
    for word in text.split():
        if word.isdigit():
            number = int(word)
        else:
            names[number] = word
            number += 1
    return names


OPCODES = _numbered("""
    0 Nop Undef SourceContinued Source SourceExtension Name MemberName String Line
    10 Extension ExtInstImport ExtInst 14 MemoryModel EntryPoint ExecutionMode Capability
    19 TypeVoid TypeBool TypeInt TypeFloat TypeVector TypeMatrix TypeImage TypeSampler
    TypeSampledImage TypeArray TypeRuntimeArray TypeStruct TypeOpaque TypePointer TypeFunction
    TypeEvent TypeDeviceEvent TypeReserveId TypeQueue TypePipe TypeForwardPointer
    41 ConstantTrue ConstantFalse Constant ConstantComposite ConstantSampler ConstantNull
    48 SpecConstantTrue SpecConstantFalse SpecConstant SpecConstantComposite SpecConstantOp
    54 Function FunctionParameter FunctionEnd FunctionCall 59 Variable
    61 Load Store CopyMemory CopyMemorySized AccessChain InBoundsAccessChain PtrAccessChain
    69 GenericPtrMemSemantics InBoundsPtrAccessChain Decorate MemberDecorate DecorationGroup
    GroupDecorate GroupMemberDecorate
    77 VectorExtractDynamic VectorInsertDynamic VectorShuffle CompositeConstruct CompositeExtract
    CompositeInsert CopyObject 86 SampledImage ImageSampleImplicitLod ImageSampleExplicitLod
    95 ImageFetch 98 ImageRead ImageWrite Image ImageQueryFormat ImageQueryOrder ImageQuerySizeLod
    ImageQuerySize ImageQueryLod ImageQueryLevels ImageQuerySamples
    109 ConvertFToU ConvertFToS ConvertSToF ConvertUToF UConvert SConvert FConvert QuantizeToF16
    ConvertPtrToU SatConvertSToU SatConvertUToS ConvertUToPtr PtrCastToGeneric GenericCastToPtr
    GenericCastToPtrExplicit Bitcast
    126 SNegate FNegate IAdd FAdd ISub FSub IMul FMul UDiv SDiv FDiv UMod SRem SMod FRem FMod
    VectorTimesScalar 148 Dot IAddCarry ISubBorrow UMulExtended SMulExtended
    154 Any All IsNan IsInf IsFinite IsNormal SignBitSet LessOrGreater Ordered Unordered
    LogicalEqual LogicalNotEqual LogicalOr LogicalAnd LogicalNot Select IEqual INotEqual
    UGreaterThan SGreaterThan UGreaterThanEqual SGreaterThanEqual ULessThan SLessThan
    ULessThanEqual SLessThanEqual FOrdEqual FUnordEqual FOrdNotEqual FUnordNotEqual FOrdLessThan
    FUnordLessThan FOrdGreaterThan FUnordGreaterThan FOrdLessThanEqual FUnordLessThanEqual
    FOrdGreaterThanEqual FUnordGreaterThanEqual
    194 ShiftRightLogical ShiftRightArithmetic ShiftLeftLogical BitwiseOr BitwiseXor BitwiseAnd Not
    204 BitReverse BitCount 224 ControlBarrier MemoryBarrier
    227 AtomicLoad AtomicStore AtomicExchange AtomicCompareExchange AtomicCompareExchangeWeak
    AtomicIIncrement AtomicIDecrement AtomicIAdd AtomicISub AtomicSMin AtomicUMin AtomicSMax
    AtomicUMax AtomicAnd AtomicOr AtomicXor
    245 Phi LoopMerge SelectionMerge Label Branch BranchConditional Switch
    253 Return ReturnValue Unreachable LifetimeStart LifetimeStop
    259 GroupAsyncCopy GroupWaitEvents GroupAll GroupAny GroupBroadcast GroupIAdd GroupFAdd
    GroupFMin GroupUMin GroupSMin GroupFMax GroupUMax GroupSMax
    317 NoLine AtomicFlagTestAndSet AtomicFlagClear 321 SizeOf
    330 ModuleProcessed ExecutionModeId DecorateId 401 PtrEqual PtrNotEqual PtrDiff
    5630 AssumeTrueKHR ExpectKHR DecorateString MemberDecorateString
""")

OPENCL_STD = _numbered("""
    0 acos acosh acospi asin asinh asinpi atan atan2 atanh atanpi atan2pi cbrt ceil copysign cos
    cosh cospi erfc erf exp exp2 exp10 expm1 fabs fdim floor fma fmax fmin fmod fract frexp hypot
    ilogb ldexp lgamma lgamma_r log log2 log10 log1p logb mad maxmag minmag modf nan nextafter pow
    pown powr remainder remquo rint rootn round rsqrt sin sincos sinh sinpi sqrt tan tanh tanpi
    tgamma trunc
    67 half_cos half_divide half_exp half_exp2 half_exp10 half_log half_log2 half_log10 half_powr
    half_recip half_rsqrt half_sin half_sqrt half_tan
    81 native_cos native_divide native_exp native_exp2 native_exp10 native_log native_log2
    native_log10 native_powr native_recip native_rsqrt native_sin native_sqrt native_tan
    95 fclamp degrees fmax_common fmin_common mix radians step smoothstep sign
    104 cross distance length normalize fast_distance fast_length fast_normalize
    141 s_abs s_abs_diff s_add_sat u_add_sat s_hadd u_hadd s_rhadd u_rhadd s_clamp u_clamp clz ctz
    s_mad_hi u_mad_sat s_mad_sat s_max u_max s_min u_min s_mul_hi rotate s_sub_sat u_sub_sat
    u_upsample s_upsample popcount s_mad24 u_mad24 s_mul24 u_mul24
    171 vloadn vstoren vload_half vload_halfn vstore_half vstore_half_r vstore_halfn vstore_halfn_r
    vloada_halfn vstorea_halfn vstorea_halfn_r
    182 shuffle shuffle2 printf prefetch bitselect select
    201 u_abs u_abs_diff u_mul_hi u_mad_hi
""")

# Instructions that change nothing that a kernel computes.
IGNORED = frozenset(
    _numbered("""
    Nop SourceContinued Source SourceExtension MemberName String Line NoLine Extension Capability
    ModuleProcessed MemberDecorate GroupMemberDecorate DecorationGroup DecorateId DecorateString
    MemberDecorateString SelectionMerge LifetimeStart LifetimeStop AssumeTrueKHR
""").values()
)

BUILT_IN_VARIABLES = {
    24: "get_num_groups",
    25: "get_local_size",
    26: "get_group_id",
    27: "get_local_id",
    28: "get_global_id",
    30: "get_work_dim",
    31: "get_global_size",
    32: "get_local_size",  # as enqueued, which is the same while all groups are alike
    33: "get_global_offset",
}

# SPIR's address space for each storage class. An input variable is copied to private memory.
ADDRESS_SPACES = {0: 2, 1: 0, 4: 3, 5: 1, 7: 0, 8: 4}
# By an image's Dim, and whether it is an array.
IMAGE_TYPES = {
    (0, 0): ImageType.IMAGE1D,
    (0, 1): ImageType.IMAGE1D_ARRAY,
    (1, 0): ImageType.IMAGE2D,
    (1, 1): ImageType.IMAGE2D_ARRAY,
    (2, 0): ImageType.IMAGE3D,
    (5, 0): ImageType.IMAGE1D_BUFFER,
}
ACCESS_QUALIFIERS = {0: "read_only", 1: "write_only", 2: "read_write"}
ROUNDING_MODES = {0: "_rte", 1: "_rtz", 2: "_rtp", 3: "_rtn"}


class Decoration(IntEnum):
    PACKED = 10
    BUILT_IN = 11
    CONSTANT = 22
    SATURATED = 28
    PARAMETER_ATTRIBUTE = 38
    ROUNDING_MODE = 39
    LINKAGE = 41
    ALIGNMENT = 44
