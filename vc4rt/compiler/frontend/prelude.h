// What every OpenCL C program starts with. clang itself declares the built-in functions.
#pragma clang system_header

#define __EMBEDDED_PROFILE__ 1
#define __OPENCL_VERSION__ 120
#define __ROUNDING_MODE__ rtz
#define NULL ((void *)0)

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef __INTPTR_TYPE__ intptr_t;
typedef __UINTPTR_TYPE__ uintptr_t;

#define __VC4_VECTORS(T) \
    typedef T T##2 __attribute__((ext_vector_type(2))); \
    typedef T T##3 __attribute__((ext_vector_type(3))); \
    typedef T T##4 __attribute__((ext_vector_type(4))); \
    typedef T T##8 __attribute__((ext_vector_type(8))); \
    typedef T T##16 __attribute__((ext_vector_type(16)));
__VC4_VECTORS(char) __VC4_VECTORS(uchar) __VC4_VECTORS(short) __VC4_VECTORS(ushort)
__VC4_VECTORS(int) __VC4_VECTORS(uint) __VC4_VECTORS(long) __VC4_VECTORS(ulong)
__VC4_VECTORS(float)
#undef __VC4_VECTORS

typedef uint cl_mem_fence_flags;
#define CLK_LOCAL_MEM_FENCE 1
#define CLK_GLOBAL_MEM_FENCE 2

#if __OPENCL_C_VERSION__ >= 300
#define CLK_IMAGE_MEM_FENCE 4
#define ATOMIC_VAR_INIT(x) (x)
#define ATOMIC_FLAG_INIT 0

// The values are those of other compilers' IR.
typedef enum memory_order {
    memory_order_relaxed = __ATOMIC_RELAXED,
    memory_order_acquire = __ATOMIC_ACQUIRE,
    memory_order_release = __ATOMIC_RELEASE,
    memory_order_acq_rel = __ATOMIC_ACQ_REL,
    memory_order_seq_cst = __ATOMIC_SEQ_CST,
} memory_order;

typedef enum memory_scope {
    memory_scope_work_item = __OPENCL_MEMORY_SCOPE_WORK_ITEM,
    memory_scope_work_group = __OPENCL_MEMORY_SCOPE_WORK_GROUP,
    memory_scope_device = __OPENCL_MEMORY_SCOPE_DEVICE,
} memory_scope;
#endif

#define __kernel_exec(X, T) \
    __kernel __attribute__((work_group_size_hint(X, 1, 1))) __attribute__((vec_type_hint(T)))
#define kernel_exec(X, T) __kernel_exec(X, T)

#if __OPENCL_C_VERSION__ >= 120
int printf(__constant const char *format, ...) __attribute__((format(printf, 1, 2)));
#endif

#define CHAR_BIT 8
#define SCHAR_MAX 127
#define SCHAR_MIN (-127 - 1)
#define CHAR_MAX SCHAR_MAX
#define CHAR_MIN SCHAR_MIN
#define UCHAR_MAX 255
#define SHRT_MAX 32767
#define SHRT_MIN (-32767 - 1)
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-2147483647 - 1)
#define UINT_MAX 0xffffffff
#define LONG_MAX 0x7fffffffffffffffL
#define LONG_MIN (-0x7fffffffffffffffL - 1)
#define ULONG_MAX 0xffffffffffffffffUL

#define FLT_DIG 6
#define FLT_MANT_DIG 24
#define FLT_MAX_10_EXP +38
#define FLT_MAX_EXP +128
#define FLT_MIN_10_EXP -37
#define FLT_MIN_EXP -125
#define FLT_RADIX 2
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1.0p-126f
#define FLT_EPSILON 0x1.0p-23f
#define MAXFLOAT FLT_MAX
#define HUGE_VALF (__builtin_huge_valf())
#define HUGE_VAL HUGE_VALF
#define INFINITY (__builtin_inff())
#define NAN (__builtin_nanf(""))
#define FP_ILOGB0 INT_MIN
#define FP_ILOGBNAN INT_MAX

