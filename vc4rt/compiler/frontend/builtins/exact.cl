// Math functions that take a float apart, or need more bits than its arithmetic has.

float fabs(float x) { return __builtin_fabsf(x); }
float copysign(float x, float y) { return __builtin_copysignf(x, y); }
float nan(uint code) { return as_float(0x7fc00000u | (code & FRACTION_BITS)); }
float mad(float x, float y, float z) { return x * y + z; }

int ilogb(float x) { return is_zero(x) ? FP_ILOGB0 : isfinite(x) ? exponent_of(x) : INT_MAX; }
float logb(float x) { return is_zero(x) ? -INFINITY : isfinite(x) ? exponent_of(x) : fabs(x); }

// x * 2^n for a normal x and a moderate n, with overflow and underflow.
static float scaled_or_limit(float x, int n) {
    int exponent = exponent_of(x) + n;
    float limit = as_float(sign_of(x) | (exponent > 0 ? INF_BITS : 0));
    return (uint)(exponent + 126) <= 253 ? scaled(x, n) : limit;
}

float ldexp(float x, int n) {
    float result = isfinite(x) ? scaled_or_limit(x, clamp(n, -256, 256)) : x;
    return is_zero(x) ? as_float(sign_of(x)) : result;
}

// Integers in the order of the floats that they stand for, with one for both zeros.
static int ordinal(float x) { return signbit(x) ? -magnitude(x) : magnitude(x); }

float nextafter(float x, float toward) {
    int next = ordinal(x) + (ordinal(x) < ordinal(toward) ? 1u : -1u);
    float result = as_float(abs(next) | (next ? next & SIGN_BIT : sign_of(x)));
    return isunordered(x, toward) ? NAN : ordinal(x) == ordinal(toward) ? toward : result;
}

// Where a factor is zero or any argument is not finite, there is nothing to round.
static float fma_special(float x, float y, float z) {
    uint product_sign = sign_of(x) ^ sign_of(y);
    bool infinite = isinf(x) | isinf(y);
    bool invalid = is_zero(x) | is_zero(y) | (isinf(z) & (sign_of(z) != product_sign));
    float result = is_zero(z) ? as_float(sign_of(z) & product_sign) : z;
    result = infinite ? flip(INFINITY, product_sign) : result;
    return isunordered(x, y) | isnan(z) | (infinite & invalid) ? NAN : result;
}

// Summed in integers that have their units at bit 60, and rounded toward zero once.
static float fma_in_integers(float x, float y, float z) {
    if (!isnormal(x) | !isnormal(y) | !isfinite(z)) return fma_special(x, y, z);
    ulong product = (ulong)significand_of(x) * significand_of(y) << 14;
    ulong addend = is_zero(z) ? 0 : (ulong)significand_of(z) << 37;
    uint product_sign = sign_of(x) ^ sign_of(y);
    int product_exponent = exponent_of(x) + exponent_of(y);

    bool product_leads = product_exponent > exponent_of(z);
    ulong big = product_leads ? product : addend, small = product_leads ? addend : product;
    uint shift = min(abs_diff(product_exponent, exponent_of(z)), 63u);
    small = small >> shift | (small >> shift << shift != small);
    long sum = product_sign == sign_of(z) ? big + small : big - small;

    uint sum_sign = (product_leads ? product_sign : sign_of(z)) ^ (sum < 0 ? SIGN_BIT : 0);
    int zeros = clz(abs(sum));
    uint fraction = (abs(sum) << zeros >> 40) & FRACTION_BITS;
    int exponent = max(product_exponent, exponent_of(z)) + 3 - zeros;
    return sum ? scaled_or_limit(as_float(sum_sign | ONE_BITS | fraction), exponent) : 0.0f;
}

// Dekker's product gives x * y exactly as product + error, and Fast2Sum gives product + z as
// sum + rest. Under truncation `rest` has the sign of `sum`, and so rest + error, though truncated
// itself, lies on the same side of each float near `sum` as the exact value does.
float fma(float x, float y, float z) {
    float product = __vc4_fmul(x, y), sum = __vc4_fadd(product, z);
    float x_head = head(x), x_tail = x - x_head, y_head = head(y), y_tail = y - y_head;
    float error = x_head * y_head - product + x_head * y_tail + x_tail * y_head + x_tail * y_tail;
    float larger = __vc4_fmaxabs(product, z);
    bool product_leads = as_int(larger) == magnitude(product);
    float big = product_leads ? product : z, small = product_leads ? z : product;
    float result = __vc4_fadd(sum, __vc4_fadd(__vc4_fsub(small, sum - big), error));
    result = as_float(as_uint(result) | ((as_uint(x) ^ as_uint(y)) & sign_of(z)));  // for -0

    // That needs all to be finite, and nothing to underflow unless a factor is zero.
    int most = as_int(__vc4_fmaxabs(__vc4_fmaxabs(x, y), larger));
    float factor = __vc4_fminabs(x, y);
    int least = as_int(__vc4_fminabs(factor, product));
    int too_small = min(as_int(factor) - (int)FRACTION_BITS, as_int(0x1p-78f) - least);
    if (max(most - as_int(0x1p126f), too_small) > 0) result = fma_in_integers(x, y, z);
    return result;
}

// The remainder of x / y, and the quotient's low bits. Long division, seven bits at a time: the
// SFU's reciprocal, made a little too small, gives each digit or one less.
static float divide_exactly(float x, float y, bool to_nearest, uint *quotient) {
    *quotient = 0;
    if (!isfinite(x) | is_zero(y) | isnan(y)) return NAN;
    if (is_zero(x)) return as_float(sign_of(x));
    int left = exponent_of(x) - exponent_of(y) + 1;
    if (isinf(y) | (left < 0)) return x;

    uint rest = significand_of(x), divisor = significand_of(y) << 1, digits = 0;
    float inverse = __vc4_recip((float)(int)divisor) * (1.0f - 0x1p-8f);
    for (; left > 0; left -= 7) {
        int shift = min(left, 7);
        uint digit = __vc4_ftoi((float)(int)rest * scaled(inverse, shift));
        rest = (rest << shift) - (__vc4_mul24(digit, divisor >> 1) << 1);
        bool more = rest >= divisor;
        rest -= more ? divisor : 0;
        digits = (digits << shift) + digit + more;
    }
    bool up = to_nearest & (2 * rest + (digits & 1) > divisor);
    *quotient = digits + up;
    float result = ldexp((float)(int)(up ? rest - divisor : rest), exponent_of(y) - 24);
    return flip(result, sign_of(x));
}

float fmod(float x, float y) {
    uint quotient;
    return divide_exactly(x, y, false, &quotient);
}

float remainder(float x, float y) {
    uint quotient;
    return divide_exactly(x, y, true, &quotient);
}

//: A = writable
HEAVY float remquo(float x, float y, $A int *quotient) {
    uint digits;
    float result = divide_exactly(x, y, true, &digits);
    *quotient = sign_of(x) == sign_of(y) ? digits & 127 : -(digits & 127);
    return result;
}

float frexp(float x, $A int *exponent) {
    *exponent = frexp_exponent(x);
    return frexp_fraction(x);
}

// These are public for the sake of LLVM's intrinsic, which returns both.
int frexp_exponent(float x) { return isnormal(x) ? exponent_of(x) + 1 : 0; }

float frexp_fraction(float x) {
    return isnormal(x) ? scaled(x, -1 - exponent_of(x)) : is_zero(x) ? as_float(sign_of(x)) : x;
}
