// Common functions, and the math functions that choose between their arguments.

// The QPU sorts a NaN beyond the infinity of its sign, so only one sign needs a test.
float fmin(float x, float y) {
    float least = __vc4_fmin(x, y);
    least = as_uint(x) > (SIGN_BIT | INF_BITS) ? y : least;
    return as_uint(y) > (SIGN_BIT | INF_BITS) ? x : least;
}

float fmax(float x, float y) {
    float greatest = __vc4_fmax(x, y);
    greatest = as_int(x) > (int)INF_BITS ? y : greatest;
    return as_int(y) > (int)INF_BITS ? x : greatest;
}

float minmag(float x, float y) {
    return magnitude(x) == magnitude(y) ? fmin(x, y) : magnitude(x) < magnitude(y) ? x : y;
}

float maxmag(float x, float y) {
    bool by_sign = (magnitude(x) == magnitude(y)) | isunordered(x, y);
    return by_sign ? fmax(x, y) : magnitude(x) > magnitude(y) ? x : y;
}

float fdim(float x, float y) { return isunordered(x, y) ? NAN : x > y ? x - y : 0.0f; }

float min(float x, float y) { return __vc4_fmin(x, y); }
float max(float x, float y) { return __vc4_fmax(x, y); }
float mix(float x, float y, float share) { return x + (y - x) * share; }
float step(float edge, float x) { return x < edge ? 0.0f : 1.0f; }
float sign(float x) { return isnan(x) ? 0.0f : copysign(is_zero(x) ? 0.0f : 1.0f, x); }

float clamp(float x, float low, float high) {
    return __vc4_fmin(as_int(x) > (int)INF_BITS ? low : __vc4_fmax(x, low), high);
}

float smoothstep(float low, float high, float x) {
    float t = __vc4_fmin(__vc4_fmax((x - low) / (high - low), 0.0f), 1.0f);
    return t * t * (3.0f - (t + t));
}

// Rounded about to nearest, so that 180 degrees and M_PI_F turn into each other.
static float change_units(float x, Pair factor) {
    float rest = split(x).low * factor.high + x * factor.low;
    float precise = rounded_sum(head(x) * factor.high, rest);
    bool moderate = within(x, 0x1p90f) & !within(x, 0x1p-90f);
    return moderate ? precise : keep_nan(x, copysign(x * pair_value(factor), x));
}

float degrees(float x) { return change_units(x, (Pair){0x1.ca6p5f, -0x1.1f2ce2p-10f}); }
float radians(float x) { return change_units(x, (Pair){0x1.1ep-6f, -0x1.72bb5ap-19f}); }
