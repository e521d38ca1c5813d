// The native_ functions, which use the SFU's 11 bits as they come, and the half_ functions.

float native_recip(float x) { return __vc4_recip(x); }
float native_divide(float x, float y) { return x * __vc4_recip(y); }
float native_rsqrt(float x) { return __vc4_rsqrt(x); }
float native_sqrt(float x) { return x * __vc4_rsqrt(x); }
float native_log2(float x) { return __vc4_log2(x); }
float native_log(float x) { return __vc4_log2(x) * M_LN2_F; }
float native_log10(float x) { return __vc4_log2(x) * (M_LN2_F * M_LOG10E_F); }

// Real chips are reported to give 1.00003 for 2^0. The last nine bits are beyond the SFU's
// accuracy, and without them e^0 and 1^y are 1.
float native_exp2(float x) { return as_float(as_uint(__vc4_exp2(x)) >> 9 << 9); }
float native_exp(float x) { return native_exp2(x * M_LOG2E_F); }
float native_exp10(float x) { return native_exp2(x * (M_LN10_F * M_LOG2E_F)); }
float native_powr(float x, float y) { return native_exp2(y * __vc4_log2(x)); }

// Folds the angle into the half turn around a zero of the cosine.
static float cos_of_turns(float turns) {
    turns = fabs(turns);
    float u = fabs(turns - (float)__vc4_ftoi(turns) - 0.5f) - 0.25f, z = u * u;
    return u * POLY4(z, 0x1.921f5cp2f, -0x1.4ab276p5f, 0x1.455cd6p6f, -0x1.1bf83ep6f);
}

float native_cos(float x) { return cos_of_turns(x * (0.5f * M_1_PI_F)); }
float native_sin(float x) { return cos_of_turns(x * (0.5f * M_1_PI_F) - 0.25f); }
float native_tan(float x) { return native_divide(native_sin(x), native_cos(x)); }

// half_ functions allow 8192 ulp, which the SFU alone may miss, so they are the full ones.
float half_recip(float x) { return 1.0f / x; }
float half_divide(float x, float y) { return x / y; }
float half_powr(float x, float y) { return powr(x, y); }

//: F = rsqrt sqrt exp exp2 log log2 log10
float half_$F(float x) { return $F(x); }

//: F = exp10 sin cos tan
float half_$F(float x) { return $F(x); }
