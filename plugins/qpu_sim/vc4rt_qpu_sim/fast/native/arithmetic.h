// What the ALUs, the packers and the SFU compute.
//
// The host rounds toward zero and flushes denormals while this runs (see scheduler.c).

#define SIGN 0x80000000u
#define INFINITE 0x7F800000u
#define MIN __builtin_elementwise_min
#define MAX __builtin_elementwise_max
#define AS_FLOAT(v) __builtin_convertvector((ivec)(v), fvec)
#define AS_INT(v) ((vec) __builtin_convertvector(v, ivec))

typedef u8 bytes VECTOR(4 * LANES);
typedef u16 halves VECTOR(2 * LANES);

// The C compiler would fold constant floats with the wrong rounding. It cannot know these values,
// and every float operand passes through one of them.
ivec opaque_infinity = INFINITE;
vec opaque_zero = 0;

// Turns a NaN into the infinity of its sign, which is how a QPU's adder and multiplier see it.
INLINE vec without_nan(vec v) {
    return MIN((vec)MIN((ivec)v, opaque_infinity), (vec)(SIGN | INFINITE));
}

// Turns NaN and -0 into +0.
INLINE vec only_nonzero(fvec v) { return (vec)v & (vec)((v < 0.0f) | (v > 0.0f)); }

// Neither operand is a NaN. Zero results are +0, and of two opposite infinities the second wins.
INLINE vec float_sum(fvec sum, vec second) {
    return only_nonzero(sum) | (second & (vec)(sum != sum));
}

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

INLINE vec add_bytes(vec a, vec b) {
    return (vec)__builtin_elementwise_add_sat((bytes)a, (bytes)b);
}

INLINE vec subtract_bytes(vec a, vec b) {
    return (vec)__builtin_elementwise_sub_sat((bytes)a, (bytes)b);
}

INLINE vec scale_low_bytes(vec a, vec b) {
    return (vec)((((halves)a & 255) * ((halves)b & 255) + 127) / 255);
}

// Returns false for a reserved operation. The operands of fadd and fsub are free of NaNs.
INLINE bool add_alu(u32 op, vec a, vec b, vec *result) {
    switch (op) {
    case AddOp_FADD: *result = float_sum((fvec)a + (fvec)b, b); break;
    case AddOp_FSUB: *result = float_sum((fvec)a - (fvec)b, b ^ SIGN); break;
    case AddOp_FMIN: *result = choose(float_rank(a) > float_rank(b), b, a); break;
    case AddOp_FMAX: *result = choose(float_rank(a) > float_rank(b), a, b); break;
    case AddOp_FMINABS: *result = MIN(a & ~SIGN, b & ~SIGN); break;
    case AddOp_FMAXABS: *result = MAX(a & ~SIGN, b & ~SIGN); break;
    case AddOp_FTOI: *result = float_to_int(a); break;
    case AddOp_ITOF: *result = (vec)AS_FLOAT(a ^ opaque_zero); break;
    case AddOp_ADD: *result = a + b; break;
    case AddOp_SUB: *result = a - b; break;
    case AddOp_SHR: *result = a >> (b & 31); break;
    case AddOp_ASR: *result = (vec)((ivec)a >> (ivec)(b & 31)); break;
    case AddOp_ROR: *result = a >> (b & 31) | a << (-b & 31); break;
    case AddOp_SHL: *result = a << (b & 31); break;
    case AddOp_MIN: *result = (vec)MIN((ivec)a, (ivec)b); break;
    case AddOp_MAX: *result = (vec)MAX((ivec)a, (ivec)b); break;
    case AddOp_AND: *result = a & b; break;
    case AddOp_OR: *result = a | b; break;
    case AddOp_XOR: *result = a ^ b; break;
    case AddOp_NOT: *result = ~a; break;
    case AddOp_CLZ: *result = __builtin_elementwise_clzg(a, (vec)32); break;
    case AddOp_V8ADDS: *result = add_bytes(a, b); break;
    case AddOp_V8SUBS: *result = subtract_bytes(a, b); break;
    default: return false;
    }
    return true;
}

