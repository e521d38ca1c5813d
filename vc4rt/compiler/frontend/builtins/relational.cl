// Relational functions. A `bool` result reaches programs as 1 for a scalar and -1 in a vector.

bool isequal(float x, float y) { return x == y; }
bool isnotequal(float x, float y) { return x != y; }
bool isgreater(float x, float y) { return x > y; }
bool isgreaterequal(float x, float y) { return x >= y; }
bool isless(float x, float y) { return x < y; }
bool islessequal(float x, float y) { return x <= y; }
bool islessgreater(float x, float y) { return (x < y) | (x > y); }
bool isfinite(float x) { return magnitude(x) < INF_BITS; }
bool isinf(float x) { return magnitude(x) == INF_BITS; }
bool isnan(float x) { return magnitude(x) > INF_BITS; }
bool isnormal(float x) { return magnitude(x) - MIN_NORMAL_BITS < INF_BITS - MIN_NORMAL_BITS; }
bool isordered(float x, float y) { return !isunordered(x, y); }
bool isunordered(float x, float y) { return max(magnitude(x), magnitude(y)) > INF_BITS; }
bool signbit(float x) { return as_int(x) < 0; }

//: T = char short int long; N = vectors
int any($T x) { return x < 0; }
int all($T x) { return x < 0; }

int any($T$N x) {
    $T bits = 0;
    EACH$N(bits |= x[i])
    return bits < 0;
}

int all($T$N x) {
    $T bits = -1;
    EACH$N(bits &= x[i])
    return bits < 0;
}

//: T = numbers; N = scalar vectors
$T bitselect($T x, $T y, $T mask) {
    return as_$T(($U)(as_$U(x) ^ ((as_$U(x) ^ as_$U(y)) & as_$U(mask))));
}

// Like select, ?: tests a scalar against zero and a vector's elements by their top bits.
$T$N select($T$N x, $T$N y, $I$N choice) { return choice ? y : x; }
$T$N select($T$N x, $T$N y, $U$N choice) { return as_$I$N(choice) ? y : x; }
