// Arithmetic with about 32 bits of precision, whichever way the hardware rounds. A number is the
// sum of two floats, and the first has only 12 significant bits, so that its products are exact.
// The second underflows for numbers below about 2^-100.

typedef struct { float high, low; } Pair;

static float head(float x) { return as_float(as_uint(x) & 0xfffff000u); }
static Pair split(float x) { return (Pair){head(x), x - head(x)}; }
static Pair pair_negate(Pair x) { return (Pair){-x.high, -x.low}; }
static float pair_value(Pair x) { return x.high + x.low; }

// big + small, where |big| >= |small| or big is 0.
static Pair pair_of(float big, float small) {
    float high = head(big + small);
    return (Pair){high, (big - high) + small};
}

static Pair pair_add(Pair big, Pair small) {
    float high = head(big.high + small.high);
    return pair_of(high, ((big.high - high) + small.high) + (big.low + small.low));
}

static Pair pair_multiply(Pair x, Pair y) {
    return pair_of(x.high * y.high, x.high * y.low + x.low * pair_value(y));
}

// For |y| in 2^-100..2^100.
static Pair pair_divide(Pair x, Pair y) {
    float inverse = reciprocal(pair_value(y));
    float high = head(pair_value(x) * inverse);
    return (Pair){high, (((x.high - high * y.high) + x.low) - high * y.low) * inverse};
}