INLINE ivec add_alu_carry(u32 op, vec a, vec b, vec result) {
    switch (op) {
    case AddOp_FADD:
    case AddOp_FSUB: return (ivec)result > 0;
    case AddOp_FMIN:
    case AddOp_FMAX: return float_rank(a) > float_rank(b);
    case AddOp_FMINABS:
    case AddOp_FMAXABS: return (a & ~SIGN) > (b & ~SIGN);
    case AddOp_ADD: return result < a;
    case AddOp_SUB: return a < b;
    case AddOp_SHR:
    case AddOp_ASR: return ((a << 1) >> (b & 31) & 1) != 0;
    case AddOp_SHL: return ((a >> 1) >> (~b & 31) & 1) != 0;
    case AddOp_MIN:
    case AddOp_MAX: return (ivec)a > (ivec)b;
    default: return 0;
    }
}

// The operands of fmul are free of NaNs.
INLINE vec mul_alu(u32 op, vec a, vec b) {
    switch (op) {
    case MulOp_FMUL: return only_nonzero((fvec)a * (fvec)b);
    case MulOp_MUL24: return (a & 0xFFFFFF) * (b & 0xFFFFFF);
    case MulOp_V8MULD: return scale_low_bytes(a, b) | scale_low_bytes(a >> 8, b >> 8) << 8;
    case MulOp_V8MIN: return (vec)MIN((bytes)a, (bytes)b);
    case MulOp_V8MAX: return (vec)MAX((bytes)a, (bytes)b);
    case MulOp_V8ADDS: return add_bytes(a, b);
    default: return subtract_bytes(a, b);
    }
}

INLINE ivec mul_alu_carry(u32 op, vec a, vec b) {
    if (op != MulOp_MUL24) return 0;
    return AS_FLOAT((a & 0xFFFFFF) ^ opaque_zero) * AS_FLOAT(b & 0xFFFFFF) >= 0x1p24f;
}

// A pack sees a sum or a difference that has overflowed as the nearest int32.
INLINE vec saturated(u32 op, vec a, vec b, vec result) {
    if (op == AddOp_ADD) return (vec)__builtin_elementwise_add_sat((ivec)a, (ivec)b);
    if (op == AddOp_SUB) return (vec)__builtin_elementwise_sub_sat((ivec)a, (ivec)b);
    return result;
}

// Moves lane i to lane i + count.
INLINE vec rotate(vec v, u32 count) {
    vec twice[2] = {v, v}, rotated;
    __builtin_memcpy(&rotated, (u32 *)twice + LANES - (count & 15), sizeof rotated);
    return rotated;
}

// Unless `whole`, each quad rotates within itself.
BULKY vec rotate_result(vec v, u32 count, bool whole) {
    if (whole) return rotate(v, count);
    count &= 3;
    return choose((LANE_NUMBERS & 3) >= count, rotate(v, count), rotate(v, count - 4));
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

BULKY vec unpack(u32 mode, bool to_float, vec v) {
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

// The item that a pack into register file A stores.
INLINE vec narrow(u32 mode, bool is_float, vec v) {
    bool to_half = (mode & 7) == 1 || (mode & 7) == 2;
    if (to_half && is_float) return float_to_half(v);
    if (mode <= 8) return v;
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
INLINE vec special_function(u32 address, vec operand) {
    vec x = without_nan(operand), near;
    switch (address) {
    case Write_SFU_RECIP: near = (vec)(1.0f / (fvec)only_nonzero((fvec)x)); break;
    case Write_SFU_RSQRT: near = (vec)(1.0f / __builtin_elementwise_sqrt((fvec)(x & ~SIGN))); break;
    case Write_SFU_EXP2: near = rough_exp2(x); break;
    default: return rough_log2(x & ~SIGN);
    }
    ivec ordinary = ((near & ~SIGN) - 1) < INFINITE - 1;
    return only_nonzero((fvec)((near & ~0x1FFu) | ((vec)ordinary & 0x100)));
}
