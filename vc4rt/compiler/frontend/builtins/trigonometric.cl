// Sine, cosine and tangent, of radians and of half turns.

// quarters * pi/2 + high + low, where |high + low| < 0.79 and `low` is only a correction.
typedef struct { int quarters; float high, low; } Angle;

// The bits of 2/pi, starting 32 places before the point.
constant uint two_over_pi[8] = {
    0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab,
};

static uint two_over_pi_from(int bit) {
    return two_over_pi[bit >> 5] << (bit & 31) | two_over_pi[(bit >> 5) + 1] >> 1 >> (~bit & 31);
}

// Payne and Hanek's method. Only 96 bits of 2/pi matter: earlier ones give whole turns, and later
// ones too little to see.
static Angle reduce_huge(float x) {
    int first = exponent_of(x) + 7;
    uint m = significand_of(x);
    ulong turns = upsample(m * two_over_pi_from(first), mul_hi(m, two_over_pi_from(first + 64)))
        + (ulong)m * two_over_pi_from(first + 32);
    long rest = turns << 2;  // in quarters, from -1/2 to 1/2
    Pair part = pair_of((int)(rest >> 40), ((int)(rest >> 16) & 0xffffff) * 0x1p-24f);
    part = pair_of(part.high, part.low + ((int)rest & 0xffff) * 0x1p-40f);
    Pair r = pair_multiply(part, (Pair){0x1.922p-24f, -0x1.2aeef4p-42f});
    float high = pair_value(r);
    return (Angle){(turns + (1UL << 61)) >> 62, high, (r.high - high) + r.low};
}

// |x| radians. pi/2 is taken off in pieces of 12 bits, whose multiples are exact.
static Angle from_radians(float x) {
    x = fabs(x);
    int n = __vc4_ftoi(x * M_2_PI_F + 0.5f);
    float exact = (x - n * 0x1.922p0f) - n * -0x1.2aep-18f, third = n * -0x1.deap-31f;
    float high = exact - third;
    Angle angle = {n, high, ((exact - high) - third) - n * 0x1.184698p-44f};
    if (__builtin_expect(!within(x, 6400.0f), false)) angle = reduce_huge(x);
    return angle;
}

// |x| half turns. From 2^24 on, every float is a number of whole turns.
static Angle from_half_turns(float x) {
    float twice = within(x, 0x1p24f) ? 2.0f * fabs(x) : 0.0f;
    float n = rint(twice);
    return (Angle){__vc4_ftoi(n), (twice - n) * M_PI_2_F, -0.0f};
}

static float sine(Angle angle, int more_quarters) {
    float r = angle.high, z = r * r;
    float odd = r + (angle.low + r * z * POLY3(z,
        -0x1.555544p-3f, 0x1.1106c6p-7f, -0x1.991bf4p-13f));
    float even = 1.0f + z * POLY4(z, -0x1p-1f, 0x1.55554ap-5f, -0x1.6c0c1ep-10f, 0x1.99e336p-16f);
    uint quarters = angle.quarters + more_quarters;
    return flip(quarters & 1 ? even : odd, quarters << 30 & SIGN_BIT);
}

static float tangent(Angle angle) {
    float r = angle.high, z = r * r;
    float tail = angle.low * (1.0f + z) + r * z * POLY6(z,
        0x1.5554d4p-2f, 0x1.112ffp-3f, 0x1.b541c6p-5f, 0x1.925698p-6f, 0x1.7e1312p-9f,
        0x1.378ce4p-7f);
    if (angle.quarters & 1) return pair_value(pair_divide((Pair){-1.0f, 0.0f}, pair_of(r, tail)));
    return r + tail;
}

static float if_finite(float x, float result) { return isfinite(x) ? result : NAN; }

float sin(float x) { return if_finite(x, flip(sine(from_radians(x), 0), sign_of(x))); }
float cos(float x) { return if_finite(x, sine(from_radians(x), 1)); }
float tan(float x) { return if_finite(x, flip(tangent(from_radians(x)), sign_of(x))); }

static float positive_zero(float x) { return is_zero(x) ? 0.0f : x; }

float sinpi(float x) {
    return if_finite(x, flip(positive_zero(sine(from_half_turns(x), 0)), sign_of(x)));
}

float cospi(float x) { return if_finite(x, positive_zero(sine(from_half_turns(x), 1))); }

float tanpi(float x) {
    Angle angle = from_half_turns(x);
    uint quarters = angle.quarters;
    float on_axis = flip(quarters & 1 ? INFINITY : 0.0f, quarters << 30 & SIGN_BIT);
    return if_finite(x, flip(is_zero(angle.high) ? on_axis : tangent(angle), sign_of(x)));
}

//: A = writable
HEAVY float sincos(float x, $A float *cosine) {
    Angle angle = from_radians(x);
    *cosine = if_finite(x, sine(angle, 1));
    return if_finite(x, flip(sine(angle, 0), sign_of(x)));
}
