// Rounding to whole numbers. From 2^23 on, every float is one.

static float with_whole_part(float x, int whole) {
    return within(x, 0x1p23f) ? flip((float)whole, sign_of(x)) : x;
}

// The bits of what truncation drops from |x|, which compare as the number does.
static int dropped(float x) { return as_int(fabs(x) - (float)__vc4_ftoi(fabs(x))); }

// The magnitude of x after rounding, for |x| < 2^31.
static int whole_size(float x) { return __vc4_ftoi(fabs(x)); }
static int whole_size_rtz(float x) { return whole_size(x); }
static int whole_size_rtp(float x) { return whole_size(x) + ((-dropped(x) & ~as_int(x)) < 0); }
static int whole_size_rtn(float x) { return whole_size(x) + ((-dropped(x) & as_int(x)) < 0); }

static int whole_size_rte(float x) {
    return whole_size(x) + (dropped(x) + (whole_size(x) & 1) > as_int(0.5f));
}

float trunc(float x) { return with_whole_part(x, whole_size_rtz(x)); }
float ceil(float x) { return with_whole_part(x, whole_size_rtp(x)); }
float floor(float x) { return with_whole_part(x, whole_size_rtn(x)); }
float rint(float x) { return with_whole_part(x, whole_size_rte(x)); }
float round(float x) { return with_whole_part(x, whole_size(x) + (dropped(x) >= as_int(0.5f))); }

//: A = writable
float fract(float x, $A float *whole) {
    *whole = floor(x);
    float part = __vc4_fmin(x - floor(x), 0x1.fffffep-1f);
    return keep_nan(x, isnormal(x) ? part : as_float(sign_of(x)));
}

float modf(float x, $A float *whole) {
    *whole = trunc(x);
    return modf_fraction(x);
}

// This is public for the sake of LLVM's intrinsic, which returns both parts.
float modf_fraction(float x) {
    return keep_nan(x, as_float((within(x, 0x1p23f) ? dropped(x) : 0) | sign_of(x)));
}
