// Arc sine, cosine and tangent. The floats nearest to pi and pi/2 are a little too large, which
// offsets the truncation of differences from them.

// asin(x) - x for |x| <= 1/2, given z = x^2.
static float asin_tail(float x, float z) {
    return x * z * POLY5(z,
        0x1.5555c8p-3f, 0x1.330206p-4f, 0x1.747b72p-5f, 0x1.8c415ap-6f, 0x1.5959aap-5f);
}

// Beyond 1/2, asin |x| = pi/2 - 2 asin(sqrt((1 - |x|) / 2)). This is offset + side * asin(x),
// arranged so that nothing is lost where the two cancel.
static float offset_asin(float x, float offset, float side) {
    bool small = within(x, 0.5f);
    float z = small ? x * x : 0.5f - 0.5f * fabs(x);
    float s = small ? fabs(x) : sqrt(z);
    side = flip(side, sign_of(x));
    float base = small ? offset : offset + side * M_PI_2_F, factor = small ? side : -2.0f * side;
    float result = (base + factor * s) + factor * asin_tail(s, z);
    return magnitude(x) > ONE_BITS ? NAN : result;
}

float asin(float x) { return copysign(offset_asin(x, 0.0f, 1.0f), x); }
float acos(float x) { return offset_asin(x, M_PI_2_F, -1.0f); }

// For x in 0..1.
static float atan_small(float x) {
    float z = x * x;
    return x + x * z * POLY8(z,
        -0x1.5554dcp-2f, 0x1.9978eep-3f, -0x1.230ab2p-3f, 0x1.b4dffep-4f, -0x1.355464p-4f,
        0x1.61f8bcp-5f, -0x1.0c262ap-6f, 0x1.7ec704p-9f);
}

float atan(float x) {
    bool small = magnitude(x) <= ONE_BITS;
    float angle = atan_small(small ? fabs(x) : reciprocal(__vc4_fmin(fabs(x), 0x1p60f)));
    angle = small ? angle : within(x, 0x1p24f) ? M_PI_2_F - angle : M_PI_2_F;
    return keep_nan(x, copysign(angle, x));
}

float atan2(float y, float x) {
    float least = as_float(min(magnitude(x), magnitude(y)));
    float most = as_float(max(magnitude(x), magnitude(y)));
    float angle = magnitude(x) == magnitude(y) ? M_PI_4_F : atan_small(least / most);
    angle = is_zero(least) ? 0.0f : angle;
    angle = (magnitude(y) > magnitude(x)) & !is_zero(y) ? M_PI_2_F - angle : angle;
    angle = signbit(x) ? M_PI_F - angle : angle;
    return isunordered(x, y) ? NAN : copysign(angle, y);
}

// angle / pi, exact for the multiples of pi/4. The scaling keeps the smaller term from underflow.
static float to_half_turns(float angle) {
    float scaled_up = rounded_sum(angle * 0x1p38f, angle * 0x1.17cc1cp36f);
    return keep_nan(angle, copysign(scaled_up * 0x1p-40f, angle));
}

float asinpi(float x) { return to_half_turns(asin(x)); }
float acospi(float x) { return to_half_turns(acos(x)); }
float atanpi(float x) { return to_half_turns(atan(x)); }
float atan2pi(float y, float x) { return to_half_turns(atan2(y, x)); }
