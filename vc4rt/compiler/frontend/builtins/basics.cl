// What the other files share: repetition, the limits of types and the fields of a float.

// EACH4(statements) repeats the statements with the constant i at 0, 1, 2 and 3.
#define AT(index, ...) { enum { i = index }; __VA_ARGS__; }
#define EACH2(...) AT(0, __VA_ARGS__) AT(1, __VA_ARGS__)
#define EACH3(...) EACH2(__VA_ARGS__) AT(2, __VA_ARGS__)
#define EACH4(...) EACH3(__VA_ARGS__) AT(3, __VA_ARGS__)
#define FOUR_FROM(n, ...) \
    AT(n, __VA_ARGS__) AT(n + 1, __VA_ARGS__) AT(n + 2, __VA_ARGS__) AT(n + 3, __VA_ARGS__)
#define EACH8(...) EACH4(__VA_ARGS__) FOUR_FROM(4, __VA_ARGS__)
#define EACH16(...) EACH8(__VA_ARGS__) FOUR_FROM(8, __VA_ARGS__) FOUR_FROM(12, __VA_ARGS__)

// c0 + c1 x + c2 x^2 + ..., by Horner's rule. tools/fit_polynomials.py prints the coefficients.
#define POLY2(x, c0, c1) ((c0) + (x) * (c1))
#define POLY3(x, c0, ...) POLY2(x, c0, POLY2(x, __VA_ARGS__))
#define POLY4(x, c0, ...) POLY2(x, c0, POLY3(x, __VA_ARGS__))
#define POLY5(x, c0, ...) POLY2(x, c0, POLY4(x, __VA_ARGS__))
#define POLY6(x, c0, ...) POLY2(x, c0, POLY5(x, __VA_ARGS__))
#define POLY7(x, c0, ...) POLY2(x, c0, POLY6(x, __VA_ARGS__))
#define POLY8(x, c0, ...) POLY2(x, c0, POLY7(x, __VA_ARGS__))
#define POLY9(x, c0, ...) POLY2(x, c0, POLY8(x, __VA_ARGS__))

#define IS_SIGNED(type) ((type)-1 < 0)
#define HIGHEST(type) ((type)(~0UL >> (64 - 8 * sizeof(type) + IS_SIGNED(type))))
#define LOWEST(type) ((type)~HIGHEST(type))

// The QPU's arithmetic takes NaN for infinity and loses the sign of zero, so floats are
// classified, negated and given their special values through their bits.
#define SIGN_BIT 0x80000000u
#define INF_BITS 0x7f800000u
#define ONE_BITS 0x3f800000u
#define MIN_NORMAL_BITS 0x00800000u
#define FRACTION_BITS 0x007fffffu

static int magnitude(float x) { return as_int(x) & 0x7fffffff; }
static uint sign_of(float x) { return as_uint(x) & SIGN_BIT; }
static float flip(float x, uint sign_bit) { return as_float(as_uint(x) ^ sign_bit); }
static int exponent_of(float x) { return (magnitude(x) >> 23) - 127; }
static uint significand_of(float x) { return (as_uint(x) & FRACTION_BITS) | MIN_NORMAL_BITS; }

// Denormals count as zero throughout.
static bool is_zero(float x) { return (as_uint(x) & INF_BITS) == 0; }

// Whether |x| < limit; false for NaN.
static bool within(float x, float limit) { return magnitude(x) < as_int(limit); }

static float keep_nan(float x, float result) { return isnan(x) ? x : result; }

// 2^n for n in -126..127; 0 for -127 and infinity for 128.
static float power_of_two(int n) { return as_float((uint)(n + 127) << 23); }

// x * 2^n, where both x and the result are normal.
static float scaled(float x, int n) { return as_float(as_uint(x) + ((uint)n << 23)); }

// The integer nearest to x, give or take a rounding, for x > -256.
static int nearest(float x) { return __vc4_ftoi(x + 256.5f) - 256; }

// big + small, where |big| > |small|. The extra quarter to half of an ulp makes up for
// truncation, so that results such as log10(1000) come out exact.
static float rounded_sum(float big, float small) { return big + (small + big * 0x1p-25f); }

// 1 / x within 2 ulp, for |x| in 2^-100..2^100.
static float reciprocal(float x) {
    float y = __vc4_recip(x);
    float error = 1.0f - x * y;
    return y + y * (error + error * error);
}
