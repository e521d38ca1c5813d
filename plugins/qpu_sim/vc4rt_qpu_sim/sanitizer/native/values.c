// Arithmetic on cells: the value, as the QPU would have it, and which of its bytes are undefined.

INLINE u32 all_bytes(u32 bits) { return (1 << (MIN(bits, 64u) + 7) / 8) - 1; }

INLINE u64 undefined_like(Cell cause, u32 bytes) {
    if (!bytes) return 0;
    return (Cell){.tag = origin_of(cause) - __builtin_ctz(bytes), .undefined = bytes}.shadow;
}

static u64 bits_of(u32 bytes) {
    u64 bits = 0;
    for (u32 i = 0; i < 8; i++) bits |= (bytes >> i & 1) * (0xFFull << 8 * i);
    return bits;
}

static u32 bytes_of(u64 bits) {
    u32 bytes = 0;
    for (u32 i = 0; i < 8; i++) bytes |= !!(bits >> 8 * i & 0xFF) << i;
    return bytes;
}

// The shadow of a result of `bits` bits, given that an operand has a shadow.
static __attribute__((noinline)) u64 propagate(u32 op, u32 bits, u32 from_bits, Cell a, Cell b) {
    if (!a.undefined && !b.undefined) {  // arithmetic on an address stays with its object
        bool either = op == Op_ADD || op == Op_AND || op == Op_OR;
        if (op == Op_ZEXT || op == Op_SEXT) return bits >= 32 ? a.tag : 0;
        return (either || op == Op_SUB) && !b.tag ? a.tag : either && !a.tag ? b.tag : 0;
    }
    u64 x = bits_of(a.undefined), y = bits_of(b.undefined), unknown = ~0ull;
    u32 shift = b.value & 63;
    if (op == Op_AND) unknown = (x & (y | b.value)) | (y & a.value);
    else if (op == Op_OR) unknown = (x & (y | ~b.value)) | (y & ~a.value);
    else if (op == Op_XOR) unknown = x | y;
    else if (op == Op_SHL && !y) unknown = x << shift;
    else if (op == Op_LSHR && !y) unknown = x >> shift;
    else if (op == Op_ASHR && !y && bits <= 64) unknown = (i64)(x << (64 - bits)) >> (64 - bits) >> shift;
    else if (op == Op_ZEXT || (op == Op_SEXT && !(x >> (MIN(from_bits, 64u) - 1) & 1))) unknown = x;
    if (bits < 64) unknown &= (1ull << bits) - 1;
    Cell cause = a.undefined ? a : b;
    // Bytes that were only moved keep their own origins, so that padding stays known as padding.
    if (op == Op_LSHR && !y && !(shift % 8) && unknown) cause.undefined &= ~0u << shift / 8;
    return undefined_like(cause, bytes_of(unknown));
}

INLINE u64 shadow_of(u32 op, u32 bits, u32 from_bits, const Cell *a, const Cell *b) {
    return UNLIKELY(a->shadow | b->shadow) ? propagate(op, bits, from_bits, *a, *b) : 0;
}

// Integers. Whoever expands this defines the type U, SIGNED, and the other capitals.
#define INTEGER_OPERATIONS                                  \
    X(ADD, a + b)                                           \
    X(SUB, a - b)                                           \
    X(MUL, a * b)                                           \
    X(UDIV, b ? DIVIDE(a, b) : 0)                           \
    X(UREM, b ? a - b * DIVIDE(a, b) : 0)                   \
    X(SDIV, b ? SIGNED_QUOTIENT : 0)                        \
    X(SREM, b ? a - b * SIGNED_QUOTIENT : 0)                \
    X(SHL, a << SHIFT)                                      \
    X(LSHR, a >> SHIFT)                                     \
    X(ASHR, SIGNED(a, bits) >> SHIFT)                       \
    X(AND, a & b)                                           \
    X(OR, a | b)                                            \
    X(XOR, a ^ b)                                           \
    X(CTLZ, __builtin_clzg(a, WIDTH) - (WIDTH - bits))      \
    X(CTPOP, __builtin_popcountg(a))                        \
    X(ZEXT, a << (WIDTH - from_bits) >> (WIDTH - from_bits)) \
    X(SEXT, SIGNED(a, from_bits))
#define COMPARISONS                             \
    X(EQ, a == b)                               \
    X(NE, a != b)                               \
    X(ULT, a < b)                               \
    X(ULE, a <= b)                              \
    X(SLT, SIGNED(a, bits) < SIGNED(b, bits))   \
    X(SLE, SIGNED(a, bits) <= SIGNED(b, bits))

#define WIDTH ((int)(8 * sizeof(U)))
#define SIGNED(x, bits) ((S)((x) << (WIDTH - (bits))) >> (WIDTH - (bits)))
#define SHIFT ((u32)b & (bits <= 32 ? 31 : WIDTH - 1))
#define MAGNITUDE(x) (SIGNED(x, bits) < 0 ? -(U)SIGNED(x, bits) : (x))
#define SIGNED_QUOTIENT \
    (DIVIDE(MAGNITUDE(a), MAGNITUDE(b)) * (SIGNED(a ^ b, bits) < 0 ? (U)-1 : 1))
#define DIVIDE(a, b) _Generic((U)0, u64: (u64)(a) / (u64)(b), u128: divide_wide(a, b))

