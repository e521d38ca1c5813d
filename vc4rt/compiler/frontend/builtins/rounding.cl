// Rounding to whole numbers. From 2^23 on, every float is one.

// Each gives a float that truncation turns into x rounded that way. None keeps a NaN.
static float nudged(float x) { return x; }
static float nudged_rtz(float x) { return x; }

// A half takes a tie up to the next number, and the float just below a half does not.
static float tie_breaker(float x) { return as_float(as_int(0.5f) - 1 + (__vc4_ftoi(x) & 1)); }
static float nudged_rte(float x) { return __vc4_fadd(x, flip(tie_breaker(x), sign_of(x))); }

static float dropped(float x) { return __vc4_fsub(x, (float)__vc4_ftoi(x)); }
static float nudged_rtn(float x) { return as_int(dropped(x)) < 0 ? __vc4_fsub(x, 1.0f) : x; }
static float nudged_rtp(float x) { return as_int(dropped(x)) > 0 ? __vc4_fadd(x, 1.0f) : x; }

static float with_whole_part(float x, float whole) {
    return within(x, 0x1p23f) ? as_float(as_uint(whole) | sign_of(x)) : x;
}

// Between 2^23 and 2^24 a float has no fraction, so a sum that lands there is rounded down.
static float floor_within(float x) {
    float shift = as_float(as_uint(0x1p23f) | sign_of(x) >> 8);  // twice that if x is negative
    return __vc4_fadd(x, shift) - shift;
}

float trunc(float x) { return with_whole_part(x, __vc4_ftoi(x)); }
float floor(float x) { return with_whole_part(x, floor_within(x)); }
float ceil(float x) { return with_whole_part(x, __vc4_ftoi(nudged_rtp(x))); }
float rint(float x) { return with_whole_part(x, __vc4_ftoi(nudged_rte(x))); }
float round(float x) { return with_whole_part(x, __vc4_ftoi(__vc4_fadd(x, copysign(0.5f, x)))); }

//: A = writable
float fract(float x, $A float *whole) {
    *whole = floor(x);
    float part = __vc4_fmin(x - floor(x), 0x1.fffffep-1f);
    return keep_nan(x, isnormal(x) ? part : as_float(sign_of(x)));
}

float modf(float x, $A float *whole) {
    *whole = trunc(x);
    return modf_fraction(x);
}

// This is public for the sake of LLVM's intrinsic, which returns both parts.
float modf_fraction(float x) {
    return keep_nan(x, copysign(within(x, 0x1p23f) ? dropped(x) : 0.0f, x));
}
