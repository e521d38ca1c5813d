// Rounding to whole numbers. From 2^23 on, every float is one.

static float with_whole_part(float x, int whole) {
    return within(x, 0x1p23f) ? flip((float)whole, sign_of(x)) : x;
}

// The bits of what truncation drops from |x|, which compare as the number does.
static int dropped(float x) { return as_int(fabs(x) - (float)__vc4_ftoi(fabs(x))); }

float trunc(float x) { return with_whole_part(x, __vc4_ftoi(fabs(x))); }

float round(float x) {
    return with_whole_part(x, __vc4_ftoi(fabs(x)) + (dropped(x) >= as_int(0.5f)));
}

float rint(float x) {
    int whole = __vc4_ftoi(fabs(x));
    return with_whole_part(x, whole + (dropped(x) + (whole & 1) > as_int(0.5f)));
}

float floor(float x) {
    return with_whole_part(x, __vc4_ftoi(fabs(x)) + ((uint)(-dropped(x) & as_int(x)) >> 31));
}

float ceil(float x) {
    return with_whole_part(x, __vc4_ftoi(fabs(x)) + ((uint)(-dropped(x) & ~as_int(x)) >> 31));
}

//: A = writable
float fract(float x, $A float *whole) {
    *whole = floor(x);
    float part = __vc4_fmin(x - floor(x), 0x1.fffffep-1f);
    return keep_nan(x, isnormal(x) ? part : as_float(sign_of(x)));
}

float modf(float x, $A float *whole) {
    *whole = trunc(x);
    return keep_nan(x, as_float((within(x, 0x1p23f) ? dropped(x) : 0) | sign_of(x)));
}