static u128 divide_wide(u128 rest, u128 divisor) {
    u128 quotient = 0;
    for (int shift = __builtin_clzg(divisor); shift >= 0; shift--)
        if (rest >= divisor << shift) rest -= divisor << shift, quotient |= (u128)1 << shift;
    return quotient;
}

// An integer of any width, with a shadow that only says whether some of it is undefined.
INLINE u128 whole(const Cell *cells, u32 bits, Cell *cause) {
    for (u32 i = 0; i <= (bits > 64); i++)
        if (cells[i].undefined) *cause = cells[i];
    return cells[0].value | (bits > 64 ? (u128)cells[1].value << 64 : 0);
}

INLINE void set_whole(Cell *cells, u32 bits, u128 value, Cell cause) {
    value &= ~(u128)0 >> (128 - bits);
    for (u32 i = 0; i <= (bits > 64); i++)
        cells[i] = (Cell){value >> 64 * i, .shadow = undefined_like(cause, cause.undefined ? all_bytes(bits - 64 * i) : 0)};
}

static __attribute__((noinline)) void run_wide(const Instruction *i, Cell *cells) {
    typedef u128 U;
    typedef i128 S;
    Cell cause = {};
    u32 bits = i->bits, from_bits = i->mode ? i->mode : bits;
    U a = whole(cells + i->a, from_bits, &cause), b = whole(cells + i->b, from_bits, &cause);
    switch (i->c) {
#define X(name, value) case Op_##name: return set_whole(cells + i->to, bits, value, cause);
        INTEGER_OPERATIONS
#undef X
#define X(name, value) case Op_##name: return set_whole(cells + i->to, 1, value, cause);
        COMPARISONS
#undef X
    }
}

// Floats. The fast engine's arithmetic decides every case that the host's own would not.
#define FLOAT(bits) __builtin_bit_cast(float, (u32)(bits))
#define BITS(number) __builtin_bit_cast(u32, (float)(number))
#define ON_QPU(step, a, b) step_##step(0, 0, 0, (vec)(u32)(a), (vec)(u32)(b), 0)[0]

INLINE bool is_nan(u32 x) { return (x & ~SIGN) > INFINITE; }

static __attribute__((noinline)) u32 on_qpu(u32 op, u32 a, u32 b) {
    switch (op) {
    case Op_FADD: return ON_QPU(fadd, a, b);
    case Op_FSUB: return ON_QPU(fsub, a, b);
    case Op_FMUL: return ON_QPU(fmul, a, b);
    case Op_FMIN: return ON_QPU(fmin, a, b);
    case Op_FMAX: return ON_QPU(fmax, a, b);
    case Op_FMINABS: return ON_QPU(fminabs, a, b);
    case Op_FMAXABS: return ON_QPU(fmaxabs, a, b);
    case Op_RECIP: return ON_QPU(recip, a, b);
    case Op_RSQRT: return ON_QPU(rsqrt, a, b);
    case Op_EXP2: return ON_QPU(exp2, a, b);
    case Op_LOG2: return ON_QPU(log2, a, b);
    default: return float_to_int((vec)a)[0];
    }
}

INLINE u32 unless_odd(u32 op, float result, u32 a, u32 b) {
    if (UNLIKELY(result != result)) return on_qpu(op, a, b);
    return BITS(result) == SIGN ? 0 : BITS(result);
}

// The compiler's division rounds to nearest, and overflows to infinity.
INLINE u32 divide_floats(u32 a, u32 b) {
    double quotient = (double)FLOAT(a) / FLOAT(b);
    if (quotient != quotient) return INFINITE | 1 << 22;
    if (__builtin_fabs(quotient) >= 0x1p128) return INFINITE | ((a ^ b) & SIGN);
    return BITS(__builtin_bit_cast(double, __builtin_bit_cast(u64, quotient) + (1 << 28)));
}

INLINE u32 relation(u32 a, u32 b) {
    if (is_nan(a) || is_nan(b)) return Relation_UNORDERED;
    i32 x = a & SIGN ? -(a & ~SIGN) : a, y = b & SIGN ? -(b & ~SIGN) : b;
    return x == y ? Relation_EQUAL : x > y ? Relation_GREATER : Relation_LESS;
}

// What does not fit gives 0, as on the QPU.
static void to_integer(Cell *to, u32 bits, bool is_signed, Cell from) {
    i32 exponent = (i32)(from.value >> 23 & 0xFF) - 127;
    u128 size = (from.value & 0x7FFFFF) | 1 << 23;
    if (exponent < 0 || exponent >= (i32)MAX(bits, 32u) || (is_signed && bits <= 32 && exponent == 31))
        size = is_signed && bits == 32 && from.value >= 0xCF000000 ? SIGN : 0;
    else size = exponent > 23 ? size << (exponent - 23) : size >> (23 - exponent);
    set_whole(to, bits, from.value & SIGN ? -size : size, from);
}

static Cell to_float(const Cell *from, u32 bits, bool is_signed) {
    Cell cause = {};
    u128 size = whole(from, bits, &cause);
    bool is_negative = is_signed && size >> (bits - 1) & 1;
    if (is_negative) size = -size & ~(u128)0 >> (128 - bits);
    u32 zeros = __builtin_clzg(size, 0);
    u32 result = size ? ((253 - zeros) << 23) + (u32)(size << zeros >> 104) : 0;
    return (Cell){result | is_negative * SIGN, .shadow = undefined_like(cause, cause.undefined ? 15 : 0)};
}
