// What the ALUs, the packers and the SFU compute.
//
// The host rounds toward zero and flushes denormals while this runs (see host.h).

#define SIGN 0x80000000u
#define INFINITE 0x7F800000u
#define MIN __builtin_elementwise_min
#define MAX __builtin_elementwise_max
#define ADD_SATURATED __builtin_elementwise_add_sat
#define SUB_SATURATED __builtin_elementwise_sub_sat
#define AS_FLOAT(v) __builtin_convertvector((ivec)(v), fvec)
#define AS_INT(v) ((vec) __builtin_convertvector(v, ivec))

typedef u8 bytes VECTOR(4 * LANES);
typedef u16 halves VECTOR(2 * LANES);

// The C compiler would fold constant floats with the wrong rounding. It cannot know this value,
// and every float operand has passed through it.
vec opaque_zero = 0;

INLINE fvec as_operand(vec v) { return (fvec)(v ^ opaque_zero); }

// A QPU gives no -0. An operand's zero may keep its sign, since that decides no other result.
INLINE vec as_result(fvec v) { return (vec)(v + (fvec)opaque_zero); }

// Turns a NaN into the infinity of its sign, which is how a QPU's adder and multiplier see it.
INLINE fvec without_nan(vec v) {
    return (fvec)MIN((vec)MIN((ivec)as_operand(v), (ivec)INFINITE), (vec)(SIGN | INFINITE));
}

INLINE vec unless_nan(fvec v, vec instead) { return choose(v != v, instead, as_result(v)); }

// Of two opposite infinities the second wins, and zero times anything is zero.
INLINE vec exact_fadd(vec a, vec b) {
    return unless_nan(without_nan(a) + without_nan(b), (vec)without_nan(b));
}
INLINE vec exact_fsub(vec a, vec b) { return exact_fadd(a, b ^ SIGN); }
INLINE vec exact_fmul(vec a, vec b) { return unless_nan(without_nan(a) * without_nan(b), 0); }

// The host's own answer is right unless it is a NaN.
INLINE bool has_nan(fvec v) { return UNLIKELY(lane_bits(v != v)); }
#define HOST_OR(exact, host) (has_nan(host) ? exact(a, b) : as_result(host))

// Integers in the order of the floats, with the two zeros equal.
INLINE ivec float_rank(vec v) {
    ivec negative = (ivec)v >> 31;
    return ((ivec)(v & ~SIGN) ^ negative) - negative;
}

INLINE vec float_to_int(vec v) {
    ivec magnitude = (ivec)(v & ~SIGN);
    vec whole = AS_INT((fvec)(v & (vec)(magnitude < 0x4F000000)));
    ivec lowest = (v == 0xCF000000) | (magnitude == (i32)(INFINITE - 1));  // -2^31 or +-FLT_MAX
    return whole | ((vec)lowest & SIGN);
}

// LLVM 22 can loop for ever if it sees a lane being copied between two operations on bytes.
INLINE bytes as_bytes(vec v) { return (bytes)(v ^ opaque_zero); }

INLINE vec scale_low_bytes(vec a, vec b) {
    return (vec)((((halves)a & 255) * ((halves)b & 255) + 127) / 255);
}

INLINE ivec mul24_carries(vec a, vec b) {
    return AS_FLOAT((a & 0xFFFFFF) ^ opaque_zero) * AS_FLOAT(b & 0xFFFFFF) >= 0x1p24f;
}

// Each lane's bit of the low or the high half of a word.
INLINE vec lane_field(u32 word, u32 half) {
    return (vec)(word >> LANES * half) >> LANE_NUMBERS & 1;
}

// Lane i takes lane `from[i]`, modulo 16.
INLINE vec permute(vec v, vec from) {
#if defined(__AVX512F__)
    return (vec)__builtin_ia32_permvarsi512((ivec)v, (ivec)from);
#elif defined(__AVX2__)
    ivec low, high;
    low.lo = __builtin_ia32_permvarsi256(((ivec)v).lo, ((ivec)from).lo);
    low.hi = __builtin_ia32_permvarsi256(((ivec)v).lo, ((ivec)from).hi);
    high.lo = __builtin_ia32_permvarsi256(((ivec)v).hi, ((ivec)from).lo);
    high.hi = __builtin_ia32_permvarsi256(((ivec)v).hi, ((ivec)from).hi);
    return choose((from & 8) != 0, (vec)high, (vec)low);
#else
    return __builtin_shufflevector(v, from);
#endif
}

INLINE vec quad_leaders(vec v) {
    return __builtin_shufflevector(v, v, 0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12);
}

// Moves lane i to lane i + count.
INLINE vec rotate(vec v, u32 count) { return permute(v, LANE_NUMBERS - count); }

INLINE vec rotate_quads(vec v, u32 count) {
    return permute(v, (LANE_NUMBERS & 12) | ((LANE_NUMBERS - count) & 3));
}

