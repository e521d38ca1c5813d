// convert_*, and the conversions to and from half that memory.cl uses.

// Whether the magnitude kept + rest / 2^32 rounds away from zero.
static bool rounds_up_rtz(uint kept, uint rest, bool negative) { return false; }

static bool rounds_up_rte(uint kept, uint rest, bool negative) {
    return rest > SIGN_BIT - (kept & 1);
}

static bool rounds_up_rtp(uint kept, uint rest, bool negative) { return rest && !negative; }
static bool rounds_up_rtn(uint kept, uint rest, bool negative) { return rest && negative; }

//: D = integers; T = integers; R = default roundings
$D convert_$D$R($T x) { return x; }
$D convert_$D$R(float x) { return nudged$R(x); }

$D convert_$D_sat$R($T x) {
    if ((long)LOWEST($D) > (long)LOWEST($T)) x = max(x, ($T)LOWEST($D));
    if ((ulong)HIGHEST($D) < (ulong)HIGHEST($T)) x = min(x, ($T)HIGHEST($D));
    return x;
}

// A float holds the limits of the narrow types, so it can be clamped before it is rounded.
// As unsigned integers, the bits of NaNs and of negative numbers lie above those of infinity.
static float up_to(float x, float limit) {
    return as_uint(x) > INF_BITS ? 0.0f : __vc4_fmin(x, limit);
}

//: D = uchar ushort; R = default _rtz _rtp
$D convert_$D_sat$R(float x) { return __vc4_ftoi(nudged$R(up_to(x, HIGHEST($D)))); }

//: D = uchar ushort
$D convert_$D_sat_rtn(float x) { return __vc4_ftoi(up_to(x, HIGHEST($D))); }

$D convert_$D_sat_rte(float x) {
    x = up_to(x, HIGHEST($D));
    return __vc4_ftoi(__vc4_fadd(x, tie_breaker(x)));
}

//: D = char short; R = default roundings
$D convert_$D_sat$R(float x) {
    return isnan(x) ? 0 : __vc4_ftoi(nudged$R(__vc4_fmin(__vc4_fmax(x, LOWEST($D)), HIGHEST($D))));
}

int convert_int_sat$R(float x) {
    int whole = __vc4_ftoi(nudged$R(x)), limit = (as_int(x) >> 31) ^ INT_MAX;
    whole = within(x, 0x1p31f) ? whole : limit;
    return isnan(x) ? 0 : whole;
}

//: D = uint long ulong; R = default roundings
$D convert_$D_sat$R(float x) {
    bool fits = within(x, 2.0f * (HIGHEST($D) / 2 + 1)) & (IS_SIGNED($D) | !signbit(x));
    return fits ? ($D)nudged$R(x) : isnan(x) ? 0 : signbit(x) ? LOWEST($D) : HIGHEST($D);
}

//: T = numbers
float convert_float($T x) { return x; }

//: T = char uchar short ushort float; R = roundings
float convert_float$R($T x) { return x; }

//: T = int uint long ulong; R = roundings
float convert_float$R($T x) {
    int zeros = clz(abs(x));
    $U aligned = abs(x) << zeros, below = aligned << 24;
    uint bits = ((125 + $B - zeros) << 23) + (uint)(aligned >> ($B - 24));
    uint rest = below >> ($B - 32) | ($B > 32 && (uint)below);
    return x ? as_float((bits + rounds_up$R(bits, rest, x < 0)) | (x < 0 ? SIGN_BIT : 0)) : 0.0f;
}

static float from_half(uint bits) {
    int size = bits & 0x7fff;
    uint wide = size >= 0x7c00 ? size << 13 | INF_BITS : (size << 13) + (112 << 23);
    return flip(size < 0x400 ? size * 0x1p-24f : as_float(wide), bits << 16 & SIGN_BIT);
}

// A finite number that is too large is first cut to just under 2^16, and rounds from there.
static ushort to_half$R(float x) {
    int size = min(magnitude(x), as_int(0x1.fffffep15f));
    int shift = clamp(126 - (size >> 23), 13, 31);
    uint wide = shift == 13 ? size - (112 << 23) : is_zero(x) ? 0 : significand_of(x);
    uint bits = wide >> shift;
    bits += rounds_up$R(bits, wide << (32 - shift), signbit(x));
    return (isfinite(x) ? bits : isinf(x) ? 0x7c00 : 0x7e00) | sign_of(x) >> 16;
}

static ushort to_half(float x) { return to_half_rtz(x); }
