// Integer functions.

//: T = integers
$T min($T x, $T y) { return __builtin_elementwise_min(x, y); }
$T max($T x, $T y) { return __builtin_elementwise_max(x, y); }
$T clamp($T x, $T low, $T high) { return min(max(x, low), high); }
$U abs($T x) { return x < 0 ? -($U)x : ($U)x; }
$U abs_diff($T x, $T y) { return ($U)max(x, y) - ($U)min(x, y); }
$T add_sat($T x, $T y) { return __builtin_elementwise_add_sat(x, y); }
$T sub_sat($T x, $T y) { return __builtin_elementwise_sub_sat(x, y); }
$T hadd($T x, $T y) { return (x & y) + ((x ^ y) >> 1); }
$T rhadd($T x, $T y) { return (x | y) - ((x ^ y) >> 1); }
$T clz($T x) { return __builtin_clzg(($U)x, $B); }
$T popcount($T x) { return __builtin_popcountg(($U)x); }
$T rotate($T x, $T count) { return __builtin_rotateleft$B(x, count); }
$T mad_hi($T x, $T y, $T z) { return ($U)mul_hi(x, y) + ($U)z; }

//: T = char uchar short
$T mul_hi($T x, $T y) { return x * y >> $B; }
$T mad_sat($T x, $T y, $T z) { return clamp(x * y + z, (int)LOWEST($T), (int)HIGHEST($T)); }

ushort mul_hi(ushort x, ushort y) { return __vc4_mul24(x, y) >> 16; }
ushort mad_sat(ushort x, ushort y, ushort z) { return min(__vc4_mul24(x, y) + z, 0xffffu); }

uint mul_hi(uint x, uint y) {
    uint x0 = x & 0xffff, x1 = x >> 16, y0 = y & 0xffff, y1 = y >> 16;
    uint first = __vc4_mul24(x1, y0) + (__vc4_mul24(x0, y0) >> 16);
    uint second = __vc4_mul24(x0, y1) + (first & 0xffff);
    return __vc4_mul24(x1, y1) + (first >> 16) + (second >> 16);
}

HEAVY ulong mul_hi(ulong x, ulong y) {
    ulong x0 = (uint)x, x1 = x >> 32, y0 = (uint)y, y1 = y >> 32;
    ulong first = x1 * y0 + (x0 * y0 >> 32);
    ulong second = x0 * y1 + (uint)first;
    return x1 * y1 + (first >> 32) + (second >> 32);
}

// Read as unsigned, a negative factor is too large by 2^bits.
#define SIGN_EXCESS(x, y) ((x < 0 ? y : 0) + (ulong)(y < 0 ? x : 0))
int mul_hi(int x, int y) { return mul_hi((uint)x, (uint)y) - (uint)SIGN_EXCESS(x, y); }
HEAVY long mul_hi(long x, long y) { return mul_hi((ulong)x, (ulong)y) - SIGN_EXCESS(x, y); }

//: T = int uint long ulong
HEAVY $T mad_sat($T x, $T y, $T z) {
    $U low = ($U)x * ($U)y + ($U)z;
    $T high = mul_hi(x, y) + (low < ($U)z) - (z < 0);
    bool fits = high == (($T)low < 0 ? -1 : 0);
    return fits ? low : high < 0 ? LOWEST($T) : HIGHEST($T);
}

// The QPU's 24-bit multiply is unsigned, and mending its sign costs as much as a full multiply.
int mul24(int x, int y) { return (uint)x * (uint)y; }
uint mul24(uint x, uint y) { return __vc4_mul24(x, y); }

//: T = int uint
$T mad24($T x, $T y, $T z) { return (uint)mul24(x, y) + (uint)z; }

short upsample(char high, uchar low) { return (uint)high << 8 | low; }
ushort upsample(uchar high, uchar low) { return high << 8 | low; }
int upsample(short high, ushort low) { return (uint)high << 16 | low; }
uint upsample(ushort high, ushort low) { return (uint)high << 16 | low; }
long upsample(int high, uint low) { return (ulong)high << 32 | low; }
ulong upsample(uint high, uint low) { return (ulong)high << 32 | low; }