// Only devices with double must have the names without _F, but many kernels use them regardless.
#define M_E_F 2.718281828459045f
#define M_E M_E_F
#define M_LOG2E_F 1.4426950408889634f
#define M_LOG2E M_LOG2E_F
#define M_LOG10E_F 0.4342944819032518f
#define M_LOG10E M_LOG10E_F
#define M_LN2_F 0.6931471805599453f
#define M_LN2 M_LN2_F
#define M_LN10_F 2.302585092994046f
#define M_LN10 M_LN10_F
#define M_PI_F 3.141592653589793f
#define M_PI M_PI_F
#define M_PI_2_F 1.5707963267948966f
#define M_PI_2 M_PI_2_F
#define M_PI_4_F 0.7853981633974483f
#define M_PI_4 M_PI_4_F
#define M_1_PI_F 0.3183098861837907f
#define M_1_PI M_1_PI_F
#define M_2_PI_F 0.6366197723675814f
#define M_2_PI M_2_PI_F
#define M_2_SQRTPI_F 1.1283791670955126f
#define M_2_SQRTPI M_2_SQRTPI_F
#define M_SQRT2_F 1.4142135623730951f
#define M_SQRT2 M_SQRT2_F
#define M_SQRT1_2_F 0.7071067811865476f
#define M_SQRT1_2 M_SQRT1_2_F

#ifdef __IMAGE_SUPPORT__
#define CLK_NORMALIZED_COORDS_FALSE 0
#define CLK_NORMALIZED_COORDS_TRUE 1
#define CLK_ADDRESS_NONE 0
#define CLK_ADDRESS_CLAMP_TO_EDGE 2
#define CLK_ADDRESS_CLAMP 4
#define CLK_ADDRESS_REPEAT 6
#define CLK_ADDRESS_MIRRORED_REPEAT 8
#define CLK_FILTER_NEAREST 0x10
#define CLK_FILTER_LINEAR 0x20

#define CLK_R 0x10B0
#define CLK_A 0x10B1
#define CLK_RG 0x10B2
#define CLK_RA 0x10B3
#define CLK_RGB 0x10B4
#define CLK_RGBA 0x10B5
#define CLK_BGRA 0x10B6
#define CLK_ARGB 0x10B7
#define CLK_INTENSITY 0x10B8
#define CLK_LUMINANCE 0x10B9
#define CLK_Rx 0x10BA
#define CLK_RGx 0x10BB
#define CLK_RGBx 0x10BC

#define CLK_SNORM_INT8 0x10D0
#define CLK_SNORM_INT16 0x10D1
#define CLK_UNORM_INT8 0x10D2
#define CLK_UNORM_INT16 0x10D3
#define CLK_UNORM_SHORT_565 0x10D4
#define CLK_UNORM_SHORT_555 0x10D5
#define CLK_UNORM_INT_101010 0x10D6
#define CLK_SIGNED_INT8 0x10D7
#define CLK_SIGNED_INT16 0x10D8
#define CLK_SIGNED_INT32 0x10D9
#define CLK_UNSIGNED_INT8 0x10DA
#define CLK_UNSIGNED_INT16 0x10DB
#define CLK_UNSIGNED_INT32 0x10DC
#define CLK_HALF_FLOAT 0x10DD
#define CLK_FLOAT 0x10DE
#else
// What the profile lacks is an error wherever it is named.
#define image1d_t _Pragma("GCC error \"images are not supported in this profile\"") image1d_t
#define image1d_array_t _Pragma("GCC error \"images are not supported in this profile\"") image1d_array_t
#define image1d_buffer_t _Pragma("GCC error \"images are not supported in this profile\"") image1d_buffer_t
#define image2d_t _Pragma("GCC error \"images are not supported in this profile\"") image2d_t
#define image2d_array_t _Pragma("GCC error \"images are not supported in this profile\"") image2d_array_t
#define image3d_t _Pragma("GCC error \"images are not supported in this profile\"") image3d_t
#define sampler_t _Pragma("GCC error \"samplers are not supported in this profile\"") sampler_t
#endif
