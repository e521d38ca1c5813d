// Follows the prelude when a program names `double`. It may do so in code that no kernel reaches.
#pragma clang system_header

typedef double double2 __attribute__((ext_vector_type(2)));
typedef double double3 __attribute__((ext_vector_type(3)));
typedef double double4 __attribute__((ext_vector_type(4)));
typedef double double8 __attribute__((ext_vector_type(8)));
typedef double double16 __attribute__((ext_vector_type(16)));

#define DBL_DIG 15
#define DBL_MANT_DIG 53
#define DBL_MAX_10_EXP +308
#define DBL_MAX_EXP +1024
#define DBL_MIN_10_EXP -307
#define DBL_MIN_EXP -1021
#define DBL_MAX __builtin_astype(0x7fefffffffffffffL, double)
#define DBL_MIN __builtin_astype(0x0010000000000000L, double)
#define DBL_EPSILON ((double)0x1.0p-52f)
