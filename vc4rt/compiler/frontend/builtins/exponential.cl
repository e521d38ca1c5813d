// Exponentials and the hyperbolic functions.

#define LN2_HIGH 0x1.62ep-1f
#define LN2_LOW 0x1.0bfbe8p-15f
#define LOG2_E ((Pair){0x1.716p0f, -0x1.7135a8p-13f})

// `result`, but 0 below the negative `low`, infinity from `high` on, and NaN for NaN.
static float exp_limits(float x, float result, float low, float high) {
    result = as_uint(x) > as_uint(low) ? 0.0f : result;
    return keep_nan(x, as_int(x) >= as_int(high) ? INFINITY : result);
}

float exp2(float x) {
    int n = nearest(x);
    float r = x - n;
    float rest = r * POLY6(r,
        0x1.62e43p-1f, 0x1.ebfbdcp-3f, 0x1.c6af7ap-5f, 0x1.3b2dep-7f, 0x1.5f09a6p-10f,
        0x1.416d18p-13f);
    return exp_limits(x, scaled(1.0f + rest, n), -126.0f, 128.0f);
}

// x = n ln 2 + high + low, where |high + low| < 0.348 and `high` is exact.
typedef struct { int n; float high, low; } ExpReduced;

static ExpReduced exp_reduce(float x) {
    int n = nearest(x * M_LOG2E_F);
    return (ExpReduced){n, x - n * LN2_HIGH, n * -LN2_LOW};
}

// e^x = 2^n (1 + high + the result)
static float exp_tail(ExpReduced x) {
    float r = x.high + x.low;
    return x.low + r * r * POLY5(r,
        0x1.fffffep-2f, 0x1.5554b2p-3f, 0x1.5556fp-5f, 0x1.122718p-7f, 0x1.6ba0eap-10f);
}

// Where the result is a normal number.
static float exp_moderate(float x) {
    ExpReduced r = exp_reduce(x);
    return scaled(1.0f + (r.high + exp_tail(r)), r.n);
}

float exp(float x) { return exp_limits(x, exp_moderate(x), -87.33654f, 88.72284f); }

float expm1(float x) {
    ExpReduced r = exp_reduce(x);
    float one = power_of_two(-min(r.n, 40));
    float result = scaled(((1.0f - one) + r.high) + exp_tail(r), r.n);
    result = as_uint(x) > as_uint(-17.0f) ? -1.0f : copysign(result, x);
    return keep_nan(x, as_int(x) >= as_int(88.72284f) ? INFINITY : result);
}

// 2^(i/16) as the sum of two floats.
constant float exp2_sixteenths[32] = {
    0x1p0f, 0x0p0f, 0x1.0b5586p0f, 0x1.9f3122p-25f,
    0x1.172b84p0f, -0x1.c15742p-27f, 0x1.2387a6p0f, 0x1.ceac48p-25f,
    0x1.306fep0f, 0x1.4636e2p-25f, 0x1.3dea64p0f, 0x1.824684p-25f,
    0x1.4bfdaep0f, -0x1.593abcp-25f, 0x1.5ab07ep0f, -0x1.5bd5ecp-27f,
    0x1.6a09e6p0f, 0x1.9fcef4p-26f, 0x1.7a1148p0f, -0x1.829fdp-25f,
    0x1.8ace54p0f, 0x1.15506ep-27f, 0x1.9c4918p0f, 0x1.51f848p-27f,
    0x1.ae89fap0f, -0x1.a94b14p-26f, 0x1.c199bep0f, -0x1.3d56b2p-27f,
    0x1.d5818ep0f, -0x1.822dbcp-27f, 0x1.ea4afap0f, 0x1.52486cp-27f,
};

// factor * 2^x, for any finite x and a factor in 2^-100..2^100. The power is within 0.8 ulp.
static float exp2_pair(Pair x, float factor) {
    int n = __vc4_ftoi(clamp(pair_value(x), -400.0f, 400.0f) * 16.0f + 8192.5f) - 8192;
    float r = clamp((x.high - n * 0.0625f) + x.low, -1.0f, 1.0f);
    float rest = r * POLY3(r, 0x1.62e43p-1f, 0x1.ec0038p-3f, 0x1.c6aee4p-5f);
    float high = exp2_sixteenths[2 * (n & 15)], low = exp2_sixteenths[2 * (n & 15) + 1];
    return scaled_or_limit(factor * rounded_sum(high, low + high * rest), n >> 4);
}

float exp10(float x) {
    Pair log2_10 = {0x1.a94p1f, -0x1.61ed0cp-12f};
    return keep_nan(x, exp2_pair(pair_multiply(split(clamp(x, -64.0f, 64.0f)), log2_10), 1.0f));
}

// sinh(x) - x, for |x| < 0.56.
static float sinh_tail(float x) {
    float z = x * x;
    return x * z * POLY3(z, 0x1.555558p-3f, 0x1.110e14p-7f, 0x1.a3e4a6p-13f);
}

// (e^x + side * e^-x) / 2 for x >= 0, from the even and odd parts of one series.
static float hyperbolic(float x, float side) {
    ExpReduced reduced = exp_reduce(x);
    float r = reduced.high + reduced.low, z = r * r;
    float even = z * POLY3(z, 0x1p-1f, 0x1.5554e6p-5f, 0x1.6d4f82p-10f);
    float odd = reduced.low + sinh_tail(r);
    float other = side * power_of_two(-2 * min(reduced.n, 20));
    float rest = (even + odd) + other * ((even - odd) - reduced.high);
    float sum = ((1.0f + other) + reduced.high) + rest;
    return within(x, 89.41599f) ? scaled(sum, reduced.n - 1) : INFINITY;
}

float cosh(float x) { return keep_nan(x, hyperbolic(fabs(x), 1.0f)); }

float sinh(float x) {
    float result = within(x, 0.56f) ? x + sinh_tail(x) : hyperbolic(fabs(x), -1.0f);
    return keep_nan(x, copysign(result, x));
}

float tanh(float x) {
    float z = x * x;
    float small = x + x * z * POLY5(z,
        -0x1.555532p-2f, 0x1.1106fap-3f, -0x1.b8367cp-5f, 0x1.51ffcep-6f, -0x1.753152p-8f);
    float large = 1.0f - 2.0f * reciprocal(exp_moderate(2.0f * fabs(x)) + 1.0f);
    return keep_nan(x, copysign(within(x, 0.625f) ? small : within(x, 9.0f) ? large : 1.0f, x));
}
