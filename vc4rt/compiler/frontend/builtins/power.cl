// Powers, as 2^(y log2 x) in pairs of floats.

// |x|^y for |y| up to 2^40 and not zero.
static float power(float x, Pair y, bool negative_y) {
    float result = exp2_pair(pair_multiply(log2_pair(fabs(x)), y), 1.0f);
    return keep_nan(x, isnormal(x) ? result : is_zero(x) == negative_y ? INFINITY : 0.0f);
}

// An exponent beyond 2^40 gives the same results as an infinite one.
static float float_power(float x, float y) {
    return keep_nan(y, power(x, split(clamp(y, -0x1p40f, 0x1p40f)), signbit(y)));
}

static Pair pair_from(int n) { return pair_of((float)(n & ~0xff), (float)(n & 0xff)); }

static float sign_if_odd(float result, float x, int n) {
    return flip(result, sign_of(x) & n << 31);
}

static bool is_negative(float x) { return signbit(x) & !is_zero(x); }

// Squares, cubes and roots are often written as powers. The test costs nothing at run time.
#define IS_KNOWN(variable, value) (__builtin_constant_p(variable) && variable == value)

static float square(float x) { return keep_nan(x, x * x); }
static float cube(float x) { return keep_nan(x, copysign(x * x * x, x)); }

static float any_power(float x, float y) {
    int n = within(y, 0x1p24f) ? __vc4_ftoi(y) : 0;
    bool fractional = within(y, 0x1p23f) & (as_int((float)n) != as_int(y));
    float result = sign_if_odd(float_power(x, y), x, fractional ? 0 : n);
    result = signbit(x) & isnormal(x) & fractional ? NAN : result;
    return is_zero(y) | (as_uint(x) == ONE_BITS) ? 1.0f : result;
}

static float whole_power(float x, int n) {
    return n ? sign_if_odd(power(x, pair_from(n), n < 0), x, n) : 1.0f;
}

float pow(float x, float y) {
    if (IS_KNOWN(y, 2.0f)) return square(x);
    if (IS_KNOWN(y, 3.0f)) return cube(x);
    if (IS_KNOWN(y, 0.5f)) return sqrt(isinf(x) | is_zero(x) ? fabs(x) : x);
    return any_power(x, y);
}

float powr(float x, float y) {
    bool undefined = (is_zero(y) & !isnormal(x)) | (isinf(y) & (as_uint(x) == ONE_BITS));
    return is_negative(x) | undefined ? NAN : float_power(x, y);
}

float pown(float x, int n) {
    if (IS_KNOWN(n, 2)) return square(x);
    if (IS_KNOWN(n, 3)) return cube(x);
    return whole_power(x, n);
}

float rootn(float x, int n) {
    float result = power(x, pair_divide((Pair){1.0f, 0.0f}, pair_from(n)), n < 0);
    return (n == 0) | (is_negative(x) & !(n & 1)) ? NAN : sign_if_odd(result, x, n);
}

float cbrt(float x) {
    return copysign(power(x, (Pair){0x1.554p-2f, 0x1.555556p-14f}, false), x);
}
