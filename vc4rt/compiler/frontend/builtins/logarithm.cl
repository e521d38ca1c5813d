// Logarithms and the inverse hyperbolic functions.

// x = 2^n (1 + f), where 1 + f lies between the square roots of 1/2 and 2.
typedef struct { int n; float f; } LogReduced;

static LogReduced log_reduce(float x) {
    int n = (int)(as_uint(x) - as_uint(M_SQRT1_2_F)) >> 23;
    return (LogReduced){n, scaled(x, -n) - 1.0f};
}

// ln(1 + f) - f
static float log_tail(float f) {
    return f * f * POLY8(f,
        -0x1.fffffap-2f, 0x1.5556f2p-2f, -0x1.0004aep-2f, 0x1.98d332p-3f, -0x1.535aaep-3f,
        0x1.317eccp-3f, -0x1.2510ecp-3f, 0x1.66032ep-4f);
}

// n ln 2 + ln(1 + f) + extra
static float log_sum(LogReduced x, float extra) {
    return x.n * LN2_HIGH + (x.f + (log_tail(x.f) + (x.n * LN2_LOW + extra)));
}

// `result`, unless x is zero, negative, infinite or NaN.
static float log_limits(float x, float result) {
    result = as_uint(x) >= INF_BITS ? as_float(as_int(x) | as_int(x) >> 31) : result;
    return is_zero(x) ? -INFINITY : result;
}

float log(float x) { return log_limits(x, log_sum(log_reduce(x), -0.0f)); }

// In log2 and log10 the leading term of the change of base is a power of two, and so exact.
float log2(float x) {
    LogReduced r = log_reduce(x);
    float rest = r.f * 0x1.c551dap-2f + log_tail(r.f) * M_LOG2E_F;
    return log_limits(x, r.n + (r.f + rest));
}

float log10(float x) {
    LogReduced r = log_reduce(x);
    float rest = r.n * 0x1.3509f8p-18f + (r.f * -0x1.0d213ap-4f + log_tail(r.f) * M_LOG10E_F);
    float high = r.n * 0x1.344p-2f;
    return log_limits(x, rounded_sum(high, 0.5f * r.f + rest));
}

// ln(1 + x) for x > -1, without the rounding of that sum.
static float log1p_finite(float x) {
    LogReduced r = log_reduce(1.0f + x);
    float one = power_of_two(-r.n);
    r.f = r.n < 24 ? x * one + (one - 1.0f) : r.f;
    return log_sum(r, -0.0f);
}

float log1p(float x) { return keep_nan(x, log_limits(1.0f + x, copysign(log1p_finite(x), x))); }

// log2(x) to about 28 bits for a positive normal x, as 2 atanh(f / (2 + f)) / ln 2.
static Pair log2_pair(float x) {
    LogReduced r = log_reduce(x);
    Pair ratio = pair_divide(split(r.f), pair_of(2.0f, r.f));
    float s = pair_value(ratio), z = s * s;
    float tail = s * z * POLY4(z, 0x1.555554p-2f, 0x1.999c26p-3f, 0x1.23d3f4p-3f, 0x1.f133bap-4f);
    Pair twice_log2_e = {2.0f * LOG2_E.high, 2.0f * LOG2_E.low};
    Pair fraction = pair_multiply(pair_of(ratio.high, ratio.low + tail), twice_log2_e);
    return pair_add((Pair){r.n, 0.0f}, fraction);
}

// ln(x + sqrt(square)) for x >= 1/2, where `square` is x^2 + 1 or x^2 - 1.
static float log_of_root_sum(float x, float square) {
    bool huge = !within(x, 0x1p12f);
    float result = log1p_finite(huge ? x - 1.0f : (x - 1.0f) + sqrt(square));
    return isfinite(x) ? result + (huge ? M_LN2_F : 0.0f) : x;
}

float asinh(float x) {
    float z = x * x;
    float small = x + x * z * POLY5(z,
        -0x1.555536p-3f, 0x1.3324f8p-4f, -0x1.6b96d2p-5f, 0x1.cd710cp-6f, -0x1.b181a6p-7f);
    return copysign(within(x, 0.5f) ? small : log_of_root_sum(fabs(x), z + 1.0f), x);
}

float acosh(float x) {
    float t = x - 1.0f;
    return as_int(x) < as_int(1.0f) ? NAN : log_of_root_sum(x, (t + t) + t * t);
}

float atanh(float x) {
    float a = fabs(x), z = x * x;
    float small = x + x * z * POLY6(z,
        0x1.55554p-2f, 0x1.99a676p-3f, 0x1.234d9ap-3f, 0x1.e3ffcap-4f, 0x1.a6be3p-5f,
        0x1.693922p-3f);
    float large = 0.5f * log1p_finite((a + a) * reciprocal(1.0f - a));
    float edge = magnitude(x) == ONE_BITS ? INFINITY : NAN;
    return copysign(within(x, 0.5f) ? small : within(x, 1.0f) ? large : edge, x);
}