INLINE vec half_to_float(vec half) {
    vec magnitude = half & 0x7FFF;
    vec bits = (magnitude << 13) + choose(magnitude >= 0x7C00, 224 << 23, 112 << 23);
    vec tiny = (vec)(AS_FLOAT(magnitude) * 0x1p-24f);
    return choose(magnitude < 0x400, tiny, bits) | (half & 0x8000) << 16;
}

INLINE vec float_to_half(vec v) {
    ivec rebiased = (ivec)(v & ~SIGN) - (112 << 23);
    vec half = (vec)MIN((rebiased + 0x1FFF) >> 13, (ivec)0x7C00) | (v & SIGN) >> 16;
    return choose(rebiased < 1 << 23, 0, half);
}

// The float nearest to byte / 255. Its binary digits are the byte's, over and over.
INLINE vec byte_to_float(vec byte) {
    vec digits = byte * 0x01010101;
    vec shift = __builtin_elementwise_clzg(digits | 1);
    vec rotated = digits << shift | digits >> (-shift & 31);
    return choose(byte == 0, 0, ((125 - shift) << 23) + (rotated >> 8) + (rotated >> 7 & 1));
}

// The nearest integer to 255 times the float, held to a byte. Integers keep the product exact.
INLINE vec float_to_byte(vec v) {
    vec held = (vec)MIN(MAX((ivec)v, (ivec)(118 << 23)), (ivec)(127 << 23));
    vec doubled = ((held & 0x7FFFFF) | 0x800000) * 255 >> (149 - (held >> 23));
    return (doubled + 1) >> 1;
}

INLINE vec unpack(u32 mode, bool to_float, vec v) {
    if (mode == 3) return (v >> 24) * 0x01010101;
    if (mode > 3) {
        vec byte = v >> 8 * (mode - 4) & 255;
        return to_float ? byte_to_float(byte) : byte;
    }
    vec half = (vec)((ivec)(v << 16 * (2 - mode)) >> 16);
    return to_float ? half_to_float(half) : half;
}

// Puts the low half or byte of `item` where a pack mode says, keeping the rest of `old`.
INLINE vec place(u32 mode, vec item, vec old) {
    mode &= 7;
    if (mode == 0) return item;
    if (mode == 3) return (item & 255) * 0x01010101;
    u32 shift = mode < 3 ? 16 * (mode - 1) : 8 * (mode - 4);
    u32 kept = ~((mode < 3 ? 0xFFFFu : 0xFFu) << shift);
    return (old & kept) | (item << shift & ~kept);
}

INLINE vec clamp_for_pack(u32 mode, vec v) {
    bool to_half = mode % 8 < 3;
    return (vec)MIN(MAX((ivec)v, (ivec)(to_half ? -32768 : 0)), (ivec)(to_half ? 32767 : 255));
}

INLINE vec rough_exp2(vec v) {
    fvec x = (fvec)(MIN(v & ~SIGN, (vec)0x43480000) | (v & SIGN));  // within +-200
    ivec whole = (ivec)AS_INT(x);
    whole += AS_FLOAT(whole) > x;
    fvec f = x - AS_FLOAT(whole);
    fvec power = 1.0f + f * (0.69315131f + f * (0.24016445f + f * (0.05579991f
                      + f * (0.00901703f + f * 0.00186713f))));
    vec scaled = (vec)power + ((vec)whole << 23);
    return choose(whole > 127, INFINITE, choose(whole < -126, 0, scaled));
}

// The result has 16 bits after the point, and is exact for powers of two.
INLINE vec rough_log2(vec magnitude) {
    fvec mantissa = (fvec)((magnitude & 0x7FFFFF) | 127 << 23);
    fvec t = (mantissa - 1.0f) / (mantissa + 1.0f), s = t * t;
    fvec fraction = t * (2.88539008f + s * (0.96179669f + s * (0.57707802f + s * 0.451f)));
    vec fixed = AS_INT(fraction * 65536.0f) + (((magnitude >> 23) - 127) << 16);
    vec logarithm = (vec)(AS_FLOAT(fixed) * 0x1p-16f);
    return choose(magnitude < 1 << 23, SIGN | INFINITE,
                  choose(magnitude == INFINITE, INFINITE, logarithm));
}

// Like the chip's, these results are good to about 14 bits, and 1 / 1 is not 1.
INLINE vec roughly(vec near) {
    ivec zero_or_infinite = (near & ~SIGN) - 1 >= INFINITE - 1;
    vec rough = (near & ~0x1FFu) | 0x100;
    if (!UNLIKELY(lane_bits(zero_or_infinite))) return rough;
    return choose(zero_or_infinite, as_result((fvec)near), rough);
}

INLINE vec magnitude_of(vec v) { return MIN((vec)as_operand(v) & ~SIGN, (vec)INFINITE); }
