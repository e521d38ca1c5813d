// Square roots, refined from the SFU's estimate.

// One third-order step. Zero and infinity come through the arithmetic as they should.
static float rsqrt_positive(float x) {
    float y = __vc4_rsqrt(x);
    float error = 1.0f - x * y * y;
    return y + y * error * (0.5f + 0.375f * error);
}

float rsqrt(float x) {
    uint bits = as_uint(x);
    float invalid = as_float(INF_BITS | bits | bits >> 8);  // -infinity for -0, otherwise NaN
    float result = rsqrt_positive(x);
    return bits > INF_BITS ? invalid : result;
}

// A first guess of 12 bits has an exact square, so the residual is exact too. With nearly half an
// ulp added against truncation, perfect squares have exact roots.
static float sqrt_normal(float x) {
    int n = (int)(as_uint(x) - ONE_BITS) >> 24;
    float reduced = scaled(x, -2 * n);  // 1..4
    float y = __vc4_rsqrt(reduced), half_y = 0.5f * y;
    float guess = head(reduced * y);
    float step = (reduced - guess * guess) * half_y;
    step *= 2.0f - (guess + guess + step) * half_y;
    return scaled(guess + (step + 0x1.cp-25f), n);
}

float sqrt(float x) {
    int bits = as_int(x);
    float root = sqrt_normal(x);
    root = (uint)bits >= INF_BITS ? as_float(bits | bits >> 31) : root;
    return is_zero(x) ? as_float(sign_of(x)) : root;
}
