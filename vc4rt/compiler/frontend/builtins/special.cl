// The error and gamma functions.

// For |x| < 1/2.
static float erf_small(float x) {
    float z = x * x;
    float rest = POLY5(z,
        0x1.06eba8p-3f, -0x1.812734p-2f, 0x1.ce2546p-4f, -0x1.b668a8p-6f, 0x1.354ac4p-8f);
    return within(x, 0x1p-100f) ? x * M_2_SQRTPI_F : x + x * rest;
}

// erfc |x| for |x| >= 1/2, as e^(-x^2) times a polynomial in 2 / (2 + |x|).
static float erfc_large(float x) {
    float a = __vc4_fmin(fabs(x), 10.2f);
    float t = reciprocal(1.0f + 0.5f * a), u = t - 0.5f;
    float factor = t * POLY9(u,
        0x1.058672p-1f, 0x1.5fd386p-1f, 0x1.1e2d84p-1f, 0x1.2a8876p-3f, -0x1.600d4ap-3f,
        -0x1.a83352p-4f, 0x1.860ffp-4f, 0x1.a63ba4p-5f, -0x1.cec718p-5f);
    return exp2_pair(pair_multiply(pair_multiply(split(a), split(-a)), LOG2_E), factor);
}

float erf(float x) {
    float large = within(x, 4.0f) ? 1.0f - erfc_large(x) : 1.0f;
    return keep_nan(x, copysign(within(x, 0.5f) ? erf_small(x) : large, x));
}

float erfc(float x) {
    float large = erfc_large(x);
    large = !signbit(x) ? large : within(x, 4.0f) ? 2.0f - large : 2.0f;
    return keep_nan(x, within(x, 0.5f) ? 1.0f - erf_small(x) : large);
}

// gamma(x) / (x^(x - 1/2) e^-x) for x >= 1.
static float stirling_factor(float x) {
    float t = reciprocal(__vc4_fmin(x, 0x1p60f));
    return POLY7(t,
        0x1.40d932p1f, 0x1.abcafcp-3f, 0x1.1ebe54p-7f, -0x1.cbd3bp-8f, 0x1.aa421p-13f,
        0x1.48db3ep-10f, -0x1.ba4a8ep-12f);
}

// For |x| >= 1. Negative x is reflected: gamma(x) = pi / (sinpi(x) |x| gamma |x|).
static float gamma_large(float x) {
    float a = __vc4_fmin(fabs(x), 64.0f), factor = stirling_factor(a);
    Pair logarithm = log2_pair(a);
    Pair exponent = pair_add(
        pair_multiply(split(a - 0.5f), logarithm), pair_multiply(split(-a), LOG2_E));
    if (signbit(x)) {
        exponent = pair_negate(exponent);
        factor = M_PI_F * reciprocal(sinpi(x) * (a * factor));
    }
    return exp2_pair(exponent, factor);
}

// For |x| < 1, gamma(x) = gamma(2 + x) / (x (1 + x)).
static float gamma_small(float x) {
    float inverse = 1.0f + x * POLY9(x,
        -0x1.b0ee6ap-2f, -0x1.dd5fbap-3f, 0x1.875beep-3f, -0x1.926db6p-6f, -0x1.2140c6p-6f,
        0x1.07e59ap-7f, -0x1.9d59b2p-11f, -0x1.a1ca44p-12f, 0x1.195cd2p-13f);
    return 0x1p24f / (x * 0x1p24f * (1.0f + x) * inverse);
}

static bool is_pole(float x) { return is_zero(x) | (signbit(x) & (as_int(trunc(x)) == as_int(x))); }

float tgamma(float x) {
    float result = within(x, 1.0f) ? gamma_small(x) : gamma_large(x);
    return keep_nan(x, is_zero(x) ? copysign(INFINITY, x) : is_pole(x) ? NAN : result);
}

// For x > 0. Below 3 it steps to lgamma(2 + u), which keeps the zeros at 1 and 2 sharp.
static float lgamma_positive(float x) {
    float u = within(x, 0.5f) ? x : within(x, 1.5f) ? x - 1.0f : x - 2.0f;
    float near_two = u * POLY9(u,
        0x1.b0ee62p-2f, 0x1.4a34cep-2f, -0x1.13e1a4p-4f, 0x1.512f04p-6f, -0x1.e2e0cp-8f,
        0x1.7adb72p-9f, -0x1.4ad702p-10f, 0x1.1ee618p-11f, -0x1.214e94p-13f);
    float logarithm = log(within(x, 0.5f) ? x * (1.0f + x) : x);
    if (within(x, 3.0f)) return within(x, 1.5f) ? near_two - logarithm : near_two;
    float large = (x - 0.5f) * (logarithm - 1.0f) + (log(stirling_factor(x)) - 0.5f);
    return within(x, 0x1.895f1cp121f) ? large : INFINITY;
}

float lgamma(float x) {
    float result = lgamma_positive(fabs(x));
    if (signbit(x) & !within(x, 0x1p-30f)) result = -log(fabs(x * sinpi(x)) * M_1_PI_F) - result;
    return keep_nan(x, is_pole(x) | isinf(x) ? INFINITY : result);
}

//: A = writable
HEAVY float lgamma_r(float x, $A int *gamma_sign) {
    bool negative = signbit(x) & (__vc4_ftoi(floor(x)) & 1);
    *gamma_sign = is_pole(x) | isnan(x) ? 0 : negative ? -1 : 1;
    return lgamma(x);
}
