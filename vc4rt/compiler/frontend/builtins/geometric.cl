// Geometric functions. length and normalize scale by a power of two, so that no square overflows
// or underflows.

float3 cross(float3 x, float3 y) { return x.yzx * y.zxy - x.zxy * y.yzx; }
float4 cross(float4 x, float4 y) { return (float4)(x.yzx * y.zxy - x.zxy * y.yzx, 0.0f); }

static int scale_exponent(float largest) { return min(exponent_of(largest), 126); }

// One Newton step: about 21 bits.
static float rsqrt_rough(float x) {
    float y = __vc4_rsqrt(x);
    return y * (1.5f - 0.5f * (x * y * y));
}

//: N = 2 3 4
float dot(float$N x, float$N y) {
    float sum = -0.0f;
    EACH$N(sum += x[i] * y[i])
    return sum;
}

// The largest magnitude; NaN if there is one.
static float largest_of(float$N x) {
    int largest = 0;
    EACH$N(largest = max(largest, magnitude(x[i])))
    return as_float(largest);
}

float length(float$N x) {
    float largest = largest_of(x);
    int n = scale_exponent(largest);
    x *= power_of_two(-n);
    float result = scaled_or_limit(sqrt_normal(dot(x, x)), n);
    return isnormal(largest) ? result : is_zero(largest) ? 0.0f : largest;
}

float$N normalize(float$N x) {
    float largest = largest_of(x);
    if (__builtin_expect(!isnormal(largest), false)) {
        if (is_zero(largest)) return x;
        if (isnan(largest)) return NAN;
        EACH$N(x[i] = copysign(isinf(x[i]) ? 0x1p127f : 0.0f, x[i]))
    }
    x *= power_of_two(-scale_exponent(largest));
    return x * rsqrt_positive(dot(x, x));
}

//: N = scalar
float dot(float$N x, float$N y) { return x * y; }
float length(float$N x) { return fabs(x); }
float normalize(float$N x) { return keep_nan(x, sign(x)); }

//: N = scalar 2 3 4
float distance(float$N x, float$N y) { return length(x - y); }
float fast_length(float$N x) { return dot(x, x) * rsqrt_rough(dot(x, x)); }
float fast_distance(float$N x, float$N y) { return fast_length(x - y); }
float$N fast_normalize(float$N x) { return is_zero(dot(x, x)) ? x : x * rsqrt_rough(dot(x, x)); }

float hypot(float x, float y) {
    return isinf(x) | isinf(y) ? INFINITY : length((float2)(x, y));
}
